"""Columns as kernels see them: kernels/columns/fields.cuh and rows.cuh."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from cuhash._core._dtypes import UINT8
from cuhash._jit._modules import CODES
from cuhash._runtime import Loader, Pointer, Stream, entry_point

LONGEST_FIELD = (1 << 31) - 1


class Reading(IntEnum):
    TEXT = 0
    NUMBERS = 1
    LONG_INTEGER = 2


class KeyColumn(NamedTuple):
    data: int
    nbytes: int
    bounds: int = 0
    bound_width: int = 8
    step: int = 1
    nulls: int = 0
    reading: int = Reading.TEXT
    dtype: int = UINT8.code


class KeyRows(NamedTuple):
    columns: int
    column_count: int


class Cells(NamedTuple):
    array: int
    width: int


NO_CELLS = Cells(0, 8)
DESCRIPTION_BYTES = 8 * len(KeyColumn._fields)


@entry_point
def describe_column(*, column: KeyColumn, description: Pointer) -> None: ...
@entry_point
def mark_complete(
    *, rows: KeyRows, count: int, where: Pointer, drops_nan: bool, chosen: Pointer
) -> None: ...
@entry_point
def take_keys(
    *, column: KeyColumn, chosen: Pointer, count: int, inner: int, fill: int, target: Pointer
) -> None: ...


def describe(
    loader: Loader, stream: Stream, workspace: int, columns: Sequence[KeyColumn]
) -> KeyRows:
    """The workspace has DESCRIPTION_BYTES for each."""
    for number, column in enumerate(columns):
        description = workspace + number * DESCRIPTION_BYTES
        loader(CODES).launch(stream, 0, describe_column(column=column, description=description))
    return KeyRows(workspace, len(columns))


def choose_complete(
    loader: Loader,
    stream: Stream,
    rows: KeyRows,
    count: int,
    where: int,
    drops_nan: bool,
    chosen: int,
) -> None:
    """Writes a boolean for each row, which is false for one with a null."""
    marking = mark_complete(rows=rows, count=count, where=where, drops_nan=drops_nan, chosen=chosen)
    loader(CODES).launch(stream, count, marking)


def take_numbers(
    loader: Loader,
    stream: Stream,
    column: KeyColumn,
    chosen: int,
    count: int,
    inner: int,
    fill: int,
    target: int,
) -> None:
    """A negative row gets `fill`. `inner` elements follow the rows' axis in the target."""
    taking = take_keys(
        column=column, chosen=chosen, count=count, inner=inner, fill=fill, target=target
    )
    loader(CODES).launch(stream, count * column.step, taking)
