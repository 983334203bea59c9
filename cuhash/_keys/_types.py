"""What a container's key is: one number, a row of them, or a string."""

import functools
from typing import Any

import numpy as np

from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL, FLOAT32, UINT8, DType

# A container's row has at most so many bytes. A function's may have any, and beyond so many columns
# goes through the kernels for columns, which need no compiling for each shape.
MOST_KEY_BYTES, MOST_PLAIN_COLUMNS = 1024, 8


class KeyType:
    """Made by key_type(), so that they compare by identity. `axes` is () or (columns,)."""

    def __init__(self, dtype: DType, axes: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.axes = axes
        self.columns = axes[0] if axes else 1
        self.width = self.columns * dtype.width
        # What a container reports, and takes again.
        self.spelling: Any = np.dtype((dtype.numpy, axes))
        # See nvrtc_src/cuhash/wide_keys.cuh.
        self.is_wide = self.width > 8
        # A record has no room for a wide key, and all keys of one byte fit in any table.
        self.can_be_partitioned = 1 < self.width <= 8
        self.record_bytes = 4 if self.width <= 4 else 8
        self.can_be_sorted_whole = self.columns == 1 and self.width >= 4

    def saved_fields(self) -> dict[str, Any]:
        return {"key_dtype": self.dtype.name, "key_columns": self.columns if self.axes else None}

    def __repr__(self) -> str:
        return f"({self.dtype}, {self.columns})" if self.axes else str(self.dtype)


class _StringType(KeyType):
    def __init__(self) -> None:
        super().__init__(UINT8, ())
        self.spelling = "string"

    def saved_fields(self) -> dict[str, Any]:
        return {"key_dtype": "string", "key_columns": None}

    def __repr__(self) -> str:
        return "string"


STRING: KeyType = _StringType()


@functools.cache
def key_type(dtype: DType, axes: tuple[int, ...]) -> KeyType:
    return KeyType(dtype, axes)


def container_key(key: KeyType) -> KeyType:
    """The narrowest that a container can have for a function's keys."""
    if key.dtype in _dtypes.KEY_DTYPES:
        return key
    return key_type(UINT8 if key.dtype is BOOL else FLOAT32, key.axes)


def names_strings(spelling: Any) -> bool:
    if isinstance(spelling, str):
        return spelling.strip().lower() in ("string", "str")
    return spelling is str or (isinstance(spelling, np.dtype) and spelling.kind == "T")


def named_key(spelling: Any, role: str, takes_strings: bool = False) -> KeyType:
    """From a dtype, or a pair of a dtype and a number of columns."""
    if names_strings(spelling):
        if takes_strings:
            return STRING
        raise TypeError(
            f'{role} cannot be "string" here: give the strings ids with a KeyIndex("string"), '
            "and use those as keys, or as places in an array"
        )
    if isinstance(spelling, np.dtype) and spelling.subdtype:
        spelling = (spelling.base, *spelling.shape)
    if not isinstance(spelling, tuple | list):
        return key_type(_dtypes.named(spelling, role, _dtypes.KEY_DTYPES), ())
    if len(spelling) != 2:
        raise TypeError(f'{role} must be a dtype or a pair like ("int32", 3), not {spelling}')
    dtype = _dtypes.named(spelling[0], role, _dtypes.KEY_DTYPES)
    name = f"the number of columns, for a row of up to {MOST_KEY_BYTES:,} bytes,"
    return key_type(
        dtype, (_arguments.integer(name, spelling[1], 1, MOST_KEY_BYTES // dtype.width),)
    )
