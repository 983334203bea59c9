"""order="sorted", against numpy.unique."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from row_orders import RowOrder
from support import needs_gpu

import cuhash
from cuhash._runtime._cuda_kernel import CudaKernel

DTYPES = ["bool", "int8", "uint16", "int32", "uint64", "int64", "float16", "float32", "float64"]


def awkward(dtype, rows, choices):
    """Any bits of the dtype, with both zeros, both infinities and NaNs of both signs among them."""
    random, dtype = np.random.default_rng(rows), np.dtype(dtype)
    if dtype == "bool":
        return random.random(rows) < 0.5
    pool = np.frombuffer(random.bytes(choices * dtype.itemsize), dtype).copy()
    if dtype.kind not in "iu":
        pool[:6] = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
    return pool[random.integers(choices, size=rows)]


def assert_is_sorted_as_by_numpy(keys, axis=None, **options):
    values, indices, inverse, counts = np.unique(keys, True, True, True, axis)
    options |= {"order": "sorted", "axis": axis}
    found = (
        *cuhash.unique_all(keys, **options),
        *cuhash.unique_inverse(keys, **options),
        *cuhash.unique_counts(keys, **options),
        cuhash.unique_values(keys, **options),
    )
    inverse = inverse.ravel()
    expected = (values, indices, inverse, counts, values, inverse, values, counts, values)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_kind_of_number(device, dtype):
    assert_is_sorted_as_by_numpy(awkward(dtype, 70_000, 50_000), device=device)


def test_bfloat16(device):
    keys = awkward(ml_dtypes.bfloat16, 5000, 3000)
    values = cuhash.unique_values(keys, order="sorted", device=device)
    assert_array_equal(values.astype("float32"), np.unique(keys.astype("float32")))


@pytest.mark.parametrize("rows", [0, 1, 2, 33, 5120, 8193])
def test_lengths_at_the_edges_of_tiles(device, word, rows):
    assert_is_sorted_as_by_numpy(np.arange(rows, dtype=word)[::-1] - 7, device=device)


@pytest.mark.parametrize("atomics", ["cas"])
@pytest.mark.parametrize("path", ["partitioned"], indirect=True)
class TestLongBatches:
    @pytest.mark.parametrize("seed", range(8))
    def test_row_orders(self, where, word, seed):
        assert_is_sorted_as_by_numpy(RowOrder(seed).keys(np, 65_536, word), **where)

    @pytest.mark.parametrize(("choices", "is_sorted_whole"), [(500, False), (10**6, True)])
    @pytest.mark.parametrize("dtype", ["float32", "int64"])
    def test_the_batch_is_sorted_only_if_most_keys_are_distinct(
        self, where, launched, dtype, choices, is_sorted_whole
    ):
        keys = awkward(dtype, 100_000, choices)
        keys[-5000:] = keys[0]
        cuhash.unique_counts(keys, order="sorted", **where)
        cuhash.unique_inverse(keys, order="sorted", **where)
        assert any(name == "sort_results" for name, _ in launched) != is_sorted_whole
        assert_is_sorted_as_by_numpy(keys, **where)


@pytest.mark.parametrize(("dtype", "columns"), [("int32", 3), ("int64", 2), ("int8", 1)])
def test_rows_are_compared_column_by_column(device, dtype, columns):
    rows = np.random.default_rng(0).integers(-9, 9, (40_000, columns)) * 14
    assert_is_sorted_as_by_numpy(rows.astype(dtype), axis=0, device=device)


def test_groups(device):
    keys, values = awkward("int64", 30_000, 9000), np.arange(30_000, dtype="int16")
    distinct, ids = np.unique(keys, return_inverse=True)
    highest = np.zeros(len(distinct), "int16")
    np.maximum.at(highest, ids, values)
    found = cuhash.group_reduce(keys, values, "max", order="sorted", device=device)
    assert_array_equal(found.keys, distinct)
    assert_array_equal(found.values, highest)


def test_with_a_mask_and_a_size(device):
    keys, options = np.array([9, -4, 0, 9, 2]), {"order": "sorted", "device": device}
    found = cuhash.unique_all(keys, where=keys != 0, size=5, fill_value=-9, **options)
    expected = [[-4, 2, 9, -9, -9], [1, 4, 0, -1, -1], [2, 0, -1, 2, 1], [1, 1, 2, 0, 0], 3]
    assert [array.tolist() for array in found] == expected

    values, inverse, length = cuhash.unique_inverse(keys, size=2, **options)
    assert (length, len(set(inverse.tolist()))) == (4, 4)
    assert values[0] < values[1]
    assert_array_equal(values[inverse[inverse < 2]], keys[inverse < 2])


@needs_gpu
def test_where_a_cooperative_launch_is_refused(monkeypatch):
    def launch(self, stream, work, packed, blocks=0, all_at_once=False, plain=CudaKernel.launch):
        return not all_at_once and plain(self, stream, work, packed, blocks)

    monkeypatch.setattr(CudaKernel, "launch", launch)
    for long_batch in (10**6, 1000):
        monkeypatch.setattr("cuhash._api._partitions.LONG_BATCH", long_batch)
        assert_is_sorted_as_by_numpy(awkward("int32", 70_000, 10**6), device="cuda")
