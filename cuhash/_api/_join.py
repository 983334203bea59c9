"""The pairs of rows of two arrays that have equal keys."""

import functools
from typing import Any, Literal, NamedTuple, Unpack, get_args

from cuhash._api import _pairing, _tracing
from cuhash._api._functions import FunctionOptions, run_function, run_on_columns
from cuhash._api._lengths import checked_size
from cuhash._api._sides import ColumnSides, two_sides
from cuhash._core import _arguments
from cuhash._interop import View

How = Literal["inner", "left", "right", "outer", "semi", "anti"]
HOWS = get_args(How)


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
    how: How = "inner",
    *,
    axis: int | None = None,
    size: int | None = None,
    nulls_equal: bool = True,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Find every pair of equal keys, without sorting.

    Parameters
    ----------
    left, right : array, column, frame or dict of columns
        One axis of keys each, of any two dtypes, compared by exact value. NaN equals NaN.
    how : {"inner", "left", "right", "outer", "semi", "anti"}
        "left", "right" and "outer" also pair each row of that side, or of both, that has no match
        with -1. "semi" lists each left row that has a match once, beside its first, and "anti" each
        that has none, beside -1. Those two ascend.
    axis : int, optional
        Each slice of an array along it is one key. Without it each element is.
    size : int, optional
        The number of entries in each result of unknown length. The call then never waits and can be
        captured, and its tuple ends in the true `length`, a 0-d int64 array, even if that is more.
    nulls_equal : bool, default True
        If false, a key that holds a null matches nothing, as in SQL.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    left_rows, right_rows : array of int64
        The positions of each pair, in an unspecified order unless `how` gives one, and -1 past the
        true length.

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
            "join",
            None,
            left=left,
            right=right,
            how=how,
            axis=axis,
            size=size,
            nulls_equal=nulls_equal,
            **options,
        )
    kind, size = _arguments.choice("how", how, HOWS), checked_size(size)
    nulls_equal = nulls_equal is True or _arguments.flag("nulls_equal", nulls_equal)
    sides = two_sides({"left": left, "right": right}, axis)
    if isinstance(sides, ColumnSides):
        _refuse_more_axes(sides.first.like, sides.second.like)
        work = functools.partial(_pairing.of_columns, sides, kind, nulls_equal, size)
        results = run_on_columns(work, options, sides.first, sides.second)
    else:
        _refuse_more_axes(sides.first, sides.second)
        results = run_function(
            _pairing.of_numbers, options, sides.first, sides.second, sides, kind, size
        )
    return JoinResult(*results) if size is None else SizedJoinResult(*results)


def _refuse_more_axes(left: View, right: View) -> None:
    for role, keys in (("left", left), ("right", right)):
        if len(keys.row_shape) != 1:
            raise ValueError(
                f"{role} has shape {tuple(keys.row_shape)}: pass one axis of keys, or axis=0 to "
                "match whole rows"
            )
