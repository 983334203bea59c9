"""keep=, return_new=, the dict-style operators, and HashSet."""

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import assert_holds, contents, distinct, drawn

import cuhash


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("choices", [5, 60_000])
def test_keep_picks_the_row_that_pandas_does(where, word, keep, choices):
    keys, rows = drawn(200_000, choices, word), np.arange(200_000, dtype=word)
    wins = ~pd.Series(keys).duplicated(keep=keep).to_numpy()
    was_there = np.isin(keys, keys[:2])
    m = cuhash.HashMap(word, word, **where)
    m.insert(keys[:2], -1)
    assigned = m.copy()
    assert_array_equal(m.insert(keys, rows, keep=keep, return_new=True), wins & ~was_there)
    assert_holds(m, keys[wins], np.where(was_there, -1, rows)[wins])
    assigned.assign(keys, rows, keep=keep)
    assert_holds(assigned, keys[wins], rows[wins])


@pytest.mark.parametrize("capacity", [0, 200_000])
def test_return_new_marks_the_row_whose_value_won(where, word, capacity):
    keys, rows = drawn(200_000, 30_000, word), np.arange(200_000, dtype=word)
    m = cuhash.HashMap(word, word, capacity=capacity, **where)
    is_new = np.ones(len(keys), bool)
    assert m.insert(keys, rows, return_new=True, out=is_new) is is_new
    assert_holds(m, keys[is_new], rows[is_new])
    assert len(m) == len(np.unique(keys))
    assert not m.insert(keys, rows, return_new=True).any()


def test_keep_holds_when_the_estimate_is_wrong(where, monkeypatch):
    monkeypatch.setattr("cuhash._api._table.Table._new_keys", lambda *_: (10, 10))
    keys, m = distinct(20_000), cuhash.HashMap("int64", "int64", **where)
    is_new = m.insert(np.tile(keys, 3), np.arange(60_000), keep="last", return_new=True)
    assert_array_equal(np.flatnonzero(is_new), np.arange(40_000, 60_000))
    assert_holds(m, keys, np.arange(40_000, 60_000))


def test_the_operators_are_a_dicts(device):
    m = cuhash.HashMap("int64", "int64", device=device)
    m[[1, 2, 1]] = [10, 20, 30]
    m[5] = 50
    assert m[[[2, 1]]].tolist() == [[20, 30]]
    assert (type(m[5]), m[5]) == (int, 50)
    assert (1 in m, np.int32(2) in m, 3 in m) == (True, True, False)
    for missing in (m.__getitem__, m.__delitem__):
        with pytest.raises(KeyError) as caught:
            missing([1, 7, 8])
        assert caught.value.args == (7,)
    del m[[2, 2]]
    assert contents(m) == {1: 30, 5: 50}
    assert m[[]].shape == (0,)
    with pytest.raises(TypeError, match="iterated"):
        iter(m)
    with pytest.raises(TypeError, match="contains"):
        np.array([1]) in m  # noqa: B015


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"keep": "all"}, ValueError),
        ({"keep": False}, TypeError),
        ({"return_new": "yes"}, TypeError),
        ({"out": np.zeros(1, bool)}, ValueError),
        ({"return_new": True, "out": np.zeros(1)}, TypeError),
    ],
)
def test_bad_options_change_nothing(options, error):
    m = cuhash.HashMap("int64", "int64", device="cpu")
    with pytest.raises(error, match=list(options)[-1]):
        m.insert([1], [2], **options)
    assert len(m) == 0


KEYS = st.lists(st.integers(-3, 20) | st.sampled_from([-(2**31), 2**31 - 1]), max_size=40)


@given(st.lists(st.tuples(st.sampled_from(["insert", "erase", "find"]), KEYS)))
def test_a_hash_set_behaves_as_a_set(device, atomics, word, steps):
    ours, model = cuhash.HashSet(word, device=device, atomics=atomics), set()
    for step, keys in steps:
        if step == "insert":
            is_new = [key not in model and key not in keys[:row] for row, key in enumerate(keys)]
            assert ours.insert(keys, keep="first", return_new=True).tolist() == is_new
            model |= set(keys)
        elif step == "erase":
            ours.erase(keys)
            model -= set(keys)
        else:
            assert ours.contains(keys).tolist() == [key in model for key in keys]
            assert ours.count(keys) == sum(key in model for key in keys)
    assert sorted(ours.keys().tolist()) == sorted(model)


def test_a_large_set(where):
    keys, ours = drawn(200_000, 150_000), cuhash.HashSet("int64", **where)
    assert ours.insert(keys) is None
    assert_array_equal(np.sort(ours.keys(like=np)), np.unique(keys))
    assert repr(ours).startswith("<cuhash.HashSet of int64")


def test_keep_takes_the_path_that_the_map_was_made_with(device, monkeypatch):
    m = cuhash.HashMap("int64", "int64", device=device)
    monkeypatch.setenv("CUHASH_PATH", "neither")
    m.insert([7, 7], [1, 2], keep="last")
    assert m[7] == 2


@pytest.mark.parametrize(("key", "most"), [("int32", 8.5), ("int64", 16.5), (("int64", 2), 48.5)])
@pytest.mark.parametrize("capacity", [100_001, 2**18])
def test_a_set_has_no_room_for_values(device, key, most, capacity):
    keys, seen = (
        np.arange(capacity, dtype=np.dtype(key).base),
        cuhash.HashSet(key, capacity=capacity, device=device),
    )
    seen.insert(np.stack([keys, -keys], 1) if isinstance(key, tuple) else keys)
    assert len(seen) == seen.capacity == capacity
    assert seen.nbytes <= most * capacity
