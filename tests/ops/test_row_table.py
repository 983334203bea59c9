"""The table of row numbers under the functions and the index, on orders that race in it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import distinct, drawn, factorized, in_order

import cuhash
from cuhash._keys import named_key
from cuhash._ops import _row_table, _unique
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import WHOLE, size_class
from cuhash._runtime import LEGACY_STREAM, Loader, get_device

ROWS = 150_000
ORDERS = {
    "one key": np.zeros(ROWS, "int64"),
    "few keys": drawn(ROWS, 50),
    "periodic": np.arange(ROWS) % 1531,
    "runs": np.arange(ROWS) // 100,
    "runs longer than a block": np.arange(ROWS) // 3000 % 7,
    "distinct": distinct(ROWS),
    "distinct, then padding": np.where(np.arange(ROWS) < ROWS // 2, distinct(ROWS), -1),
    "new keys only at the end": np.where(np.arange(ROWS) < ROWS - 9000, 3, distinct(ROWS)),
    "mirrored": np.abs(np.arange(ROWS) - ROWS // 2),
}


def assert_every_job_is_right(keys, device):
    ids, firsts = factorized(keys)
    expected = (keys[firsts], firsts, ids, np.bincount(ids))
    for ours, theirs in zip(cuhash.unique_all(keys, device=device), expected, strict=True):
        assert_array_equal(ours, theirs)
    lowest = cuhash.group_reduce(keys, np.arange(len(keys)), "min", device=device).values
    assert_array_equal(lowest, firsts)
    asked = np.concatenate([keys[firsts], [-5]])
    assert_array_equal(cuhash.isin(asked, keys, invert=True, device=device), asked == -5)
    pairs = [*zip(ids.tolist(), range(len(keys)), strict=True), (len(firsts), -1)]
    assert in_order(*cuhash.join(asked, keys, "left", device=device)) == sorted(pairs)


@pytest.mark.parametrize("order", ORDERS)
def test_whether_or_not_the_first_try_fails(device, small_cache, order):
    assert_every_job_is_right(ORDERS[order], device)
    assert_array_equal(
        cuhash.KeyIndex("int64", device=device).add(ORDERS[order]), factorized(ORDERS[order])[0]
    )


def test_a_run_whose_first_rows_are_skipped(device):
    keys, where = ORDERS["runs longer than a block"], np.arange(ROWS) % 1024 > 2
    found = cuhash.unique_all(keys, where=where, device=device)
    ids, firsts = factorized(keys[where])
    assert_array_equal(found.indices, np.flatnonzero(where)[firsts])
    assert_array_equal(found.inverse_indices[where], ids)
    assert_array_equal(found.counts, np.bincount(ids))


def test_row_numbers_of_64_bits(device, small_cache, monkeypatch):
    monkeypatch.setattr(_row_table, "MOST_NARROW_ROWS", 1024)
    for order in ("periodic", "mirrored"):
        assert_every_job_is_right(ORDERS[order], device)


@pytest.mark.parametrize("rows", [0, 1, 31, 32, 33, 1024, 2048, 2049, 32_768, 32_769])
def test_lengths_at_the_edges_of_runs_blocks_and_size_classes(device, rows):
    assert_every_job_is_right(np.arange(rows) * 2 // 3, device)


def test_a_size_class_is_at_most_an_eighth_more():
    for rows in [*range(3000), *(2**power + 1 for power in range(12, 40))]:
        assert rows <= size_class(rows) <= rows + rows // 8
    assert len({size_class(rows) for rows in range(1000, 100_000)}) < 60


def test_an_op_runs_on_bare_addresses_and_a_dirty_workspace():
    cpu, keys = get_device("cpu"), np.array([7, 3, 7])
    plan = _unique.plan(Loader(cpu, "cas", None), named_key("int64", "key"), 3, True, False)
    stream = cpu.stream(LEGACY_STREAM)
    workspace, results = stream.allocate(plan.workspace_bytes), np.zeros((3, 3), "int64")
    workspace.owner[:] = 0xA5
    values, inverse, length = (row.ctypes.data for row in results)
    batch = Batch(keys.ctypes.data, 3)
    _unique.run(plan, stream, workspace.address, batch, -1, inverse, WHOLE, 3, length, values)
    assert results.tolist() == [[7, 3, -1], [0, 1, 0], [2, 0, 0]]
