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

from cuhash._api._table import _bulk, _paths, _sums
from cuhash._api._table._rows import Rows
from cuhash._api._table._slots import FINE_SURVEY, QUICK_SURVEY, UNLIMITED, Slots
from cuhash._core._errors import CapacityError, OutOfMemoryError
from cuhash._interop import Call
from cuhash._ops import _estimator

# How far from the truth a survey is taken to be, in standard deviations.
_DEVIATIONS = 5

# How many times larger than the table a batch must be for a trial to come before a survey.
_DWARFING = 16


class Table:
    def __init__(self, slots: Slots, bound: int) -> None:
        self.slots = slots
        self._bound = bound
        # Whether a write that might have been refused has not been read back.
        self._is_unread = True
        # Whether a temporary table has not been written since its length was read.
        self._is_exact = False
        # Spares the next write a trial that is bound to fail.
        self.expects_growth = False

    def _is_known(self, call: Call) -> bool:
        """Whether the host has seen every write."""
        return self.slots.settings.is_temporary or not call.timeline.has_unseen_work

    def most_keys(self, call: Call) -> int:
        """A bound on the length that needs no wait."""
        return self._bound if self._is_known(call) else self.slots.layout.size_limit

    def write_would_wait(self, call: Call, rows: int) -> bool:
        return not call.capturing and self.most_keys(call) + rows > self.slots.layout.capacity

    def copy(self, call: Call) -> "Table":
        bound = self._bound if self._is_known(call) else self.length(call)
        slots = Slots(call, self.slots.settings, self.slots.layout)
        slots.copy_from(call, self.slots)
        return Table(slots, bound)

    def clear(self, call: Call) -> None:
        self.slots.clear(call)
        self._bound = 0

    def length(self, call: Call) -> int:
        """Waits, and raises what a captured call or a user's kernel has flagged."""
        if not self._is_exact and self._read_back(call) and not self._is_known(call):
            raise CapacityError(
                "An earlier kernel or replayed graph found no room for some keys, whose rows were "
                f"not applied. This call did nothing. The table holds {self._bound:,} keys, and "
                f"its capacity is {self.slots.layout.capacity:,}: call reserve() or erase()."
            )
        return self._bound

    def count(self, call: Call, rows: Rows) -> int:
        call.wait_for_unseen_work()
        self.slots.reset_counter(call, "matches")
        self.slots.find(call, Rows(rows.keys, rows.length), 0, 0)
        return self.read_matches(call)

    def read_matches(self, call: Call) -> int:
        if not self._is_known(call):
            self.length(call)
        counters = self.slots.read_counters(call)
        self._bound, self._is_exact = counters["size"], self.slots.settings.is_temporary
        return counters["matches"]

    def reserve(self, call: Call, capacity: int) -> None:
        if capacity > self.slots.layout.capacity:
            call.wait_for_unseen_work()
            self._resize(call, capacity)

    def find(self, call: Call, rows: Rows, values: int, found: int) -> None:
        _bulk.find(call, self.slots, rows, values, found)

    def write(self, call: Call, rows: Rows) -> None:
        layout = self.slots.layout
        if not layout.grows:
            self._write_fixed(call, rows)
            return
        if self._bound and self._bound + rows.most_new > layout.capacity and not self._is_exact:
            self._read_back(call)
        is_written, may_fit, self.expects_growth = False, not self.expects_growth, False
        if may_fit and self._bound + rows.most_new > layout.size_limit:
            with call.scratch_scope():
                is_written = self._try_writing(call, rows)
        if not is_written:
            self._make_room(call, rows)
            if not self._launch_write(call, rows):
                return
            while self._read_back(call):
                self._grow_and_resume(call, rows)
        if self._bound > self.slots.layout.capacity:
            # The batch is in, so the table can stay a little too full until the next write.
            with contextlib.suppress(OutOfMemoryError):
                self._grow(call, self._bound)

    def _write_fixed(self, call: Call, rows: Rows) -> None:
        if not (self._is_known(call) or call.capturing):
            self.length(call)
        if self._launch_write(call, rows) and not call.capturing and self._read_back(call):
            raise self._full()

    def _launch_write(self, call: Call, rows: Rows, give_up: bool = False) -> bool:
        """True if the batch might not have fitted, so that its outcome must be read back."""
        layout, is_known = self.slots.layout, self._is_known(call)
        is_empty = is_known and self._bound == 0
        # Raised first, so that it is still a bound if the call fails.
        self._bound, self._is_exact = self._bound + rows.most_new, False
        if is_known and self._bound <= layout.capacity:
            _bulk.write(call, self.slots, rows, UNLIMITED, is_empty, give_up)
            return False
        if is_known and self._is_unread:  # a write that failed may have left it set
            self.slots.reset_counter(call, "refused")
        self._is_unread = True
        _bulk.write(call, self.slots, rows, layout.size_limit, is_empty, give_up)
        return True

    def _try_writing(self, call: Call, rows: Rows) -> bool:
        """Beside a batch that dwarfs it, a copy of the table to go back to is cheaper than a
        survey. False if nothing was written."""
        memory, settings, size = self.slots.memory, self.slots.settings, self._bound
        most_bytes = min(rows.length * settings.key_bytes // _DWARFING, settings.scratch_limit // 2)
        if rows.length < _paths.COMBINED_ROWS or memory.nbytes > most_bytes:
            return False
        before = size and call.optional_scratch(memory.nbytes)
        if size and not before:
            return False
        if before:
            call.stream.copy(before, memory.address, memory.nbytes)
        fitted = False
        try:
            self._launch_write(call, rows, give_up=True)
            fitted = not self._read_back(call)
        finally:
            if not fitted and before:
                call.stream.copy(memory.address, before, memory.nbytes)
                self._bound = size
            elif not fitted:
                self.clear(call)
        return fitted

    def _read_back(self, call: Call) -> bool:
        """Makes the bound exact. True if a write has been refused since the last time."""
        counters = self.slots.read_counters(call)
        self._bound, self._is_exact = counters["size"], self.slots.settings.is_temporary
        if counters["refused"]:
            self.slots.reset_counter(call, "refused")
        self._is_unread = False
        if counters["erased"] > self.slots.layout.tolerated_tombstones:  # by a user's kernel
            self.slots.clean(call)
            call.wait_for_unseen_work()
        return bool(counters["refused"])

    def _make_room(self, call: Call, rows: Rows) -> None:
        layout = self.slots.layout
        size, most = self._bound, rows.most_new
        if size + most <= layout.size_limit:
            return
        # Cheapest first: one that only streams the keys, then those that look each one up.
        surveys = [(QUICK_SURVEY, False)] if size else []
        for precision, only_new in [*surveys, (QUICK_SURVEY, True), (FINE_SURVEY, True)]:
            estimate = self.slots.survey(call, rows, precision, only_new and size > 0)
            margin = _DEVIATIONS * _estimator.relative_error(precision) * estimate
            most = min(most, math.ceil(estimate + margin))
            if only_new and size + min(most, math.floor(estimate - margin)) > layout.capacity:
                self._grow(call, size + most)
                return
            if size + most <= layout.size_limit:
                return

    def _grow_and_resume(self, call: Call, rows: Rows) -> None:
        """After a refusal, the rows whose key is present are exactly those that were applied."""
        try:
            absent = self.slots.mark_absent(call, rows)
            self._grow(call, self._bound + self._bound // 8)
            self._bound += rows.most_new
            for piece in _sums.pieces(call, self.slots, rows._replace(only=absent)):
                self.slots.write(call, piece, self.slots.layout.size_limit)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"{error} Part of the batch is in: rows whose key is now present were applied "
                "once, and the others not at all."
            ) from None

    def _grow(self, call: Call, needed: int) -> None:
        doubled = 2 * self.slots.layout.capacity
        if doubled > needed:
            with contextlib.suppress(OutOfMemoryError):
                self._resize(call, doubled)
                return
        self._resize(call, needed)

    def _resize(self, call: Call, capacity: int) -> None:
        old = self.slots
        new = Slots(call, old.settings, old.layout.holding(capacity))
        if self.most_keys(call):
            with call.scratch_scope():
                _bulk.rehash(call, new, old)
        else:
            new.clear(call)
        self.slots = new
        call.stream.release(old.memory)

    def _full(self) -> CapacityError:
        return CapacityError(
            f"The table holds its capacity of {self.slots.layout.capacity:,} keys and may not "
            "grow. Rows whose key is now present were applied once, and the others not at all. "
            "Call reserve() or erase() and send those again, or make it with grow=True."
        )
