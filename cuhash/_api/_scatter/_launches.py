"""Chooses and launches the kernels of kernels/scatter/scatter.cu."""

import functools
from typing import NamedTuple

from cuhash._api._cells import fill
from cuhash._api._loading import Loader
from cuhash._api._remainders import NO_REMAINDERS, Remainders
from cuhash._api._scatter._updates import Updates
from cuhash._core._dtypes import FLOAT32, FLOAT64, INT32, REDUCTIONS, UINT32, DType, Kind
from cuhash._interop import Call, Values
from cuhash._runtime import HOST, Kernel, Module
from cuhash.arch import Target
from cuhash.arch._capabilities import atomic_support

# As in cell_cache.cuh: each slot has a tag, and a partial result of 4 or 8 bytes.
# For a sum of float64 there are half as many, each with a remainder too.
_CACHE_SLOTS, _TAG_BYTES = 4096, 4
WORD = 4

# From here a word for each narrow cell costs less than the loops that it spares, and less memory
# than the updates themselves.
_UPDATES_PER_CELL_FOR_WORDS = 2
# From here remainders cost little beside the updates, so an unchecked sum keeps them too.
_UPDATES_PER_CELL_FOR_REMAINDERS = 32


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
        down, across = (self.rows - 1) * self.row_stride, (self.columns - 1) * self.column_stride
        return min(down, 0) + min(across, 0), abs(down) + abs(across) + 1

    def is_in_pairs(self) -> bool:
        is_even = self.columns % 2 == self.row_stride % 2 == self.address % WORD == 0
        return is_even and self.column_stride == 1


def reduce_kernel(module: Module, op: str, dtype: DType) -> tuple[Kernel, tuple[int, ...]]:
    """With the arguments that follow the values, where there is no scratch."""
    if op == "add" and dtype.is_float:
        shared = _CACHE_SLOTS * (_TAG_BYTES + FLOAT64.width)
        return module.kernel("scatter_sum", shared), NO_REMAINDERS
    shared = _CACHE_SLOTS * (_TAG_BYTES + max(dtype.width, WORD))
    return module.kernel("scatter_reduce", shared), (REDUCTIONS.index(op), 0)


def is_crowded(dtype: DType, cells: int, updates: int) -> bool:
    """Whether a float sum that was asked to be quick should keep remainders all the same. Cells
    that fit in a block's cache need none: each is rounded once for each block."""
    if dtype.width < WORD:
        return updates >= _UPDATES_PER_CELL_FOR_WORDS * cells
    cached = _CACHE_SLOTS // (2 if dtype is FLOAT64 else 1)
    return cells > cached and updates >= _UPDATES_PER_CELL_FOR_REMAINDERS * cells


class Launcher:
    """`indices` is their address, their width, and the number of updates."""

    _remainders = NO_REMAINDERS

    def __init__(
        self,
        call: Call,
        loader: Loader,
        module: Module,
        cells: Cells,
        indices: tuple[int, int, int],
    ) -> None:
        self._call, self._loader, self._module, self._cells = call, loader, module, cells
        self._count = indices[2]
        self._common = (*cells[:5], *indices)

    def prepare(self, op: str, is_unchecked: bool = False) -> None:
        """Comes before reduce(), and queues what touches neither the target nor the updates."""
        call, dtype = self._call, self._cells.dtype
        if not (op == "add" and dtype.is_float and self._cells.rows):
            return
        _, span = self._cells.extent()
        if not is_unchecked or call.device.ordinal == HOST or is_crowded(dtype, span, self._count):
            self._remainders, _ = Remainders.allocated(call, span, self._count)
            self._remainders.reset(call, self._loader)

    def fetch(self, op: str, operands: list[Values], old: int) -> None:
        words = [word for values in operands for word in values]
        self._launch(f"scatter_{op}", self._count, (*self._common, *words, old))

    def reduce(self, op: str, values: Values) -> None:
        dtype, remainders = self._cells.dtype, self._remainders
        if remainders.address:
            self._reduce(op, values, remainders)
            self._launch("scatter_settle_sums", remainders.places, (self._lowest(), *remainders))
        elif dtype.width >= WORD:
            self._reduce(op, values)
        elif not (op == "add" and dtype.is_float):
            self._reduce_narrow(op, values)
        elif self._adds_pairs(values):
            self._launch("scatter_add_pairs", self._count // 2, (*self._common, *values))
        else:
            self._reduce(op, values)

    def _reduce(self, op: str, values: Values, scratch: tuple[int, ...] = ()) -> None:
        kernel, no_scratch = reduce_kernel(self._module, op, self._cells.dtype)
        kernel.launch(
            self._call.stream, self._count, self._common + values + (scratch or no_scratch)
        )

    def _reduce_narrow(self, op: str, values: Values) -> None:
        cells, call = self._cells, self._call
        lowest, span = cells.extent()
        is_dense = cells.rows and self._count >= _UPDATES_PER_CELL_FOR_WORDS * span
        pays = is_dense and op in ("add", "min", "max") and not call.capturing
        words = pays and call.optional_scratch(span * WORD)
        if not words:
            self._reduce(op, values)
            return
        fill(call, self._loader, words, WORD, span, _identity_of_word(op, cells.dtype.kind))
        self._reduce(op, values, (REDUCTIONS.index(op), words - lowest * WORD))
        self._launch("scatter_settle", span, (words, span, REDUCTIONS.index(op), self._lowest()))

    def _lowest(self) -> int:
        return self._cells.address + self._cells.extent()[0] * self._cells.dtype.width

    def _adds_pairs(self, values: Values) -> bool:
        """Pairs are summed as halves, which loses much once a cell gets many."""
        cells, (array, step, _) = self._cells, values
        has_pairs = cells.is_in_pairs() and (not array or (step == 1 and array % WORD == 0))
        is_sparse = has_pairs and not is_crowded(cells.dtype, cells.extent()[1], self._count)
        return is_sparse and self._has_pair_instruction()

    def _has_pair_instruction(self) -> bool:
        return _adds_pairs_natively(
            self._module.image.target, self._module.atomics, self._cells.dtype
        )

    def _launch(self, name: str, work: int, arguments: tuple[int, ...]) -> None:
        self._module.kernel(name).launch(self._call.stream, work, arguments)


@functools.cache
def _adds_pairs_natively(target: str, atomics: str, dtype: DType) -> bool:
    capability = None if target == "cpu" else Target.parse(target).capability
    return atomic_support("add_pair", dtype.name, capability, atomics, "global") == "native"


@functools.cache
def _identity_of_word(op: str, narrow: Kind) -> int:
    return {Kind.SIGNED: INT32, Kind.UNSIGNED: UINT32}.get(narrow, FLOAT32).identity(op)
