"""Takes rows from a column or a frame on the host, in its own library. A negative row gives a
null."""

import decimal
import importlib
import sys
from typing import Any

import numpy as np

from cuhash._interop import _column, _frames
from cuhash._interop._column import SECONDS_IN, Column, Numbers
from cuhash._interop._keys import Part


def has_own_library(part: Part) -> bool:
    return isinstance(part.source, np.ndarray) or _frames.library_name(part.source) is not None


def take(part: Part, rows: Numbers, fill: Any) -> Any:
    """For one that has_own_library(). None if that has no way to take from its type. With a `fill`,
    that stands for a negative row among NumPy's numbers."""
    if isinstance(part.source, np.ndarray):
        return _from_numpy(
            part,
            rows,
            fill if part.columns[0].meaning == _column.NUMBERS and not part.names else None,
        )
    name = str(_frames.library_name(part.source))
    taker = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_pyarrow}[name]
    try:
        return taker(sys.modules[name], part.source, rows)
    except (
        NotImplementedError,
        ValueError,
    ):  # pyarrow's, for nested views and for some dictionaries
        return None


def _from_numpy(part: Part, rows: Numbers, fill: Any) -> Any:
    array, axis = (np.ravel(part.source), 0) if part.axis is None else (part.source, part.axis)
    if not array.shape[axis]:
        array = np.zeros_like(
            array, shape=[n if at != axis else 1 for at, n in enumerate(array.shape)]
        )
    before: Any = (slice(None),) * axis
    taken = array[*before, np.maximum(rows, 0)]
    if (rows < 0).any():
        if fill is None and array.dtype.kind not in "OmM":
            taken, fill = np.ma.array(taken), np.ma.masked
        taken[*before, rows < 0] = fill
    return taken.tolist() if part.is_listed else taken


def _from_pandas(pandas: Any, source: Any, rows: Numbers) -> Any:
    if isinstance(source, pandas.DataFrame):
        columns = {n: _from_pandas(pandas, source.iloc[:, n], rows) for n in range(source.shape[1])}
        return pandas.DataFrame(columns, copy=False).set_axis(source.columns, axis=1)
    has_blanks = bool((rows < 0).any())
    if isinstance(source, pandas.Series) or (
        has_blanks and isinstance(source, pandas.Index) and source.nlevels == 1
    ):
        taken = _from_pandas(pandas, source.array, rows)
        dtype = object if source.dtype == object else None
        kind = pandas.Series if isinstance(source, pandas.Series) else pandas.Index
        return kind(taken, dtype=dtype, name=source.name)
    if not has_blanks:
        return source.take(rows)
    if isinstance(source, pandas.MultiIndex):
        return source.take(rows, allow_fill=True, fill_value=np.nan)
    if not isinstance(source, pandas.arrays.NumpyExtensionArray) or source.dtype.kind == "f":
        return source.take(rows, allow_fill=True)
    if source.dtype.kind == "O":
        return source.take(rows, allow_fill=True, fill_value=pandas.NA)
    # Integers must not become floats to make room.
    return pandas.array(np.asarray(source)).take(rows, allow_fill=True)


def _from_polars(polars: Any, source: Any, rows: Numbers) -> Any:
    indices = polars.Series(rows).set(polars.Series(rows < 0), None)
    if isinstance(source, polars.Series):
        return source.gather(indices)
    return source.select(polars.all().gather(indices))


def _from_pyarrow(pyarrow: Any, source: Any, rows: Numbers) -> Any:
    if isinstance(source, pyarrow.Table | pyarrow.RecordBatch):
        columns = [_from_pyarrow(pyarrow, column, rows) for column in source.columns]
        return type(source).from_arrays(columns, schema=source.schema)
    if isinstance(source, pyarrow.ChunkedArray):
        return _from_chunks(pyarrow, source, rows)
    # Its take() has no kernel for these two kinds of type.
    kind, compute = source.type, importlib.import_module("pyarrow.compute")
    if pyarrow.types.is_run_end_encoded(kind):
        taken = _from_pyarrow(pyarrow, compute.run_end_decode(source), rows)
        return compute.run_end_encode(taken, run_end_type=kind.run_end_type)
    if str(kind) in ("string_view", "binary_view"):
        plain = pyarrow.type_for_alias("large_" + str(kind).removesuffix("_view"))
        return _from_pyarrow(pyarrow, source.cast(plain), rows).cast(kind)
    return source.take(pyarrow.array(rows, mask=rows < 0))


def _from_chunks(pyarrow: Any, source: Any, rows: Numbers) -> Any:
    """Its own take() would first copy all the chunks into one."""
    chunks = [chunk for chunk in source.chunks if len(chunk)] or [pyarrow.nulls(0, source.type)]
    ends = np.cumsum([len(chunk) for chunk in chunks])
    owners = np.searchsorted(ends, rows, side="right")
    order = None if (np.diff(owners) >= 0).all() else np.argsort(owners, kind="stable")
    if order is not None:
        rows, owners = rows[order], owners[order]
    shares = np.split(rows, np.searchsorted(owners, range(1, len(chunks))))
    taken = [
        _from_pyarrow(pyarrow, chunk, share - (end - len(chunk)))
        for chunk, end, share in zip(chunks, ends, shares, strict=True)
        if len(share)
    ]
    if order is not None:
        taken = [_from_pyarrow(pyarrow, pyarrow.concat_arrays(taken), np.argsort(order))]
    return pyarrow.chunked_array(taken, source.type)


def as_numpy(column: Column, rows: Numbers, fill: Any = 0) -> Any:
    """Of any but strings. Numbers are masked where they are null, and are `fill` for a negative
    row."""
    first = column.pieces[0].contents
    taken = np.full((len(rows), *column.axes), fill, first.dtype.newbyteorder("="))
    nulls, order = np.zeros(len(rows), bool), np.argsort(rows) if len(column.pieces) > 1 else None
    start = 0
    for length, numbers, absences in column.pieces:
        places: Any = np.flatnonzero(rows >= 0) if order is None else None
        if order is not None:
            places = order[slice(*np.searchsorted(rows, (start, start + length), sorter=order))]
        taken[places] = numbers[rows[places] - start]
        nulls[places] = False if absences is None else absences[rows[places] - start]
        start += length
    if column.meaning == _column.DECIMALS:
        return _decimals(column, taken, nulls | (rows < 0))
    unit = next((unit for unit, seconds in SECONDS_IN.items() if seconds == column.tick), None)
    if column.meaning in _column.TIMES:
        kind = "M" if column.meaning in (_column.DATES, _column.INSTANTS) else "m"
        times = taken.astype(np.int64).view(f"{kind}8[{unit}]")
        times[nulls | (rows < 0)] = None
        return times
    taken[nulls] = 0
    # As for plain keys, a zero has no sign and a bool is 0 or 1.
    taken[rows >= 0] += taken.dtype.type(0)
    return np.ma.MaskedArray(taken, nulls) if nulls.any() else taken


def _decimals(column: Column, words: Numbers, nulls: Numbers) -> Numbers:
    exponent = len(str(column.tick.numerator)) - len(str(column.tick.denominator))
    integers = (int.from_bytes(row.tobytes(), "little", signed=True) for row in words)
    decimals = np.array([decimal.Decimal(f"{integer}e{exponent}") for integer in integers], object)
    decimals[nulls] = None
    return decimals
