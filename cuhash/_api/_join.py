"""The pairs of rows of two arrays that have equal keys."""

from typing import Any, Literal, NamedTuple, Unpack

from cuhash._api import _partitions, _tracing
from cuhash._api._functions import FunctionOptions, run_function
from cuhash._api._lengths import checked_size, pair_results
from cuhash._api._sides import two_sides
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, View
from cuhash._keys import KeyType
from cuhash._ops import _cells, _join, _sift
from cuhash._ops._groups import Pairs
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import WRITE
from cuhash._ops.partition._layout import Job

# A side is narrowed to its matches if they are at most one row in so many.
_NARROWING = 8


class JoinResult(NamedTuple):
    left_rows: Any
    right_rows: Any


class SizedJoinResult(NamedTuple):
    left_rows: Any
    right_rows: Any
    length: Any


def join(
    left: Any,
    right: Any,
    how: Literal["inner", "left"] = "inner",
    *,
    axis: int | None = None,
    size: int | None = None,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Find every pair of equal keys, without sorting.

    Parameters
    ----------
    left, right : array_like
        One axis of keys each, of any two dtypes, compared by exact value. NaN equals NaN.
    how : {"inner", "left"}
        "left" also pairs each left row that has no match with -1.
    axis : {None, 0}
        With 0, each row of an (n, k) array is a key, for k up to 8. Otherwise each element is.
    size : int, optional
        The number of entries in each result of unknown length. The call then never waits and can be
        captured, and its tuple ends in the true `length`, a 0-d int64 array, even if that is more.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    left_rows, right_rows : array of int64
        The positions of each pair, in an unspecified order, and -1 past the true length.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.
    OutOfMemoryError
        If the pairs do not fit. It says how many there would be.

    Examples
    --------
    >>> sorted(zip(*(rows.tolist() for rows in cuhash.join([30, 5], [70, 30], "left"))))
    [(0, 1), (1, -1)]
    """
    if _tracing.is_on():
        return _tracing.call(
            "join", None, left=left, right=right, how=how, axis=axis, size=size, **options
        )
    is_left, size = _arguments.choice("how", how, ("inner", "left")) == "left", checked_size(size)
    sides = two_sides({"left": left, "right": right}, axis)
    for role, keys in (("left", sides.first), ("right", sides.second)):
        if len(keys.row_shape) != 1:
            raise ValueError(
                f"{role} has shape {tuple(keys.shape)}: pass one axis of keys, or axis=0 to "
                "match whole rows"
            )

    def match(buffers: Buffers, left: View, right: View) -> list[Any]:
        if size is None:
            buffers.refuse_capture()
        key, batches = sides.key, list(sides.read(buffers))
        # A left join keeps every left row.
        longer = 1 if is_left or right.rows > left.rows else 0
        numbers = 0
        if size is None and _partitions.is_lopsided(batches[1 - longer].rows, batches[longer].rows):
            batches[longer], numbers = _narrowed(buffers, key, batches[1 - longer], batches[longer])
        is_swapped = not is_left and batches[1].rows > batches[0].rows
        asked, known = batches[:: -1 if is_swapped else 1]
        joined = _numbered(buffers, key, known, asked)

        def run(stages: int, pairs: Pairs) -> None:
            joined.pair(buffers.stream, is_left, stages, pairs)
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

        one, other, *length = pair_results(buffers, left, size, INT64, -1, run)
        return [other, one, *length] if is_swapped else [one, other, *length]

    results = run_function(match, options, sides.first, sides.second)
    return JoinResult(*results) if size is None else SizedJoinResult(*results)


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
