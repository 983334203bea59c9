"""Keys of several columns, in every container."""

import numpy as np
import pytest
import xxhash
from numpy.testing import assert_array_equal
from support import drawn, factorized, in_order, key_bytes, reference_registers, scrambled

import cuhash

ROW = ("int32", 3)
# Packed in 4 bytes, packed in 8, and the widest.
OTHERS = [("int8", 3), ("float32", 2), ("float64", 8)]


def assert_counts_and_erases(key, **options):
    keys = drawn(60_000, 9000, key)
    ids, firsts = factorized(keys)
    m = cuhash.HashMap(key, "int64", **options)
    for batch in np.split(keys, [10, 3000]):
        m.accumulate(batch)
    assert in_order(*m.items()) == in_order(keys[firsts], np.bincount(ids))
    # Enough to set off a cleaning.
    is_erased = np.arange(len(firsts)) % 8 > 0
    m.erase(keys[firsts[is_erased]])
    assert_array_equal(m.copy().get(keys, 0), np.where(is_erased, 0, np.bincount(ids))[ids])
    m.assign(keys, np.arange(len(keys)), keep="first")
    assert_array_equal(m[keys], firsts[ids])


def test_a_map_of_wide_keys(device, atomics):
    assert_counts_and_erases(ROW, device=device, atomics=atomics, max_load=0.9)


@pytest.mark.parametrize("key", OTHERS, ids=str)
def test_a_map_of_other_widths(device, key):
    assert_counts_and_erases(key, device=device, max_load=0.9)


def test_packed_keys_on_the_partitioned_path(device, force_path):
    force_path("partitioned")
    assert_counts_and_erases(("float32", 2), device=device)


def rows_with_one_hash(seed):
    """In each, the second column cancels the first."""
    rows = np.zeros((300, 8), np.uint64)
    rows[:, 0] = np.arange(300)
    rows[:, 1] = scrambled(rows[:, 0] ^ np.int64(seed).view(np.uint64))
    return rows.view("float64")[~np.isnan(rows.view("float64")).any(axis=1)]


def test_a_table_keeps_rows_with_one_hash_apart(device):
    m = cuhash.HashMap(("float64", 8), "int64", device=device)
    slots = m._table.slots
    keys = rows_with_one_hash(slots.settings.seed)
    m.accumulate(np.tile(keys[::2], (5, 1)))
    assert_array_equal(m.get(keys, 0), 5 * (np.arange(len(keys)) % 2 == 0))
    with m._timeline.turn() as buffers:
        words = buffers.download(slots.memory.address + 256, 2 * slots.layout.slots, np.uint64)
    assert len(set(words[::2].tolist()) - {0}) == 1, "the rows were meant to share a hash"


def test_a_function_keeps_rows_with_one_hash_apart(device, small_cache, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda _: 5)
    keys = rows_with_one_hash(5)
    values, counts = cuhash.unique_counts(np.tile(keys, (3, 1)), axis=0, device=device)
    assert_array_equal(values, keys)
    assert (counts == 3).all()


@pytest.mark.parametrize("key", OTHERS[1:], ids=str)
def test_equal_floats_are_equal_in_each_column(device, key):
    rows = np.ones((4, key[1]), key[0])
    rows[:, -1] = [0.0, -0.0, np.nan, -np.nan]
    assert cuhash.KeyIndex(key, device=device).add(rows).tolist() == [0, 0, 1, 1]
    assert cuhash.unique_inverse(rows, axis=0, device=device)[1].tolist() == [0, 0, 1, 1]


def test_sets_and_multimaps(device):
    keys = drawn(5000, 500, ROW)
    ids, firsts = factorized(keys)
    rows = cuhash.HashSet(ROW, device=device)
    assert_array_equal(np.flatnonzero(rows.insert(keys, keep="first", return_new=True)), firsts)
    assert (tuple(keys[0].tolist()) in rows, (99, 0, 0) in rows) == (True, False)
    mm = cuhash.MultiMap(rows.key_dtype, "int64", device=device)
    mm.insert(keys, ids)
    assert_array_equal(mm.count_each(keys), np.bincount(ids)[ids])
    assert in_order(*mm.items()) == in_order(keys, ids)


@pytest.mark.parametrize("key", [ROW, ("int8", 3), ("float64", 8), ("int64", 5)], ids=str)
def test_a_sketch_hashes_the_columns_in_turn(device, key):
    keys = drawn(20_000, 5000, key)
    texts = [b"".join(key_bytes(column, keys.dtype) for column in row) for row in keys.tolist()]
    hashes = [xxhash.xxh64_intdigest(text, 42) for text in texts]
    for precision in (6, 14):
        sketch = cuhash.HyperLogLog(key, precision, device=device)
        sketch.add(keys)
        assert_array_equal(sketch.registers(), reference_registers(hashes, precision))


def test_the_last_axis_holds_the_columns(device):
    m = cuhash.HashMap(ROW, "int64", device=device)
    block = np.arange(24, dtype="int16").reshape(3, 4, 2).transpose(2, 1, 0)
    m.insert(block, np.arange(8).reshape(2, 4))
    assert m.get(block[::-1]).tolist() == [[4, 5, 6, 7], [0, 1, 2, 3]]
    assert m[2, 10, 18] == 1
    with pytest.raises(KeyError, match=r"\(1, 2, 3\)"):
        m[1, 2, 3]
    assert m.get([]).shape == m.get(np.empty((0, 3), "int32")).shape == (0,)
    with pytest.raises(ValueError, match=r"\(n, 3\), not \(2, 2\)"):
        m.insert([[1, 2], [3, 4]], 0)
    with pytest.raises(ValueError, match="one value for each key"):
        m.insert([[1, 2, 3]], [1, 2, 3])
    assert len(m) == 8


def test_one_column_is_still_an_axis(device):
    index = cuhash.KeyIndex(("int64", 1), device=device)
    assert index.add([[4], [2], [4]]).tolist() == [0, 1, 0]
    assert index.keys().tolist() == [[4], [2]]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (("int32", 257), ValueError),
        (("int32", 0), ValueError),
        (("int32", 2.0), TypeError),
        (("int32", "int64"), TypeError),
        (("float16", 2), TypeError),
        (("int32", 2, 2), TypeError),
    ],
    ids=str,
)
def test_a_bad_key_dtype(key, error):
    with pytest.raises(error, match=r"columns|key_dtype"):
        cuhash.HashSet(key, device="cpu")
