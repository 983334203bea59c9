"""Checks the arrays of a scatter, before anything is queued."""

import copy
from typing import Any

import numpy as np

from cuhash._core._dtypes import BOOL, INT64
from cuhash._interop import View, as_array, as_mask, as_output, as_values, as_writable

_EACH = "element that the indices choose"


class Updates:
    """One update for each index, or in a two-dimensional target for each column of its row.

    `operands` are the values by name: each becomes an array with one for each update, or a scalar.
    """

    def __init__(self, target: Any, indices: Any, where: Any, operands: dict[str, Any]) -> None:
        self.target = view = as_writable(target, "target")
        self.dtype = view.dtype
        if view.dtype is BOOL:
            raise TypeError("target must hold integers or floats, not bool: view it as uint8")
        axes = len(view.shape)
        if axes not in (1, 2):
            raise ValueError(
                f"target must have one or two axes, not {axes}: reshape it, so that an index "
                "chooses an element or a row"
            )
        if axes == 2 and isinstance(indices, tuple):
            raise TypeError(
                "indices choose whole rows, and NumPy would read a tuple as (rows, columns): pass "
                "an array or a list, or flatten the target"
            )
        self.indices = indices = _as_indices(indices)
        self.where = None if where is None else as_mask(where, indices)
        self.rows = view.shape[0]
        self.columns = view.shape[1] if axes == 2 else 1
        self.shape = (*indices.shape, self.columns) if axes == 2 else indices.shape
        self.count = indices.size * self.columns
        self.operands: list[View | int] = []
        for role, values in operands.items():
            self.operands.append(as_values(values, view.dtype, indices, role, _EACH, self.shape))

    def as_output(self, out: Any) -> View | None:
        view = as_output(out, self.dtype, self.shape)
        if view is not None and view.overlaps(self.target):
            raise ValueError("out overlaps target: pass another array")
        return view


def _as_indices(indices: Any) -> View:
    view = as_array(indices, INT64, "indices")
    if view.dtype.is_float:
        raise TypeError(f"indices must be integers, not {view.dtype}: cast the array yourself")
    is_python = isinstance(indices, (list, tuple, bool, np.bool_))
    if view.dtype is BOOL or (is_python and np.asarray(indices).dtype == np.bool_):
        raise TypeError("indices must be integers, and a mask is not: pass its nonzero positions")
    return view


def as_signed(indices: View) -> View:
    """uint64 as int64, in which what is too large for any array is negative."""
    if indices.dtype.width < 8 or indices.dtype is INT64:
        return indices
    signed = copy.copy(indices)
    signed.dtype = INT64
    return signed
