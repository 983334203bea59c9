"""What a key is: one number, or a row of them."""

import functools
from typing import Any

import numpy as np

from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL, FLOAT32, INT32, INT64, UINT8, DType

MOST_COLUMNS = 8


class KeyType:
    """Made by key_type(), so that they compare by identity. `axes` is () or (columns,)."""

    def __init__(self, dtype: DType, axes: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.axes = axes
        self.columns = axes[0] if axes else 1
        self.width = self.columns * dtype.width
        self.numpy: np.dtype[Any] = np.dtype((dtype.numpy, axes))
        # See nvrtc_src/cuhash/wide_keys.cuh.
        self.is_wide = self.width > 8
        # A record has no room for a wide key, and all keys of one byte fit in any table.
        self.can_be_partitioned = 1 < self.width <= 8
        self.record_bytes = 4 if self.width <= 4 else 8
        self.can_be_sorted_whole = self.columns == 1 and self.width >= 4
        # The widest integer that makes its slot no larger.
        self.free_value = INT64 if self.width > 4 else INT32

    def saved_fields(self) -> dict[str, Any]:
        return {"key_dtype": self.dtype.name, "key_columns": self.columns if self.axes else None}

    def __repr__(self) -> str:
        return f"({self.dtype}, {self.columns})" if self.axes else str(self.dtype)


@functools.cache
def key_type(dtype: DType, axes: tuple[int, ...]) -> KeyType:
    return KeyType(dtype, axes)


def container_key(key: KeyType) -> KeyType:
    """The narrowest that a container can have for a function's keys."""
    if key.dtype in _dtypes.KEY_DTYPES:
        return key
    return key_type(UINT8 if key.dtype is BOOL else FLOAT32, key.axes)


def named_key(spelling: Any, role: str) -> KeyType:
    """From a dtype, or a pair of a dtype and a number of columns."""
    if isinstance(spelling, np.dtype) and spelling.subdtype:
        spelling = (spelling.base, *spelling.shape)
    axes: tuple[int, ...] = ()
    if isinstance(spelling, tuple | list):
        if len(spelling) != 2:
            raise TypeError(f'{role} must be a dtype or a pair like ("int32", 3), not {spelling}')
        spelling, columns = spelling
        axes = (_arguments.integer("the number of columns", columns, 1, MOST_COLUMNS),)
    return key_type(_dtypes.named(spelling, role, _dtypes.KEY_DTYPES), axes)
