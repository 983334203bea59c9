"""Chooses and launches the kernels of nvrtc_src/kernels/scatter.cu."""

import functools
from typing import NamedTuple

from cuhash._arrays import Call, Values
from cuhash._cells import fill
from cuhash._compile._modules import scatter_module
from cuhash._dtypes import FLOAT32, INT32, REDUCTIONS, UINT32, DType, Kind
from cuhash._loading import Loader
from cuhash._runtime import Kernel, Module
from cuhash._scatter._updates import Updates
from cuhash.arch import Target
from cuhash.arch._capabilities import atomic_support

# As in nvrtc_src/kernels/cell_cache.cuh: each slot has a tag, and a partial result of 4 or 8 bytes.
_CACHE_SLOTS, _TAG_BYTES = 4096, 4
WORD = 4

# From here a word for each narrow cell costs less than the loops that it spares, and less memory
# than the updates themselves.
_UPDATES_PER_CELL_FOR_WORDS = 2


class Cells(NamedTuple):
    """The target on the device. Strides are in elements."""

    address: int
    rows: int
    row_stride: int
    columns: int
    column_stride: int
    dtype: DType

    @classmethod
    def of(cls, updates: Updates, address: int, strides: tuple[int, ...] | None) -> "Cells":
        rows, columns, dtype = updates.rows, updates.columns, updates.dtype
        if strides is None:
            return cls(address, rows, columns, columns, 1, dtype)
        return cls(
            address, rows, strides[0] // dtype.width, columns, strides[-1] // dtype.width, dtype
        )

    def extent(self) -> tuple[int, int]:
        """The offset of its lowest element, and the number from there to its highest."""
        reaches = ((self.rows - 1) * self.row_stride, (self.columns - 1) * self.column_stride)
        return sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1

    def is_in_pairs(self) -> bool:
        is_even = self.columns % 2 == self.row_stride % 2 == self.address % WORD == 0
        return is_even and self.column_stride == 1


def reduce_kernel(module: Module, dtype: DType) -> Kernel:
    return module.kernel("scatter_reduce", _CACHE_SLOTS * (_TAG_BYTES + max(dtype.width, WORD)))


class Launcher:
    """`indices` is their address, their width, and the number of updates."""

    def __init__(
        self, call: Call, loader: Loader, cells: Cells, indices: tuple[int, int, int]
    ) -> None:
        self._call, self._loader, self._cells = call, loader, cells
        self._module = loader(scatter_module(cells.dtype))
        self._count = indices[2]
        self._common = (*cells[:5], *indices)

    def fetch(self, op: str, operands: list[Values], old: int) -> None:
        words = [word for values in operands for word in values]
        self._launch(f"scatter_{op}", self._count, (*self._common, *words, old))

    def reduce(self, op: str, values: Values) -> None:
        if self._cells.dtype.width < WORD and op in ("add", "min", "max"):
            lowest, span = self._cells.extent()
            if self._count >= _UPDATES_PER_CELL_FOR_WORDS * span:
                if self._reduce_in_words(op, values, lowest, span):
                    return
            # Pairs are summed as halves, which loses much once a cell gets many.
            elif op == "add" and self._adds_pairs(values):
                self._launch("scatter_add_pairs", self._count // 2, (*self._common, *values))
                return
        self._reduce(op, values, 0)

    def _reduce(self, op: str, values: Values, partials: int) -> None:
        arguments = (*self._common, *values, REDUCTIONS.index(op), partials)
        kernel = reduce_kernel(self._module, self._cells.dtype)
        kernel.launch(self._call.stream, self._count, arguments)

    def _reduce_in_words(self, op: str, values: Values, lowest: int, span: int) -> bool:
        cells, call = self._cells, self._call
        if not cells.rows or call.capturing:
            return False
        words = call.optional_scratch(span * WORD)
        if not words:
            return False
        common = (words, span, REDUCTIONS.index(op))
        fill(call, self._loader, words, WORD, span, _identity_of_word(op, cells.dtype.kind))
        self._reduce(op, values, words - lowest * WORD)
        self._launch("scatter_settle", span, (*common, cells.address + lowest * cells.dtype.width))
        return True

    def _adds_pairs(self, values: Values) -> bool:
        array, step, _ = values
        has_pairs = not array or (step == 1 and array % WORD == 0)
        return has_pairs and self._cells.is_in_pairs() and self._has_pair_instruction()

    def _has_pair_instruction(self) -> bool:
        target, atomics = self._module.image.target, self._module.atomics
        capability = None if target == "cpu" else Target.parse(target).capability
        dtype = self._cells.dtype.name
        return atomic_support("add_pair", dtype, capability, atomics, "global") == "native"

    def _launch(self, name: str, work: int, arguments: tuple[int, ...]) -> None:
        self._module.kernel(name).launch(self._call.stream, work, arguments)


@functools.cache
def _identity_of_word(op: str, narrow: Kind) -> int:
    return {Kind.SIGNED: INT32, Kind.UNSIGNED: UINT32}.get(narrow, FLOAT32).identity(op)
