"""Dataframes and their columns, and those that are plain numbers as NumPy arrays, exactly or not at
all. Their own `__array__` turns integers into float64 when a null or a float is beside them."""

import functools
import sys
from typing import Any

import numpy as np

from cuhash._interop import _column, _pandas
from cuhash._interop._column import Column, Numbers, StringArrays
from cuhash._interop._refusals import Refusal, reading

# For each column whose numbers stand for something else, such as days: its position, and what.
Units = tuple[tuple[int, str], ...]


def has_arrow_interface(source: Any) -> bool:
    kind = type(source)  # a frame answers for any attribute that names a column
    return hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__")


def is_frame_or_column(source: Any) -> bool:
    return has_arrow_interface(source) or _pandas.is_from_pandas(source)


def library_name(source: Any) -> str | None:
    """Of one that can take rows from it."""
    if _pandas.is_from_pandas(source):
        return "pandas"
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    name = next((name for name in ("polars", "pyarrow") if name in packages), None)
    return name if hasattr(type(source), "__len__") else None


def replayable(source: Any, role: str) -> Any:
    """Something that holds the same, and can be read more than once."""
    if not hasattr(type(source), "__arrow_c_stream__") or library_name(source):
        return source
    from cuhash._interop import _arrow  # nanoarrow takes 12 ms to import

    with reading(source, role):
        is_reader = type(source).__module__.startswith("pyarrow") and hasattr(source, "read_all")
        return source.read_all() if is_reader else _arrow.Batches(source)


def read(source: Any, role: str, chosen: Numbers | None) -> dict[Any, Column] | Column:
    """A frame's columns, each by its position and name, or the one that it is."""
    with reading(source, role):
        if _pandas.is_from_pandas(source):
            found = _pandas.read(source, role, chosen)
        else:
            from cuhash._interop import _arrow

            _refuse_polars_objects(source, role)
            found = _arrow.read(source, role, chosen)
        for column in [found] if isinstance(found, Column) else found.values():
            column.refuse_bad_indices(chosen)
        return found


def _refuse_polars_objects(source: Any, role: str) -> None:
    """It exports their addresses, as binary like any other."""
    if library_name(source) == "polars":
        dtypes = source.dtypes if hasattr(source, "dtypes") else [source.dtype]
        if sys.modules["polars"].Object in dtypes:
            raise Refusal(
                f"{role} has polars' type Object, which is no key: cast it, or pass its to_list()"
            )


def to_numpy(source: Any, role: str, chosen: Numbers | None = None) -> tuple[Numbers, Units]:
    """A frame becomes an array of shape (rows, columns). A row that is not `chosen`, if that is
    given, is never refused and may come back as any number."""
    # Where the libraries' own conversions differ, a frame is read as its own library would.
    is_pandas = _pandas.is_from_pandas(source)
    is_polars = type(source).__module__.startswith("polars")
    with reading(source, role):
        if isinstance(source, StringArrays):
            raise _no_numbers(role, _column.STRINGS)
        if is_pandas and source.ndim == 2:
            dtype, *others = set(source.dtypes) or [np.dtype(np.float64)]
            # As a rule that is one block.
            if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                return source.to_numpy(), ()
    found = read(source, role, chosen)
    columns = [found] if isinstance(found, Column) else list(found.values())
    with reading(source, role):
        if is_pandas and source.ndim == 1 and not isinstance(found, Column):
            raise _no_numbers(role, "pairs or tuples")
        # In a polars frame, times beside numbers are the integers that they are stored as.
        has_numbers = any(column.meaning == _column.NUMBERS for column in columns)
        for column in columns:
            is_counted = is_polars and has_numbers and column.meaning in _column.TIMES
            if not (is_counted or column.meaning.startswith((_column.NUMBERS, _column.EXTENSION))):
                raise _no_numbers(column.title, column.meaning)
        for column in columns:
            column.refuse_nulls(chosen)
        arrays = [column.joined() for column in columns]
        units = tuple(
            (n, _unit(one)) for n, one in enumerate(columns) if one.meaning != _column.NUMBERS
        )
        if isinstance(found, Column):
            return arrays[0], units
        if not arrays:
            return np.empty((0, 0)), ()
        dtypes = [numbers.dtype for numbers in arrays]
        common = (
            functools.reduce(np.promote_types, dtypes) if is_polars else np.result_type(*dtypes)
        )
        for column, numbers in zip(columns, arrays, strict=True):
            rows = chosen if chosen is not None and chosen.shape == numbers.shape else ...
            _check_fit(numbers[rows], column.title, common, takes_round_numbers=not is_pandas)
        return np.stack(arrays, axis=1, dtype=common), units


def _no_numbers(title: str, meaning: str) -> Refusal:
    return Refusal(
        f"{title} holds {meaning}, and only numbers will do here: cast it, or number its values "
        "with unique_inverse() first"
    )


def _unit(column: Column) -> str:
    if column.meaning not in _column.TIMES:
        return column.meaning
    meaning = _column.DATES if column.meaning == _column.INSTANTS else column.meaning
    return f"{meaning} in steps of {column.tick} s"


def _check_fit(
    numbers: Numbers, title: str, common: np.dtype[Any], takes_round_numbers: bool
) -> None:
    """A float64 holds every integer up to 2**53, and beyond that only round ones. Programs rely on
    those being taken from polars and Arrow, as with whole seconds counted in nanoseconds."""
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
