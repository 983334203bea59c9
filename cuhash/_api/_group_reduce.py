"""One value for each group of equal keys."""

import functools
from typing import Any, Literal, NamedTuple, Unpack

from cuhash._api import _gradients, _long_unique, _partitions, _sorting, _tracing
from cuhash._api._codes import Placed
from cuhash._api._distinct import INVERSE, list_columns
from cuhash._api._functions import (
    FIRST,
    SORTED,
    FunctionOptions,
    Order,
    checked_order,
    one_side,
    run_function,
    run_on_columns,
)
from cuhash._api._gathering import take
from cuhash._api._lengths import checked_padding, checked_size, distinct_results
from cuhash._core import _dtypes
from cuhash._core._dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8, UINT64, DType, Kind
from cuhash._interop import Buffers, Keys, View, as_array, as_values, is_array, without_skipped
from cuhash._keys import KeyType
from cuhash._ops import _group
from cuhash._ops._workspace import size_class
from cuhash._ops.partition._reducing import Reduction


class GroupReduceResult(NamedTuple):
    keys: Any
    values: Any


class SizedGroupReduceResult(NamedTuple):
    keys: Any
    values: Any
    length: Any


def group_reduce(
    keys: Any,
    values: Any,
    op: Literal["add", "sum", "mean", "min", "max", "and", "or", "xor"] = "add",
    dtype: Any = None,
    *,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    size: int | None = None,
    fill_value: Any = 0,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Reduce the values of each distinct key.

    Parameters
    ----------
    keys : array_like
        All NaNs are one key.
    values : array_like or number
        One for each key, or one for all.
    op : {"add", "sum", "mean", "min", "max", "and", "or", "xor"}
        "sum" is "add". The last three are for integers.
    dtype : dtype, optional
        The result's. It defaults to the values' own, except that sums of integers are 64 bits wide,
        their means are float64, other results of bool are uint8, and sums and means of halves are
        float32. A scalar counts as 64 bits wide.
    axis : int, optional
        Each slice of an array along it is one key. Without it each element is.
    order : {"first", "any", "sorted"}
        That of first occurrence, whichever is fastest, or that of `numpy.unique`.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.
    size : int, optional
        The number of entries in each result of unknown length. The call then never waits and can be
        captured, and its tuple ends in the true `length`, a 0-d int64 array, even if that is more.
    fill_value : number, default 0
        With `size`, the number past the true length. Other kinds of key are padded with nulls.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    keys : array
        The distinct keys, in their library.
    values : array
        One for each, and 0 past the true length. Sums and means of tensors pass gradients back.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.
    UnsupportedError
        For a bitwise `op` on floats.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.group_reduce([7, 3, 7], [1, 5, 2], "mean")]
    [[7, 3], [1.5, 5.0]]
    """
    if _tracing.is_on():
        return _tracing.call(
            "group_reduce",
            None,
            keys=keys,
            values=values,
            op=op,
            dtype=dtype,
            axis=axis,
            order=order,
            where=where,
            size=size,
            fill_value=fill_value,
            **options,
        )
    how = _dtypes.reduction(op, "mean")
    tensors = (keys, values) if _gradients.flows(how, keys, values) else None
    ordering, side = checked_order(order), one_side(keys, axis, "keys", where)
    rows, given = side.like if isinstance(side, Keys) else side[1], values
    values = without_skipped(values, "values", rows.where)
    values = as_array(values, None, "values") if is_array(values) else values
    result, values = _checked_values(how, dtype, values, rows)
    if isinstance(side, Keys):
        # Strings or a dict of tensors. Their groups are found again, so the order has to repeat.
        has_gradient = not tensors and _gradients.flows(how, rows.array, given)
        job = _Job(
            how,
            result,
            FIRST if has_gradient and ordering == "any" else ordering,
            checked_size(size),
        )
        work = functools.partial(_reduce_by_columns, side, values, job, fill_value)
        results = run_on_columns(work, options, side, values)
        if has_gradient:
            listing = functools.partial(
                list_columns, side, INVERSE, job.order, job.size, fill_value
            )
            ids = run_on_columns(listing, options, side)[1]
            results[1] = _gradients.of_an_aggregate(how, ids, given, False, results[1])
    else:
        size, fill = checked_padding(size, fill_value, side[0].dtype)
        job = _Job(how, result, ordering, size)
        results = run_function(_reduce, options, rows, values, side[0], job, fill)
    if tensors:
        results = _gradients.with_history(how, *tensors, where, {"axis": axis, **options}, results)
    return GroupReduceResult(*results) if size is None else SizedGroupReduceResult(*results)


class _Job(NamedTuple):
    op: str
    result: DType
    order: str
    size: int | None


def _reduce(
    buffers: Buffers, keys: View, values: View | int, key: KeyType, job: _Job, fill: int
) -> list[Any]:
    op, result, order, size = job
    if size is None:
        buffers.refuse_capture()
    batch = buffers.read_batch(keys, key.dtype)
    given = values.dtype if isinstance(values, View) else result
    reduction = Reduction(buffers.read_values(values, given), given, op, result)
    columns, padding = [(key.dtype, key.axes), (result, ())], None if size is None else fill
    then = _sorting.afterwards(buffers, key, columns) if order == SORTED else None
    if _partitions.is_worthwhile(buffers, key, batch.rows):
        listing = _long_unique.Listing(key, columns, 0, order == FIRST, size, padding, then)
        found = buffers.attempt(_long_unique.reduced_results, keys, batch, listing, reduction)
        if found is not None:
            return found
    most, capacity = size_class(batch.rows), size_class(batch.rows if size is None else size)
    plan = _group.plan(buffers.loader, key, most, op, result, capacity)
    workspace = buffers.scratch(plan.workspace_bytes)
    run = functools.partial(_group.run, plan, buffers.stream, workspace, batch, *reduction, padding)
    return distinct_results(buffers, keys, size, columns, run, then)


def _reduce_by_columns(
    keys: Keys, values: View | int, job: _Job, fill_value: Any, buffers: Buffers
) -> list[Any]:
    if job.size is None:
        buffers.refuse_capture()
    placed = Placed(buffers, keys)
    coded = placed.encode(job.order == SORTED)
    codes, *others = _reduce(buffers, coded.codes, values, coded.key, job, -1)
    distinct = take(placed, coded.first_rows(buffers, codes), job.size is not None, fill_value)
    return [distinct, *(buffers.copy_of(one, keys.like) for one in others)]


def _checked_values(op: str, dtype: Any, values: Any, keys: View) -> tuple[DType, View | int]:
    """With the result's dtype. One value for all rows may come back as its bits in that."""
    result = result_dtype(op, dtype, values)
    if op != "mean":
        result.check_reduction(op)
        return result, as_values(values, result, keys, "values")
    if not result.is_float:
        raise TypeError(f"the dtype of a mean must be a float, not {result}")
    # A mean rounds in any case, so its dtype need not hold the values.
    values = as_array(values, None, "values")
    return result, as_values(values, values.dtype, keys, "values")


def result_dtype(op: Any, dtype: Any, values: Any) -> DType:
    """`values` may be the dtype of an array."""
    if dtype is not None:
        return _dtypes.named(dtype, "dtype", _dtypes.VALUE_DTYPES)
    op = _dtypes.reduction(op, "mean")
    given = values if isinstance(values, DType) else as_array(values, None, "values").dtype
    if op not in ("add", "mean"):
        return UINT8 if given is BOOL else given
    if given.is_float:
        return FLOAT32 if given.width < 4 else given
    if op == "mean":
        return FLOAT64
    return UINT64 if given.kind is Kind.UNSIGNED and given is not BOOL else INT64
