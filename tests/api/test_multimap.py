"""MultiMap, against pandas and a list of pairs."""

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import VALUE_DTYPES, bits, distinct, drawn, in_order, random_bits

import cuhash
from cuhash._runtime import get_device

KEYS = st.lists(st.integers(-2, 9), max_size=50)


@given(st.lists(st.tuples(st.sampled_from(["insert", "insert", "find", "copy", "clear"]), KEYS)))
def test_it_behaves_as_a_list_of_pairs(device, atomics, steps):
    mm, pairs = cuhash.MultiMap("int64", "int16", device=device, atomics=atomics), []
    for step, keys in steps:
        if step == "insert":
            values = [len(pairs) + row // 2 for row in range(len(keys))]
            mm.insert(keys, values)
            pairs += zip(keys, values, strict=True)
        elif step == "find":
            counts = [sum(key == held for held, _ in pairs) for key in keys]
            assert mm.count_each(keys).tolist() == counts
            assert mm.contains(keys).tolist() == [count > 0 for count in counts]
            assert mm.count(keys) == sum(counts)
            found = [(row, v) for row, key in enumerate(keys) for held, v in pairs if key == held]
            assert in_order(*mm.find_all(keys)) == sorted(found)
        elif step == "copy":
            original, mm = mm, mm.copy()
            original.insert(keys, 7)
        else:
            mm.clear()
            pairs = []
    assert len(mm) == len(pairs)
    assert in_order(*mm.items()) == sorted(pairs)


@pytest.mark.parametrize("choices", [2000, 100_000])
def test_large_batches_match_as_in_pandas(where, choices):
    keys, asked = drawn(150_000, choices), drawn(3000, 2 * choices, seed=1)
    mm = cuhash.MultiMap("int64", "int64", **where)
    for rows in np.array_split(np.arange(len(keys)), 3):
        mm.insert(keys[rows], rows)
    left, right = (pd.DataFrame({"key": side}).reset_index() for side in (asked, keys))
    merged = left.merge(right, on="key").sort_values(["index_x", "index_y"])
    rows, values = mm.find_all(asked)
    assert_array_equal(rows, merged.index_x)
    assert_array_equal(values[np.lexsort((values, rows))], merged.index_y)


def test_a_key_with_a_million_values(device, atomics):
    mm = cuhash.MultiMap("int64", "int32", device=device, atomics=atomics)
    for values in np.array_split(np.arange(1_000_000, dtype="int32"), 20):
        mm.insert(np.full(len(values), 7), values)
    assert mm.count(np.full(1_000_000, 7)) == 10**12
    rows, values = mm.find_all([0, 7, 1, 7])
    assert_array_equal(rows, np.repeat([1, 3], 1_000_000))
    assert_array_equal(np.sort(values.reshape(2, -1)), [np.arange(1_000_000)] * 2)
    with pytest.raises(cuhash.OutOfMemoryError, match="1,000,000,000,000 pairs"):
        mm.find_all(np.full(1_000_000, 7))


@pytest.mark.parametrize("dtype", VALUE_DTYPES)
def test_values_keep_their_bits(device, dtype):
    keys, values = distinct(501), random_bits(501, dtype)
    mm = cuhash.MultiMap("int64", dtype, device=device)
    mm.insert(keys[:1], values[0])
    mm.insert(keys[1:], values[1:])
    assert_array_equal(bits(mm.find_all(keys).values), bits(values))


def test_a_fixed_one_refuses_a_batch_whole(device):
    mm = cuhash.MultiMap("int64", "int64", capacity=5, grow=False, device=device)
    mm.insert([1, 1, 2], [10, 11, 20])
    with pytest.raises(cuhash.CapacityError, match="3 of its capacity of 5 pairs"):
        mm.insert([3, 1, 1], 0)
    mm.insert([4, 5], 1)
    assert (len(mm), 3 in mm) == (5, False)
    mm.reserve(6)
    mm.insert(3, 30)
    assert in_order(*mm.items()) == [(1, 10), (1, 11), (2, 20), (3, 30), (4, 1), (5, 1)]
    assert mm.nbytes > 0
    mm.close()
    assert mm.nbytes == 0


def test_a_refused_replay_takes_no_room(monkeypatch):
    mm = cuhash.MultiMap("int64", "int64", capacity=10, grow=False, device="cpu")
    # On the CPU a call that believes it is being captured runs as its replay would.
    with monkeypatch.context() as patch:
        stream = type(get_device("cpu").stream(0))
        patch.setattr(stream, "handle", 3)
        patch.setattr(stream, "is_capturing", lambda _: True)
        mm.insert(np.arange(11), 1)
        mm.insert(np.array([0, 200]), 2)
    with pytest.raises(cuhash.CapacityError, match="replayed batch was refused whole"):
        mm.check()
    mm.insert(np.arange(100, 108), 3)
    assert in_order(*mm.items()) == [(0, 2), *((key, 3) for key in range(100, 108)), (200, 2)]
