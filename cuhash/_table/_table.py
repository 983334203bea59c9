"""When a table waits, grows or refuses.

The host keeps an upper bound on the length. A batch that fits under that bound is launched with
no check and no wait. Any other is held to a limit on the device, and its outcome is read back.

A growing table is sized before it is written, from an estimate of the batch's new keys, so that
running out of memory changes nothing. The estimate's error is absorbed by the slots beyond the
capacity, and the table grows afterwards if they were needed.
"""

import contextlib
import math

from cuhash import _estimator
from cuhash._arrays import Call
from cuhash._errors import CapacityError, OutOfMemoryError
from cuhash._runtime import Module
from cuhash._table._layout import Layout
from cuhash._table._slots import FINE_SURVEY, QUICK_SURVEY, UNLIMITED, ZEROS, Rows, Slots

# How far from the truth a survey is taken to be, in standard deviations.
_DEVIATIONS = 5


class Table:
    def __init__(self, slots: Slots, bound: int) -> None:
        self.slots = slots
        self._bound = bound

    @classmethod
    def empty(cls, call: Call, module: Module, layout: Layout, seed: int) -> "Table":
        slots = Slots(call, module, layout, seed)
        slots.clear(call)
        return cls(slots, 0)

    def copy(self, call: Call) -> "Table":
        bound = self.length(call) if call.timeline.was_captured else self._bound
        slots = Slots(call, self.slots.module, self.slots.layout, self.slots.seed)
        slots.copy_from(call, self.slots)
        return Table(slots, bound)

    def clear(self, call: Call) -> None:
        self.slots.clear(call)
        self._bound = 0

    def length(self, call: Call) -> int:
        """Waits, and raises what a captured call has flagged."""
        if self._read_back(call) and call.timeline.was_captured:
            raise self._full()
        return self._bound

    def count(self, call: Call, rows: Rows) -> int:
        call.wait_for_replays()
        self.slots.reset_counter(call, "matches")
        self.slots.find(call, rows.keys, rows.length, ZEROS, 0, 0)
        if call.timeline.was_captured:
            self.length(call)
        return self.slots.read_counters(call)["matches"]

    def reserve(self, call: Call, capacity: int) -> None:
        if capacity > self.slots.layout.capacity:
            call.wait_for_replays()
            self._resize(call, capacity)

    def write(self, call: Call, rows: Rows, how: str, from_zero: bool) -> None:
        layout = self.slots.layout
        if layout.grows and self._bound + rows.length > layout.capacity:
            self._make_room(call, rows)
            layout = self.slots.layout
        # Raised first, so that it is still a bound if the call is interrupted.
        self._bound += rows.length
        if self._bound <= layout.capacity and not call.timeline.was_captured:
            self.slots.write(call, rows, how, from_zero, UNLIMITED)
            return
        if not call.timeline.was_captured:
            # An interrupted write may have left it set.
            self.slots.reset_counter(call, "refused")
        elif not call.capturing:
            self.length(call)
            self._bound += rows.length
        self.slots.write(call, rows, how, from_zero, layout.size_limit)
        if call.capturing:
            return
        while self._read_back(call):
            if not layout.grows:
                raise self._full()
            self._grow_and_resume(call, rows, how, from_zero)
        if self._bound > self.slots.layout.capacity:
            # The batch is in, so the table can stay a little too full until the next write.
            with contextlib.suppress(OutOfMemoryError):
                self._grow(call, self._bound)

    def _read_back(self, call: Call) -> bool:
        """Makes the bound exact. True if a write has been refused since the last time."""
        counters = self.slots.read_counters(call)
        self._bound = counters["size"]
        if counters["refused"]:
            self.slots.reset_counter(call, "refused")
        return bool(counters["refused"])

    def _make_room(self, call: Call, rows: Rows) -> None:
        layout = self.slots.layout
        if self._bound:
            self._read_back(call)
        size, most = self._bound, rows.length
        # Cheapest first: one that only streams the keys, then those that look each one up.
        surveys = [(QUICK_SURVEY, False)] if size else []
        for precision, only_new in [*surveys, (QUICK_SURVEY, True), (FINE_SURVEY, True)]:
            if size + most <= layout.size_limit:
                return
            estimate = self.slots.survey(call, rows, precision, only_new and size > 0)
            margin = _DEVIATIONS * _estimator.relative_error(precision) * estimate
            most = min(most, math.ceil(estimate + margin))
            if only_new and size + min(most, math.floor(estimate - margin)) > layout.capacity:
                self._grow(call, size + most)
                return

    def _grow_and_resume(self, call: Call, rows: Rows, how: str, from_zero: bool) -> None:
        """After a refusal, the rows whose key is present are exactly those that were applied."""
        try:
            done = call.scratch(rows.length)
            self.slots.find(call, rows.keys, rows.length, ZEROS, 0, done)
            self._grow(call, self._bound + self._bound // 8)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"{error} Part of the batch is in: rows whose key is now present were applied "
                "once, and the others not at all."
            ) from None
        self._bound += rows.length
        self.slots.write(call, rows, how, from_zero, self.slots.layout.size_limit, done)

    def _grow(self, call: Call, needed: int) -> None:
        doubled = 2 * self.slots.layout.capacity
        if doubled > needed:
            with contextlib.suppress(OutOfMemoryError):
                self._resize(call, doubled)
                return
        self._resize(call, needed)

    def _resize(self, call: Call, capacity: int) -> None:
        old = self.slots
        new = Slots(call, old.module, old.layout.holding(capacity), old.seed)
        new.clear(call)
        new.rehash_from(call, old)
        self.slots = new
        call.stream.release(old.memory)

    def _full(self) -> CapacityError:
        return CapacityError(
            f"The table holds its capacity of {self.slots.layout.capacity:,} keys and may not "
            "grow. Rows whose key is now present were applied once, and the others not at all. "
            "Call reserve() or erase() and send those again, or make it with grow=True."
        )
