"""Dataframes and their columns as NumPy arrays, exactly or not at all.

Their own `__array__` turns integers into float64 when a null or a float is beside them, so it is
asked only for what pandas keeps with neither. pandas has the Arrow interface too, but only with
pyarrow, and there it turns NaN into null and the index into a column.
"""

import functools
import sys
from typing import Any

import numpy as np

from cuhash._core import _dtypes
from cuhash._interop import _python_values
from cuhash._interop._column import Column, Numbers, refuse_nulls
from cuhash._interop._refusals import Refusal, reading

# For each column whose numbers stand for something else, such as days: its position, and what.
Units = tuple[tuple[int, str], ...]


def has_arrow_interface(source: Any) -> bool:
    kind = type(source)  # a frame answers for any attribute that names a column
    return hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__")


def is_frame_or_column(source: Any) -> bool:
    return has_arrow_interface(source) or _is_from_pandas(source)


def to_numpy(source: Any, role: str, chosen: Numbers | None = None) -> tuple[Numbers, Units]:
    """A frame becomes an array of shape (rows, columns). A row that is not `chosen`, if that is
    given, is never refused and may come back as any number."""
    # Where the libraries' own conversions differ, a frame is read as its own library would.
    is_pandas, is_polars = _is_from_pandas(source), type(source).__module__.startswith("polars")
    with reading(source, role):
        if is_pandas:
            columns = _read_pandas(source, role, chosen)
        else:
            from cuhash._interop import _arrow  # nanoarrow takes 12 ms to import

            columns = _arrow.read(source, role, is_polars, chosen)
        if isinstance(columns, Column):
            return columns.numbers, ((0, columns.unit),) if columns.unit else ()
        if not columns:
            return np.empty((0, 0)), ()
        dtypes = [column.numbers.dtype for column in columns]
        common = (
            functools.reduce(np.promote_types, dtypes) if is_polars else np.result_type(*dtypes)
        )
        for column in columns:
            rows = chosen if chosen is not None and chosen.shape == column.numbers.shape else ...
            checked = column._replace(numbers=column.numbers[rows])
            _check_fit(checked, role, common, takes_round_numbers=not is_pandas)
        units = tuple((number, one.unit) for number, one in enumerate(columns) if one.unit)
        return np.stack([column.numbers for column in columns], axis=1, dtype=common), units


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


def _is_from_pandas(source: Any) -> bool:
    pandas: Any = sys.modules.get("pandas")
    return hasattr(pandas, "api") and isinstance(
        source,
        pandas.DataFrame | pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray,
    )


def _read_pandas(source: Any, role: str, chosen: Numbers | None) -> list[Column] | Column:
    if source.ndim == 1:
        return _pandas_column(source, role, getattr(source, "name", None), chosen)
    dtype, *others = set(source.dtypes) or [np.dtype(np.float64)]
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # one block, as a rule
        return Column(None, source.to_numpy())
    return [_pandas_column(column, role, name, chosen) for name, column in source.items()]


def _pandas_column(column: Any, role: str, name: Any, chosen: Numbers | None) -> Column:
    dtype, title = column.dtype, Column.title(role, name)
    if hasattr(dtype, "pyarrow_dtype"):
        from cuhash._interop import _arrow

        inner = _arrow.read(
            getattr(column, "array", column).__arrow_array__(), title, False, chosen
        )
        if not isinstance(inner, Column):
            raise Refusal(f"{title} holds structs: give each field a column")
        return inner._replace(name=name)
    # Where floats are NumPy's own, what pandas calls missing is NaN, which is a key like any other.
    keeps_nan = dtype.kind == "f" and isinstance(getattr(dtype, "na_value", np.nan), float)
    if not (keeps_nan or getattr(column, "nlevels", 1) > 1):
        refuse_nulls(np.asarray(column.isna()), role, name, chosen)
    if chosen is not None and chosen.shape == column.shape:
        kept = _pandas_column(column[chosen], role, name, None).numbers
        numbers = np.zeros((len(chosen), *kept.shape[1:]), kept.dtype)
        numbers[chosen] = kept
        return Column(name, numbers)
    numbers = np.asarray(column)
    if numbers.dtype == object and len(numbers):
        try:
            numbers = _python_values.numbers_to_numpy(numbers, None, title)
        except (TypeError, ValueError) as error:
            raise Refusal(*error.args) from None
    if numbers.dtype.name not in map(str, _dtypes.ARRAY_DTYPES):
        raise Refusal(
            f"{title} is of the type {dtype}, and cuhash takes numbers: cast it, or number its "
            "values first"
        )
    refuse_lost_digits(column, numbers, title)
    return Column(name, numbers)


def _check_fit(column: Column, role: str, common: np.dtype[Any], takes_round_numbers: bool) -> None:
    """A float64 holds every integer up to 2**53, and beyond that only round ones. Programs rely on
    those being taken from polars and Arrow, as with whole seconds counted in nanoseconds."""
    title, numbers = Column.title(role, column.name), column.numbers
    if numbers.ndim > 1:
        raise Refusal(f"{title} holds lists: give each element a column")
    if not (numbers.dtype.kind in "iu" and numbers.itemsize == 8 and common.kind == "f"):
        return
    large = numbers[(numbers > 2**53) | (numbers < max(-(2**53), np.iinfo(numbers.dtype).min))]
    if takes_round_numbers:
        # The highest round up to one that their dtype lacks.
        rounded = np.minimum(large.astype(np.float64), np.nextafter(np.iinfo(large.dtype).max, 0))
        large = large[rounded.astype(large.dtype) != large]
    if len(large):
        raise Refusal(
            f"{title} holds {large[0]}, and integers beyond 2**53 lose digits as float64, the one "
            "dtype for this mix of columns: cast them all to one dtype that holds them, or number "
            "each with unique_inverse() first"
        )
