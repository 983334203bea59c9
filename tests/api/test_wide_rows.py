"""Rows of more than eight columns, and slices along any axis."""

import numpy as np
import pytest
import xxhash
from numpy.testing import assert_array_equal
from support import in_order, numpy_dtype

import cuhash


def alike_rows(count, width, dtype, distinct=300):
    """They differ from each other in two places."""
    draw = np.random.default_rng(width)
    pool = np.ones((distinct, width), dtype)
    for _ in range(2):
        pool[np.arange(distinct), draw.integers(0, width, distinct)] = draw.integers(
            0, 100, distinct
        )
    return pool[draw.integers(0, distinct, count)]


@pytest.mark.parametrize("dtype", ["int8", "bool", "float16", "int32", "float64", "uint64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((50, 13), 0),
        ((3, 50), 1),
        ((2, 50, 3), -2),
        ((2, 2, 50), 2),
        ((20, 3000), 0),
        ((4, 0), 0),
        ((0, 9), 0),
    ],
)
def test_any_axis_as_numpy_has_it(device, any_hash, dtype, shape, axis):
    draw = np.random.default_rng(0)
    array = np.moveaxis(np.zeros(shape), axis, 0).copy()
    array.reshape(len(array), array[:1].size)[:, :: max(array[:1].size // 2, 1)] = draw.integers(
        -1, 2, (len(array), 1)
    )
    array.reshape(len(array), array[:1].size)[:, -1:] = draw.integers(0, 2, (len(array), 1))
    array = np.moveaxis(array.astype("i8").astype(dtype), 0, axis)
    expected = np.unique(array, True, True, True, axis=axis)
    for ours, theirs in zip(
        cuhash.unique_all(array, axis=axis, order="sorted", device=device), expected, strict=True
    ):
        assert_array_equal(ours, theirs.reshape(ours.shape), strict=True)
    found = cuhash.isin(
        array, array.take(expected[1][:1], axis).astype("f8"), axis=axis, device=device
    )
    assert_array_equal(found, expected[2].ravel() == 0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_zeros_and_nans_in_wide_rows(device, dtype):
    rows = np.zeros((4, 9), numpy_dtype(dtype))
    rows[0, 8], rows[1, 8], rows[2, 0] = -np.nan, np.nan, -0.0
    values, counts, length = cuhash.unique_counts(rows, axis=0, size=3, fill_value=7, device=device)
    assert (counts.tolist(), length) == ([2, 2, 0], 2)
    assert (
        values.tobytes() == np.array([[0] * 8 + [np.nan], [0] * 9, [7] * 9], rows.dtype).tobytes()
    )


@pytest.mark.parametrize("key", [("int32", 13), ("uint8", 1024)], ids=str)
def test_every_container(device, key):
    rows, model = alike_rows(3000, key[1], key[0]), {}
    ids = [model.setdefault(row.tobytes(), len(model)) for row in rows]
    distinct, counts = rows[np.unique(ids, return_index=True)[1]], np.bincount(ids)
    index, pairs = cuhash.KeyIndex(key, device=device), cuhash.MultiMap(key, "int64", device=device)
    assert index.add(rows[:10]).tolist() + index.add(rows[10:]).tolist() == ids
    assert_array_equal(index.keys(like=np), distinct)
    pairs.insert(rows, 1)
    assert_array_equal(pairs.count_each(distinct), counts)

    m, seen = cuhash.HashMap(key, "int64", device=device), cuhash.HashSet(key, device=device)
    m.accumulate(rows)
    assert seen.insert(rows, "first", return_new=True).sum() == len(model)
    for turn in range(12):  # enough for the table to be cleaned
        passing = np.random.default_rng(turn).integers(100, 200, (500, key[1])).astype(key[0])
        m.insert(passing, 1)
        m.erase(passing)
    assert in_order(*m.items(like=np)[0].T) == in_order(*distinct.T)
    assert_array_equal(m.get(distinct), counts)

    sketch, expected = cuhash.HyperLogLog(key, 4, device=device), np.zeros(16, "u1")
    sketch.add(rows)
    for digest in (xxhash.xxh64_intdigest(row.astype("i4").tobytes(), 42) for row in distinct):
        expected[digest >> 60] = max(
            expected[digest >> 60], 65 - ((digest << 4 | 8) % 2**64).bit_length()
        )
    assert_array_equal(sketch.registers(), expected)
    assert cuhash.approx_distinct(rows, 4, axis=0, device=device) == sketch.count()


def test_a_kernel_tells_long_rows_apart_by_their_whole_width(device):
    index = cuhash.KeyIndex(("uint8", 1024), capacity=9, grow=False, device=device)
    found = index.add(np.eye(3, 1024, dtype="uint8"))
    source = """using Key = cuhash::Columns<unsigned char, WIDTH>;
    extern "C" __global__ void look(cuhash::IndexRef<Key> index, long* id) {
      Key key{};
      key.columns[2] = 1;
      *id = index.get(key);
    }"""
    cuhash.compile_kernel(source, "look", defines={"WIDTH": 1024}, device=device).launch(
        1, 1, index.ref(), found
    )
    assert found[0] == 2
    with pytest.raises(TypeError, match=r"uint8, 256.*uint8, 1024"):
        cuhash.compile_kernel(source, "look", defines={"WIDTH": 256}, device=device).launch(
            1, 1, index.ref(), found
        )


def test_a_function_takes_rows_that_no_container_can(device):
    rows = alike_rows(200, 400, "int32", 20)
    assert cuhash.approx_distinct(rows, axis=0, device=device) == len(np.unique(rows, axis=0))
    with pytest.raises(ValueError, match="1,024 bytes"):
        cuhash.HashSet(("int32", 400), device=device)
