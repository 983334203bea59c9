"""Python numbers and sequences of them. Integers are checked by value, and floats round."""

import functools
import numbers
from typing import Any

import ml_dtypes
import numpy as np

from cuhash._dtypes import BOOL, FLOAT64, INT64, UINT64, DType

_INTEGERS = (numbers.Integral, np.bool_)
_FLOATS = (float, np.floating, ml_dtypes.bfloat16)
NUMBERS = (int, float, np.number, np.bool_, ml_dtypes.bfloat16)


def to_numpy(values: Any, dtype: DType | None, role: str) -> np.ndarray[Any, Any]:
    # NumPy's own inference would turn [2**63, -1] into floats.
    items = np.array(values, dtype=object)
    flat = items.ravel().tolist()
    kinds = set(map(type, flat))
    dtype = dtype or _natural_dtype(flat, kinds)
    for kind in kinds:
        if issubclass(kind, _FLOATS) and not dtype.is_float:
            raise TypeError(
                f"{role} must be {dtype}, and a float would be truncated: pass integers"
            )
        if not issubclass(kind, _INTEGERS + _FLOATS):
            raise TypeError(
                f"{role} must be an array, a number or an evenly nested sequence of numbers, but "
                f"holds a {kind.__name__}"
            )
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
    if isinstance(number, np.generic) and number.dtype == dtype.numpy:
        # Converting would lose a NaN's sign and payload.
        return int(np.asarray(number).view(f"i{dtype.width}"))
    # repr tells -0.0 from 0.0, which compare equal.
    return _converted_bits(number, repr(number) if number == 0 else "", dtype, role)


@functools.lru_cache(maxsize=256, typed=True)
def _converted_bits(number: Any, _zero: str, dtype: DType, role: str) -> int:
    return int(to_numpy(number, dtype, role).view(f"i{dtype.width}"))
