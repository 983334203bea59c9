"""The pairs of each kind of join, from checked arguments to results."""

import functools
from collections.abc import Callable
from typing import Any

from cuhash._api import _partitions
from cuhash._api._codes import code_type, complete_rows, table_of
from cuhash._api._isin import mark
from cuhash._api._lengths import pair_results
from cuhash._api._sides import ColumnSides, Sides
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, View, _placing
from cuhash._keys import KeyType
from cuhash._ops import _cells, _join, _sift
from cuhash._ops._groups import Pairs
from cuhash._ops._row_table import Batch
from cuhash._ops._selection import Selection
from cuhash._ops._workspace import WRITE
from cuhash._ops.columns import _table
from cuhash._ops.columns._fields import Cells, KeyColumn, KeyRows, Reading
from cuhash._ops.partition._layout import Job

# A side is narrowed to its matches if they are at most one row in so many.
_NARROWING = 8
# A row that is left out of a table has the code -1, so one that is not found needs another.
_ABSENT = -2

_Run = Callable[[int, Pairs], None]


def of_numbers(
    buffers: Buffers, left: View, right: View, sides: Sides, how: str, size: int | None
) -> list[Any]:
    if size is None:
        buffers.refuse_capture()
    key, batches = sides.key, sides.read(buffers)
    if how not in ("semi", "anti"):
        return _matches(buffers, left, key, list(batches), how, size)
    dtype = _placing.held_as(key.dtype).code
    asked, known = (
        _placing.describe(
            buffers,
            [
                KeyColumn(
                    keys, rows * key.width, step=key.width, reading=Reading.NUMBERS, dtype=dtype
                )
            ],
        )
        for keys, rows, _ in batches
    )
    return _left_rows(buffers, left, asked, known, Batch(0, right.rows), how, size)


def of_columns(
    sides: ColumnSides, how: str, nulls_equal: bool, size: int | None, buffers: Buffers
) -> list[Any]:
    if size is None:
        buffers.refuse_capture()
    left, rows = sides.first.like, sides.place(buffers)
    counts, lists_left_rows = (left.rows, sides.second.like.rows), how in ("semi", "anti")
    known = 1 if lists_left_rows or counts[1] <= counts[0] else 0
    # A key with a null then finds nothing, since none like it is in the table.
    chosen = (
        0 if nulls_equal else complete_rows(buffers, rows[known], counts[known], 0, False).address
    )
    if lists_left_rows:
        return _left_rows(buffers, left, *rows, Batch(0, counts[1], chosen), how, size)
    key, asked = code_type(counts[known]), 1 - known
    codes = [Cells(buffers.scratch(count * key.width), key.width) for count in counts]
    with buffers.scratch_scope():
        table = table_of(buffers, rows[known], counts[known], chosen, codes[known])
        lookup = (table, rows[known], rows[asked], counts[asked])
        _table.find(buffers.loader, buffers.stream, *lookup, codes=codes[asked], absent=_ABSENT)
    batches = [Batch(cells.array, count) for cells, count in zip(codes, counts, strict=True)]
    return _matches(buffers, left, key, batches, how, size)


def _left_rows(
    buffers: Buffers,
    left: View,
    asked: KeyRows,
    known: KeyRows,
    right: Batch,
    how: str,
    size: int | None,
) -> list[Any]:
    """Those with a match beside their first, or those with none."""
    loader, stream, is_anti = buffers.loader, buffers.stream, how == "anti"
    chosen = buffers.scratch(left.rows)
    firsts = Cells(0 if is_anti else buffers.scratch(INT64.width * left.rows), INT64.width)
    with buffers.scratch_scope():
        table = table_of(buffers, known, right.rows, right.where)
        _table.find(
            loader,
            stream,
            table,
            known,
            asked,
            left.rows,
            first_rows=firsts,
            found=chosen,
            inverts=is_anti,
        )
    selection = Selection.plan(loader, chosen, left.rows, firsts.array)
    run = functools.partial(selection.run, stream, buffers.scratch(selection.workspace_bytes))
    return pair_results(buffers, left, size, INT64, -1, run)


