"""Ctrl-C between the launches of one call."""

import pytest
from support import assert_holds, distinct

from cuhash._table._slots import Slots


def interrupt_once_before(monkeypatch, method, when):
    original = getattr(Slots, method)

    def interrupted(self, *arguments, **options):
        if when(*arguments):
            monkeypatch.setattr(Slots, method, original)
            raise KeyboardInterrupt
        return original(self, *arguments, **options)

    monkeypatch.setattr(Slots, method, interrupted)


@pytest.mark.parametrize("kernel", ["map_resettle", "map_sweep"])
def test_an_interrupted_cleaning_is_finished(make_map, kernel, monkeypatch):
    keys = distinct(100_000)
    m = make_map("int64", "int64", capacity=len(keys), max_load=0.8)
    m.insert(keys, keys)
    interrupt_once_before(monkeypatch, "_launch", lambda call, name, *_: name == kernel)
    with pytest.raises(KeyboardInterrupt):
        m.erase(keys[:50_000])
    assert_holds(m, keys[50_000:], keys[50_000:])


def test_an_interrupted_refusal_is_not_blamed_on_a_later_call(make_map, monkeypatch):
    keys = distinct(20)
    m = make_map("int64", "int64", capacity=10, grow=False)
    interrupt_once_before(monkeypatch, "read_counters", lambda call: True)
    with pytest.raises(KeyboardInterrupt):
        m.insert(keys, 1)
    m.erase(keys)
    m.insert(keys[:1], 1)
    assert_holds(m, keys[:1], 1)
