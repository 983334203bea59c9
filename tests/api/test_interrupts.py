"""Ctrl-C, and other signals whose handlers raise, in the middle of a call."""

import contextlib
import functools
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fault_scenes import KEYS, SCENES, every_scene, outcomes, state
from support import (
    OTHER_SIGNALS,
    assert_holds,
    distinct,
    needs_gpu,
    python_output,
    skip_if_the_target_lacks,
)

import cuhash
from cuhash._api._table import Table
from cuhash._runtime import get_device

MOMENTS = 25

pytestmark = pytest.mark.usefixtures("signals_raise")


def signalled(call, moment, number=signal.SIGINT):
    """Sends a real signal at that one of cuhash's function calls and returns. Returns how many
    there were, and whether the handler's exception came out."""
    passed = 0

    def count(frame, event, _):
        nonlocal passed
        if event in ("call", "return") and frame.f_globals["__name__"].startswith("cuhash"):
            passed += 1
            if passed == moment:
                signal.raise_signal(number)

    sys.setprofile(count)
    try:
        call()
    except KeyboardInterrupt:
        return passed, True
    finally:
        sys.setprofile(None)
    return passed, False


def assert_whole_whenever_signalled(scene, where, number):
    before, after, expected = outcomes(scene, where)
    moments, _ = signalled(functools.partial(scene.call, scene.make(where), where), None)
    for moment in np.linspace(1, moments, MOMENTS, dtype=int):
        subject = scene.make(where)
        passed, was_raised = signalled(
            functools.partial(scene.call, subject, where), moment, number
        )
        assert was_raised == (passed >= moment), "the signal was lost"
        assert not (hasattr(subject, "_timeline") and subject._timeline.lock.locked())
        if state(subject) == before:
            assert state(scene.call(subject, where)) == expected
        assert state(subject) == after, f"signalled at {moment} of {moments}"
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(number)


# Its reductions take two launches where those of cas take one.
@pytest.mark.parametrize("atomics", ["atomic_ref"])
@every_scene
def test_a_call_does_everything_or_nothing(scene, where):
    skip_if_the_target_lacks("atomic_ref")
    assert_whole_whenever_signalled(scene, where, signal.SIGINT)


@pytest.mark.parametrize("number", OTHER_SIGNALS)
def test_the_other_signals(device, number):
    assert_whole_whenever_signalled(SCENES["index"], {"device": device}, number)


def test_handlers_are_left_as_they_were(device):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    index = cuhash.KeyIndex("int64", device=device)
    index.add(KEYS)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(index.add, KEYS).result()
    index.close()
    with pytest.raises(ValueError, match="closed"):
        index.add(KEYS)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN


def test_a_handler_may_use_the_container_whose_call_it_cut_into(device):
    index, lengths = cuhash.KeyIndex("int64", device=device), []
    signal.signal(signal.SIGTERM, lambda *_: lengths.append(len(index)))
    signalled(lambda: index.add(KEYS), 100, signal.SIGTERM)
    assert lengths == [len(set(KEYS))]


def test_the_handler_of_a_signal_that_is_not_held_is_refused_and_does_not_hang(device):
    index = cuhash.KeyIndex("int64", device=device)
    signal.signal(signal.SIGURG, lambda *_: len(index))
    with pytest.raises(cuhash.Error, match="in the middle of a call on the KeyIndex"):
        signalled(lambda: index.get(KEYS), 40, signal.SIGURG)
    assert len(index) == 0


@needs_gpu
def test_a_small_lookup_at_every_moment(gpu_torch):
    keys = gpu_torch.arange(10, device="cuda")
    m, out = cuhash.HashMap("int64", "int64", device="cuda"), keys * 0
    m.insert(keys, keys)
    look_up = functools.partial(m.get, keys, out=out)
    look_up()
    for moment in range(1, signalled(look_up, None)[0] + 1):
        passed, was_raised = signalled(look_up, moment)
        assert was_raised == (passed >= moment)
        assert m.get(keys, out=out.zero_()).tolist() == list(range(len(m)))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_ctrl_c_between_the_threads_of_a_launch(device, monkeypatch):
    def submit_or_interrupt(pool, *job):
        if next(submitted) == moment:
            raise KeyboardInterrupt
        return submit(pool, *job)

    keys, submit = distinct(70_000), ThreadPoolExecutor.submit
    monkeypatch.setattr(get_device(device), "processors", 2)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_or_interrupt)
    for moment in itertools.count():
        index, submitted = (
            cuhash.KeyIndex("int64", capacity=10**5, device=device),
            itertools.count(),
        )
        with contextlib.suppress(KeyboardInterrupt):
            index.add(keys)
            break
        assert len(index) == index.count(keys) == 0, f"interrupted at {moment}"
    assert moment >= 8


def test_a_native_handler_stays(device):
    code = """
import faulthandler, signal, sys, cuhash
for is_early in (True, False):
    faulthandler.register(signal.SIGINT, sys.stdout)
    cuhash.unique_values([1])
    cuhash.unique_values([1])
    if is_early:
        signal.raise_signal(signal.SIGINT)
        faulthandler.unregister(signal.SIGINT)
        cuhash.unique_values([1])
signal.raise_signal(signal.SIGINT)
"""
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + code
    assert python_output(code, CUHASH_DEVICE=device).count("Current thread") == 2


def test_a_refusal_that_was_never_read_is_not_blamed_on_a_later_call(make_map, monkeypatch):
    def fail(*_):
        raise MemoryError

    keys = distinct(20)
    m = make_map("int64", "int64", capacity=10, grow=False)
    with monkeypatch.context() as patched:
        patched.setattr(Table, "read_counters", fail)
        with pytest.raises(MemoryError):
            m.insert(keys, 1)
    m.erase(keys)
    m.insert(keys[:1], 1)
    assert_holds(m, keys[:1], 1)
