"""group_reduce by a partition: kernels/group/reduce_pieces.cu."""

from typing import NamedTuple

from cuhash._core._dtypes import FLOAT64, REDUCTIONS, DType
from cuhash._ops._row_table import Batch
from cuhash._ops._unique import Distinct
from cuhash._ops._workspace import Values, aligned
from cuhash._ops.partition._first_rows import FirstRows
from cuhash._ops.partition._layout import Job, Partition
from cuhash._ops.partition._steps import Plan, Steps
from cuhash._runtime import Module, Pointer, Stream, entry_point

_CELL_BYTES = 8
# A bin's numbers start at a multiple of 32.
_SPARE_CELLS = 32 * 1024


class Reducer(NamedTuple):
    array: int
    step: int
    scalar: int
    given: int
    op: int
    is_mean: int
    result: int


class Carried(NamedTuple):
    by_bin: int
    by_piece: int


@entry_point
def carry_to_bins(*, partition: Partition, reducer: Reducer, carried: Carried) -> None: ...
@entry_point
def carry_to_pieces(*, partition: Partition, reducer: Reducer, carried: Carried) -> None: ...
@entry_point
def reduce_pieces(
    *,
    partition: Partition,
    reducer: Reducer,
    carried: Carried,
    firsts: FirstRows,
    distinct: Distinct,
    reduced: Pointer,
) -> None: ...
@entry_point
def write_first_results(
    *,
    firsts: FirstRows,
    reducer: Reducer,
    carried: Carried,
    count: int,
    capacity: int,
    reduced: Pointer,
) -> None: ...


class Reduction(NamedTuple):
    """`op` is a reduction or "mean", of `values` in the dtype `given`."""

    values: Values
    given: DType
    op: str
    result: DType

    def job(self, is_ordered: bool) -> Job:
        has_remainders = self.op in ("add", "mean") and self.result is FLOAT64
        has_counts = is_ordered or self.op == "mean"
        return Job(has_counts, is_ordered, cell_bytes=_CELL_BYTES << has_remainders)


def carried_bytes(rows: int) -> int:
    return 2 * aligned(_CELL_BYTES * (rows + _SPARE_CELLS))


class ReducingSteps(Steps):
    """Its results are reduced values where those of Steps are counts. `carried` is the address of
    carried_bytes(), which it needs to the end."""

    def __init__(
        self,
        module: Module,
        reduction: Reduction,
        carried: int,
        plan: Plan,
        stream: Stream,
        workspace: int,
        bin_records: int,
        batch: Batch,
    ) -> None:
        super().__init__(plan, stream, workspace, bin_records, batch)
        values, given, op, result = reduction
        number = REDUCTIONS.index("add" if op == "mean" else op)
        self._module, self._width = module, result.width
        self._reducer = Reducer(*values, given.cast_code, number, op == "mean", result.code)
        self._carried = Carried(carried, carried + carried_bytes(batch.rows) // 2)
        self._tile_bytes = plan.layout.job.cell_bytes * self.geometry.tile

    def split_bins(self, partner: Steps | None = None, findings: int = 0) -> None:
        super().split_bins(partner, findings)
        for carry in (carry_to_bins, carry_to_pieces):
            arguments = carry(
                partition=self.partition, reducer=self._reducer, carried=self._carried
            )
            self._module.launch(self._stream, self._batch.rows, arguments, self._tile_bytes)

    def _list_pieces(self, distinct: Distinct, counts: int) -> int:
        self._pad(distinct, counts)
        self._reduce(FirstRows(), distinct, counts)
        return 0

    def _elect_in_pieces(self, firsts: FirstRows) -> None:
        self._reduce(firsts, (0, 0, 0, 0, 0), 0)

    def write_first_rows(
        self, firsts: FirstRows, distinct: Distinct, indices: int, counts: int
    ) -> None:
        super().write_first_rows(firsts, distinct, indices, 0)
        self._pad(distinct, counts)
        (_, capacity, *_), rows = distinct, self._batch.rows
        arguments = write_first_results(
            firsts=firsts,
            reducer=self._reducer,
            carried=self._carried,
            count=rows,
            capacity=capacity,
            reduced=counts,
        )
        self._module.launch(self._stream, rows, arguments)

    def _pad(self, distinct: Distinct, reduced: int) -> None:
        _, capacity, pads, _, _ = distinct
        self._stream.zero(reduced, self._width * capacity * pads)

    def _reduce(self, firsts: FirstRows, distinct: Distinct, reduced: int) -> None:
        arguments = reduce_pieces(
            partition=self.partition,
            reducer=self._reducer,
            carried=self._carried,
            firsts=firsts,
            distinct=distinct,
            reduced=reduced,
        )
        self._module.launch(self._stream, self._batch.rows, arguments, self.geometry.table_bytes)
