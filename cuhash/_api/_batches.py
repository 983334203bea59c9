"""A container's batch on its table, from checked arguments to results. Each function runs in the
container's turn."""

from typing import Any, Literal

from cuhash._api._table import Table
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL
from cuhash._core._errors import CapacityError
from cuhash._core._signals import HeldSignals, signals_held_if
from cuhash._interop import Buffers, View
from cuhash._keys import KeyType
from cuhash._ops import _cells, _unique
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import COUNT, NO_VALUES, WHOLE, WRITE, size_class
from cuhash._ops.table import _index, _upkeep
from cuhash._ops.table._rows import Rows

# A longer batch is numbered, or has its rows chosen, a piece at a time, which bounds the workspace.
PIECE_ROWS = 1 << 30
# Its workspace is about 2 MB, and shorter ones would be all launches.
_SHORTEST_PIECE = 1 << 16
Keep = Literal["any", "first", "last"]
_ANY = "any"
_KEEPS = (_ANY, "first", "last")


def checked_keep(keep: Any, return_new: Any, out: Any) -> Any:
    """None if the call neither chooses among a key's rows nor asks which added it."""
    if keep is _ANY and return_new is False and out is None:
        return None
    if (not _arguments.flag("return_new", return_new)) and out is not None:
        raise ValueError("out is for the mask of new keys: pass return_new=True with it")
    return _arguments.choice("keep", keep, _KEEPS)


def get(
    buffers: Buffers,
    table: Table,
    keys: View,
    default: View | int,
    out: View | None,
) -> Any:
    values, address = buffers.result(out, keys, table.value)
    if keys.rows:
        source = buffers.read(keys, table.key.dtype)
        defaults = buffers.read_values(default, table.value) if default else NO_VALUES
        mask = buffers.read_mask(keys) if keys.where else 0
        table.find(buffers, source, keys.rows, mask, defaults, address, 0)
    return values


def find(
    buffers: Buffers,
    table: Table,
    keys: View,
    out: View | None,
    found_out: View | None,
) -> tuple[Any, Any]:
    values, values_at = buffers.result(out, keys, table.value)
    found, found_at = buffers.result(found_out, keys, BOOL)
    if keys.rows:
        table.find(
            buffers, *buffers.read_batch(keys, table.key.dtype), NO_VALUES, values_at, found_at
        )
    return values, found


def contains(buffers: Buffers, table: Table, keys: View, out: View | None) -> Any:
    found, address = buffers.result(out, keys, BOOL)
    if keys.rows:
        table.find(buffers, *buffers.read_batch(keys, table.key.dtype), NO_VALUES, 0, address)
    return found


def erase(buffers: Buffers, table: Table, keys: View) -> None:
    if keys.rows:
        batch = buffers.read_batch(keys, table.key.dtype)
        with HeldSignals():
            _upkeep.erase(table.slots, buffers.stream, batch)


def write(buffers: Buffers, table: Table, keys: View, values: View | int, how: str) -> None:
    if keys.rows:
        source = buffers.read(keys, table.key.dtype)
        given = buffers.read_values(values, table.value)
        only = _packed_mask(buffers, keys) if keys.where else 0
        table.write(buffers, Rows(source, keys.rows, given, how, how in table.from_zero, only))


def write_choosing(
    buffers: Buffers,
    table: Table,
    keys: View,
    values: View | int,
    how: str,
    keep: str,
    return_new: bool = False,
    out: View | None = None,
) -> Any:
    is_new, is_new_at = None, 0
    if return_new:
        is_new, is_new_at = buffers.result(out, keys, BOOL, in_one_pass=False)
    if not keys.rows:
        return is_new
    source, given = buffers.read(keys, table.key.dtype), buffers.read_values(values, table.value)
    rows = Rows(source, keys.rows, given, how, how in table.from_zero, 0, is_new_at)
    if return_new:
        buffers.stream.zero(is_new_at, keys.rows)
    # With one value for all rows, and no mask of new keys, nothing shows which row won.
    if keep != _ANY and keys.rows > 1 and (return_new or given[1]):
        _write_keeping(buffers, table, rows, buffers.read_mask(keys), keep == "last")
    elif keys.where:
        table.write(buffers, rows._replace(only=_packed_mask(buffers, keys)))
    else:
        table.write(buffers, rows)
    return is_new


