"""A table's entries as arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cuhash._api._lengths import ResultType, new_columns
from cuhash._api._table import Table
from cuhash._core._dtypes import INT64, DType
from cuhash._interop import Buffers, View
from cuhash._ops import _cells
from cuhash._ops.table import _index, _upkeep


class SizedKeysResult(NamedTuple):
    keys: Any
    length: Any


class SizedValuesResult(NamedTuple):
    values: Any
    length: Any


class SizedItemsResult(NamedTuple):
    keys: Any
    values: Any
    length: Any


def entries(
    buffers: Buffers,
    table: Table,
    like: View | None,
    length: int,
    has_keys: bool,
    value: DType | None,
    fill: int | None = None,
) -> list[Any]:
    """Its keys if `has_keys`, and its values if they have a dtype, which is the table's.

    With the bits of a key to `fill` with, `length` is only their size, and the table's follows
    them.
    """

    def write(*addresses: int) -> None:
        keys, values = addresses[0] if has_keys else 0, addresses[-1] if value else 0
        workspace = buffers.scratch(_upkeep.listing_bytes(table.slots))
        _upkeep.list_entries(
            table.slots, buffers.stream, workspace, keys, values, length, fill is None
        )

    return _listed(buffers, table, like, length, has_keys, value, fill, write)


def keys_by_id(
    buffers: Buffers, table: Table, like: View | None, length: int, fill: int | None = None
) -> list[Any]:
    """The same for the keys of an index."""

    def write(keys: int) -> None:
        _index.list_keys(table.slots, buffers.stream, keys, length)

    return _listed(buffers, table, like, length, True, None, fill, write)


def _listed(
    buffers: Buffers,
    table: Table,
    like: View | None,
    length: int,
    has_keys: bool,
    value: DType | None,
    fill: int | None,
    write: Callable[..., None],
) -> list[Any]:
    key, stream = table.key, buffers.stream
    columns: list[ResultType] = [(key.dtype, key.axes)] * has_keys + (
        [(value, ())] if value else []
    )
    arrays, addresses = new_columns(buffers, like, length, columns)
    if fill is not None:
        total, total_at = buffers.new(like, (), INT64)
        arrays.append(total)
        stream.copy(total_at, table.slots.counter("size"), INT64.width)
        if has_keys:
            _cells.fill(
                buffers.loader, stream, addresses[0], key.dtype.width, length * key.columns, fill
            )
        if value:
            stream.zero(addresses[-1], length * value.width)
    if length:
        write(*addresses)
    return arrays
