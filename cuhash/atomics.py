"""Atomic updates scattered into an array, in place, like `numpy.add.at`."""

from typing import Any

from cuhash._api._scatter import scatter
from cuhash._api._support import support

__all__ = [
    "add",
    "min",
    "max",
    "and_",
    "or_",
    "xor",
    "fetch_add",
    "exchange",
    "compare_exchange",
    "support",
]


def add(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Add each value to its cell. Integer sums wrap.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.add(cells, [0, 0, 1], [1, 2, 3])
    >>> cells.tolist()
    [7, 9]
    """
    scatter("add", target, indices, values, where, check, atomics, device, bundle, stream)


def min(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Lower each cell to its least value. NaN propagates, and -0.0 is below 0.0.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.min(cells, [0, 0, 1], [3, 2, 9])
    >>> cells.tolist()
    [2, 6]
    """
    scatter("min", target, indices, values, where, check, atomics, device, bundle, stream)


def max(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Raise each cell to its greatest value. NaN propagates, and 0.0 is above -0.0.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.max(cells, [0, 0, 1], [5, 7, 1])
    >>> cells.tolist()
    [7, 6]
    """
    scatter("max", target, indices, values, where, check, atomics, device, bundle, stream)


def and_(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Keep the bits of each cell that all its values have.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.
    UnsupportedError
        If the target holds floats.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.and_(cells, [1], 3)
    >>> cells.tolist()
    [4, 2]
    """
    scatter("and", target, indices, values, where, check, atomics, device, bundle, stream)


def or_(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Set the bits of each cell that any of its values has.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.
    UnsupportedError
        If the target holds floats.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.or_(cells, [0, 0], [1, 2])
    >>> cells.tolist()
    [7, 6]
    """
    scatter("or", target, indices, values, where, check, atomics, device, bundle, stream)


def xor(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Flip the bits of each cell that each of its values has.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.
    UnsupportedError
        If the target holds floats.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.xor(cells, [0, 1, 1], 1)
    >>> cells.tolist()
    [5, 6]
    """
    scatter("xor", target, indices, values, where, check, atomics, device, bundle, stream)


def fetch_add(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Add each value to its cell, and return what the cell held.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    out : array, optional
        Takes the result. It needs the result's shape and dtype.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Returns
    -------
    array
        What each update found in its cell, or 0 if it was skipped.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.fetch_add(cells, [1], 3).tolist()
    [6]
    >>> cells.tolist()
    [4, 9]
    """
    return scatter(
        "fetch_add", target, indices, values, where, check, atomics, device, bundle, stream, out
    )


def exchange(
    target: Any,
    indices: Any,
    values: Any,
    *,
    where: Any = None,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Store each value in its cell, and return what the cell held.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    values : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    out : array, optional
        Takes the result. It needs the result's shape and dtype.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Returns
    -------
    array
        What each update found in its cell, or 0 if it was skipped.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.exchange(cells, [1], 3).tolist()
    [6]
    >>> cells.tolist()
    [4, 3]
    """
    return scatter(
        "exchange", target, indices, values, where, check, atomics, device, bundle, stream, out
    )


def compare_exchange(
    target: Any,
    indices: Any,
    expected: Any,
    desired: Any,
    *,
    where: Any = None,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Store `desired` in each cell that has the bits of `expected`, and return what it held.

    Parameters
    ----------
    target : array
        Changed in place. It has one axis, or two with `indices` choosing rows.
    indices : array_like of int
        Of any shape. They may repeat.
    expected, desired : array_like or number
        One for each element that the indices choose, or one for all.
    where : array_like of bool, optional
        One for each index. An index where it is false is skipped, whatever it holds.
    out : array, optional
        Takes the result. It needs the result's shape and dtype.
    check : bool, default True
        False skips an index that is out of range, and does not wait for the GPU.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Returns
    -------
    array
        What each update found in its cell, or 0 if it was skipped.

    Raises
    ------
    IndexError
        If an index is negative or too large. Nothing has then changed.
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape.

    Examples
    --------
    >>> cells = np.array([4, 6])
    >>> cuhash.atomics.compare_exchange(cells, [0, 1], 6, 0).tolist()
    [4, 6]
    >>> cells.tolist()
    [4, 0]
    """
    return scatter(
        "compare_exchange",
        target,
        indices,
        expected,
        where,
        check,
        atomics,
        device,
        bundle,
        stream,
        out,
        desired,
    )
