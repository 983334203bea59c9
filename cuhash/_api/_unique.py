"""The distinct keys of an array, named and returned as in the Array API standard."""

import functools
from typing import Any, NamedTuple, Unpack, overload

from cuhash._api import _tracing
from cuhash._api._distinct import ALL, COUNTS, INVERSE, VALUES, Wanted, list_columns, list_numbers
from cuhash._api._functions import (
    FunctionOptions,
    Order,
    checked_order,
    one_side,
    run_function,
    run_on_columns,
)
from cuhash._api._lengths import checked_padding, checked_size
from cuhash._api._listing import SizedValuesResult
from cuhash._interop import Keys


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class SizedCountsResult(NamedTuple):
    values: Any
    counts: Any
    length: Any


class SizedInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any
    length: Any


class SizedAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any
    length: Any


class _Options(FunctionOptions, total=False):
    axis: int | None
    order: Order
    where: Any
    fill_value: Any


def unique_values(
    x: Any,
    *,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    size: int | None = None,
    fill_value: Any = 0,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Find the distinct keys of an array.

    Parameters
    ----------
    x : array, column, frame or dict of columns
        The keys. All NaNs are one key, and all nulls another.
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
    values : array
        The distinct keys, in the library of `x`.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.

    Examples
    --------
    >>> cuhash.unique_values([7, 3, 7]).tolist()
    [7, 3]
    >>> values, length = cuhash.unique_values([7, 3, 7], size=3, fill_value=-1)
    >>> values.tolist(), int(length)
    ([7, 3, -1], 2)
    """
    if _tracing.is_on():
        return _tracing.call(
            "unique_values",
            None,
            x=x,
            axis=axis,
            order=order,
            where=where,
            size=size,
            fill_value=fill_value,
            **options,
        )
    results = _find(x, VALUES, axis, order, where, size, fill_value, options)
    return results[0] if size is None else SizedValuesResult(*results)


@overload
def unique_counts(
    x: Any, *, size: None = None, **options: Unpack[_Options]
) -> UniqueCountsResult: ...
@overload
def unique_counts(x: Any, *, size: int, **options: Unpack[_Options]) -> SizedCountsResult: ...
def unique_counts(
    x: Any,
    *,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    size: int | None = None,
    fill_value: Any = 0,
    **options: Unpack[FunctionOptions],
) -> UniqueCountsResult | SizedCountsResult:
    """Find the distinct keys of an array, and how often each occurs.

    Parameters
    ----------
    x : array, column, frame or dict of columns
        The keys. All NaNs are one key, and all nulls another.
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
    values : array
        The distinct keys, in the library of `x`.
    counts : array of int64
        How often each occurs, and 0 past the true length.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.unique_counts([7, 3, 7])]
    [[7, 3], [2, 1]]
    """
    if _tracing.is_on():
        return _tracing.call(  # type: ignore[no-any-return]
            "unique_counts",
            None,
            x=x,
            axis=axis,
            order=order,
            where=where,
            size=size,
            fill_value=fill_value,
            **options,
        )
    results = _find(x, COUNTS, axis, order, where, size, fill_value, options)
    return UniqueCountsResult(*results) if size is None else SizedCountsResult(*results)


@overload
def unique_inverse(
    x: Any, *, size: None = None, **options: Unpack[_Options]
) -> UniqueInverseResult: ...
@overload
def unique_inverse(x: Any, *, size: int, **options: Unpack[_Options]) -> SizedInverseResult: ...
def unique_inverse(
    x: Any,
    *,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    size: int | None = None,
    fill_value: Any = 0,
    **options: Unpack[FunctionOptions],
) -> UniqueInverseResult | SizedInverseResult:
    """Find the distinct keys of an array, and number its rows by them.

    Parameters
    ----------
    x : array, column, frame or dict of columns
        The keys. All NaNs are one key, and all nulls another.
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
    values : array
        The distinct keys, in the library of `x`.
    inverse_indices : array of int64
        For each row of `x` the position of its key, even beyond `size`, or -1 if it is skipped.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.

    Examples
    --------
    >>> x = np.array([7, 0, 3, 7])
    >>> [array.tolist() for array in cuhash.unique_inverse(x, where=x != 0)]
    [[7, 3], [0, -1, 1, 0]]
    """
    if _tracing.is_on():
        return _tracing.call(  # type: ignore[no-any-return]
            "unique_inverse",
            None,
            x=x,
            axis=axis,
            order=order,
            where=where,
            size=size,
            fill_value=fill_value,
            **options,
        )
    results = _find(x, INVERSE, axis, order, where, size, fill_value, options)
    return UniqueInverseResult(*results) if size is None else SizedInverseResult(*results)


@overload
def unique_all(x: Any, *, size: None = None, **options: Unpack[_Options]) -> UniqueAllResult: ...
@overload
def unique_all(x: Any, *, size: int, **options: Unpack[_Options]) -> SizedAllResult: ...
def unique_all(
    x: Any,
    *,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    size: int | None = None,
    fill_value: Any = 0,
    **options: Unpack[FunctionOptions],
) -> UniqueAllResult | SizedAllResult:
    """Find the distinct keys of an array, with their first rows, the inverse and the counts.

    Parameters
    ----------
    x : array, column, frame or dict of columns
        The keys. All NaNs are one key, and all nulls another.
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
    values : array
        The distinct keys, in the library of `x`.
    indices : array of int64
        The first row of each, and -1 past the true length.
    inverse_indices : array of int64
        For each row of `x` the position of its key, even beyond `size`, or -1 if it is skipped.
    counts : array of int64
        How often each occurs, and 0 past the true length.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape. Nothing has then changed.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.unique_all([7, 7, 3])]
    [[7, 3], [0, 2], [0, 0, 1], [2, 1]]
    """
    if _tracing.is_on():
        return _tracing.call(  # type: ignore[no-any-return]
            "unique_all",
            None,
            x=x,
            axis=axis,
            order=order,
            where=where,
            size=size,
            fill_value=fill_value,
            **options,
        )
    values, inverse, counts, indices, *length = _find(
        x, ALL, axis, order, where, size, fill_value, options
    )
    results = (values, indices, inverse, counts, *length)
    return UniqueAllResult(*results) if size is None else SizedAllResult(*results)


def _find(
    x: Any,
    wanted: Wanted,
    axis: Any,
    order: Any,
    where: Any,
    size: Any,
    fill_value: Any,
    options: FunctionOptions,
) -> list[Any]:
    order = checked_order(order)
    side = one_side(x, axis, "x", where)
    if isinstance(side, Keys):
        job = functools.partial(list_columns, side, wanted, order, checked_size(size), fill_value)
        return run_on_columns(job, options, side)
    (key, keys), fill = side, None
    if size is not None:
        size, fill = checked_padding(size, fill_value, key.dtype)
    return run_function(list_numbers, options, keys, (key, wanted, order, size, fill))
