"""What is particular to large batches: passes, chunks, scratch, skew, and the choice of path."""

import functools

import numpy as np
import pandas as pd
import pytest
from support import assert_holds, distinct, keys_of_the_first_segment

import cuhash
from cuhash._interop import Buffers
from cuhash._ops.table import _paths
from cuhash._runtime import get_device

ROWS = 200_000
RANDOM = np.random.default_rng(0)

SKEWS = {
    "one key": np.full(ROWS, 77),
    "a marker key": RANDOM.integers(0, 2, ROWS),
    "zipf": RANDOM.zipf(1.1, ROWS) % 2**31,
    "sorted": np.sort(RANDOM.integers(0, ROWS // 40, ROWS)),
    "half hot": np.where(RANDOM.random(ROWS) < 0.5, 5, np.arange(ROWS)),
    "distinct": RANDOM.permutation(ROWS),
}


@pytest.fixture(params=["one pass", "two passes", "48 KB"])
def shape(request, device, monkeypatch):
    if request.param != "one pass":
        monkeypatch.setattr(_paths, "_MOST_BINS", 32)
        monkeypatch.setattr(get_device(device), "cache_bytes", 1 << 19)
    if request.param == "48 KB":
        monkeypatch.setattr(get_device(device), "shared_memory", 48 * 1024)


@pytest.fixture
def binned(device, atomics, force_path):
    force_path("binned")
    return functools.partial(cuhash.HashMap, device=device, atomics=atomics)


@pytest.fixture
def eager(device, monkeypatch):
    """The automatic choice, with its sizes scaled down to a test's."""
    for name, value in [
        ("COMBINED_ROWS", 4000),
        ("_FEWEST_INSERTS", 10_000),
        ("_FEWEST_OTHER_WRITES", 10_000),
        ("_FEWEST_BINNED", 10_000),
        ("_FEWEST_LOOKUPS", {4: 10_000, 8: 10_000}),
        ("_FEWEST_SLOTS_PER_PROCESSOR", 0),
    ]:
        monkeypatch.setattr(_paths, name, value)
    monkeypatch.setattr(get_device(device), "cache_bytes", 1 << 19)


def check_every_call(m, keys):
    rows = np.arange(len(keys), dtype=m.value_dtype)
    groups = pd.Series(rows).groupby(keys)
    unique = groups.size().index.to_numpy()
    m.accumulate(keys, -3)
    assert_holds(m, unique, -3 * groups.size())
    m.accumulate(keys, rows, "max")
    assert_holds(m, unique, groups.max())
    m.insert(keys, rows)
    m.accumulate(keys, rows, "xor")
    m.accumulate(keys[::-1], rows[::-1], "xor")
    assert_holds(m, unique, groups.max())
    m.assign(keys, ~keys)
    asked = np.where(rows % 3 == 0, ~keys, keys)
    np.testing.assert_array_equal(m.get(asked, rows), np.where(rows % 3 == 0, rows, ~keys))
    np.testing.assert_array_equal(m.get(asked, -5), np.where(rows % 3 == 0, -5, ~keys))
    np.testing.assert_array_equal(m.contains(asked), rows % 3 != 0)
    m.reserve(m.capacity * 3 // 2)
    assert_holds(m, unique, ~unique)


@pytest.mark.parametrize("skew", SKEWS)
def test_skew(make_map, word, shape, skew):
    check_every_call(make_map(word, word, capacity=ROWS), SKEWS[skew].astype(word))


@pytest.mark.parametrize("shape", ["one pass", "48 KB"], indirect=True)
@pytest.mark.parametrize("skew", SKEWS)
def test_skew_in_bins(binned, word, shape, launched, skew):
    check_every_call(binned(word, word, capacity=ROWS), SKEWS[skew].astype(word))
    assert {"map_partition_keys", "map_partition_rows", "map_tally"} <= dict(launched).keys()
    assert not [name for name, _ in launched if "segments" in name]


@pytest.mark.parametrize("skew", ["zipf", "half hot", "distinct"])
def test_a_binned_write_stops_at_the_capacity_with_each_key_whole(binned, word, skew):
    keys = np.tile(SKEWS[skew].astype(word), 2)
    m = binned(word, word, capacity=20_000, grow=False)
    with pytest.raises(cuhash.CapacityError):
        m.accumulate(keys)
    held = m.keys(like=np)
    assert len(held) == 20_000
    assert_holds(m, held, pd.Series(keys).value_counts()[held])


def test_a_binned_write_grows_the_table_and_goes_in_chunks(binned, word, scratch):
    check_every_call(binned(word, word, scratch_limit=600_000), SKEWS["zipf"].astype(word))
    assert max(scratch) <= 600_000 < ROWS * np.dtype(word).itemsize


@pytest.mark.parametrize(
    ("capacity", "scratch_limit", "is_binned"),
    [(2000, None, False), (5000, None, True), (5000, 1 << 20, False), (12_000, None, False)],
)
def test_bins_are_for_long_chunks_of_keys_that_fit_all_blocks_but_not_one(
    device, eager, launched, monkeypatch, capacity, scratch_limit, is_binned
):
    monkeypatch.setattr(get_device(device), "shared_memory", 48 * 1024)
    monkeypatch.setattr(get_device(device), "processors", 4)
    keys = distinct(capacity)
    m = cuhash.HashMap("i8", "i8", capacity=capacity, scratch_limit=scratch_limit, device=device)
    m.accumulate(np.tile(keys, 40))
    assert "map_partition_keys" in dict(launched)
    assert ("map_write_segments_keys" not in dict(launched)) == is_binned
    assert_holds(m, keys, 40)


@pytest.mark.parametrize("share", [0.001, 0.1, 0.9])
def test_rows_left_over_are_applied_once_however_thinly_they_lie(make_map, word, share):
    random = np.random.default_rng(1)
    is_marker = random.random(ROWS + 37) < share
    keys = np.where(is_marker, 1, np.arange(ROWS + 37) + 2).astype(word)
    values = random.integers(1, 1000, len(keys)).astype(word)
    m = make_map(word, word, capacity=2 * ROWS)
    m.accumulate(keys, values)
    sums = pd.Series(values).groupby(keys).sum()
    assert_holds(m, sums.index.to_numpy(), sums)


def test_keys_that_all_land_in_one_partition(make_map, word, shape):
    m = make_map(word, word, capacity=30_000)
    check_every_call(m, np.tile(keys_of_the_first_segment(m, 20_000), 2))


def test_the_highest_load_with_erased_slots(make_map, word, shape):
    m = make_map(word, word, capacity=ROWS, max_load=0.95, grow=False)
    strangers = np.arange(ROWS, ROWS + 3000, dtype=word)
    m.insert(strangers, 1)
    m.erase(strangers)
    check_every_call(m, SKEWS["distinct"].astype(word))


def test_the_paths_share_one_table(device, word, monkeypatch):
    keys = distinct(ROWS, word)
    m = cuhash.HashMap(word, word, capacity=ROWS, max_load=0.9, device=device)
    for part in np.array_split(keys, 2):
        with monkeypatch.context() as patch:
            patch.setattr(m._table.slots, "fewest_writes", 1)
            patch.setattr(_paths, "fewest_writes", lambda *_: 1)
            patch.setattr(_paths, "_FEWEST_OTHER_WRITES", 1)
            patch.setattr(_paths, "_FEWEST_SLOTS_PER_PROCESSOR", 0)
            m.accumulate(part)
            assert any(m._table.slots.partitionings.values())
        m.accumulate(part[:20_000])
        m.accumulate(part[20_000:])
    assert_holds(m, keys, 2)


@pytest.fixture
def scratch(monkeypatch):
    """The size of each piece of scratch that calls have taken to go faster."""
    sizes, take = [], Buffers.scratch

    def spy(self, nbytes, is_optional=False):
        if is_optional:
            sizes.append(nbytes)
        return take(self, nbytes, is_optional)

    monkeypatch.setattr(Buffers, "scratch", spy)
    return sizes


def test_a_batch_goes_in_chunks_under_the_limit(device, word, scratch, monkeypatch):
    monkeypatch.setenv("CUHASH_PATH", "partitioned")
    m = cuhash.HashMap(word, word, capacity=ROWS, scratch_limit=600_000, device=device)
    check_every_call(m, SKEWS["half hot"].astype(word))
    assert len(scratch) > 10
    assert max(scratch) <= m.scratch_limit == 600_000


@pytest.mark.parametrize(
    ("key", "value"), [("int32", "int32"), ("int32", "int64"), ("int64", "int8")]
)
def test_scratch_is_at_most_three_batches(device, eager, scratch, key, value):
    keys, values = distinct(ROWS, key), np.ones(ROWS, value)
    m = cuhash.HashMap(key, value, capacity=ROWS, device=device)
    for call, batch_bytes in [
        (lambda: m.accumulate(keys), keys.nbytes),
        (lambda: m.accumulate(keys, values), keys.nbytes + values.nbytes),
        (lambda: m.get(keys), keys.nbytes + values.nbytes),
    ]:
        call()
        assert scratch.pop() <= 3 * batch_bytes
    scratch.clear()
    m.accumulate(keys, np.ones((), value))
    assert max(scratch, default=0) <= 3 * keys.nbytes
    assert_holds(m, keys, 3)


def test_a_write_that_grows_the_table_holds_one_piece_of_scratch_at_a_time(device, monkeypatch):
    monkeypatch.setenv("CUHASH_PATH", "partitioned")
    held, take = [], Buffers.workspace_for

    def spy(self, plan):
        held.append([memory.nbytes for memory in self._scratch])
        return take(self, plan)

    keys = distinct(ROWS, "int32")
    m = cuhash.HashMap("int32", "int32", capacity=ROWS // 2, device=device)
    m.insert(keys[: ROWS // 2], 1)
    monkeypatch.setattr(Buffers, "workspace_for", spy)
    m.insert(keys, 1)
    # The rehash, and then the write. Each finds only a GPU's copy of the keys, and small counters.
    assert len(held) == 2
    assert held[0] == held[1]
    assert_holds(m, keys, 1)


def test_a_small_table_is_never_partitioned_however_long_the_batch(device):
    m = cuhash.HashMap("int32", "int32", device=device)
    chooser = _paths.Chooser(get_device(device), m._table.slots.settings, m._table.slots.layout)
    for rows in (2**31 - 1, 2**31, 2**32):
        assert chooser.write(rows, False, 0, False, 0) is None
        assert chooser.lookup(rows, True, False) is None


@pytest.mark.parametrize("cause", ["the limit", "the device"])
def test_with_no_scratch_the_direct_path_runs(device, launched, cause, monkeypatch):
    monkeypatch.setenv("CUHASH_PATH", "partitioned")
    keys = distinct(ROWS, "int32")
    limit = 0 if cause == "the limit" else None
    m = cuhash.HashMap("int64", "int64", capacity=ROWS, scratch_limit=limit, device=device)
    # Room for a copy of the keys, and no more.
    monkeypatch.setattr(get_device(device), "total_memory", 8 * ROWS)
    m.insert(keys, 4)
    assert (m.get(keys) == 4).all()
    assert not [name for name, _ in launched if "partition" in name]


@pytest.mark.parametrize("skew", SKEWS)
def test_the_automatic_choice_is_exact_whatever_the_sample_says(
    device, atomics, word, eager, launched, skew
):
    m = cuhash.HashMap(word, word, capacity=ROWS, atomics=atomics, device=device)
    check_every_call(m, SKEWS[skew].astype(word))
    assert {
        "map_sample",
        "map_partition_rows",
        "map_gather",
        "map_rehash_segments",
    } <= dict(launched).keys()


@pytest.mark.parametrize(("copies", "skew"), [(0, 0), (0.2, 1), (0.6, 2)])
def test_an_insert_is_whole_at_each_skew_that_the_sample_tells_apart(
    device, word, eager, copies, skew
):
    is_copy = np.random.default_rng(2).random(ROWS) < copies
    keys = np.where(is_copy, 7, np.arange(ROWS) + 7).astype(word)
    m = cuhash.HashMap(word, word, capacity=ROWS, device=device)
    m.insert(keys, ~keys)
    with m._timeline.turn() as buffers:
        assert buffers.download(m._table.slots.memory.address + 128, 1, np.uint32) == [skew]
    assert_holds(m, np.unique(keys), ~np.unique(keys))


def test_small_batches_take_the_direct_path(device, launched):
    m = cuhash.HashMap("int64", "int64", capacity=ROWS, device=device)
    m.insert(distinct(ROWS), 1)
    m.get(distinct(ROWS))
    assert dict(launched).keys() == {"map_write", "map_find"}


def test_every_kernel_fits_a_card_with_48_kb(device, word, eager, launched, monkeypatch):
    monkeypatch.setattr(get_device(device), "shared_memory", 48 * 1024)
    monkeypatch.setattr(get_device(device), "processors", 2)
    check_every_call(cuhash.HashMap(word, word, device=device), SKEWS["distinct"].astype(word))
    assert (
        32 * 1024
        < dict(launched)["map_partition_rows"]
        <= max(dict(launched).values())
        <= 48 * 1024
    )


@pytest.mark.parametrize("held", [0, 100])
def test_a_trial_write_that_does_not_fit_leaves_no_trace(make_map, held):
    keys = np.tile(distinct(5000), 40)
    m = make_map("int64", "int64")
    m.accumulate(keys[:held])
    m.accumulate(keys)
    assert_holds(m, keys[:5000], 40 + (np.arange(5000) < held))


@pytest.mark.parametrize("skew", ["a marker key", "zipf", "half hot", "distinct"])
@pytest.mark.parametrize("max_load", [0.5, 0.95])
def test_a_set_on_every_path(device, eager, shape, word, skew, max_load):
    keys, seen = SKEWS[skew].astype(word), cuhash.HashSet(word, max_load=max_load, device=device)
    asked = np.arange(-ROWS // 2, ROWS, dtype=word)
    seen.insert(keys[: ROWS // 2])
    seen.erase(keys[: ROWS // 4])
    seen.insert(keys[ROWS // 2 :])
    seen.reserve(2 * ROWS)
    expected = np.union1d(np.setdiff1d(keys[: ROWS // 2], keys[: ROWS // 4]), keys[ROWS // 2 :])
    assert np.array_equal(np.sort(seen.keys(like=np)), expected)
    assert np.array_equal(seen.contains(asked), np.isin(asked, expected))
