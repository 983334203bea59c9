"""The launches of kernels/common/cells.cu."""

import numpy as np

from cuhash._api._loading import Loader
from cuhash._interop import Call, Values
from cuhash._jit._modules import CELLS


class Scan:
    """Replaces each of `count` 8-byte cells by the sum of those before it, and puts the total after
    the last. Whatever can fail does so when it is made."""

    def __init__(self, call: Call, loader: Loader, count: int, spare_cells: int = 0) -> None:
        self._call, self._count = call, count
        self._kernel = loader(CELLS).kernel("scan_cells")
        cell_bytes = 8 * (count + 1 + spare_cells)
        self.cells = call.scratch(cell_bytes + 8 * self._kernel.warps(count))
        self._tallies = self.cells + cell_bytes

    def run(self, kept_bits: int = 0) -> None:
        for is_second in (0, 1):
            arguments = (self.cells, self._count, kept_bits, self._tallies, is_second)
            self._kernel.launch(self._call.stream, self._count, arguments)

    def total(self) -> int:
        return int(self._call.download(self.cells + 8 * self._count, 1, np.uint64)[0])


def fill(call: Call, loader: Loader, cells: int, width: int, count: int, bits: int) -> None:
    loader(CELLS).kernel("fill_cells").launch(call.stream, count, (cells, width, count, bits))


def take_rows(
    call: Call,
    loader: Loader,
    source: int,
    width: int,
    columns: int,
    chosen: int,
    count: int,
    target: int,
) -> None:
    arguments = (source, width, columns, chosen, count, target)
    loader(CELLS).kernel("take_rows").launch(call.stream, count, arguments)


def put_cells(
    call: Call, loader: Loader, places: int, count: int, values: Values, width: int, target: int
) -> None:
    """The nth value goes to cell places[n]."""
    array, step, scalar = values
    if array:
        arguments = (places, count, array, step, width, target)
        loader(CELLS).kernel("put_cells").launch(call.stream, count, arguments)
    else:
        fill(call, loader, target, width, count, scalar)
