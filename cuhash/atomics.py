"""Atomic updates scattered into an array, in place, like `numpy.add.at`.

`target` has one axis, or two with `indices` choosing rows. `values` has one value for each element
that the indices choose, or is a scalar. An index that is negative or too large raises IndexError
before anything is written; `check=False` skips it instead, and does not wait for the GPU.
"""

from typing import Any

from cuhash._api._scatter import Options, Updates, fetch, reduce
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
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Integer sums wrap, and float sums come in any order."""
    reduce("add", target, indices, values, Options(check, atomics, device, bundle, stream))


def min(
    target: Any,
    indices: Any,
    values: Any,
    *,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """NaN propagates, and -0.0 is below 0.0."""
    reduce("min", target, indices, values, Options(check, atomics, device, bundle, stream))


def max(
    target: Any,
    indices: Any,
    values: Any,
    *,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """NaN propagates, and 0.0 is above -0.0."""
    reduce("max", target, indices, values, Options(check, atomics, device, bundle, stream))


def and_(
    target: Any,
    indices: Any,
    values: Any,
    *,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Bitwise, on integers."""
    reduce("and", target, indices, values, Options(check, atomics, device, bundle, stream))


def or_(
    target: Any,
    indices: Any,
    values: Any,
    *,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Bitwise, on integers."""
    reduce("or", target, indices, values, Options(check, atomics, device, bundle, stream))


def xor(
    target: Any,
    indices: Any,
    values: Any,
    *,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> None:
    """Bitwise, on integers."""
    reduce("xor", target, indices, values, Options(check, atomics, device, bundle, stream))


def fetch_add(
    target: Any,
    indices: Any,
    values: Any,
    *,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Adds, and returns what each update found in its cell."""
    options = Options(check, atomics, device, bundle, stream)
    return fetch("fetch_add", Updates(target, indices, values=values), options, out)


def exchange(
    target: Any,
    indices: Any,
    values: Any,
    *,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Stores, and returns what each update found in its cell."""
    options = Options(check, atomics, device, bundle, stream)
    return fetch("exchange", Updates(target, indices, values=values), options, out)


def compare_exchange(
    target: Any,
    indices: Any,
    expected: Any,
    desired: Any,
    *,
    out: Any = None,
    check: bool = True,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """Stores `desired` where a cell has the bits of `expected`. Returns what each update found."""
    options = Options(check, atomics, device, bundle, stream)
    return fetch(
        "compare_exchange",
        Updates(target, indices, expected=expected, desired=desired),
        options,
        out,
    )
