"""Numbers keys by first occurrence. kernels/table/numbering.cu explains how."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cuhash._api._cells import Scan
from cuhash._api._table import _paths
from cuhash._api._table._rows import Rows, mask_bytes
from cuhash._api._table._table import Table
from cuhash._core._errors import CapacityError
from cuhash._interop import Call

# A row's proposal must fit in 31 bits.
PIECE_ROWS = 1 << 30

_RUN_ROWS = 32
_WINNER_BITS = (1 << _RUN_ROWS) - 1

# After so many rows for each key, hardly any row brings a new one, and the rest are looked up.
_HEAD_ROWS_PER_KEY = 8
SHORTEST_HEAD = 1 << 16

# With a larger share of new rows, a batch that can be partitioned is quicker written whole.
_NAMED_SHARE = 1 / 3


class Ranked(NamedTuple):
    """A stretch of a batch, and the ranks of the rows in it that brought a new key."""

    first_row: int
    rows: Rows
    ranks: int


class Numbering:
    """On a table whose values are ids. `ids` has room for one for each row."""

    def __init__(
        self, call: Call, table: Table, veto: Callable[[Rows], None] | None = None
    ) -> None:
        """In a graph, veto(rows) may queue work that clears the rows' names, and so adds none."""
        self._call, self._table, self._veto = call, table, veto
        self._settings = settings = table.slots.settings
        self._module = settings.part("numbering")
        self._refused = -1 << 8 * settings.value_bytes - 1
        self._ranked: list[Ranked] = []

    def add(self, rows: Rows, ids: int, expected_keys: int = 0, is_last: bool = False) -> None:
        """Writes each row's id. After a batch that `is_last`, the table's values are not ids."""
        head = max(_HEAD_ROWS_PER_KEY * expected_keys, SHORTEST_HEAD)
        if not expected_keys or 2 * head > rows.length:
            head = 0
        for first, piece in self._pieces(rows, head):
            is_kept = not is_last or first + piece.length < rows.length
            self._add(first, _proposing(piece, ids + first * self._settings.value_bytes), is_kept)

    def _pieces(self, rows: Rows, head: int) -> Iterator[tuple[int, Rows]]:
        first = 0
        while first < rows.length:
            length = min(head if first < head else PIECE_ROWS, PIECE_ROWS, rows.length - first)
            yield first, rows.part(first, length, self._settings)
            first += length

    def _add(self, first_row: int, rows: Rows, is_kept: bool) -> None:
        call, table = self._call, self._table
        if table.most_keys(call):
            rows = self._propose_new(rows)
            if not rows.most_new:
                return
            if self._veto and call.capturing:
                self._veto(rows)
        if not rows.only:
            self._launch("number_propose", rows, rows.values[0], 0)
        self._check_id_range(rows)
        scan = Scan(call, self._settings.loader, -(-rows.length // _RUN_ROWS), spare_cells=1)
        try:
            with call.scratch_scope():
                table.write(call, rows)
        finally:
            # Even a batch that was refused has left proposals in the table.
            self._elect(rows, scan.cells, 0)
            scan.run(_WINNER_BITS)
            self._launch(
                "number_resolve", rows, rows.values[0], rows.only, scan.cells, int(is_kept)
            )
        self._ranked.append(Ranked(first_row, rows, scan.cells))

    def _propose_new(self, rows: Rows) -> Rows:
        """Looks the rows up, and names those whose key is new."""
        call, slots = self._call, self._table.slots
        only, named = call.zeroed_scratch(mask_bytes(rows.length)), rows.length
        slots.reset_counter(call, "matches")
        self._launch("number_propose", rows, rows.values[0], only)
        if self._table.write_would_wait(call, rows.length):
            named = self._table.read_matches(call)
            can_partition = rows.length >= _paths.fewest_writes(self._settings.path, rows.how)
            if can_partition and named > _NAMED_SHARE * rows.length:
                return rows
        return rows._replace(only=only, named=named)

    def _check_id_range(self, rows: Rows) -> None:
        call, table, most_ids = self._call, self._table, -self._refused
        if table.most_keys(call) + rows.most_new <= most_ids:
            return
        if table.length(call) + rows.most_new > most_ids:
            raise CapacityError(
                f'The batch could take the ids past {most_ids - 1:,}. Use id_dtype="int64".'
            )

    def _elect(self, rows: Rows, ranks: int, winners: int) -> None:
        ids = rows.values[0]
        if not rows.only:
            with self._call.scratch_scope():
                lookup = Rows(rows.keys, rows.length, (0, 0, self._refused))
                self._table.find(self._call, lookup, ids, 0)
        self._launch("number_elect", rows, ids, rows.only, ranks, winners)

    def winners(self, rows: Rows, keep: str, mask: int) -> None:
        """On an empty table, names the "first" or "last" row of each key in a zeroed RowMask."""
        ids = self._call.scratch(rows.length * self._settings.value_bytes)
        rows = _proposing(rows, ids)._replace(how="max" if keep == "first" else "min")
        self._launch("number_propose", rows, ids, 0)
        with self._call.scratch_scope():
            self._table.write(self._call, rows)
        self._elect(rows, 0, mask)

    def write_firsts(self, keys: int, first_rows: int) -> None:
        """At each id that add() has given, whichever of its key and first row has an address."""
        for first_row, rows, ranks in self._ranked:
            self._launch("number_firsts", rows, ranks, first_row, keys, first_rows)

    def list_keys(self, keys: int, length: int) -> None:
        slots = self._table.slots
        slots.launch(
            self._call, self._module.kernel("number_list"), slots.layout.slots, keys, length
        )

    def _launch(self, name: str, rows: Rows, *arguments: int) -> None:
        kernel = self._module.kernel(name)
        self._table.slots.launch(
            self._call, kernel, rows.length, rows.keys, rows.length, *arguments
        )


def _proposing(rows: Rows, ids: int) -> Rows:
    return Rows(rows.keys, rows.length, (ids, 1, 0), "max", False)
