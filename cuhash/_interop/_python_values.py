"""Python numbers and sequences of them. Integers are checked by value, and floats round."""

import functools
import numbers
from collections.abc import Callable, Sequence, Set, ValuesView
from typing import Any

import ml_dtypes
import numpy as np

from cuhash._core._dtypes import BOOL, FLOAT64, INT64, UINT64, DType

_INTEGERS = (numbers.Integral, np.bool_)
_FLOATS = (float, np.floating, ml_dtypes.bfloat16)
NUMBERS = (int, float, np.number, np.bool_, ml_dtypes.bfloat16)
_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_MOST_AXES = 32

# Numbers of any Python type, in an array of objects.
Objects = np.ndarray[Any, np.dtype[np.object_]]


def as_objects(values: Any, role: str, read_array: Callable[[Any], Any]) -> Objects:
    """read_array(item) gives a NumPy array for an array among them, and None for anything else.
    Left to NumPy, such an array would lose its mask, its nulls or its unit."""

    def with_arrays_read(item: Any, depth: int) -> Any:
        if type(item) not in (list, tuple):
            if isinstance(item, (*NUMBERS, str, bytes, range)):
                return item
            if (array := read_array(item)) is not None:
                return array if array.ndim else array[()]
            if not isinstance(item, Sequence):
                return item
        if _PLAIN.issuperset(map(type, item)):
            return item
        if depth == _MOST_AXES:
            raise _not_numbers(role, f"sequences more than {_MOST_AXES} deep")
        return [with_arrays_read(inner, depth + 1) for inner in item]

    nested = with_arrays_read(list(values) if isinstance(values, Set | ValuesView) else values, 0)
    try:
        # NumPy's own inference would turn [2**63, -1] into floats.
        return np.array(nested, dtype=object)
    except ValueError:
        raise _not_numbers(role, "arrays of different shapes") from None


def refuse_strings(values: Any, role: str) -> None:
    """At a glance, so that a long list of them is not read twice."""
    if type(values) in (list, tuple) and values and isinstance(values[0], str):
        raise _not_numbers(role, "a str")


def _not_numbers(role: str, held: str) -> TypeError:
    return TypeError(
        f"{role} must be an array, a number or an evenly nested sequence of numbers, but holds "
        f"{held}"
    )


def _check_kinds(kinds: set[type], role: str) -> None:
    for kind in kinds:
        # NumPy counts its durations among the integers, whatever their unit.
        if not issubclass(kind, _INTEGERS + _FLOATS) or issubclass(kind, np.timedelta64):
            raise _not_numbers(
                role, "a null (NoneType)" if kind is type(None) else f"a {kind.__name__}"
            )


def numbers_to_numpy(items: Objects, dtype: DType | None, role: str) -> np.ndarray[Any, Any]:
    flat = items.ravel().tolist()
    kinds = set(map(type, flat))
    _check_kinds(kinds, role)
    dtype = dtype or _natural_dtype(flat, kinds)
    if not dtype.is_float and any(issubclass(kind, _FLOATS) for kind in kinds):
        raise TypeError(f"{role} must be {dtype}, and a float would be truncated: pass integers")
    if not kinds <= {int, float}:
        flat = [int(item) if isinstance(item, _INTEGERS) else float(item) for item in flat]
    convert = _to_floats if dtype.is_float else _to_integers
    return convert(flat, dtype, role).reshape(items.shape)


def _natural_dtype(flat: list[Any], kinds: set[type]) -> DType:
    if not all(issubclass(kind, _INTEGERS) for kind in kinds):
        return FLOAT64
    if kinds and kinds <= {bool, np.bool_}:
        return BOOL
    return UINT64 if max(map(int, flat), default=0) >> 63 > 0 else INT64


def _to_integers(flat: list[int], dtype: DType, role: str) -> np.ndarray[Any, Any]:
    for extreme in (min(flat, default=0), max(flat, default=0)):
        if not dtype.plain_integers.start <= extreme < 1 << dtype.digits:
            raise _does_not_fit(extreme, dtype, role)
    return np.array(flat, dtype.numpy)


def _to_floats(flat: list[int | float], dtype: DType, role: str) -> np.ndarray[Any, Any]:
    try:
        exact = np.array(flat, np.float64)
    except OverflowError:
        raise _does_not_fit(max(flat, key=abs), dtype, role) from None
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = exact.astype(dtype.numpy)
        back = rounded.astype(np.float64)
        # Every integer below 2**digits is exact.
        suspects = np.flatnonzero(np.isfinite(exact) & (np.abs(exact) >= 2.0**dtype.digits))
    for index, kept in zip(suspects.tolist(), back[suspects].tolist(), strict=True):
        item = flat[index]
        if abs(kept) == np.inf or (isinstance(item, int) and kept != item):
            raise _does_not_fit(item, dtype, role)
    return rounded


def _does_not_fit(number: int | float, dtype: DType, role: str) -> ValueError:
    shown = (
        f"an integer of {number.bit_length()} bits"
        if isinstance(number, int) and abs(number) >= 1 << 128
        else number
    )
    return ValueError(f"{role} must be {dtype}, which cannot hold {shown}: use a wider dtype")


def scalar_bits(number: Any, dtype: DType, role: str) -> int:
    """The number's bits in that dtype, as a kernel argument."""
    if isinstance(number, np.timedelta64):
        raise _not_numbers(role, "a timedelta64")
    if isinstance(number, np.generic) and number.dtype == dtype.numpy:
        # Converting would lose a NaN's sign and payload.
        return int(np.asarray(number).view(f"i{dtype.width}"))
    # repr tells -0.0 from 0.0, which compare equal.
    return _converted_bits(number, repr(number) if number == 0 else "", dtype, role)


@functools.lru_cache(maxsize=256, typed=True)
def _converted_bits(number: Any, _zero: str, dtype: DType, role: str) -> int:
    return int(numbers_to_numpy(np.array(number, object), dtype, role).view(f"i{dtype.width}"))
