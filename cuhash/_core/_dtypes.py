"""The one table of dtypes: C type, width, legal roles and reductions, and lossless casts."""

from enum import IntEnum
from typing import Any

import ml_dtypes
import numpy as np

from cuhash._core import _arguments
from cuhash._core._errors import UnsupportedError

# Numbered as Op in nvrtc_src/cuhash/types.cuh.
REDUCTIONS = ("add", "min", "max", "and", "or", "xor")


class Kind(IntEnum):
    """Numbered as in kernels/common/numbers.cuh."""

    SIGNED = 0
    UNSIGNED = 1
    IEEE_FLOAT = 2
    BRAIN_FLOAT = 3


_BOOLEAN_KIND = 4


class DType:
    """One row of the table. There is one instance of each, so they compare by identity."""

    def __init__(self, scalar: type, c_type: str, kind: Kind, digits: int) -> None:
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.name = self.numpy.name
        self.width = self.numpy.itemsize
        self.c_type = c_type
        self.kind = kind
        self.code = kind * 256 + self.width
        # In a cast, a bool is true whatever byte other than zero it holds.
        self.cast_code = (_BOOLEAN_KIND * 256 + 1) if scalar is np.bool_ else self.code
        self.is_float = kind >= Kind.IEEE_FLOAT
        # Binary digits of magnitude that it holds exactly.
        self.digits = digits
        # The integers that a kernel argument carries for it unchanged.
        lowest = -(1 << digits) if kind is Kind.SIGNED else 0
        self.plain_integers = range(0) if self.is_float else range(lowest, 1 << min(digits, 63))
        self.reductions = REDUCTIONS[:3] if self.is_float else REDUCTIONS

    def __repr__(self) -> str:
        return self.name

    def check_reduction(self, op: str) -> None:
        if op not in self.reductions:
            raise UnsupportedError(
                f"There is no {op!r} on {self}. Use add, min or max, or view the bits as integers."
            )

    def identity(self, op: str) -> int:
        """The bits of the value that leaves every other unchanged, as a kernel argument."""
        if self.is_float:
            value = np.array({"add": -0.0, "min": np.inf, "max": -np.inf}[op], self.numpy)
        else:
            limits = np.iinfo(self.numpy)
            value = np.array({"min": limits.max, "max": limits.min}.get(op, 0), self.numpy)
        return -1 if op == "and" else int(value.view(f"i{self.width}"))

    def holds_all_of(self, other: "DType") -> bool:
        if other.is_float:
            return other is self or (self.is_float and self.width > other.width)
        if self.kind is Kind.UNSIGNED and other.kind is Kind.SIGNED:
            return False
        return self.digits >= other.digits


BOOL = DType(np.bool_, "u8", Kind.UNSIGNED, 1)
INT32 = DType(np.int32, "i32", Kind.SIGNED, 31)
INT64 = DType(np.int64, "i64", Kind.SIGNED, 63)
UINT32 = DType(np.uint32, "u32", Kind.UNSIGNED, 32)
UINT64 = DType(np.uint64, "u64", Kind.UNSIGNED, 64)
UINT8 = DType(np.uint8, "u8", Kind.UNSIGNED, 8)
FLOAT32 = DType(np.float32, "f32", Kind.IEEE_FLOAT, 24)
FLOAT64 = DType(np.float64, "f64", Kind.IEEE_FLOAT, 53)

# Of a container's keys. A function's may be of any dtype here.
KEY_DTYPES = (
    DType(np.int8, "i8", Kind.SIGNED, 7),
    DType(np.int16, "i16", Kind.SIGNED, 15),
    INT32,
    INT64,
    UINT8,
    DType(np.uint16, "u16", Kind.UNSIGNED, 16),
    UINT32,
    UINT64,
    FLOAT32,
    FLOAT64,
)
VALUE_DTYPES = (
    *KEY_DTYPES,
    DType(np.float16, "f16", Kind.IEEE_FLOAT, 11),
    DType(ml_dtypes.bfloat16, "bf16", Kind.BRAIN_FLOAT, 8),
)
FLOAT_DTYPES = tuple(dtype for dtype in VALUE_DTYPES if dtype.is_float)
ARRAY_DTYPES = (BOOL, *VALUE_DTYPES)
_BY_NAME = {dtype.name: dtype for dtype in ARRAY_DTYPES}


def _name_of(spelling: Any) -> str:
    if isinstance(spelling, str) or type(spelling).__module__ == "torch":
        spelling = str(spelling).strip().removeprefix("torch.")
        if spelling.lower() in _BY_NAME:
            return str(spelling.lower())
    try:
        # np.dtype(None) is float64.
        return "None" if spelling is None else np.dtype(spelling).name
    except (TypeError, ValueError):
        return str(spelling)


def named(spelling: Any, role: str, allowed: tuple[DType, ...]) -> DType:
    """The dtype that a NumPy, CuPy or torch dtype or a string names."""
    name = _name_of(spelling)
    dtype = _BY_NAME.get(name)
    if dtype is None or dtype not in allowed:
        raise TypeError(f"{role} must be one of {', '.join(map(str, allowed))}, not {name}")
    return dtype


class _ArrayDTypes(dict[Any, DType]):
    def __missing__(self, library_dtype: Any) -> DType:
        self[library_dtype] = dtype = named(library_dtype, "an array's dtype", ARRAY_DTYPES)
        return dtype


# By NumPy's and torch's own dtype objects.
OF_ARRAY = _ArrayDTypes()


def reduction(op: Any, *others: str) -> str:
    """The one that `op` names, among REDUCTIONS and `others`."""
    op = _arguments.choice("op", op, (*REDUCTIONS, "sum", *others))
    return "add" if op == "sum" else op
