"""Keys of any columns as exact integer codes, on which the jobs for plain numbers then run."""

import functools
from typing import NamedTuple

from cuhash._core._dtypes import BOOL, INT32, INT64
from cuhash._interop import Buffers, Keys, View, _column, _placing, keys_in
from cuhash._interop._view import SCRATCH, view_of
from cuhash._keys import MOST_PLAIN_COLUMNS, KeyType, key_type
from cuhash._ops.columns import _fields, _ranks, _table
from cuhash._ops.columns._fields import NO_CELLS, Cells, KeyRows
from cuhash._ops.columns._table import KeyTable


class Coded(NamedTuple):
    """`codes` carries the rows' mask, and results that are like it are scratch too. `rows_by_code`
    is 0 where the keys are their own codes."""

    key: KeyType
    codes: View
    rows_by_code: int

    def first_rows(self, buffers: Buffers, codes: View) -> View:
        rows = buffers.scratch_array(codes.shape, INT64)
        _table.follow(
            buffers.loader,
            buffers.stream,
            self.rows_by_code,
            cells_of(codes),
            codes.size,
            cells_of(rows),
        )
        return rows


class Placed:
    """One side's keys on the device. With `drops_missing`, a row with a null or NaN is skipped."""

    def __init__(self, buffers: Buffers, keys: Keys, drops_missing: bool = False) -> None:
        self.buffers, self.keys, self.where = buffers, keys, keys.like.where
        mask = buffers.read_mask(keys.like)
        if self.where:
            self.where = view_of(
                SCRATCH, None, mask, (keys.like.rows,), None, BOOL, buffers.device.ordinal
            )
        self.columns = [_placing.place(buffers, column, mask) for column in keys.columns]
        if drops_missing:
            self.where = complete_rows(buffers, self.rows, keys.like.rows, mask, True)

    @property
    def mask(self) -> int:
        return self.where.address if self.where else 0

    @functools.cached_property
    def rows(self) -> KeyRows:
        return _placing.describe(self.buffers, self.columns)

    def as_numbers(self) -> Coded | None:
        """None unless they are one column of numbers or times, with no null."""
        column, *others = self.keys.columns
        if others or column.has_absences or column.meaning in (_column.STRINGS, _column.DECIMALS):
            return None
        axes = column.axes
        if len(axes) > 1 or (axes and not 1 <= axes[0] <= MOST_PLAIN_COLUMNS):
            return None
        key, shape = key_type(_placing.held_as(column.dtype), axes), (column.rows, *axes)
        numbers = view_of(
            SCRATCH, None, self.columns[0].data, shape, None, key.dtype, self.buffers.device.ordinal
        )
        numbers.where = self.where
        return Coded(key, keys_in(numbers, key), 0)

    def encode(self, is_sorted: bool = False) -> Coded:
        return encode(self.buffers, self.rows, self.keys.like.rows, self.where, is_sorted)


def encode(
    buffers: Buffers, rows: KeyRows, count: int, where: View | None, is_sorted: bool = False
) -> Coded:
    """`where` is on the device. Codes that are to be sorted ascend as their keys do."""
    key = code_type(count)
    codes = buffers.scratch_array((count,), key.dtype)
    codes.where = where
    table = table_of(buffers, rows, count, buffers.read_mask(codes), cells_of(codes))
    if not is_sorted:
        return Coded(key, codes, table.slots)
    workspace = buffers.scratch(_ranks.workspace_bytes(count))
    by_rank = _ranks.run(
        buffers.loader, buffers.stream, workspace, table, rows, count, cells_of(codes)
    )
    return Coded(key, codes, by_rank)


def code_type(rows: int) -> KeyType:
    return key_type(INT32 if _table.slots_for(rows) < 1 << 31 else INT64, ())


def cells_of(array: View) -> Cells:
    return Cells(array.address, array.dtype.width)


def table_of(
    buffers: Buffers,
    rows: KeyRows,
    count: int,
    where: int = 0,
    codes: Cells = NO_CELLS,
    is_new: int = 0,
) -> KeyTable:
    """In scratch, with those rows added."""
    slots = _table.slots_for(count)
    table = _table.start(
        buffers.loader, buffers.stream, buffers.scratch(slots * _table.SLOT_BYTES), slots
    )
    _table.add(buffers.loader, buffers.stream, table, rows, range(count), where, codes, is_new)
    return table


def complete_rows(buffers: Buffers, rows: KeyRows, count: int, where: int, drops_nan: bool) -> View:
    """A mask of the chosen rows that have no null."""
    chosen = buffers.scratch_array((count,), BOOL)
    _fields.choose_complete(
        buffers.loader, buffers.stream, rows, count, where, drops_nan, chosen.address
    )
    return chosen
