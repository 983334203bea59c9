"""An index of strings: those in the order of their ids, and a table of the ids."""

import contextlib
import copy
from typing import NamedTuple

import numpy as np

from cuhash._api._codes import encode
from cuhash._api._functions import FIRST
from cuhash._api._strings import Strings
from cuhash._api._table_options import Options
from cuhash._core._dtypes import BOOL, INT64, UINT8, DType
from cuhash._core._errors import CapacityError, OutOfMemoryError
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, Keys, View, _placing
from cuhash._ops import _cells
from cuhash._ops.columns import _strings, _table
from cuhash._ops.columns._fields import Cells, KeyColumn, KeyRows
from cuhash._runtime import Memory


class StringBatch(NamedTuple):
    column: KeyColumn
    rows: KeyRows
    length: int
    where: int
    is_binary: bool


class StringTable:
    """The host always knows its length, since adding waits to hear how many bytes are new."""

    def __init__(self, buffers: Buffers, options: Options, id_dtype: DType) -> None:
        self.options, self._id_dtype = options, id_dtype
        self.length = self._bytes = 0
        self._is_binary = False
        self.capacity = -1
        self._slots, self._offsets, self._nulls, self._data = (
            buffers.allocate(8) for _ in range(4)
        )
        buffers.stream.zero(self._offsets.address, 8)
        self.reserve(buffers, options.capacity)

    @property
    def _memories(self) -> tuple[Memory, ...]:
        return self._slots, self._offsets, self._nulls, self._data

    @property
    def nbytes(self) -> int:
        return sum(memory.nbytes for memory in self._memories)

    def placed(self, buffers: Buffers, keys: Keys) -> StringBatch:
        (column,), mask = keys.columns, buffers.read_mask(keys.like)
        placed = _placing.place(buffers, column, mask)
        return StringBatch(
            placed, _placing.describe(buffers, [placed]), column.rows, mask, column.is_binary
        )

    def _known(self, buffers: Buffers, nbytes: int) -> KeyRows:
        column = KeyColumn(
            self._data.address, nbytes, self._offsets.address, nulls=self._nulls.address
        )
        return _placing.describe(buffers, [column])

    def _find(
        self, buffers: Buffers, batch: StringBatch, ids: int, found: int, inverts: bool = False
    ) -> None:
        job = (
            self._table,
            self._known(buffers, self._bytes),
            batch.rows,
            batch.length,
            batch.where,
        )
        answers = Cells(ids, self._id_dtype.width)
        _table.find(
            buffers.loader, buffers.stream, *job, first_rows=answers, found=found, inverts=inverts
        )

    def get(self, buffers: Buffers, batch: StringBatch, ids: int) -> None:
        self._find(buffers, batch, ids, 0)

    def contains(self, buffers: Buffers, batch: StringBatch, found: int) -> None:
        self._find(buffers, batch, 0, found)

    def add(self, buffers: Buffers, batch: StringBatch, ids: int) -> None:
        """Everything that can fail comes before the first change."""
        # It brings the partitions and the sort, which `import cuhash` does without.
        from cuhash._api._distinct import VALUES, list_numbers

        is_absent = buffers.scratch_array((batch.length,), BOOL)
        self._find(buffers, batch, ids, is_absent.address, inverts=True)
        if not count_chosen(buffers, is_absent.address, batch.length):
            return
        with buffers.scratch_scope():
            coded = encode(buffers, batch.rows, batch.length, is_absent)
            (codes,) = list_numbers(buffers, coded.codes, (coded.key, VALUES, FIRST, None, None))
            rows = coded.first_rows(buffers, codes)
        loader, stream, length = buffers.loader, buffers.stream, self.length + rows.size
        packing = _strings.Packing.plan(
            loader, batch.column, _strings.Chosen(rows.address, rows.size)
        )
        workspace = buffers.scratch(packing.scan.workspace_bytes)
        nbytes = self._bytes + int(
            buffers.download(packing.measure(stream, workspace), 1, np.int64)[0]
        )
        self._make_room(buffers, length, nbytes)
        known = self._known(buffers, nbytes)
        offsets, nulls = self._offsets.address + 8 * self.length, self._nulls.address + self.length
        with HeldSignals():
            packing.write(
                stream, workspace, offsets, self._data.address, nulls, range(self._bytes, nbytes)
            )
            _table.add(loader, stream, self._table, known, range(self.length, length))
            self.length, self._bytes = length, nbytes
            self._is_binary |= batch.is_binary
        answers = Cells(ids, self._id_dtype.width)
        _table.find(
            loader,
            stream,
            self._table,
            known,
            batch.rows,
            batch.length,
            batch.where,
            first_rows=answers,
        )

    def _make_room(self, buffers: Buffers, length: int, nbytes: int) -> None:
        if length > (most_ids := 1 << self._id_dtype.digits):
            raise CapacityError(
                f'The batch would take the ids past {most_ids - 1:,}. Use id_dtype="int64".'
            )
        if length > self.capacity and not self.options.grow:
            raise CapacityError(
                f"The batch would take the index past its capacity of {self.capacity:,} keys, and "
                "it may not grow, so none was added. "
                "Call reserve(), or make it with grow=True."
            )
        if length > self.capacity:
            with contextlib.suppress(OutOfMemoryError):
                self.reserve(buffers, max(length, 2 * self.capacity))
            self.reserve(buffers, length)
        if nbytes > self._data.nbytes:
            try:
                data = self._moved(
                    buffers, self._data, self._bytes, max(nbytes, 2 * self._data.nbytes)
                )
            except OutOfMemoryError:
                data = self._moved(buffers, self._data, self._bytes, nbytes)
            old, self._data = self._data, data
            buffers.release(old)

    def _moved(self, buffers: Buffers, old: Memory, used: int, nbytes: int) -> Memory:
        new = buffers.allocate(nbytes)
        buffers.held += (old,)
        buffers.stream.copy(new.address, old.address, used)
        return new

    def reserve(self, buffers: Buffers, capacity: int) -> None:
        if capacity <= self.capacity:
            return
        loader, stream = buffers.loader, buffers.stream
        slot_count = capacity * 1000 // int(1000 * self.options.max_load) + 1
        slots = self._moved(buffers, self._slots, 0, slot_count * _table.SLOT_BYTES)
        offsets = self._moved(buffers, self._offsets, 8 * (self.length + 1), 8 * (capacity + 1))
        nulls = self._moved(buffers, self._nulls, self.length, capacity)
        table = _table.start(loader, stream, slots.address, slot_count, self.options.seed)
        _table.add(loader, stream, table, self._known(buffers, self._bytes), range(self.length))
        with HeldSignals():
            old = self._memories[:3]
            self._slots, self._offsets, self._nulls = slots, offsets, nulls
            self._table, self.capacity = table, capacity
            for memory in old:
                buffers.release(memory)

    def clear(self, buffers: Buffers) -> None:
        with HeldSignals():
            _table.start(buffers.loader, buffers.stream, *self._table[:3])
            self.length = self._bytes = 0
            self._is_binary = False

    def listed(self, buffers: Buffers, like: View | None) -> Strings:
        def copied(memory: Memory, length: int, dtype: DType) -> object:
            array, address = buffers.new(like, (length,), dtype)
            buffers.stream.copy(address, memory.address, length * dtype.width)
            return array

        has_null = count_chosen(buffers, self._nulls.address, self.length)
        return Strings._unchecked(
            copied(self._offsets, self.length + 1, INT64),
            copied(self._data, self._bytes, UINT8),
            copied(self._nulls, self.length, BOOL) if has_null else None,
            self._is_binary,
        )

    def copy(self, buffers: Buffers) -> "StringTable":
        twin = copy.copy(self)
        used = (self._slots.nbytes, 8 * (self.length + 1), self.length, self._bytes)
        twin._slots, twin._offsets, twin._nulls, twin._data = (
            self._moved(buffers, memory, nbytes, memory.nbytes)
            for memory, nbytes in zip(self._memories, used, strict=True)
        )
        twin._table = self._table._replace(slots=twin._slots.address)
        return twin

    def release(self, buffers: Buffers) -> None:
        for memory in self._memories:
            buffers.release(memory)


def count_chosen(buffers: Buffers, mask: int, rows: int) -> int:
    total = buffers.scratch(INT64.width)
    _cells.count_chosen(buffers.loader, buffers.stream, mask, rows, total)
    return int(buffers.download(total, 1, np.int64)[0])
