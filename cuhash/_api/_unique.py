"""The distinct keys of an array, named and returned as in the Array API standard."""

import functools
from typing import Any, NamedTuple, Unpack, overload

from cuhash._api import _long_unique, _partitions, _sorting, _tracing
from cuhash._api._functions import (
    FIRST,
    SORTED,
    FunctionOptions,
    Order,
    checked_order,
    one_side,
    run_function,
)
from cuhash._api._lengths import Column, checked_padding, distinct_results
from cuhash._api._listing import SizedValuesResult
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, View
from cuhash._keys import KeyType
from cuhash._ops import _unique
from cuhash._ops._workspace import size_class

_POSITIONS: tuple[Column] = ((INT64, ()),)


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


# The results besides the values: the inverse, and how many of the counts and the first rows.
_Wanted = tuple[bool, int]
_VALUES, _COUNTS, _INVERSE, _ALL = (False, 0), (False, 1), (True, 0), (True, 2)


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
    x : array_like
        The keys. All NaNs are one key.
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
    results = _find(x, _VALUES, axis, order, where, size, fill_value, options)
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
    x : array_like
        The keys. All NaNs are one key.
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
    results = _find(x, _COUNTS, axis, order, where, size, fill_value, options)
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
    x : array_like
        The keys. All NaNs are one key.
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
    results = _find(x, _INVERSE, axis, order, where, size, fill_value, options)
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
    x : array_like
        The keys. All NaNs are one key.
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
        x, _ALL, axis, order, where, size, fill_value, options
    )
    results = (values, indices, inverse, counts, *length)
    return UniqueAllResult(*results) if size is None else SizedAllResult(*results)


def _find(
    x: Any,
    wanted: _Wanted,
    axis: Any,
    order: Any,
    where: Any,
    size: Any,
    fill_value: Any,
    options: FunctionOptions,
) -> list[Any]:
    order = checked_order(order)
    key, keys = one_side(x, axis, "x", where)
    fill = None
    if size is not None:
        size, fill = checked_padding(size, fill_value, key.dtype)
    return run_function(_list_distinct, options, keys, (key, wanted, order, size, fill))


def _list_distinct(
    buffers: Buffers, keys: View, request: tuple[KeyType, _Wanted, str, int | None, int | None]
) -> list[Any]:
    """The values, and whichever there are of the inverse, counts, first rows and length."""
    key, (has_inverse, positions), order, size, fill = request
    if buffers.is_capturing and size is None:
        buffers.refuse_capture()
    batch, columns = (
        buffers.read_batch(keys, key.dtype),
        ((key.dtype, key.axes),) + _POSITIONS * positions,
    )
    inverse, inverse_at = buffers.new(keys, keys.row_shape, INT64) if has_inverse else (None, 0)
    then = (
        _sorting.afterwards(buffers, key, columns, inverse_at, keys.rows)
        if order == SORTED
        else None
    )
    results = None
    if keys.rows > _partitions.LONG_BATCH and _partitions.is_worthwhile(buffers, key, keys.rows):
        listing = _long_unique.Listing(key, columns, inverse_at, order == FIRST, size, fill, then)
        results = buffers.attempt(_long_unique.results, keys, batch, listing)
    if results is None:
        plan = _unique.plan(buffers.loader, key, size_class(keys.rows), has_inverse, positions > 0)
        workspace = buffers.scratch(plan.workspace_bytes)
        run = functools.partial(
            _unique.run, plan, buffers.stream, workspace, batch, fill, inverse_at
        )
        results = distinct_results(buffers, keys, size, columns, run, then)
    if has_inverse:
        results.insert(1, inverse)
    return results
