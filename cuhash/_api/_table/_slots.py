"""One allocation of a table, and the launches of kernels/table/map.cu on it."""

from typing import Any

import numpy as np

from cuhash._api._remainders import Remainders
from cuhash._api._table._layout import COUNTERS, Layout
from cuhash._api._table._paths import fewest_lookups
from cuhash._api._table._rows import WRITES, Rows, mask_bytes
from cuhash._api._table._settings import Settings
from cuhash._core._errors import broken_container
from cuhash._interop import Call
from cuhash._ops import _estimator
from cuhash._runtime import Kernel

UNLIMITED = -1

# `When` in kernels/table/rows.cuh, by how many rows of the batch's sample repeat a key.
IF_FEW, IF_SOME, IF_MANY = 1, 2, 4
ALWAYS = IF_FEW | IF_SOME | IF_MANY

# Sketch precisions: the largest that fits every card's shared memory, and one whose error is within
# the spare slots at the highest load.
QUICK_SURVEY, FINE_SURVEY = 13, 20


class Slots:
    """The memory is not initialised: clear(), copy_from() or a rehash comes first."""

    def __init__(self, call: Call, settings: Settings, layout: Layout) -> None:
        self.settings = settings
        self.layout = layout
        self.memory = (call.temporary if settings.is_temporary else call.allocate)(layout.nbytes)
        # Every kernel's first arguments.
        self.table = (self.memory.address, layout.buckets, settings.seed)
        self.fewest_lookups = fewest_lookups(call.device, settings.path, layout)
        # The routes of recent batches, since working one out takes as long as several launches.
        self.routes: dict[tuple[object, ...], Any] = {}
        self.finder = settings.module.kernel("map_find")

    def launch(self, call: Call, kernel: Kernel, work: int, *arguments: int) -> None:
        call.held.append(self.memory)
        kernel.launch(call.stream, work, self.table + arguments)

    def _launch(self, call: Call, name: str, work: int, *arguments: int, shared: int = 0) -> None:
        self.launch(call, self.settings.module.kernel(name, shared), work, *arguments)

    def clear(self, call: Call) -> None:
        call.held.append(self.memory)
        call.stream.zero(self.memory.address, self.memory.nbytes)

    def copy_from(self, call: Call, other: "Slots") -> None:
        call.held.append(other.memory)
        call.stream.copy(self.memory.address, other.memory.address, self.memory.nbytes)

    def rehash_from(self, call: Call, old: "Slots", leftovers: int) -> None:
        self._launch(
            call, "map_rehash", old.layout.slots, old.memory.address, old.layout.buckets, leftovers
        )

    def read_counters(self, call: Call) -> dict[str, int]:
        counts = call.download(self.memory.address, len(COUNTERS), np.uint64).tolist()
        counters = dict(zip(COUNTERS, counts, strict=True))
        if counters["broken"]:
            raise broken_container()
        return counters

    def reset_counter(self, call: Call, name: str) -> None:
        call.held.append(self.memory)
        call.stream.zero(self.memory.address + 8 * COUNTERS.index(name), 8)

    def launch_write(
        self, call: Call, kernel: Kernel, work: int, rows: Rows, *arguments: int
    ) -> None:
        """Launches twice where TypedTable::write may ask for it. The first launch ends at once
        where one CAS covers 16 bytes."""
        batch = (
            rows.keys,
            rows.length,
            *rows.values,
            WRITES.index(rows.how),
            *arguments,
            *rows.remainders,
        )
        if not rows.from_zero and self.layout.slot_bytes > 8:
            self.launch(call, kernel, work, *batch, 1)
        self.launch(call, kernel, work, *batch, 0)

    def write(self, call: Call, rows: Rows, limit: int, when: int = ALWAYS) -> None:
        kernel = self.settings.module.kernel("map_write")
        self.launch_write(call, kernel, rows.length, rows, limit, when, rows.only, rows.is_new)

    def settle_sums(self, call: Call, remainders: Remainders) -> None:
        self._launch(call, "map_settle_sums", remainders.places, *remainders)

    def find(self, call: Call, rows: Rows, values: int, found: int, when: int = ALWAYS) -> None:
        """`rows.values` are the defaults. get_if_plain() makes the same launch."""
        batch = (rows.keys, rows.length, *rows.values)
        self.launch(call, self.finder, rows.length, *batch, values, found, when)

    def mark_absent(self, call: Call, rows: Rows) -> int:
        """Returns a RowMask of those of the rows whose key the table lacks."""
        leftovers = call.zeroed_scratch(mask_bytes(rows.length))
        self._launch(
            call, "map_mark_absent", rows.length, rows.keys, rows.length, rows.only, leftovers
        )
        return leftovers

    def erase(self, call: Call, rows: Rows) -> None:
        self._launch(call, "map_erase", rows.length, rows.keys, rows.length)
        self.clean(call)

    def clean(self, call: Call) -> None:
        """Empties the tombstones, if there are too many."""
        self._launch(call, "map_resettle", self.layout.slots, self.layout.tolerated_tombstones)
        self._launch(call, "map_sweep", self.layout.slots)

    def list_entries(self, call: Call, keys: int, values: int, length: int) -> None:
        work, stride = self.layout.slots, self.layout.listing_stride
        tallies = call.scratch(8 * self.settings.module.kernel("map_list").warps(work))
        self._launch(call, "map_list", work, stride, tallies, 0, 0, 0)
        self._launch(call, "map_list", work, stride, tallies, keys, values, length)

    def survey(self, call: Call, rows: Rows, precision: int, only_new: bool) -> float:
        """Estimates the batch's distinct keys, or with `only_new` those that the table lacks."""
        count = 1 << precision
        registers = call.zeroed_scratch(4 * count)
        self._launch(
            call,
            "map_survey",
            rows.length // 4,
            *(rows.keys, rows.length, int(only_new), registers, precision),
            shared=4 << QUICK_SURVEY,
        )
        return _estimator.estimate(call.download(registers, count, np.uint32))
