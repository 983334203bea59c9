"""One allocation of a table, and the launches of nvrtc_src/kernels/map.cu on it."""

from typing import NamedTuple

import numpy as np

from cuhash import _estimator
from cuhash._arrays import Call
from cuhash._runtime import Module
from cuhash._table._layout import COUNTERS, Layout

# The order of `Write` in nvrtc_src/cuhash/map.cuh.
_WRITES = ("add", "min", "max", "and", "or", "xor", "insert", "assign")

UNLIMITED = -1

# Sketch precisions: the largest that fits every card's shared memory, and one whose error is within
# the spare slots at the highest load.
QUICK_SURVEY, FINE_SURVEY = 13, 20


# What Call.read_values returns.
Values = tuple[int, int, int]
ZEROS = (0, 0, 0)


class Rows(NamedTuple):
    """A batch on the device."""

    keys: int
    length: int
    values: Values = ZEROS


class Slots:
    """The memory is not initialised: clear() or copy_from() comes first."""

    def __init__(self, call: Call, module: Module, layout: Layout, seed: int) -> None:
        self.module = module
        self.layout = layout
        self.seed = seed
        self.memory = call.allocate(layout.nbytes)
        self._table = (self.memory.address, layout.buckets, seed)
        self._find = module.kernel("map_find")

    def _launch(self, call: Call, name: str, work: int, *arguments: int, shared: int = 0) -> None:
        call.held.append(self.memory)
        self.module.kernel(name, shared).launch(call.stream, work, self._table + arguments)

    def clear(self, call: Call) -> None:
        call.held.append(self.memory)
        call.stream.zero(self.memory.address, self.memory.nbytes)

    def copy_from(self, call: Call, other: "Slots") -> None:
        call.held.append(other.memory)
        call.stream.copy(self.memory.address, other.memory.address, self.memory.nbytes)

    def rehash_from(self, call: Call, old: "Slots") -> None:
        self._launch(call, "map_rehash", old.layout.slots, old.memory.address, old.layout.buckets)

    def read_counters(self, call: Call) -> dict[str, int]:
        counts = call.download(self.memory.address, len(COUNTERS), np.uint64).tolist()
        return dict(zip(COUNTERS, counts, strict=True))

    def reset_counter(self, call: Call, name: str) -> None:
        call.held.append(self.memory)
        call.stream.zero(self.memory.address + 8 * COUNTERS.index(name), 8)

    def write(
        self, call: Call, rows: Rows, how: str, from_zero: bool, limit: int, done: int = 0
    ) -> None:
        """`from_zero` says that the write is right on a value of zero bits: see Map::write. The
        first launch ends at once on targets where one CAS covers 16 bytes."""
        batch = (rows.keys, rows.length, *rows.values, done, _WRITES.index(how))
        if not from_zero and self.layout.slot_bytes > 8:
            self._launch(call, "map_write", rows.length, *batch, 1, limit)
        self._launch(call, "map_write", rows.length, *batch, 0, limit)

    def find(
        self, call: Call, keys: int, length: int, defaults: Values, values: int, found: int
    ) -> None:
        call.held.append(self.memory)
        self._find.launch(
            call.stream, length, (*self._table, keys, length, *defaults, values, found)
        )

    def erase(self, call: Call, rows: Rows) -> None:
        try:
            self._launch(call, "map_erase", rows.length, rows.keys, rows.length)
            self._clean(call)
        except KeyboardInterrupt:
            # Between the two launches moved entries are in two slots. Starting over is harmless.
            self._clean(call)
            raise

    def _clean(self, call: Call) -> None:
        self._launch(call, "map_resettle", self.layout.slots, self.layout.tolerated_tombstones)
        self._launch(call, "map_sweep", self.layout.slots)

    def list_entries(self, call: Call, keys: int, values: int) -> None:
        work, stride = self.layout.slots, self.layout.listing_stride
        tallies = call.scratch(8 * self.module.kernel("map_list").warps(work))
        self._launch(call, "map_list", work, stride, tallies, 0, 0)
        self._launch(call, "map_list", work, stride, tallies, keys, values)

    def survey(self, call: Call, rows: Rows, precision: int, only_new: bool) -> float:
        """Estimates the batch's distinct keys, or with `only_new` those that the table lacks."""
        count = 1 << precision
        registers = call.scratch(4 * count)
        call.stream.zero(registers, 4 * count)
        self._launch(
            call,
            "map_survey",
            rows.length // 4,
            *(rows.keys, rows.length, int(only_new), registers, precision),
            shared=4 << QUICK_SURVEY,
        )
        return _estimator.estimate(call.download(registers, count, np.uint32))
