"""What each HashMap call means."""

import copy

import numpy as np
import pytest
from support import assert_holds, contents, distinct

import cuhash


def test_insert_keeps_and_assign_replaces(make_map, word):
    m = make_map(word, word)
    m.insert([1, 2, 3], [10, 20, 30])
    m.insert([3, 4], [-1, 40])
    assert contents(m) == {1: 10, 2: 20, 3: 30, 4: 40}
    m.assign([1, 4, 5], [11, 44, 55])
    assert contents(m) == {1: 11, 2: 20, 3: 30, 4: 44, 5: 55}


def test_lookups(make_map, word):
    m = make_map(word, word)
    m.insert([5, 7], [50, 70])
    asked = [7, 6, 5, 7]
    result = m.find(asked)
    assert result.values.tolist() == [70, 0, 50, 70]
    assert result.found.tolist() == m.contains(asked).tolist() == [True, False, True, True]
    assert m.get(asked, -9).tolist() == [70, -9, 50, 70]
    assert m.get(asked, [1, 2, 3, 4]).tolist() == [70, 2, 50, 70]
    assert m.count(asked) == m.count(asked) == 3
    assert type(m.count(asked)) is int


@pytest.mark.parametrize("call", ["insert", "assign"])
def test_one_whole_value_wins_among_equal_keys(make_map, call):
    rows = np.arange(1, 200_001)
    m = make_map("int64", "int64")
    getattr(m, call)(rows % 50, rows << 32 | rows)
    held = contents(m)
    assert sorted(held) == list(range(50))
    assert all(v >> 32 == v & 0xFFFFFFFF and (v >> 32) % 50 == k and v for k, v in held.items())


def test_results_have_the_shape_of_the_keys(make_map):
    keys = np.arange(24).reshape(2, 3, 4)
    m = make_map("int64", "int64")
    m.insert(keys, keys * 2)
    np.testing.assert_array_equal(m.get(keys, -1), keys * 2, strict=True)
    assert m.contains(keys).shape == (2, 3, 4)
    assert m.get(5, -1).shape == ()
    assert m.get(5, -1) == 10


def test_marker_patterns_are_ordinary_keys_and_values(make_map, word):
    limits = np.iinfo(word)
    special = np.array([0, 1, 2, -1, -2, limits.min, limits.max], word)
    m = make_map(word, word)
    assert m.count(special) == 0
    for shift in range(len(special)):
        m.insert(special, np.roll(special, shift))
        assert_holds(m, special, np.roll(special, shift))
        m.reserve(2 * m.capacity)
        for gone in range(1, len(special) + 1):
            m.erase(special[:gone])
            assert_holds(m, special[gone:], np.roll(special, shift)[gone:])


def test_an_erased_marker_key_starts_afresh(make_map, word):
    m = make_map(word, word)
    m.accumulate([0, 1, 2], 5)
    m.erase([0, 1, 2])
    m.accumulate([0, 1, 2], 1)
    assert contents(m) == {0: 1, 1: 1, 2: 1}


def test_empty_input(make_map):
    m = make_map("int32", "float16")
    none = np.empty((0, 3), "int32")
    for write in (m.insert, m.assign, m.accumulate):
        write(none, 1)
        write([], [])
    m.erase(none)
    assert (m.count(none), len(m)) == (0, 0)
    values, found = m.find(none)
    assert (values.dtype, values.shape, found.dtype, found.shape) == ("f2", (0, 3), "?", (0, 3))
    assert (m.get([], 1).dtype, m.contains([]).dtype) == ("f2", "?")
    assert [(a.numpy().dtype, a.shape) for a in m.items()] == [("i4", (0,)), ("f2", (0,))]


def test_keys_values_and_items_share_an_order(make_map, word):
    keys = distinct(100_000, word)
    m = make_map(word, word)
    m.insert(keys, ~keys)
    listed_keys, listed_values = m.items(like=np)
    np.testing.assert_array_equal(listed_values, ~listed_keys)
    np.testing.assert_array_equal(m.keys(like=np), listed_keys)
    np.testing.assert_array_equal(m.values(like=np), listed_values)


def test_clear_keeps_the_capacity(make_map):
    m = make_map("int64", "int64")
    m.insert(np.arange(5000), 1)
    capacity = m.capacity
    m.clear()
    assert (len(m), m.count(np.arange(5000)), m.capacity) == (0, 0, capacity)
    m.accumulate([0, 9])
    assert contents(m) == {0: 1, 9: 1}


@pytest.mark.parametrize("duplicate", [cuhash.HashMap.copy, copy.copy, copy.deepcopy])
def test_a_copy_is_independent(make_map, duplicate):
    m = make_map("int64", "int64", capacity=3, grow=False)
    m.insert([1, 2], [10, 20])
    twin = duplicate(m)
    m.erase([1])
    m.close()
    twin.assign([2, 3], 7)
    assert contents(twin) == {1: 10, 2: 7, 3: 7}
    with pytest.raises(cuhash.CapacityError):
        twin.insert([4], 0)


def test_properties(make_map, device, atomics):
    m = make_map("int32", "float32", capacity=5000, max_load=0.7)
    assert (m.key_dtype, m.value_dtype, m.max_load, m.atomics) == ("i4", "f4", 0.7, atomics)
    assert m.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert (m.image.target == "cpu") == (device == "cpu")
    assert m.capacity >= 5000


@pytest.mark.parametrize("seed", [None, 0, -1, 2**70])
def test_no_result_depends_on_the_seed(make_map, seed):
    keys = np.random.default_rng(0).integers(0, 5000, 50_000)
    m = make_map("int64", "int64", seed=seed)
    m.accumulate(keys)
    assert_holds(m, *np.unique(keys, return_counts=True))


@pytest.mark.parametrize("step", [1, 2**20, 2**32, 50_000])
def test_regular_keys(make_map, step):
    keys = np.arange(50_000) * step
    m = make_map("int64", "int64", capacity=len(keys), max_load=0.9, grow=False)
    m.insert(keys, -keys)
    assert_holds(m, keys, -keys)
