"""Reductions of values whose rows have been numbered by group: kernels/group/aggregate.cu."""

from enum import IntEnum, auto
from typing import NamedTuple

from cuhash._core._dtypes import DType
from cuhash._jit._modules import AGGREGATE
from cuhash._ops._cells import cache_bytes
from cuhash._runtime import Loader, Pointer, Stream, entry_point


class Pass(IntEnum):
    COUNT = 0
    FIRST = auto()
    FIRST_EQUAL = auto()
    LAST = auto()
    MIN = auto()
    MAX = auto()
    INTEGER_SUM = auto()
    FLOAT_SUM = auto()
    DEVIATIONS = auto()
    SQUARES = auto()


class Outcome(IntEnum):
    CELL = 0
    ELEMENT = auto()
    MIN = auto()
    MAX = auto()
    SUM = auto()
    MEAN = auto()
    VARIANCE = auto()
    DEVIATION = auto()


class Grouped(NamedTuple):
    ids: int
    rows: int
    width: int
    groups: int
    values: int = 0
    dtype: int = 8
    chosen: int = 0
    skips_nan: bool = False

    @property
    def cells(self) -> int:
        return self.groups * self.width

    @property
    def elements(self) -> int:
        return self.rows * self.width


class Moments(NamedTuple):
    counts: int = 0
    firsts: int = 0
    deviations: int = 0


@entry_point
def aggregate_values(*, grouped: Grouped, kind: int, moments: Moments, cells: Pointer) -> None: ...
@entry_point
def finish_aggregate(
    *,
    grouped: Grouped,
    kind: int,
    cells: Pointer,
    counts: Pointer,
    result: int,
    blank: int,
    results: Pointer,
    is_empty: Pointer,
) -> None: ...
@entry_point
def list_cells(*, grouped: Grouped, cells: Pointer, has_cell: Pointer) -> None: ...


def cell_bytes(grouped: Grouped, kind: Pass) -> int:
    """A float sum has remainders too."""
    return grouped.cells * (16 if kind >= Pass.FLOAT_SUM else 8)


def run(
    loader: Loader, stream: Stream, grouped: Grouped, kind: Pass, moments: Moments, cells: int
) -> None:
    if grouped.cells:
        stream.zero(cells, cell_bytes(grouped, kind))
        passing = aggregate_values(grouped=grouped, kind=kind, moments=moments, cells=cells)
        loader(AGGREGATE).launch(stream, grouped.elements // 4, passing, cache_bytes(8))


def finish(
    loader: Loader,
    stream: Stream,
    grouped: Grouped,
    kind: Outcome,
    cells: int,
    result: DType,
    results: int,
    counts: int = 0,
    blank: int = 0,
    is_empty: int = 0,
) -> None:
    """With `counts`, a cell that had no value gives the bits `blank`."""
    finishing = finish_aggregate(
        grouped=grouped,
        kind=kind,
        cells=cells,
        counts=counts,
        result=result.code,
        blank=blank,
        results=results,
        is_empty=is_empty,
    )
    loader(AGGREGATE).launch(stream, grouped.cells, finishing)


def number_cells(
    loader: Loader, stream: Stream, grouped: Grouped, cells: int, has_cell: int
) -> None:
    """Writes an int64 and a boolean for each element."""
    listing = list_cells(grouped=grouped, cells=cells, has_cell=has_cell)
    loader(AGGREGATE).launch(stream, grouped.elements, listing)
