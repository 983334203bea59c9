"""Finds, checks and packs strings: kernels/columns/strings.cu."""

from typing import NamedTuple

from cuhash._jit._modules import STRINGS
from cuhash._ops import _cells
from cuhash._ops.columns._fields import KeyColumn
from cuhash._runtime import Loader, Pointer, Stream, entry_point

PAIR_BYTES = 16
NO_FAULT = -1
# A fault is four times its row, plus one of these.
BAD_BOUNDS, BAD_INDEX, TOO_LONG = range(3)


class Located(NamedTuple):
    bounds: int
    rows: int
    absences: int


class Chosen(NamedTuple):
    rows: int
    length: int


@entry_point
def locate_by_offsets(
    *, located: Located, offsets: Pointer, width: int, first: int, last: int, place: int
) -> None: ...
@entry_point
def locate_by_views(
    *, located: Located, data: Pointer, place: int, buffers: Pointer, buffer_count: int
) -> None: ...
@entry_point
def locate_by_indices(
    *, located: Located, indices: Pointer, dtype: int, values: Pointer, value_count: int
) -> None: ...
@entry_point
def locate_in_cells(
    *, located: Located, data: Pointer, place: int, width: int, is_utf32: bool
) -> None: ...
@entry_point
def find_fault(*, column: KeyColumn, count: int, where: Pointer, fault: Pointer) -> None: ...
@entry_point
def measure_strings(*, column: KeyColumn, chosen: Chosen, lengths: Pointer) -> None: ...
@entry_point
def pack_strings(
    *,
    column: KeyColumn,
    chosen: Chosen,
    starts: Pointer,
    base: int,
    room: int,
    offsets: Pointer,
    data: Pointer,
    nulls: Pointer,
) -> None: ...


def check(
    loader: Loader, stream: Stream, column: KeyColumn, count: int, where: int, fault: int
) -> None:
    """Writes the first fault as an int64."""
    _cells.fill(loader, stream, fault, 8, 1, NO_FAULT)
    loader(STRINGS).launch(
        stream, count, find_fault(column=column, count=count, where=where, fault=fault)
    )


class Packing(NamedTuple):
    """Chosen strings, one after another. The scan's workspace serves both steps."""

    loader: Loader
    column: KeyColumn
    chosen: Chosen
    scan: _cells.Scan

    @classmethod
    def plan(cls, loader: Loader, column: KeyColumn, chosen: Chosen) -> "Packing":
        return cls(loader, column, chosen, _cells.Scan.plan(loader, chosen.length))

    def measure(self, stream: Stream, workspace: int) -> int:
        """Returns the address of their number of bytes."""
        measuring = measure_strings(column=self.column, chosen=self.chosen, lengths=workspace)
        self.loader(STRINGS).launch(stream, self.chosen.length, measuring)
        self.scan.run(stream, workspace)
        return self.scan.total_in(workspace)

    def write(
        self, stream: Stream, workspace: int, offsets: int, data: int, nulls: int, span: range
    ) -> None:
        """Into that span of the data's bytes, with int64 offsets."""
        packing = pack_strings(
            column=self.column,
            chosen=self.chosen,
            starts=workspace,
            base=span.start,
            room=len(span),
            offsets=offsets,
            data=data,
            nulls=nulls,
        )
        self.loader(STRINGS).launch(stream, max(self.chosen.length, len(span) // 32), packing)
