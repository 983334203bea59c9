"""The functions by a partition, shrunk so that short batches take every one of its steps."""

import numpy as np
import pandas as pd
import pytest
from launches import forget_plans
from numpy.testing import assert_array_equal
from row_orders import RowOrder
from support import distinct, drawn, factorized, in_order

import cuhash
from cuhash._api import _long_unique, _partitions
from cuhash._interop import Buffers
from cuhash._ops import _sample
from cuhash._ops.partition import _geometry

ROWS = 100_000
# The longest tile, a table's slots, and the load up to which the bins stay whole.
GEOMETRIES = {
    "whole bins": (8192, 8192, 0.55),
    "pieces": (1024, 64, 0.55),
    "whole bins whose keys do not fit": (8192, 32, 1000),
}
ORDERS = {
    "distinct": distinct(ROWS),
    "few keys": drawn(ROWS, 300),
    "counts of every size": np.repeat(distinct(400), [*range(395), 2047, 2048, 2049, 4096, 33_000]),
    "distinct, then padding": np.where(np.arange(ROWS) < ROWS // 2, distinct(ROWS), -1),
    "a key too cool for its tile to merge": np.where(np.arange(ROWS) % 60, distinct(ROWS), 0),
    "Zipf": (ROWS ** np.random.default_rng(0).random(ROWS)).astype("int64"),
}


@pytest.fixture
def all_are_long(device, small_cache, force_path, monkeypatch):
    monkeypatch.setattr(_partitions, "LONG_BATCH", 0)
    force_path("partitioned")


@pytest.fixture
def shrink(all_are_long, monkeypatch):
    def to(geometry):
        names = ("LONGEST_TILE", "MOST_SLOTS", "_WHOLE_BIN_LOAD")
        for name, setting in zip(names, GEOMETRIES[geometry], strict=True):
            monkeypatch.setattr(_geometry, name, setting)
        forget_plans()

    # Or few keys would never be reduced by a partition.
    monkeypatch.setattr(_long_unique, "_reduced_in_a_table", lambda *_: None)
    return to


def assert_every_job_is_right(keys, device, **options):
    options["device"] = device
    ids, firsts = factorized(keys)
    values, counts, rows = keys[firsts], np.bincount(ids), np.arange(len(keys))
    found = (*cuhash.unique_all(keys, **options), *cuhash.unique_inverse(keys, **options))
    for ours, theirs in zip(found, (values, firsts, ids, counts, values, ids), strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(cuhash.unique_counts(keys, **options).counts, counts)
    unordered = cuhash.unique_counts(keys, order="any", **options)
    assert in_order(*unordered) == in_order(values, counts)
    sums = cuhash.group_reduce(keys, rows, **options).values
    assert_array_equal(sums, np.bincount(ids, rows))
    early = len(keys) // 2
    is_met = np.isin(ids[early:], ids[:early])
    assert_array_equal(cuhash.isin(keys[early:], keys[:early], **options), is_met)
    assert_array_equal(cuhash.isin(keys[early:], keys[:early], invert=True, **options), ~is_met)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_every_geometry(device, shrink, launched, geometry, order, word):
    shrink(geometry)
    assert_every_job_is_right(ORDERS[order].astype(word), device)
    assert {"list_keys", "elect_rows"} <= {name for name, _ in launched}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kilobytes", [12, 201])
def test_stretches_whose_keys_fit_and_those_whose_keys_do_not(
    device, shrink, launched, monkeypatch, kilobytes, order, word
):
    monkeypatch.setattr(_geometry, "_STRETCH_ROWS_PER_SLOT", 0)
    monkeypatch.setattr(_geometry, "_STRETCH_BYTES", kilobytes << 10)
    forget_plans()
    # On a GPU, too, a stretch then has several tiles.
    keys = np.repeat(ORDERS[order].astype(word), 1 if device == "cpu" else 30)
    for mask in (None, np.arange(len(keys)) % 7 > 1):
        found = cuhash.unique_counts(keys, order="any", where=mask, device=device)
        values, counts = np.unique(keys if mask is None else keys[mask], return_counts=True)
        assert_array_equal(np.sort(found.values), values)
        assert_array_equal(found.counts[np.argsort(found.values)], counts)
    assert_array_equal(cuhash.isin(keys + 1, keys, device=device), np.isin(keys + 1, keys))
    assert [name for name, _ in launched].count("merge_stretches") >= 2


@pytest.mark.parametrize("rows", [1, 2, 33, 1024, 1025, 8191, 8192, 8193])
def test_lengths_at_the_edges_of_tiles(device, shrink, rows):
    shrink("pieces" if rows < 2000 else "whole bins")
    assert_every_job_is_right(np.arange(rows) * 2 // 3, device)


@pytest.mark.parametrize("key", ["int16", ("int32", 2), ("uint8", 3)], ids=str)
def test_keys_come_back_from_their_hashes(device, shrink, key):
    shrink("pieces")
    assert_every_job_is_right(drawn(30_000, 9000, key), device, axis=0)


@pytest.mark.parametrize("order", ["first", "any"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("rows", ["Zipf", "distinct, then padding", "counts of every size"])
def test_every_reduction(device, shrink, launched, rows, geometry, order):
    shrink(geometry)
    keys = ORDERS[rows]
    ids, firsts = factorized(keys)
    numbers = np.random.default_rng(4).integers(-(2**62), 2**62, len(keys))
    ufuncs = {"add": np.add, "min": np.minimum, "and": np.bitwise_and, "xor": np.bitwise_xor}
    cases = [(op, ufunc, numbers) for op, ufunc in ufuncs.items()]
    cases += [("max", np.maximum, numbers.astype("float32")), ("mean", np.add, numbers % 9 - 4.0)]
    by_key = np.argsort(ids, kind="stable")
    starts = np.searchsorted(ids[by_key], np.arange(len(firsts)))
    for op, ufunc, values in cases:
        expected = ufunc.reduceat(values[by_key], starts)
        expected = expected / np.bincount(ids) if op == "mean" else expected
        found = cuhash.group_reduce(keys, values, op, order=order, device=device)
        assert in_order(*found) == in_order(keys[firsts], expected)
    assert "reduce_groups" not in {name for name, _ in launched}


@pytest.mark.parametrize("last_keys", [300, ROWS])
def test_a_reduction_is_partitioned_only_if_its_keys_overflow_a_table(
    device, all_are_long, launched, last_keys
):
    keys = np.concatenate([drawn(ROWS, 300), drawn(ROWS, last_keys)])
    ids, firsts = factorized(keys)
    values = np.arange(len(keys)) % 9 - 4.0
    found, means = cuhash.group_reduce(keys, values, "mean", device=device)
    assert_array_equal(found, keys[firsts])
    assert_array_equal(means, np.bincount(ids, values) / np.bincount(ids))
    assert ("reduce_pieces" in {name for name, _ in launched}) == (last_keys == ROWS)


@pytest.mark.parametrize("order", ["first", "any"])
def test_float_sums_keep_their_digits_and_the_sign_of_zero(device, shrink, order):
    keys, values = np.arange(ROWS) % 50, np.full(ROWS, 0.1)
    values[keys == 7] = -0.0
    found, sums = cuhash.group_reduce(keys, values, order=order, device=device)
    assert np.signbit(sums).tolist() == (found == 7).tolist()
    assert np.abs(sums[found != 7] - 200).max() < 1e-13


def test_both_zeros_and_every_nan_are_one_key_each(device, shrink):
    keys = np.tile([0.0, -0.0, np.nan, -np.nan, 1.5], 3000)
    values, counts = cuhash.unique_counts(keys, order="any", device=device)
    assert_array_equal(np.sort(values), [0, 1.5, np.nan])
    assert counts[np.argsort(values)].tolist() == [6000, 3000, 6000]
    assert not np.signbit(values).any()


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("how", ["inner", "left"])
def test_a_join_of_two_long_sides(device, shrink, launched, geometry, how):
    shrink(geometry)
    left, right = drawn(50_000, 60_000), drawn(40_000, 30_000)[::-1].copy()
    left[:9000] = right[0]
    frames = (pd.DataFrame({"key": side, "row": range(len(side))}) for side in (left, right))
    pairs = pd.merge(*frames, how, "key").fillna(-1).astype("int64")
    expected = in_order(pairs.row_x.to_numpy(), pairs.row_y.to_numpy())
    assert in_order(*cuhash.join(left, right, how, device=device)) == expected
    assert "match_keys" in {name for name, _ in launched}


@pytest.mark.parametrize("size", [0, 50, ROWS + 9])
@pytest.mark.parametrize("share", [0, 0.5])
def test_masks_and_sizes(device, shrink, share, size):
    shrink("pieces")
    keys, mask = ORDERS["Zipf"], np.random.default_rng(1).random(ROWS) < share
    options = {"where": mask, "size": size, "fill_value": -7, "device": device}
    ids, firsts = factorized(keys[mask])
    values, counts = keys[mask][firsts], np.bincount(ids)

    def padded(array, fill):
        return np.concatenate([array, np.full(size, fill)])[:size]

    found = cuhash.unique_all(keys, **options)
    assert found.length == len(values)
    assert_array_equal(found.values, padded(values, -7))
    assert_array_equal(found.counts, padded(counts, 0))
    assert_array_equal(found.inverse_indices[mask], ids)
    assert (found.inverse_indices[~mask] == -1).all()
    assert_array_equal(cuhash.group_reduce(keys, 1, **options).values, padded(counts, 0))

    some, their_counts, length = cuhash.unique_counts(keys, order="any", **options)
    assert length == len(values)
    assert len(set(some[:length].tolist())) == min(size, length)
    assert set(in_order(some[:length], their_counts[:length])) <= set(in_order(values, counts))
    assert {*in_order(some[length:], their_counts[length:])} <= {(-7, 0)}


@pytest.mark.parametrize("device", ["cuda"])
def test_results_are_made_again_if_the_sample_misleads(
    gpu_torch, device, shrink, launched, monkeypatch
):
    monkeypatch.setattr(_sample, "most_keys", lambda *_: 10)
    keys = gpu_torch.from_numpy(ORDERS["Zipf"]).cuda()
    values, counts = cuhash.unique_counts(keys, order="any")
    assert in_order(values.cpu().numpy(), counts.cpu().numpy()) == in_order(
        *np.unique(ORDERS["Zipf"], return_counts=True)
    )
    assert [name for name, _ in launched].count("list_keys") == 2


@pytest.mark.parametrize("refused", ["the partition", "what follows it"])
def test_a_table_does_the_job_if_there_is_no_room(device, shrink, launched, monkeypatch, refused):
    def scratch(self, nbytes, is_optional=False, allocate=Buffers.scratch):
        if is_optional if refused == "the partition" else held and not is_optional:
            raise cuhash.OutOfMemoryError("no room")
        address = allocate(self, nbytes)
        held.extend(self._scratch[-1:] * is_optional)
        return address

    held = []
    monkeypatch.setattr(Buffers, "scratch", scratch)
    monkeypatch.setattr(
        Buffers, "release", lambda _, memory: memory in held and held.remove(memory)
    )
    keys = RowOrder(0).keys(np, ROWS)
    ids, _ = factorized(keys)
    assert_array_equal(cuhash.unique_counts(keys, device=device).counts, np.bincount(ids))
    assert_array_equal(cuhash.group_reduce(keys, 1, device=device).values, np.bincount(ids))
    assert launched[-1][0] == "reduce_groups"
    assert "elect_rows" not in {name for name, _ in launched}


@pytest.mark.parametrize("matches", [0, 700, 30_000])
@pytest.mark.parametrize("key", ["int8", "int64", ("int32", 3)], ids=str)
def test_a_long_side_is_streamed_past_a_short_one(device, shrink, launched, key, matches):
    pool, options = distinct(200, key), {"axis": 0, "device": device}
    few_ids, many_ids = np.arange(90) % 60, np.random.default_rng(2).integers(60, 200, 40_000)
    many_ids[len(many_ids) - matches :] = np.arange(matches) % 50
    few, many = pool[few_ids], pool[many_ids]
    mask, is_met = few_ids % 7 > 0, np.isin(few_ids, many_ids)
    assert_array_equal(cuhash.isin(few, many, **options), is_met)
    assert_array_equal(cuhash.isin(few, many, invert=True, where=mask, **options), ~is_met & mask)
    pairs = in_order(*np.nonzero(few_ids[:, None] == many_ids))
    assert in_order(*cuhash.join(few, many, **options)) == pairs
    assert in_order(*cuhash.join(many, few, **options)[::-1]) == pairs
    unmatched = [(row, -1) for row in np.flatnonzero(~is_met).tolist()]
    assert in_order(*cuhash.join(few, many, "left", **options)) == sorted(pairs + unmatched)
    assert {"mark_few", "pick_matches"} <= {name for name, _ in launched}


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("precision", [4, 14, 18])
def test_sparse_sketches_count_as_whole_ones_do(device, shrink, monkeypatch, geometry, precision):
    shrink(geometry)
    keys, mask = drawn(ROWS, 60_000), np.arange(ROWS) % 9 > 0
    groups = (200 ** np.random.default_rng(3).random(ROWS)).astype("int64")
    monkeypatch.setattr("cuhash._api._approx_distinct.MOST_DENSE_BYTES", 0)
    estimates = cuhash.approx_distinct(keys, precision, by=groups, where=mask, device=device)
    for group in (0, 1, 2, 30, 199):
        own = keys[mask & (groups == group)]
        assert estimates[group] == cuhash.approx_distinct(own, precision, device=device)
