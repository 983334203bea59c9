"""The functions, for JAX arrays."""

from typing import Any

import jax

from cuhash._api._functions import Order, checked_order
from cuhash._api._group_reduce import result_dtype
from cuhash._api._lengths import checked_size
from cuhash._core._dtypes import OF_ARRAY
from cuhash.jax._staging import as_jax, as_keys, as_mask, is_too_wide, stage


def unique_values(
    x: Any,
    *,
    size: int,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    fill_value: Any = 0,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Find the distinct keys of an array.

    Parameters
    ----------
    x : array_like
        The keys. All NaNs are one key.
    size : int
        The number of entries in each result of unknown length.
    axis, order, where, fill_value, atomics, bundle : optional
        As for `cuhash.unique_values`.

    Returns
    -------
    values, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.jax.unique_values([7, 3, 7], size=3)]
    [[7, 3, 0], 2]
    """
    options = _distinct_options(size, axis, order, fill_value, atomics, bundle)
    return stage("unique_values", None, {"x": as_keys(x, "x"), "where": as_mask(where)}, **options)


def unique_counts(
    x: Any,
    *,
    size: int,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    fill_value: Any = 0,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Find the distinct keys of an array, and how often each occurs.

    Parameters
    ----------
    x : array_like
        The keys. All NaNs are one key.
    size : int
        The number of entries in each result of unknown length.
    axis, order, where, fill_value, atomics, bundle : optional
        As for `cuhash.unique_counts`.

    Returns
    -------
    values, counts, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.jax.unique_counts([7, 3, 7], size=3)]
    [[7, 3, 0], [2, 1, 0], 2]
    """
    options = _distinct_options(size, axis, order, fill_value, atomics, bundle)
    return stage("unique_counts", None, {"x": as_keys(x, "x"), "where": as_mask(where)}, **options)


def unique_inverse(
    x: Any,
    *,
    size: int,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    fill_value: Any = 0,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Find the distinct keys of an array, and number its rows by them.

    Parameters
    ----------
    x : array_like
        The keys. All NaNs are one key.
    size : int
        The number of entries in each result of unknown length.
    axis, order, where, fill_value, atomics, bundle : optional
        As for `cuhash.unique_inverse`.

    Returns
    -------
    values, inverse_indices, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.jax.unique_inverse([7, 3, 7], size=3)]
    [[7, 3, 0], [0, 1, 0], 2]
    """
    options = _distinct_options(size, axis, order, fill_value, atomics, bundle)
    return stage("unique_inverse", None, {"x": as_keys(x, "x"), "where": as_mask(where)}, **options)


def unique_all(
    x: Any,
    *,
    size: int,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    fill_value: Any = 0,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Find the distinct keys of an array, with their first rows, the inverse and the counts.

    Parameters
    ----------
    x : array_like
        The keys. All NaNs are one key.
    size : int
        The number of entries in each result of unknown length.
    axis, order, where, fill_value, atomics, bundle : optional
        As for `cuhash.unique_all`.

    Returns
    -------
    values, indices, inverse_indices, counts, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.jax.unique_all([7, 3, 7], size=3)]
    [[7, 3, 0], [0, 1, -1], [0, 1, 0], [2, 1, 0], 2]
    """
    options = _distinct_options(size, axis, order, fill_value, atomics, bundle)
    return stage("unique_all", None, {"x": as_keys(x, "x"), "where": as_mask(where)}, **options)


def group_reduce(
    keys: Any,
    values: Any,
    op: str = "add",
    dtype: Any = None,
    *,
    size: int,
    axis: int | None = None,
    order: Order = "first",
    where: Any = None,
    fill_value: Any = 0,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Reduce the values of each distinct key.

    Parameters
    ----------
    keys : array_like
        All NaNs are one key.
    values : array_like or number
        One for each key, or one for all.
    dtype : dtype, optional
        The result's. With x64 off the default has 32 bits, in which sums of integers wrap.
    size : int
        The number of entries in each result of unknown length.
    op, axis, order, where, fill_value, atomics, bundle : optional
        As for `cuhash.group_reduce`.

    Returns
    -------
    keys, values, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> cuhash.jax.group_reduce([7, 3, 7], [1, 5, 2], size=2).values.tolist()
    [3, 5]
    """
    options = _distinct_options(size, axis, order, fill_value, atomics, bundle)
    is_number = isinstance(values, int | float)
    values = values if is_number else as_jax(values, "values")
    result = result_dtype(op, dtype, values if is_number else OF_ARRAY[values.dtype])
    if dtype is not None and is_too_wide(result):
        raise TypeError(f"dtype is {result}, which JAX lacks: turn on jax_enable_x64")
    options |= {"op": op, "dtype": jax.dtypes.canonicalize_dtype(result.numpy).name}
    arrays = {"keys": as_keys(keys, "keys"), "where": as_mask(where)}
    (options if is_number else arrays)["values"] = values
    return stage("group_reduce", None, arrays, **options)


def join(
    left: Any,
    right: Any,
    how: str = "inner",
    *,
    size: int,
    axis: int | None = None,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Find every pair of equal keys.

    Parameters
    ----------
    left, right : array_like
        One axis of keys each.
    size : int
        The number of entries in each result of unknown length.
    how, axis, atomics, bundle : optional
        As for `cuhash.join`.

    Returns
    -------
    left_rows, right_rows, length : jax.Array
        The last is the true length, even if that is more than `size`.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> [array.tolist() for array in cuhash.jax.join([5, 30], [30], size=2)]
    [[1, -1], [0, -1], 1]
    """
    arrays = {"left": as_keys(left, "left"), "right": as_keys(right, "right")}
    return stage(
        "join", None, arrays, how=how, axis=axis, size=_size(size), atomics=atomics, bundle=bundle
    )


def isin(
    x: Any,
    test: Any,
    *,
    invert: bool = False,
    axis: int | None = None,
    where: Any = None,
    atomics: str = "auto",
    bundle: Any = None,
) -> Any:
    """Tell whether each key of `x` is in `test`.

    Parameters
    ----------
    x, test : array_like
        Of any two dtypes, compared by exact value.
    invert, axis, where, atomics, bundle : optional
        As for `cuhash.isin`.

    Returns
    -------
    jax.Array of bool

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> cuhash.jax.isin([7, 3, 9], [9, 7]).tolist()
    [True, False, True]
    """
    arrays = {"x": as_keys(x, "x"), "test": as_keys(test, "test"), "where": as_mask(where)}
    return stage("isin", None, arrays, invert=invert, axis=axis, atomics=atomics, bundle=bundle)


def _size(size: Any) -> int:
    checked = checked_size(size)
    if checked is None:
        raise TypeError("size must be an integer, since JAX needs the results' length beforehand")
    return checked


def _distinct_options(
    size: Any, axis: Any, order: Any, fill_value: Any, atomics: Any, bundle: Any
) -> dict[str, Any]:
    options = {"size": _size(size), "axis": axis, "order": checked_order(order)}
    return options | {"fill_value": fill_value, "atomics": atomics, "bundle": bundle}