def _packed_mask(buffers: Buffers, keys: View) -> int:
    mask, only = buffers.read_mask(keys), buffers.scratch(_cells.mask_bytes(keys.rows))
    _cells.pack(buffers.loader, buffers.stream, mask, keys.rows, only)
    return only


def _write_keeping(
    buffers: Buffers, table: Table, rows: Rows, where: int, keeps_last: bool
) -> None:
    step = _rows_within_limit(buffers, table, rows.length)
    starts, chosen = range(0, rows.length, step), buffers.scratch(_cells.mask_bytes(step))
    with signals_held_if(len(starts) > 1):
        # An insert's earliest piece wins, and an assignment's latest.
        for first in reversed(starts) if (rows.how == "insert") == keeps_last else starts:
            piece = rows.part(first, min(step, rows.length - first), table.slots.settings)
            batch = Batch(piece.keys, piece.length, where and where + first)
            choose_rows(buffers, table.key, batch, keeps_last, chosen)
            table.write(buffers, piece._replace(only=chosen))


def choose_rows(buffers: Buffers, key: KeyType, batch: Batch, is_last: bool, chosen: int) -> None:
    """Names the first or the last row of each key in the RowMask `chosen`."""
    plan = _unique.plan_choice(buffers.loader, key, size_class(batch.rows))
    with buffers.scratch_scope():
        workspace = buffers.scratch(plan.workspace_bytes)
        _unique.run_choice(plan, buffers.stream, workspace, batch, is_last, chosen)


def _rows_within_limit(buffers: Buffers, table: Table, rows: int) -> int:
    """The longest piece whose rows can be chosen within the table's limit on scratch."""
    rows = min(rows, PIECE_ROWS)
    while rows > _SHORTEST_PIECE:
        plan = _unique.plan_choice(buffers.loader, table.key, size_class(rows))
        if plan.workspace_bytes + _cells.mask_bytes(rows) <= table.slots.settings.scratch_limit:
            break
        rows = -(-rows // 2)
    return rows


def add_ids(buffers: Buffers, table: Table, keys: View, out: View | None) -> Any:
    ids, address = buffers.result(out, keys, table.value, in_one_pass=False)
    if keys.rows:
        number(buffers, table, buffers.read_batch(keys, table.key.dtype), address)
    return ids


def number(buffers: Buffers, table: Table, batch: Batch, ids: int, veto: int = 0) -> None:
    """Adds the keys to a table whose values are ids, and writes each row's."""
    keys, rows, where = batch
    if rows <= PIECE_ROWS:
        _number_piece(buffers, table, batch, ids, veto)
        return
    with HeldSignals():
        for first in range(0, rows, PIECE_ROWS):
            piece = Batch(
                keys + first * table.key.width,
                min(PIECE_ROWS, rows - first),
                where and where + first,
            )
            with buffers.scratch_scope():
                _number_piece(buffers, table, piece, ids + first * table.value.width, veto)


def _number_piece(buffers: Buffers, table: Table, batch: Batch, ids: int, veto: int) -> None:
    module, stream = table.slots.settings.part("index"), buffers.stream
    plan = _index.plan(module, table.key, size_class(batch.rows))
    workspace, most_ids = buffers.scratch(plan.workspace_bytes), 1 << table.value.digits
    limit = min(table.slots.layout.capacity, most_ids)
    if buffers.is_capturing or table.most_keys(buffers) + batch.rows <= limit:
        table.expect(batch.rows)
        _index.run(plan, table.slots, stream, workspace, WHOLE, batch, limit, veto, ids)
        return

    if not table.is_known(buffers):
        table.length(buffers)
    _index.run(plan, table.slots, stream, workspace, COUNT, batch, limit, veto, ids)
    counters = table.read_counters(buffers)
    size, needed = counters["size"], counters["size"] + counters["matches"]
    if needed > most_ids:
        raise CapacityError(
            f'The batch would take the ids past {most_ids - 1:,}. Use id_dtype="int64".'
        )
    if needed > limit and table.slots.layout.grows:
        table.grow(buffers, needed)
    limit = min(table.slots.layout.capacity, most_ids)
    # The lookup has written every id, unless there was nothing to look in.
    if needed > size or not size:
        table.expect(min(needed, limit) - size)
        _index.run(plan, table.slots, stream, workspace, WRITE, batch, limit, veto, ids)
    if needed > limit:
        stream.zero(table.slots.counter("refused"), 8)
        raise table.full()
