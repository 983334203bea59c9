"""The distinct keys of a long batch, by a partition."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuhash._api import _partitions, _sorting
from cuhash._api._lengths import (
    ResultType,
    Run,
    Then,
    can_shorten,
    counted_results,
    distinct_results,
    new_columns,
)
from cuhash._api._partitions import Partitioned
from cuhash._interop import Buffers, View
from cuhash._jit._modules import reducing_module
from cuhash._keys import KeyType
from cuhash._ops import _group, _sample, _unique
from cuhash._ops._row_table import Batch, RowTablePlan
from cuhash._ops._workspace import COUNT, WRITE, size_class
from cuhash._ops.partition._layout import Job
from cuhash._ops.partition._reducing import ReducingSteps, Reduction, carried_bytes


class Listing(NamedTuple):
    """Its columns are the values, and then any counts and first rows. `inverse` is an address."""

    key: KeyType
    columns: Sequence[ResultType]
    inverse: int
    is_ordered: bool
    size: int | None
    fill: int | None
    then: Then | None

    def distinct(self, values: int, capacity: int, length: int) -> _unique.Distinct:
        return values, capacity, self.fill is not None, self.fill or 0, length


def results(buffers: Buffers, keys: View, batch: Batch, listing: Listing) -> list[Any] | None:
    """As distinct_results() gives them, or None if a table is to do the job."""
    key, columns, inverse, is_ordered, size, _, then = listing
    has_counts, has_rows = len(columns) > 1, is_ordered or bool(inverse) or len(columns) > 2
    if then and size is None:
        found = _sorting.from_a_sorted_batch(buffers, keys, key, batch, columns, inverse)
        if found is not None:
            return found
    if has_rows and not has_counts:
        if not _partitions.outgrows_a_table(batch.rows):
            return None
        if size is None and _partitions.suits_a_trial(batch.rows):
            found = _listed_in_a_table(buffers, keys, batch, listing)
            if found is not None:
                return found
    partitioned = _partitions.one_batch(
        buffers, key, batch, Job(has_counts, has_rows, bool(inverse))
    )
    partitioned.steps.split_rows()
    return (_in_first_order if has_rows else _in_any_order)(buffers, keys, partitioned, listing)


def reduced_results(
    buffers: Buffers, keys: View, batch: Batch, listing: Listing, reduction: Reduction
) -> list[Any]:
    """The same for group_reduce, whose second column has the reduced values."""
    if listing.size is None:
        found = _reduced_in_a_table(buffers, keys, batch, listing, reduction)
        if found is not None:
            return found
    module = buffers.loader(reducing_module(listing.key))
    carried = buffers.scratch(carried_bytes(batch.rows), is_optional=True)
    steps, job = (
        functools.partial(ReducingSteps, module, reduction, carried),
        reduction.job(listing.is_ordered),
    )
    partitioned = _partitions.one_batch(buffers, listing.key, batch, job, steps)
    partitioned.steps.split_rows()
    return (_in_first_order if job.has_rows else _in_any_order)(buffers, keys, partitioned, listing)


def _listed_in_a_table(
    buffers: Buffers, keys: View, batch: Batch, listing: Listing
) -> list[Any] | None:
    rows, inverse = size_class(batch.rows), listing.inverse
    plan = _unique.plan(buffers.loader, listing.key, rows, bool(inverse), False, is_trial=True)
    return _tried(buffers, keys, listing, _unique.run, plan, batch, None, inverse)


def _reduced_in_a_table(
    buffers: Buffers, keys: View, batch: Batch, listing: Listing, reduction: Reduction
) -> list[Any] | None:
    rows, (_, _, op, result) = size_class(batch.rows), reduction
    plan = _group.plan(buffers.loader, listing.key, rows, op, result, rows, is_trial=True)
    return _tried(buffers, keys, listing, _group.run, plan, batch, *reduction, None)


def _tried(
    buffers: Buffers, keys: View, listing: Listing, op: Run, plan: RowTablePlan, *operands: Any
) -> list[Any] | None:
    """None if the keys overflow the plan's table, whose memory is then free for a partition."""
    with buffers.scratch_scope():
        workspace = buffers.scratch(plan.workspace_bytes)
        run = functools.partial(op, plan, buffers.stream, workspace, *operands)
        return counted_results(buffers, keys, listing.columns, run, listing.then)


def _in_first_order(
    buffers: Buffers, keys: View, partitioned: Partitioned, listing: Listing
) -> list[Any]:
    steps = partitioned.steps
    steps.split_bins()
    firsts = _partitions.first_rows(buffers, keys.rows, len(listing.columns) > 1)

    def run(
        stages: int, capacity: int, length: int, values: int = 0, counts: int = 0, indices: int = 0
    ) -> None:
        if stages & COUNT:
            steps.elect_rows(firsts, length)
            if listing.inverse:
                steps.answer(ids=listing.inverse, ranks=firsts.ranks)
            partitioned.release()
        if stages & WRITE:
            steps.write_first_rows(firsts, listing.distinct(values, capacity, 0), indices, counts)

    return distinct_results(buffers, keys, listing.size, listing.columns, run, listing.then)


def _in_any_order(
    buffers: Buffers, keys: View, partitioned: Partitioned, listing: Listing
) -> list[Any]:
    """Counting the keys takes as long as listing them. So where results can be shortened, they are
    made a little longer than the sample calls for, and made again if that was wrong."""
    steps = partitioned.steps

    def run(_: int, capacity: int, length: int, values: int = 0, counts: int = 0) -> None:
        steps.list_keys(listing.distinct(values, capacity, length), counts)

    if listing.size is not None or not can_shorten(keys):
        steps.split_bins()
        return distinct_results(buffers, keys, listing.size, listing.columns, run, listing.then)
    word, word_at = buffers.new_word()
    steps.split_bins(findings=word_at)
    sampled, are_bins_split = divmod(buffers.wait_for(word), 2)
    if are_bins_split:
        partitioned.release_bins()
    capacity = min(_sample.most_keys(sampled, steps.geometry.sample_step), keys.rows)
    while True:
        arrays, addresses = new_columns(buffers, keys, capacity, listing.columns)
        word, word_at = buffers.new_word()
        run(WRITE, capacity, word_at, *addresses)
        length = buffers.wait_for(word)
        if length <= capacity:
            break
        capacity = length
        del arrays
    if listing.then:
        partitioned.release()
        listing.then(length, 0, addresses)
    return keys.library.shortened(arrays, length)
