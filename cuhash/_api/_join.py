"""The pairs of rows of two arrays that have equal keys."""

from typing import Any, Literal, NamedTuple, Unpack

from cuhash._api import _temporary_table
from cuhash._api._functions import FunctionOptions, run_function
from cuhash._api._lengths import checked_size, pair_results
from cuhash._api._sides import two_sides
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, View
from cuhash._ops import _join
from cuhash._ops._groups import NO_GROUP, Pairs
from cuhash._ops.table._rows import Rows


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
        is_swapped = not is_left and right.rows > left.rows
        asked, known = sides.read(buffers)[:: -1 if is_swapped else 1]
        plan = _join.plan(buffers.loader, sides.key, known.rows, asked.rows)
        workspace, stream = buffers.scratch(plan.workspace_bytes), buffers.stream
        _join.group(plan, stream, workspace, known)
        if _temporary_table.is_worthwhile(buffers, sides.key, asked.rows):
            ids = _join.ids_in(plan, workspace)
            numbered = Rows(known.keys, known.rows, (ids, 1, 0))
            table = _temporary_table.table_of(buffers, sides.key, INT64, numbered, may_wait=False)
            with buffers.scratch_scope():
                table.find(buffers, *asked, NO_GROUP, ids, 0)
            buffers.release(table.slots.memory)
        else:
            _join.look_up(plan, stream, workspace, known, asked)

        def run(stages: int, pairs: Pairs) -> None:
            _join.pair(plan, stream, workspace, stages, known, pairs, is_left)

        one, other, *length = pair_results(buffers, left, size, INT64, -1, run)
        return [other, one, *length] if is_swapped else [one, other, *length]

    results = run_function(match, options, sides.first, sides.second)
    return JoinResult(*results) if size is None else SizedJoinResult(*results)
