"""Growth, fixed capacity, and tombstones."""

import numpy as np
import pytest
from support import assert_holds, contents, distinct, keys_of_the_first_segment, reference_hashes

import cuhash
from cuhash._runtime import get_device


def test_growth_keeps_everything(make_map, word):
    keys = distinct(200_000, word)
    m = make_map(word, word)
    for chunk in np.split(keys, [1, 1000, 1100, 1400, 3000, 30_000, 31_000, 150_000]):
        m.insert(chunk, ~chunk)
        assert len(m) <= m.capacity
    assert_holds(m, keys, ~keys)


def test_growth_follows_distinct_keys(make_map, word):
    m = make_map(word, word)
    small = m.nbytes
    m.accumulate(np.arange(2_000_000, dtype=word) % 100)
    assert m.nbytes == small
    assert_holds(m, np.arange(100, dtype=word), 20_000)


@pytest.mark.parametrize("max_load", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("grow", [True, False])
def test_exactly_the_capacity_fits_however_many_rows(make_map, word, max_load, grow):
    m = make_map(word, word, capacity=40_000, max_load=max_load, grow=grow)
    capacity, nbytes = m.capacity, m.nbytes
    keys = distinct(capacity, word)
    m.accumulate(np.repeat(keys, 3))
    m.accumulate(np.tile(keys, 2))
    assert (m.capacity, m.nbytes) == (capacity, nbytes)
    assert_holds(m, keys, 5)


@pytest.mark.parametrize("capacity", [1, 2, 33, 1000])
def test_many_threads_racing_for_the_last_room_are_not_refused(make_map, word, capacity):
    m = make_map(word, word, capacity=capacity, grow=False)
    keys = distinct(capacity, word)
    m.accumulate(np.tile(keys, 330_000 // capacity))
    assert_holds(m, keys, 330_000 // capacity)


def test_keys_that_hide_from_the_estimate_still_make_it_grow(make_map):
    # Keys whose hashes begin alike reach few registers, so the sketch sees almost none of them.
    candidates = np.arange(600_000)
    keys = candidates[np.array(reference_hashes(candidates), np.uint64) >> np.uint64(58) == 0]
    m = make_map("int64", "float64")
    assert len(keys) > 8 * m.capacity
    m.accumulate(np.tile(keys, 5))
    assert_holds(m, keys, 5)


@pytest.mark.parametrize("max_load", [0.1, 0.5, 0.95])
def test_memory_is_close_to_the_minimum(device, word, max_load):
    m = cuhash.HashMap(word, word, capacity=1_000_001, max_load=max_load, device=device)
    least = 1_000_001 / max_load * 2 * np.dtype(word).itemsize
    assert least <= m.nbytes <= 1.1 * least


@pytest.mark.parametrize("values", ["int32", "int64", "float64"])
def test_a_refused_batch_applies_each_key_wholly_or_not_at_all(make_map, values):
    keys = distinct(30_000, "int32")
    m = make_map("int32", values, capacity=10_000, grow=False)
    m.insert(keys[:100], 1000)
    nbytes = m.nbytes
    with pytest.raises(cuhash.CapacityError, match="10,000"):
        m.accumulate(np.random.default_rng(0).permutation(np.repeat(keys, 7)))
    held = contents(m)
    assert (len(held), m.capacity, m.nbytes) == (10_000, 10_000, nbytes)
    assert [held.pop(key) for key in keys[:100].tolist()] == [1007] * 100
    assert set(held.values()) == {7}
    m.check()


def test_one_key_too_many_is_refused(make_map, word):
    keys = distinct(1001, word)
    m = make_map(word, word, capacity=1000, grow=False)
    m.insert(keys[:1000], 1)
    with pytest.raises(cuhash.CapacityError):
        m.assign(keys, 2)
    assert_holds(m, keys[:1000], 2)
    m.reserve(1001)
    m.insert(keys, 2)
    assert_holds(m, keys, 2)


def test_misses_in_a_full_table_end(make_map, word):
    m = make_map(word, word, capacity=3890, max_load=0.95, grow=False)
    with pytest.raises(cuhash.CapacityError):
        m.insert(distinct(100_000, word), 1)
    before = contents(m)
    absent = distinct(100_000, word, start=100_000)
    assert m.count(absent) == 0
    m.erase(absent)
    assert contents(m) == before
    assert len(before) == 3890


def test_a_full_segment_overflows_into_the_others(make_map, word):
    m = make_map(word, word, capacity=20_000, max_load=0.9, grow=False)
    keys = keys_of_the_first_segment(m, 25_000)
    assert len(keys) == 25_000
    m.insert(keys[:20_000], keys[:20_000])
    assert_holds(m, keys[:20_000], keys[:20_000])
    assert m.count(keys[20_000:]) == 0
    m.erase(keys[:15_000])
    m.insert(keys[15_000:], keys[15_000:])
    assert_holds(m, keys[15_000:], keys[15_000:])


@pytest.mark.parametrize("erased", [slice(0, None, 2), slice(0, None, 100)])
def test_erasing_does_not_let_a_key_in_twice(make_map, word, erased):
    keys = np.arange(50_000, dtype=word)
    kept = np.delete(keys, erased)
    m = make_map(word, word, capacity=len(keys), max_load=0.9, grow=False)
    m.insert(keys, keys)
    m.erase(np.tile(keys[erased], 3))
    m.insert(kept, -1)
    assert_holds(m, kept, kept)


@pytest.mark.parametrize("grow", [True, False])
def test_erased_slots_do_not_pile_up(device, atomics, word, grow):
    m = cuhash.HashMap(word, word, capacity=1024, grow=grow, atomics=atomics, device=device)
    nbytes = m.nbytes
    residents = distinct(512, word)
    m.insert(residents, residents)
    for round_ in range(1, 1001):
        fresh = distinct(512, word, start=512 * round_)
        m.accumulate(fresh, 3)
        assert (m.get(fresh, 0) == 3).all()
        m.erase(fresh)
    assert m.nbytes == nbytes
    assert_holds(m, residents, residents)


@pytest.mark.parametrize("max_load", [0.5, 0.95])
def test_cleaning_a_large_table_loses_nothing(make_map, word, max_load):
    keys = distinct(500_000, word)
    m = make_map(word, word, capacity=200_000, max_load=max_load, grow=False)
    m.insert(keys[:200_000], ~keys[:200_000])
    for start in range(0, 300_000, 50_000):
        m.erase(keys[start : start + 50_000])
        fresh = keys[start + 200_000 : start + 250_000]
        m.insert(fresh, ~fresh)
    assert_holds(m, keys[300_000:], ~keys[300_000:])


def test_a_stretch_of_items_is_spread_over_the_whole_table(make_map):
    # In table order the first tenth would be exactly the keys of the first segments.
    m = make_map("int64", "int64", capacity=20_000, seed=1)
    first_segment = keys_of_the_first_segment(m, 1000)
    m.insert(np.arange(2, first_segment[-1] + 1), 0)
    listed = m.keys(like=np)
    assert np.isin(listed[: len(listed) // 10], first_segment).sum() < 250
    target = make_map("int64", "int64", seed=1)
    for chunk in np.array_split(listed, 20):
        target.insert(chunk, 0)
    assert_holds(target, listed, 0)


def test_a_request_beyond_the_device_is_refused(make_map):
    with pytest.raises(cuhash.OutOfMemoryError):
        make_map("int64", "int64", capacity=10**400)
    m = make_map("int64", "int64")
    m.insert([1], 2)
    with pytest.raises(MemoryError, match="no room"):
        m.reserve(2**40)
    assert contents(m) == {1: 2}


def test_running_out_of_memory_in_growth_changes_nothing(make_map, device, monkeypatch):
    keys = distinct(100_000)
    m = make_map("int64", "int64")
    m.insert(keys[:500], 1)
    monkeypatch.setattr(get_device(device), "total_memory", 2_000_000)
    with pytest.raises(cuhash.OutOfMemoryError):
        m.accumulate(keys)
    assert_holds(m, keys[:500], 1)


@pytest.mark.parametrize("max_load", [0.9, 0.95])
def test_so_does_a_batch_just_too_large(make_map, device, max_load, monkeypatch):
    m = make_map("int64", "int64", capacity=400_000, max_load=max_load)
    keys = distinct(int(m.capacity * 1.04))
    m.insert(keys[:1], 5)
    monkeypatch.setattr(get_device(device), "total_memory", m.nbytes)
    with pytest.raises(cuhash.OutOfMemoryError):
        m.accumulate(keys)
    assert_holds(m, keys[:1], 5)


def test_growth_settles_for_less_than_double_when_memory_is_short(make_map, device, monkeypatch):
    keys = distinct(60_000)
    m = make_map("int64", "int64", capacity=40_000)
    m.insert(keys[:40_000], 1)
    monkeypatch.setattr(get_device(device), "total_memory", 2_200_000)
    m.insert(keys, 1)
    assert_holds(m, keys, 1)
