"""Fills, gathers, masks and scans of plain arrays: kernels/common/cells.cu."""

from typing import NamedTuple

from cuhash._jit._modules import CELLS
from cuhash._ops._workspace import Values
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point

# As in kernels/common/cell_cache.cuh: each slot has a tag, and a partial result of 4 or 8 bytes.
# For a sum of float64 there are half as many, each with a remainder too.
CACHE_SLOTS, _TAG_BYTES = 4096, 4


@entry_point
def take_rows(
    *, source: Pointer, width: int, columns: int, chosen: Pointer, count: int, target: Pointer
) -> None: ...
@entry_point
def put_cells(
    *, places: Pointer, count: int, source: Pointer, step: int, width: int, target: Pointer
) -> None: ...
@entry_point
def fill_cells(*, cells: Pointer, width: int, count: int, bits: int) -> None: ...
@entry_point
def pack_mask(*, where: Pointer, count: int, mask: Pointer) -> None: ...
@entry_point
def count_mask(*, where: Pointer, count: int, total: Pointer) -> None: ...
@entry_point
def scan_cells(*, cells: Pointer, count: int, tallies: Pointer, is_second: bool) -> None: ...


def cache_bytes(partial_bytes: int) -> int:
    """The shared memory of a CellCache."""
    return CACHE_SLOTS * (_TAG_BYTES + partial_bytes)


def mask_bytes(rows: int) -> int:
    """The size of a `RowMask`: see kernels/common/row_mask.cuh."""
    return 4 * (rows // 32 + 10)


def fill(loader: Loader, stream: Stream, cells: int, width: int, count: int, bits: int) -> None:
    loader(CELLS).launch(
        stream, count, fill_cells(cells=cells, width=width, count=count, bits=bits)
    )


def take(
    loader: Loader,
    stream: Stream,
    *,
    source: int,
    width: int,
    columns: int,
    chosen: int,
    count: int,
    target: int,
) -> None:
    """Row n of `target` becomes row chosen[n] of `source`."""
    arguments = take_rows(
        source=source, width=width, columns=columns, chosen=chosen, count=count, target=target
    )
    loader(CELLS).launch(stream, count, arguments)


def put(
    loader: Loader, stream: Stream, places: int, count: int, values: Values, width: int, target: int
) -> None:
    """The nth value goes to cell places[n]."""
    array, step, scalar = values
    if array:
        arguments = put_cells(
            places=places, count=count, source=array, step=step, width=width, target=target
        )
        loader(CELLS).launch(stream, count, arguments)
    else:
        fill(loader, stream, target, width, count, scalar)


def pack(loader: Loader, stream: Stream, where: int, rows: int, mask: int) -> None:
    """Turns booleans into a RowMask."""
    loader(CELLS).launch(stream, rows, pack_mask(where=where, count=rows, mask=mask))


def count_chosen(loader: Loader, stream: Stream, where: int, rows: int, total: int) -> None:
    stream.zero(total, 8)
    loader(CELLS).launch(stream, rows, count_mask(where=where, count=rows, total=total))


class Scan(NamedTuple):
    """Its workspace starts with `length` cells of 8 bytes. run() replaces each by the sum of those
    before it, and puts the total after the last."""

    module: Module
    length: int
    workspace_bytes: int

    @classmethod
    def plan(cls, loader: Loader, length: int) -> "Scan":
        module = loader(CELLS)
        return cls(module, length, 8 * (length + 1 + module.kernel(scan_cells).warps(length)))

    def total_in(self, workspace: int) -> int:
        return workspace + 8 * self.length

    def run(self, stream: Stream, workspace: int) -> None:
        tallies = self.total_in(workspace) + 8
        for is_second in (False, True):
            arguments = scan_cells(
                cells=workspace, count=self.length, tallies=tallies, is_second=is_second
            )
            self.module.launch(stream, self.length, arguments)
