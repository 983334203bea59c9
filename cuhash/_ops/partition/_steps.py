"""The launches that a partition's jobs are made of. Each method says what must come before it."""

from typing import NamedTuple

from cuhash._jit._modules import ROUTES, partition_module
from cuhash._keys import KeyType
from cuhash._ops._row_table import Batch, remembered
from cuhash._ops._unique import Distinct
from cuhash._ops.partition._first_rows import MOST_RANKING_BLOCKS, FirstRows
from cuhash._ops.partition._geometry import Geometry
from cuhash._ops.partition._layout import HEADER_BYTES, Job, Layout, Partition
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point

_SUM_BYTES = 128


@entry_point
def merge_stretches(*, partition: Partition, keys: Pointer, where: Pointer, depth: int) -> None: ...
@entry_point
def split_rows(*, partition: Partition, keys: Pointer, where: Pointer) -> None: ...
@entry_point
def index_bins(*, partition: Partition, partner: Partition, findings: Pointer) -> None: ...
@entry_point
def split_bins(*, partition: Partition) -> None: ...
@entry_point
def index_pieces(*, partition: Partition) -> None: ...
@entry_point
def list_keys(*, partition: Partition, distinct: Distinct, counts: Pointer) -> None: ...
@entry_point
def end_list(*, partition: Partition, distinct: Distinct, counts: Pointer) -> None: ...
@entry_point
def elect_rows(*, partition: Partition, firsts: FirstRows) -> None: ...
@entry_point
def match_keys(*, known: Partition, asked: Partition, inverts: bool) -> None: ...
@entry_point
def answer_bins(*, partition: Partition) -> None: ...
@entry_point
def answer_rows(*, partition: Partition, found: Pointer, ids: Pointer, ranks: Pointer) -> None: ...
@entry_point
def rank_rows(
    *, firsts: FirstRows, count: int, has_counts: int, is_second: bool, length: Pointer
) -> None: ...
@entry_point
def write_first_rows(
    *,
    firsts: FirstRows,
    keys: Pointer,
    count: int,
    distinct: Distinct,
    indices: Pointer,
    counts: Pointer,
) -> None: ...


class Plan(NamedTuple):
    layout: Layout
    keyed: Module
    routes: Module


@remembered
def plan(
    loader: Loader, key: KeyType, job: Job, rows: int, asked_rows: int = 0
) -> tuple[Plan, ...]:
    """For a batch of up to `rows`, and for any that is to be matched with it."""
    is_listed = not (job.has_rows or asked_rows)
    column_bytes = 4 * job.has_counts + 4 * job.has_rows + 2 * is_listed + job.cell_bytes
    geometry = Geometry.of(loader.device, key, max(rows, asked_rows), column_bytes, job.cell_bytes)
    layouts = [Layout.of(geometry, job, rows)]
    if asked_rows:
        layouts.append(Layout.of(geometry, Job(has_answers=True), asked_rows, holds_keys=False))
    return tuple(Plan(one, loader(partition_module(key)), loader(ROUTES)) for one in layouts)


class Steps:
    """On one batch."""

    _has_listed = False

    def __init__(
        self, plan: Plan, stream: Stream, workspace: int, bin_records: int, batch: Batch
    ) -> None:
        layout, self._keyed, self._routes = plan
        self.geometry, self._stream, self._batch = layout.geometry, stream, batch
        self.partition = layout.at(workspace, bin_records, batch.rows)

    def clear(self) -> None:
        self._stream.zero(self.partition.header, HEADER_BYTES)

    def split_rows(self) -> None:
        keys, rows, where = self._batch
        self.clear()
        depth, partition = self.geometry.stretch_depth, self.partition
        if depth and not (partition.has_rows or partition.row_places):
            merging = merge_stretches(partition=partition, keys=keys, where=where, depth=depth)
            self._keyed.launch(self._stream, rows, merging, self.geometry.stretch_bytes)
        arguments = split_rows(partition=partition, keys=keys, where=where)
        self._keyed.launch(self._stream, rows, arguments, self.geometry.tile_bytes)

    def split_bins(self, partner: "Steps | None" = None, findings: int = 0) -> None:
        """After split_rows(), the partner's too."""
        partition, stream, rows = self.partition, self._stream, self._batch.rows
        other = partner.partition if partner else partition
        indexing = index_bins(partition=partition, partner=other, findings=findings)
        self._routes.launch(stream, rows, indexing, _SUM_BYTES)
        self._keyed.launch(stream, rows, split_bins(partition=partition), self.geometry.tile_bytes)
        self._routes.launch(stream, rows, index_pieces(partition=partition), _SUM_BYTES)

    def list_keys(self, distinct: Distinct, counts: int) -> None:
        """After split_bins()."""
        partition, stream = self.partition, self._stream
        if self._has_listed:
            stream.zero(partition.header, 4)
        self._has_listed = True
        padded = self._list_pieces(distinct, counts)
        _, capacity, pads, _, _ = distinct
        ending = end_list(partition=partition, distinct=distinct, counts=padded)
        self._keyed.launch(stream, capacity * pads, ending)

    def _list_pieces(self, distinct: Distinct, counts: int) -> int:
        """Returns the address of any counts that are yet to be padded."""
        arguments = list_keys(partition=self.partition, distinct=distinct, counts=counts)
        self._keyed.launch(self._stream, self._batch.rows, arguments, self.geometry.table_bytes)
        return counts

    def _elect_in_pieces(self, firsts: FirstRows) -> None:
        arguments = elect_rows(partition=self.partition, firsts=firsts)
        self._keyed.launch(self._stream, self._batch.rows, arguments, self.geometry.table_bytes)

    def elect_rows(self, firsts: FirstRows, length: int) -> None:
        """After split_bins(). It ranks the first rows, whose number goes to any `length`."""
        stream, rows = self._stream, self._batch.rows
        stream.zero(firsts.header, firsts.bytes - firsts.header)
        self._elect_in_pieces(firsts)
        kernel = self._routes.kernel(rank_rows, _SUM_BYTES)
        batch = {"count": rows, "has_counts": self.partition.has_counts}
        passes = [
            rank_rows(firsts=firsts, is_second=is_second, length=length, **batch)[1]
            for is_second in (False, True)
        ]
        kernel.launch_each(stream, min(kernel.blocks(rows // 32), MOST_RANKING_BLOCKS), passes)

    def match(self, known: "Steps", inverts: bool = False) -> None:
        """After split_bins() of both, and before any elect_rows()."""
        arguments = match_keys(known=known.partition, asked=self.partition, inverts=inverts)
        work = self._batch.rows + known._batch.rows
        self._keyed.launch(self._stream, work, arguments, self.geometry.table_bytes)

    def answer(self, found: int = 0, ids: int = 0, ranks: int = 0) -> None:
        """After elect_rows() or match()."""
        partition, shared_bytes = self.partition, 4 * self.geometry.tile
        for arguments in (
            answer_bins(partition=partition),
            answer_rows(partition=partition, found=found, ids=ids, ranks=ranks),
        ):
            self._routes.launch(self._stream, self._batch.rows, arguments, shared_bytes)

    def write_first_rows(
        self, firsts: FirstRows, distinct: Distinct, indices: int, counts: int
    ) -> None:
        """After elect_rows(). It needs none of the partition's memory."""
        keys, rows, _ = self._batch
        arguments = write_first_rows(
            firsts=firsts, keys=keys, count=rows, distinct=distinct, indices=indices, counts=counts
        )
        self._keyed.launch(self._stream, rows, arguments)
