"""Reads pandas' columns. They have the Arrow interface too, but only with pyarrow, and there NaN
turns into null and the index into a column."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from cuhash._interop import _column, _objects
from cuhash._interop._column import Column, Numbers, piece_of
from cuhash._interop._refusals import Refusal


def is_from_pandas(source: Any) -> bool:
    pandas: Any = sys.modules.get("pandas")
    return hasattr(pandas, "api") and isinstance(
        source,
        pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray,
    )


def read(source: Any, role: str, chosen: Numbers | None) -> dict[Any, Column] | Column:
    """A frame's columns, each by its position and name, or the one that it is."""
    if source.ndim == 2:
        named = list(source.items())
    elif getattr(source, "levels", None) is not None and hasattr(source, "get_level_values"):
        named = [(name, source.get_level_values(n)) for n, name in enumerate(source.names)]
    else:
        parts = _parts(source, _column.title_of(role, getattr(source, "name", None)), chosen)
        return parts[0] if len(parts) == 1 else {(n, None): part for n, part in enumerate(parts)}
    columns = [
        (name, part)
        for name, column in named
        for part in _parts(column, _column.title_of(role, name), chosen)
    ]
    return {(number, name): part for number, (name, part) in enumerate(columns)}


def _parts(column: Any, title: str, chosen: Numbers | None) -> list[Column]:
    """One column, except for intervals, which are their two ends."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    array = getattr(column, "array", column)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        from cuhash._interop import _arrow  # nanoarrow takes 12 ms to import

        inner = _arrow.read(array.__arrow_array__(), title, chosen)
        if not isinstance(inner, Column):
            raise Refusal(f"{title} holds structs: give each field a column")
        return [inner]
    # Categories of mixed objects are read row by row, so that only those in use decide the dtype.
    if isinstance(dtype, pandas.CategoricalDtype) and (
        dtype.categories.dtype != object or dtype.categories.inferred_type == "string"
    ):
        # Taking them all leaves Arrow's chunks as one.
        categories = dtype.categories.take(np.arange(len(dtype.categories)))
        codes = np.ascontiguousarray(array.codes)
        return [_decoded(part, codes) for part in _parts(categories, title, None)]
    if isinstance(dtype, pandas.IntervalDtype):
        ends = [_parts(end, title, None)[0] for end in (array.left, array.right)]
        meaning = f"intervals of {ends[0].meaning} closed at {array.closed}"
        return [
            replace(end, meaning=meaning, pieces=[piece_of(end.joined(), array.isna())])
            for end in ends
        ]
    if isinstance(dtype, pandas.PeriodDtype):
        return [Column(title, str(dtype), [piece_of(array.asi8, array.isna())])]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        times = _objects.from_numpy(array.to_numpy(f"M8[{dtype.unit}]"), title, None)
        return [replace(times, meaning=_column.INSTANTS)]
    # Where the floats are NumPy's own, what pandas calls missing is NaN, which is a key like any
    # other.
    keeps_nan = dtype.kind == "f" and isinstance(getattr(dtype, "na_value", np.nan), float)
    is_numpy = type(array) is pandas.arrays.NumpyExtensionArray or isinstance(dtype, np.dtype)
    nulls = None if keeps_nan or is_numpy else _column.if_any(np.asarray(array.isna()))
    if nulls is None:
        values = present = np.asarray(column)
    else:
        present = np.asarray(array[~nulls])
        values = np.zeros(len(nulls), present.dtype)
        values[~nulls] = present
    if len(present):
        refuse_lost_digits(column, present, title)
    found = _objects.from_numpy(values, title, chosen, nulls)
    return [_objects.as_blank_strings(found) if isinstance(dtype, pandas.StringDtype) else found]


def _decoded(categories: Column, codes: Numbers) -> Column:
    (values,) = categories.pieces
    return replace(
        categories, pieces=[_column.looked_up(values, categories.meaning, codes, codes < 0)]
    )


def refuse_lost_digits(source: Any, numbers: Numbers, title: str) -> None:
    """For what `source.__array__` gave: floats, where it declares 64-bit integers."""
    if numbers.dtype.kind != "f":
        return
    declared = [source.dtype] if hasattr(source, "dtype") else getattr(source, "dtypes", ())
    if any("int64" in str(dtype).lower() for dtype in [*declared, getattr(source, "type", "")]):
        raise Refusal(
            f"{title} has 64-bit integers beside floats or missing values, and would lose digits "
            "as float64: drop or fill what is missing, or cast it yourself"
        )
