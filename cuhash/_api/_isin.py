"""Whether the keys of one array are among those of another."""

from typing import Any, Unpack

from cuhash._api import _partitions, _tracing
from cuhash._api._functions import FunctionOptions, run_function
from cuhash._api._sides import Sides, two_sides
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL
from cuhash._interop import Buffers, View, as_mask, as_output, masked, without_skipped
from cuhash._keys import KeyType
from cuhash._ops import _join, _sift
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import size_class
from cuhash._ops.partition._layout import Job


def isin(
    x: Any,
    test: Any,
    out: Any = None,
    *,
    invert: bool = False,
    axis: int | None = None,
    where: Any = None,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Tell whether each key of `x` is in `test`, without sorting.

    On GPU arrays it can be captured in a graph.

    Parameters
    ----------
    x, test : array_like
        Of any two dtypes, compared by exact value. NaN equals NaN.
    out : array, optional
        Takes the result. It needs the result's shape and dtype.
    invert : bool, default False
        Whether to mark the keys that are not in `test`.
    axis : {None, 0}
        With 0, each row of an (n, k) array is a key, for k up to 8. Otherwise each element is.
    where : array_like of bool, optional
        One for each row of `x`. A row where it is false is False, with `invert` too.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    array of bool
        In the shape and library of `x`.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.

    Examples
    --------
    >>> cuhash.isin([7, 3, 9], [9, 7]).tolist()
    [True, False, True]
    >>> cuhash.isin([7, 3, 9], [9, 7], invert=True).tolist()
    [False, True, False]
    """
    if _tracing.is_on():
        return _tracing.call(
            "isin", None, x=x, test=test, out=out, invert=invert, axis=axis, where=where, **options
        )
    invert = invert is not False and _arguments.flag("invert", invert)
    mask = None if where is None else as_mask(where)
    sides = two_sides({"x": without_skipped(x, "x", mask) if mask else x, "test": test}, axis)
    keys = masked(sides.first, mask) if mask else sides.first
    out = as_output(out, BOOL, keys.row_shape)
    return run_function(_mark, options, keys, sides.second, out, sides, invert)


def _mark(
    buffers: Buffers,
    keys: View,
    test: View,
    out: View | None,
    sides: Sides,
    invert: bool,
) -> Any:
    # The rows of `test` are compared with until the last result is written.
    in_one_pass = out is None or not out.may_overlap(test)
    found, address = buffers.result(out, keys, BOOL, in_one_pass=in_one_pass)
    if not keys.rows:
        return found
    key, (asked, known) = sides.key, sides.read(buffers)
    job = (known, asked, invert, address)
    if known.rows > _partitions.LONG_BATCH:
        if _partitions.is_lopsided(asked.rows, known.rows):
            plan = _sift.plan_marking(buffers.loader, key, asked.rows, known.rows)
            _sift.run_marking(plan, buffers.stream, buffers.scratch(plan.workspace_bytes), *job)
            return found
        if _partitions.suits_matching(buffers, key, known.rows, asked.rows) and (
            _try_a_table(buffers, key, *job) or buffers.attempt(_mark_in_partitions, key, *job)
        ):
            return found
    plan = _join.plan_isin(buffers.loader, key, size_class(known.rows), size_class(asked.rows))
    _join.run_isin(plan, buffers.stream, buffers.scratch(plan.workspace_bytes), *job)
    return found


def _try_a_table(
    buffers: Buffers, key: KeyType, known: Batch, asked: Batch, invert: bool, found: int
) -> bool:
    if buffers.is_capturing or not _partitions.suits_a_trial(known.rows):
        return False
    rows = size_class(known.rows), size_class(asked.rows)
    plan = _join.plan_isin(buffers.loader, key, *rows, is_trial=True)
    with buffers.scratch_scope():
        workspace, (word, word_at) = buffers.scratch(plan.workspace_bytes), buffers.new_word()
        _join.run_isin(plan, buffers.stream, workspace, known, asked, invert, found, word_at)
    return not buffers.wait_for(word)


def _mark_in_partitions(
    buffers: Buffers, key: KeyType, known: Batch, asked: Batch, invert: bool, found: int
) -> bool:
    _, of_asked = _partitions.matched(buffers, key, known, asked, Job(), invert)
    of_asked.steps.answer(found=found)
    return True
