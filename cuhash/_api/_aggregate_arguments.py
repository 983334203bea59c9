"""The operations of group_by, and the values that each takes."""

import copy
import math
from typing import Any, Literal, get_args

import numpy as np

from cuhash._api._group_reduce import result_dtype
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, OF_ARRAY, DType
from cuhash._interop import (
    Keys,
    Shape,
    _column,
    _taking,
    as_array,
    read_keys,
    replayable,
)

Operation = Literal["sum", "mean", "min", "max", "count", "first", "last", "var", "std", "nunique"]
_ARITHMETIC = ("sum", "mean", "var", "std")
_COUNTS = ("count", "nunique")


def checked_operation(op: Any) -> str:
    op = _arguments.choice("op", op, (*get_args(Operation), "add"))
    return "sum" if op == "add" else op


def dtype_of(op: Any, values: DType) -> DType:
    """That of an aggregate of such numbers."""
    op = checked_operation(op)
    if op in _ARITHMETIC:
        return result_dtype("sum" if op == "sum" else "mean", None, values)
    return INT64 if op in _COUNTS else values


def read_values(source: Any, role: str, row_shape: Shape) -> Keys:
    """One column of elements, whose shape starts with that of the rows."""
    source = replayable(source, role)
    values = read_keys(source, role)
    if values.members is not None:
        raise TypeError(f"{role} must be one column or array, not a dict: pass each to agg()")
    if values.parts[0].names is not None and _has_nulls_or_no_numbers(values):
        values = _of_a_frame(values, role)
    elif values.parts[0].names is not None or not values.like.row_shape:
        array = copy.copy(as_array(source, None, role))
        if not array.shape:  # one for all rows
            array.shape, array.strides, array.packed_on = row_shape, (0,) * len(row_shape), None
            array.size = math.prod(row_shape)
            array.nbytes = array.size * array.dtype.width
        values = read_keys(array, role)
    if values.like.is_unordered:
        raise TypeError(f"a set has no order by which to pair {role} with rows: pass a list")
    if values.like.row_shape[: len(row_shape)] != row_shape:
        raise ValueError(
            f"{role} has shape {values.like.row_shape}, which must start with {row_shape}: "
            "pass one value, or one row of them, for each key"
        )
    return values


def _has_nulls_or_no_numbers(frame: Keys) -> bool:
    return any(one.has_absences or one.meaning != _column.NUMBERS for one in frame.columns)


def _of_a_frame(frame: Keys, role: str) -> Keys:
    """Numbers are an array of shape (n, d), and one column of anything else is itself."""
    columns = frame.columns
    if len(columns) == 1 and columns[0].meaning != _column.NUMBERS:
        return frame
    if any(one.meaning != _column.NUMBERS for one in columns):
        raise TypeError(f"{role} has several columns that are not all numbers: pass each to agg()")
    arrays = [_taking.as_numpy(one, np.arange(one.rows)) for one in columns]
    common = OF_ARRAY[np.result_type(*arrays)]
    if not all(
        common.holds_all_of(one.dtype) or abs(array).max() <= 2**53
        for one, array in zip(columns, arrays, strict=True)
        if array.size and not np.ma.getmaskarray(array).all()
    ):
        raise TypeError(
            f"{role} has integers that would lose digits as {common}: pass each to agg()"
        )
    return read_keys(np.ma.stack(arrays, axis=1), role)


def identity_of(source: Any, values: Keys) -> Any:
    """A frame makes a new object each time that it is asked for a column, on the same memory."""
    (column,) = values.columns
    if column.arrays or column.meaning != _column.NUMBERS or column.has_absences:
        return id(source)
    chunks = [piece.contents for piece in column.pieces]
    return values.like.row_shape, *(
        (one.ctypes.data, one.shape, one.strides, one.dtype) for one in chunks
    )


def check_applies(op: str, values: Keys, row_shape: Shape) -> None:
    (column,) = values.columns
    if column.meaning in (_column.NUMBERS, _column.NOTHING) or op in _COUNTS:
        return
    if op in _ARITHMETIC:
        raise TypeError(
            f"there is no {op} of {column.meaning}, which {column.title} holds: cast it to numbers"
        )
    if values.like.row_shape != row_shape:
        raise ValueError(f"the {op} of {column.meaning} takes one value for each key, not a row")
