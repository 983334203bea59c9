"""One value for each group of equal keys."""

import functools
from typing import Any, Literal, NamedTuple, Unpack

from cuhash._api import _gradients, _long_unique, _partitions, _sorting, _tracing
from cuhash._api._functions import (
    FIRST,
    SORTED,
    FunctionOptions,
    Order,
    checked_order,
    one_side,
    run_function,
)
from cuhash._api._lengths import checked_padding, distinct_results
from cuhash._core import _dtypes
from cuhash._core._dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8, UINT64, DType, Kind
from cuhash._interop import Buffers, View, as_array, as_values, is_array, without_skipped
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
    axis : {None, 0}
        With 0, each row of an (n, k) array is a key, for k up to 8. Otherwise each element is.
    order : {"first", "any", "sorted"}
        That of first occurrence, whichever is fastest, or that of `numpy.unique`.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.
    size : int, optional
        The number of entries in each result of unknown length. The call then never waits and can be
        captured, and its tuple ends in the true `length`, a 0-d int64 array, even if that is more.
    fill_value : number, default 0
        With `size`, the key past the true length.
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
    ordering, (key, keys) = checked_order(order), one_side(keys, axis, "keys", where)
    values = without_skipped(values, "values", keys.where)
    values = as_array(values, None, "values") if is_array(values) else values
    result, values = _checked_values(how, dtype, values, keys)
    size, fill = checked_padding(size, fill_value, key.dtype)

    def reduce(buffers: Buffers, keys: View, values: View | int) -> list[Any]:
        if size is None:
            buffers.refuse_capture()
        batch = buffers.read_batch(keys, key.dtype)
        given = values.dtype if isinstance(values, View) else result
        reduction = Reduction(buffers.read_values(values, given), given, how, result)
        columns, padding = [(key.dtype, key.axes), (result, ())], None if size is None else fill
        then = _sorting.afterwards(buffers, key, columns) if ordering == SORTED else None
        if _partitions.is_worthwhile(buffers, key, batch.rows):
            listing = _long_unique.Listing(key, columns, 0, ordering == FIRST, size, padding, then)
            found = buffers.attempt(_long_unique.reduced_results, keys, batch, listing, reduction)
            if found is not None:
                return found
        most, capacity = size_class(batch.rows), size_class(batch.rows if size is None else size)
        plan = _group.plan(buffers.loader, key, most, how, result, capacity)
        job = (
            plan,
            buffers.stream,
            buffers.scratch(plan.workspace_bytes),
            batch,
            *reduction,
            padding,
        )
        run = functools.partial(_group.run, *job)
        return distinct_results(buffers, keys, size, columns, run, then)

    results = run_function(reduce, options, keys, values)
    if tensors:
        results = _gradients.with_history(how, *tensors, where, {"axis": axis, **options}, results)
    return GroupReduceResult(*results) if size is None else SizedGroupReduceResult(*results)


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
