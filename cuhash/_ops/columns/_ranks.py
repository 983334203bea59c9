"""Replaces codes by their keys' places in sorted order: kernels/columns/ranks.cu."""

from cuhash._jit._modules import RANKS
from cuhash._ops.columns import _table
from cuhash._ops.columns._fields import Cells, KeyRows
from cuhash._ops.columns._table import KeyTable
from cuhash._runtime import Loader, Pointer, Stream, entry_point


@entry_point
def list_first_rows(*, table: KeyTable, listed: Pointer, length: Pointer) -> None: ...
@entry_point
def merge_runs(
    *, rows: KeyRows, length: Pointer, run: int, runs: Pointer, merged: Pointer
) -> None: ...
@entry_point
def rank_slots(*, slots: Pointer, codes: Cells, sorted: Pointer, length: Pointer) -> None: ...


def workspace_bytes(count: int) -> int:
    return 8 + 16 * count


def run(
    loader: Loader,
    stream: Stream,
    workspace: int,
    table: KeyTable,
    rows: KeyRows,
    count: int,
    codes: Cells,
) -> int:
    """Uses the table up, and returns where in the workspace each rank's first row is."""
    module, length = loader(RANKS), workspace
    runs, merged = workspace + 8, workspace + 8 + 8 * count
    stream.zero(length, 8)
    module.launch(
        stream, table.slot_count, list_first_rows(table=table, listed=runs, length=length)
    )
    # Only the device knows how many keys there are. A pass too many just copies them.
    for level in range(max(count - 1, 0).bit_length()):
        merging = merge_runs(rows=rows, length=length, run=1 << level, runs=runs, merged=merged)
        module.launch(stream, count // 2, merging)
        runs, merged = merged, runs
    ranking = rank_slots(slots=table.slots, codes=codes, sorted=runs, length=length)
    module.launch(stream, count, ranking)
    _table.follow(loader, stream, table.slots, codes, count, codes)
    return runs
