"""When a table waits, grows or refuses.

The host keeps an upper bound on the length. A batch that fits under that bound is launched with
no check and no wait. Any other is held to a limit on the device, and its outcome is read back.

A growing table is sized before it is written, from an estimate of the batch's new keys, so that
running out of memory changes nothing. The estimate's error is absorbed by the slots beyond the
capacity, and the table grows afterwards if they were needed. A table much smaller than the batch
is instead written on trial, and put back as it was if the batch does not fit.
"""

import contextlib
import math

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._core._errors import CapacityError, OutOfMemoryError, broken_container
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers
from cuhash._keys import KeyType
from cuhash._ops import _estimator
from cuhash._ops._cells import mask_bytes
from cuhash._ops._workspace import NO_VALUES, Values
from cuhash._ops.table import _find, _paths, _upkeep, _write
from cuhash._ops.table._layout import COUNTERS, Layout
from cuhash._ops.table._rows import Rows, writes_from_zero
from cuhash._ops.table._settings import Settings
from cuhash._ops.table._slots import Slots
from cuhash._ops.table._upkeep import FINE_PRECISION, QUICK_PRECISION
from cuhash._ops.table._write import UNLIMITED

# How far from the truth an estimate is taken to be, in standard deviations.
_DEVIATIONS = 5
# How many times larger than the table a batch must be for a trial to come before an estimate.
_DWARFING = 16
# The first estimate looks up one key in so many, and the table is sized by it unless its bounds
# are further apart than this.
_SAMPLE_STEP, _LOOSEST = 256, 1.25