def _matches(
    buffers: Buffers, like: View, key: KeyType, batches: list[Batch], how: str, size: int | None
) -> list[Any]:
    if how == "right":
        one, other, *length = _matches(buffers, like, key, batches[::-1], "left", size)
        return [other, one, *length]
    # Any but an inner join keeps every left row.
    keeps_left, numbers = how != "inner", 0
    longer = 1 if keeps_left or batches[1].rows > batches[0].rows else 0
    is_lopsided = _partitions.is_lopsided(batches[1 - longer].rows, batches[longer].rows)
    if size is None and is_lopsided and how != "outer":
        batches[longer], numbers = _narrowed(buffers, key, batches[1 - longer], batches[longer])
    is_swapped = not keeps_left and batches[1].rows > batches[0].rows
    asked, known = batches[:: -1 if is_swapped else 1]
    joined = _numbered(buffers, key, known, asked)

    def run(stages: int, pairs: Pairs) -> None:
        joined.pair(buffers.stream, keeps_left, stages, pairs)
        if numbers and stages & WRITE:
            rows = pairs.values if longer != is_swapped else pairs.rows
            _cells.take(
                buffers.loader,
                buffers.stream,
                source=numbers,
                width=INT64.width,
                columns=1,
                chosen=rows,
                count=pairs.capacity,
                target=rows,
            )

    listing = _with_unmatched(buffers, key, asked, known, run) if how == "outer" else run
    one, other, *length = pair_results(buffers, like, size, INT64, -1, listing)
    return [other, one, *length] if is_swapped else [one, other, *length]


def _with_unmatched(
    buffers: Buffers, key: KeyType, left: Batch, right: Batch, left_join: _Run
) -> _Run:
    """The right rows that have no match follow the pairs of the left join."""
    unmatched, earlier = buffers.scratch(right.rows), buffers.scratch(INT64.width)
    if right.rows:
        with buffers.scratch_scope():
            mark(buffers, key, right, left, True, unmatched)
    selection = Selection.plan(buffers.loader, unmatched, right.rows)
    workspace = buffers.scratch(selection.workspace_bytes)

    def run(stages: int, pairs: Pairs) -> None:
        left_join(stages, pairs._replace(length=earlier))
        turned = pairs._replace(rows=pairs.values, values=pairs.rows)
        selection.run(buffers.stream, workspace, stages, turned, earlier)

    return run


def _narrowed(buffers: Buffers, key: KeyType, few: Batch, many: Batch) -> tuple[Batch, int]:
    """Those of the `many` rows that have a match, and the address of their numbers, before which is
    a -1. If the result is long anyway, it is all of them and no address."""
    picking, most = _sift.Picking.plan(buffers.loader, key, few, many), many.rows // _NARROWING
    workspace, (word, word_at) = buffers.temporary(picking.workspace_bytes), buffers.new_word()
    picking.tally(buffers.stream, workspace.address, most, word_at)
    length, numbers = buffers.wait_for(word), 0
    if length <= most:
        keys, before = (
            buffers.scratch(length * key.width),
            buffers.scratch(INT64.width * (length + 1)),
        )
        many, numbers = Batch(keys, length), before + INT64.width
        _cells.fill(buffers.loader, buffers.stream, before, INT64.width, 1, -1)
        picking.copy(buffers.stream, workspace.address, keys, numbers)
    buffers.release(workspace)
    return many, numbers


def _numbered(buffers: Buffers, key: KeyType, known: Batch, asked: Batch) -> _join.Join:
    """With the known rows grouped, and the asked ones looked up."""
    plan, stream = _join.plan(buffers.loader, known.rows, asked.rows), buffers.stream
    joined = plan.start(stream, buffers.scratch(plan.workspace_bytes))
    is_long = _partitions.suits_matching(buffers, key, known.rows, asked.rows)
    with buffers.scratch_scope():
        if not (is_long and buffers.attempt(_number_in_partitions, key, known, asked, joined)):
            numbering = _join.Numbering.plan(buffers.loader, key, known.rows, asked.rows)
            workspace = buffers.scratch(numbering.table.workspace_bytes)
            numbering.run(stream, workspace, known, asked, joined)
    return joined


def _number_in_partitions(
    buffers: Buffers, key: KeyType, known: Batch, asked: Batch, joined: _join.Join
) -> bool:
    """A key's id is its first row."""
    firsts, job = (
        _partitions.first_rows(buffers, known.rows, False),
        Job(has_rows=True, has_answers=True),
    )
    of_known, of_asked = _partitions.matched(buffers, key, known, asked, job)
    of_known.steps.elect_rows(firsts, joined.keys)
    of_known.steps.answer(ids=joined.ids)
    joined.group(buffers.stream)
    of_asked.steps.answer(ids=joined.ids)
    of_known.release()
    of_asked.release()
    return True
