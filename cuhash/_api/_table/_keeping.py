"""A write in which the first or the last of equal keys wins."""

from cuhash._api._table import _numbering
from cuhash._api._table._rows import Rows, mask_bytes
from cuhash._api._table._table import Table
from cuhash._api._table._temporary import temporary_table
from cuhash._interop import Call
from cuhash._keys import KeyType


def write_keeping(call: Call, table: Table, key: KeyType, rows: Rows, keep: str) -> None:
    settings, step = table.slots.settings, _numbering.PIECE_ROWS
    starts = range(0, rows.length, step)
    # An insert's earliest piece wins, and an assignment's latest.
    is_forward = (rows.how == "insert") == (keep == "first")
    for first in starts if is_forward else reversed(starts):
        piece = rows.part(first, min(step, rows.length - first), settings)
        may_wait = table.write_would_wait(call, piece.length)
        winners = call.zeroed_scratch(mask_bytes(piece.length))
        with call.scratch_scope():
            ballot, _ = temporary_table(
                call, settings.loader, key, key.free_value, piece, may_wait, settings
            )
            _numbering.Numbering(call, ballot).winners(piece, keep, winners)
        call.stream.release(ballot.slots.memory)
        table.write(call, piece._replace(only=winners, named=ballot.most_keys(call)))