class Table:
    """It starts empty, or as a copy of `original`."""

    def __init__(
        self,
        buffers: Buffers,
        key: KeyType,
        value: DType,
        settings: Settings,
        layout: Layout,
        original: "Table | None" = None,
    ) -> None:
        self.key, self.value = key, value
        self.from_zero = writes_from_zero(value)
        self._bound = 0
        # Whether a write that might have been refused has not been read back.
        self._is_unread = True
        if original:
            self._bound = (
                original._bound if original.is_known(buffers) else original.length(buffers)
            )
        self.slots = self._allocate(buffers, settings, layout)
        if original:
            self.slots.copy_from(buffers.stream, original.slots)
        else:
            self.slots.clear(buffers.stream)

    def _allocate(self, buffers: Buffers, settings: Settings, layout: Layout) -> Slots:
        return Slots(settings, layout, buffers.allocate(layout.nbytes))

    def copy(self, buffers: Buffers) -> "Table":
        return Table(
            buffers, self.key, self.value, self.slots.settings, self.slots.layout, original=self
        )

    def clear(self, buffers: Buffers) -> None:
        self.slots.clear(buffers.stream)
        self._bound = 0

    def is_known(self, buffers: Buffers) -> bool:
        """Whether the host has seen every write."""
        return buffers.order is None or not buffers.order.has_unseen_work

    def most_keys(self, buffers: Buffers) -> int:
        """A bound on the length that needs no wait."""
        return self._bound if self.is_known(buffers) else self.slots.layout.size_limit

    def expect(self, keys: int) -> None:
        """Comes before a write of up to so many, so that the bound holds even if the call fails."""
        self._bound += keys

    def length(self, buffers: Buffers) -> int:
        """Waits, and raises what a captured call or a user's kernel has flagged."""
        if self._read_back(buffers) and not self.is_known(buffers):
            raise CapacityError(
                "An earlier kernel or replayed graph found no room for some keys, whose rows were "
                f"not applied. This call did nothing. The table holds {self._bound:,} keys, and "
                f"its capacity is {self.slots.layout.capacity:,}: call reserve() or erase()."
            )
        return self._bound

    def find(
        self,
        buffers: Buffers,
        keys: int,
        rows: int,
        where: int,
        defaults: Values,
        values: int,
        found: int,
    ) -> None:
        slots, stream = self.slots, buffers.stream
        if rows < slots.fewest_lookups or where or buffers.is_capturing:
            _find.run_directly(slots, stream, keys, rows, where, defaults, values, found)
            return
        plan = _find.plan(slots, rows, bool(values), bool(found or defaults[0]))
        plan, workspace = buffers.workspace_for(plan)
        _find.run(plan, slots, stream, workspace, keys, rows, defaults, values, found)

    def count(self, buffers: Buffers, keys: int, rows: int, where: int = 0) -> int:
        buffers.wait_for_unseen_work()
        if not self.is_known(buffers):
            self.length(buffers)
        buffers.stream.zero(self.slots.counter("matches"), 8)
        _find.run_directly(self.slots, buffers.stream, keys, rows, where, NO_VALUES, 0, 0)
        return self.read_counters(buffers)["matches"]

    def read_counters(self, buffers: Buffers) -> dict[str, int]:
        """Waits, and makes the bound exact."""
        counts = buffers.download(self.slots.memory.address, len(COUNTERS), np.uint64).tolist()
        counters = dict(zip(COUNTERS, counts, strict=True))
        if counters["broken"]:
            raise broken_container()
        self._bound = counters["size"]
        return counters

    def _new_keys(self, buffers: Buffers, rows: Rows, precision: int, step: int) -> tuple[int, int]:
        """The fewest and the most keys that the batch may add, from one in `step` of them."""
        registers, only_new = buffers.scratch(4 << precision), self._bound > 0
        _upkeep.sketch_batch(self.slots, buffers.stream, rows, precision, only_new, step, registers)
        sampled = _estimator.estimate(buffers.download(registers, 1 << precision, np.uint32))
        deviation = _estimator.relative_error(precision) * sampled
        if step > 1:
            deviation = math.hypot(deviation, math.sqrt(sampled) + _DEVIATIONS)
        margin = _DEVIATIONS * deviation
        return math.floor(step * (sampled - margin)), math.ceil(step * (sampled + margin))

    def reserve(self, buffers: Buffers, capacity: int) -> None:
        if capacity > self.slots.layout.capacity:
            buffers.wait_for_unseen_work()
            self._resize(buffers, capacity)

    def grow(self, buffers: Buffers, needed: int) -> None:
        doubled = 2 * self.slots.layout.capacity
        if doubled > needed:
            with contextlib.suppress(OutOfMemoryError):
                self._resize(buffers, doubled)
                return
        self._resize(buffers, needed)

    def write(self, buffers: Buffers, rows: Rows) -> None:
        slots, most = self.slots, self._bound + rows.length
        if most > slots.layout.capacity or not self.is_known(buffers):
            with HeldSignals():
                (self._write_growing if slots.layout.grows else self._write_fixed)(buffers, rows)
        elif rows.length < slots.fewest_writes and rows.from_zero:
            self._bound = most
            _write.run_directly(slots, buffers.stream, rows, UNLIMITED)
        else:
            self._launch_write(buffers, rows, UNLIMITED)

    def _launch_write(
        self, buffers: Buffers, rows: Rows, limit: int, give_up: bool = False
    ) -> None:
        slots, is_empty = self.slots, not self._bound and self.is_known(buffers)
        # A trial keeps a copy of the table, which is scratch too.
        spent = slots.layout.nbytes if give_up and not is_empty else 0
        plan = _write.plan(slots, rows, is_empty, spent, buffers.is_capturing, buffers.has_memory)
        self.expect(rows.length)
        if not plan.workspace_bytes:
            _write.run(plan, slots, buffers.stream, 0, rows, limit, is_empty, give_up)
            return
        with buffers.scratch_scope():
            plan, workspace = buffers.workspace_for(plan)
            _write.run(plan, slots, buffers.stream, workspace, rows, limit, is_empty, give_up)

    def _write_within_limit(self, buffers: Buffers, rows: Rows, give_up: bool = False) -> None:
        if self.is_known(buffers) and self._is_unread:  # a write that failed may have left it set
            buffers.stream.zero(self.slots.counter("refused"), 8)
        self._is_unread = True
        self._launch_write(buffers, rows, self.slots.layout.size_limit, give_up)

    def _write_fixed(self, buffers: Buffers, rows: Rows) -> None:
        if not (self.is_known(buffers) or buffers.is_capturing):
            self.length(buffers)
        self._write_within_limit(buffers, rows)
        if not buffers.is_capturing and self._read_back(buffers):
            raise self.full()

    def _write_growing(self, buffers: Buffers, rows: Rows) -> None:
        if self._bound:
            self._read_back(buffers)
        is_written = False
        if self._bound + rows.length > self.slots.layout.size_limit:
            with buffers.scratch_scope():
                is_written = self._try_writing(buffers, rows)
        if not is_written:
            self._make_room(buffers, rows)
            if self._bound + rows.length <= self.slots.layout.capacity:
                self._launch_write(buffers, rows, UNLIMITED)
                return
            self._write_within_limit(buffers, rows)
            while self._read_back(buffers):
                rows = self._grow_and_resume(buffers, rows)
        if self._bound > self.slots.layout.capacity:
            # The batch is in, so the table can stay a little too full until the next write.
            with contextlib.suppress(OutOfMemoryError):
                self.grow(buffers, self._bound)

    def _try_writing(self, buffers: Buffers, rows: Rows) -> bool:
        """Beside a batch that dwarfs it, a copy of the table to go back to is cheaper than an
        estimate. False if nothing was written."""
        memory, settings, size = self.slots.memory, self.slots.settings, self._bound
        most_bytes = min(rows.length * settings.key_bytes // _DWARFING, settings.scratch_limit // 2)
        if rows.length < _paths.COMBINED_ROWS or memory.nbytes > most_bytes:
            return False
        try:
            before = size and buffers.scratch(memory.nbytes, is_optional=True)
        except OutOfMemoryError:
            return False
        if before:
            buffers.stream.copy(before, memory.address, memory.nbytes)
        fitted = False
        try:
            self._write_within_limit(buffers, rows, give_up=True)
            fitted = not self._read_back(buffers)
        finally:
            if not fitted and rows.is_new:
                buffers.stream.zero(rows.is_new, rows.length)
            if not fitted and before:
                buffers.stream.copy(memory.address, before, memory.nbytes)
                self._bound = size
            elif not fitted:
                self.clear(buffers)
        return fitted

    def _read_back(self, buffers: Buffers) -> bool:
        """True if a write has been refused since the last time."""
        counters = self.read_counters(buffers)
        if counters["refused"]:
            buffers.stream.zero(self.slots.counter("refused"), 8)
        self._is_unread = False
        if counters["erased"] > self.slots.layout.tolerated_tombstones:  # by a user's kernel
            with HeldSignals():
                _upkeep.clean(self.slots, buffers.stream)
            buffers.wait_for_unseen_work()
        return bool(counters["refused"])

    def _make_room(self, buffers: Buffers, rows: Rows) -> None:
        layout = self.slots.layout
        size, most = self._bound, rows.length
        if size + most <= layout.size_limit:
            return
        # Cheapest first. An empty table has nothing to look up, which is all that a sample spares.
        sketches = [(QUICK_PRECISION, _SAMPLE_STEP)] if size else []
        for precision, step in [*sketches, (QUICK_PRECISION, 1), (FINE_PRECISION, 1)]:
            fewest, bound = self._new_keys(buffers, rows, precision, step)
            most = min(most, bound)
            if size + min(most, fewest) > layout.capacity and most <= _LOOSEST * fewest:
                self.grow(buffers, size + most)
                return
            if size + most <= layout.size_limit:
                return

    def _grow_and_resume(self, buffers: Buffers, rows: Rows) -> Rows:
        """After a refusal, the rows whose key is present are exactly those that were applied.
        Returns the others."""
        try:
            absent = buffers.scratch(mask_bytes(rows.length))
            _upkeep.mark_absent(self.slots, buffers.stream, rows, absent)
            self.grow(buffers, self._bound + self._bound // 8)
            rows = rows._replace(only=absent)
            self._write_within_limit(buffers, rows)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"{error} Part of the batch is in: rows whose key is now present were applied "
                "once, and the others not at all."
            ) from None
        return rows

    def _resize(self, buffers: Buffers, capacity: int) -> None:
        old = self.slots
        new = self._allocate(buffers, old.settings, old.layout.holding(capacity))
        if self.most_keys(buffers):
            with buffers.scratch_scope():
                plan, workspace = buffers.workspace_for(_upkeep.plan_rehash(new, old))
                _upkeep.run_rehash(plan, buffers.stream, workspace, new, old)
        else:
            new.clear(buffers.stream)
        buffers.held += (old.memory,)
        self.slots = new
        buffers.release(old.memory)

    def full(self) -> CapacityError:
        return CapacityError(
            f"The table holds its capacity of {self.slots.layout.capacity:,} keys and may not "
            "grow. Rows whose key is now present were applied once, and the others not at all. "
            "Call reserve() or erase() and send those again, or make it with grow=True."
        )
