"""Whether the keys of one array are among those of another."""

import functools
from typing import Any, Unpack

from cuhash._api import _partitions, _tracing
from cuhash._api._codes import table_of
from cuhash._api._functions import FunctionOptions, run_function, run_on_columns
from cuhash._api._sides import ColumnSides, Sides, two_sides
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL
from cuhash._interop import Buffers, View, as_output
from cuhash._keys import KeyType
from cuhash._ops import _join, _sift
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import size_class
from cuhash._ops.columns import _table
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
    axis : int, optional
        Each slice of an array along it is one key. Without it each element is.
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
    sides = two_sides({"x": x, "test": test}, axis, where)
    if isinstance(sides, ColumnSides):
        out = as_output(out, BOOL, sides.first.like.row_shape)
        work = functools.partial(_mark_columns, sides, out, invert)
        return run_on_columns(work, options, sides.first, sides.second, out)
    out = as_output(out, BOOL, sides.first.row_shape)
    return run_function(_mark, options, sides.first, sides.second, out, sides, invert)


def _mark_columns(sides: ColumnSides, out: View | None, invert: bool, buffers: Buffers) -> Any:
    rows = sides.first.like
    found, address = buffers.result(out, rows, BOOL, in_one_pass=False)
    asked, known = sides.place(buffers)
    table = table_of(buffers, known, sides.second.like.rows)
    job = (table, known, asked, rows.rows, buffers.read_mask(rows))
    _table.find(buffers.loader, buffers.stream, *job, found=address, inverts=invert)
    return found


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
    if keys.rows:
        mark(buffers, sides.key, *sides.read(buffers), invert, address)
    return found


def mark(
    buffers: Buffers, key: KeyType, asked: Batch, known: Batch, invert: bool, address: int
) -> None:
    """Writes a boolean for each asked row."""
    job = (known, asked, invert, address)
    if known.rows > _partitions.LONG_BATCH:
        if _partitions.is_lopsided(asked.rows, known.rows):
            plan = _sift.plan_marking(buffers.loader, key, asked.rows, known.rows)
            _sift.run_marking(plan, buffers.stream, buffers.scratch(plan.workspace_bytes), *job)
            return
        if _partitions.suits_matching(buffers, key, known.rows, asked.rows) and (
            _try_a_table(buffers, key, *job) or buffers.attempt(_mark_in_partitions, key, *job)
        ):
            return
    plan = _join.plan_isin(buffers.loader, key, size_class(known.rows), size_class(asked.rows))
    _join.run_isin(plan, buffers.stream, buffers.scratch(plan.workspace_bytes), *job)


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
