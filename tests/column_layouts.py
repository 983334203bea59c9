"""Every kind of key, in every library and layout, and what Python makes of the same keys."""

import datetime
import importlib.util
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import cuhash

pa, pc = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.compute")
pl = importlib.import_module("polars") if importlib.util.find_spec("polars") else None

B = 2**60
NAN = float("nan")
_LONG = "x" * 700
_NOON = datetime.datetime(2021, 3, 4, 12)
_TIMES = [_NOON + datetime.timedelta(microseconds=n) for n in (0, 1, -(10**16), 10**6)]

_STRINGS = ["", "a", "a\0b", "ab", "é", "z", "\U0001f600", "12345678", "123456789", "123456789abc"]
_STRINGS += ["123456789abcd", _LONG, _LONG + "a", _LONG + "b", "y" + _LONG, "xx" * 9 + "w" + _LONG]
_DAYS = [(1970, 1, 1), (1969, 12, 31), (2030, 5, 6)]
_CENTS = ["0.00", "-0.01", "0.01", f"{2**64}.00", f"-{2**64}.01"]
# Each has its Arrow type, and values that are easily confused.
KINDS = {
    "string": (pa.string(), _STRINGS),
    "binary": (pa.binary(), [b"", b"\0a", b"\xff", b"\x7f", b"a" * 16, b"a" * 15 + b"\x80"]),
    "int64": (pa.int64(), [0, -1, B + 1, B + 2, -(2**63), 2**63 - 1]),
    "uint8": (pa.uint8(), [0, 1, 128, 255]),
    "bool": (pa.bool_(), [False, True]),
    "float32": (pa.float32(), [0.0, -1.5, 1.5, float("inf"), NAN]),
    "date": (pa.date32(), [datetime.date(*day) for day in _DAYS]),
    "timestamp": (pa.timestamp("us"), _TIMES),
    "zoned": (
        pa.timestamp("us", "Asia/Tokyo"),
        [one.replace(tzinfo=datetime.UTC) for one in _TIMES[::3]],
    ),
    "duration": (
        pa.duration("ms"),
        [datetime.timedelta(milliseconds=n) for n in (0, -1, 1, 10**10)],
    ),
    "time": (pa.time64("ns"), [datetime.time(0), datetime.time(23, 59, 59, 1)]),
    "decimal": (pa.decimal128(38, 2), list(map(Decimal, _CENTS))),
}
_NULLABLE = {"int64": "Int64", "uint8": "UInt8", "bool": "boolean"}
_IN_NUMPY = {
    "string": "U",
    "binary": "S",
    "date": "M8[D]",
    "timestamp": "M8[us]",
    "duration": "m8[ms]",
}


class OnlyArrow:
    """It has nothing else to be read by, and can be read once."""

    def __init__(self, column):
        self._columns = [column]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._columns.pop().__arrow_c_stream__(requested_schema)


def drawn(draw, kind, rows):
    pool = draw.sample(KINDS[kind][1], draw.randint(1, len(KINDS[kind][1])))
    return draw.choices(pool + [None] * draw.randint(0, 1), k=rows)


def layouts(values, kind, device="cpu"):
    """One logical column, by name. Each is made when it is called. None stands for a null."""
    whole, cut = pa.array(values, KINDS[kind][0]), len(values) // 3
    padded = pa.concat_arrays(
        [pa.array([KINDS[kind][1][1], None, None], whole.type), whole, whole[:2]]
    )
    inner = np.s_[3 : 3 + len(values)]
    chunks = pa.chunked_array([whole[:cut], whole[:0], padded[inner][cut:]])
    encoded = pa.chunked_array([chunk.dictionary_encode() for chunk in chunks.chunks])
    shared = padded.dictionary_encode("encode")[inner]
    found = {
        "Arrow": lambda: whole,
        "Arrow, sliced": lambda: padded[inner],
        "Arrow, chunked": lambda: chunks,
        "Arrow, a dictionary for each chunk": lambda: encoded,
        "Arrow, one dictionary with a null": lambda: pa.chunked_array([shared[:cut], shared[cut:]]),
        "Arrow, runs": lambda: pc.run_end_encode(padded)[inner],
        "only the interface": lambda: OnlyArrow(chunks),
        "pandas, on Arrow": lambda: pd.Series(pd.arrays.ArrowExtensionArray(chunks)),
    }
    has_null, objects = None in values, np.array([*values, None], object)[:-1]
    if any(value is not None for value in values):
        found |= {"a list": lambda: values, "NumPy objects": lambda: objects}
        found["pandas objects"] = lambda: pd.Series(
            objects, dtype=object, index=-np.arange(len(values))
        )
    if kind in ("string", "binary"):
        large, view = (pa.type_for_alias(name) for name in (f"large_{kind}", f"{kind}_view"))
        found["Arrow, large"] = lambda: padded.cast(large)[inner]
        found["Arrow, views"] = lambda: pa.concat_arrays([padded.cast(view)] * 2)[inner]
        found["only the interface, views"] = lambda: OnlyArrow(chunks.cast(view))
        found["Strings"] = lambda: cuhash.Strings.from_column(whole, device)
    if kind == "string":
        found["pandas str"] = lambda: pd.Series(values, dtype="string[python]")
        found["pandas str, on Arrow"] = lambda: pd.Series(values, dtype="string[pyarrow]").array
        if hasattr(np.dtypes, "StringDType"):
            found["StringDType"] = lambda: np.array(values, np.dtypes.StringDType(na_object=None))
    if kind in _NULLABLE:
        found["pandas"] = lambda: pd.Series(values, dtype=_NULLABLE[kind])
    if kind in ("timestamp", "zoned", "duration"):
        found["pandas"] = lambda: pd.Index(whole.to_pandas())
    if "pandas" in found or kind == "string":
        found["pandas, categorical"] = lambda: found.get(
            "pandas", found.get("pandas str")
        )().astype("category")
    if kind in (*_NULLABLE, "float32"):
        numbers = np.array([1 if value is None else value for value in values], kind)
        found["masked"] = lambda: np.ma.array(numbers, mask=[value is None for value in values])
    if kind in _IN_NUMPY and not (has_null and kind in ("string", "binary")):
        found["NumPy"] = lambda: np.array(values[::-1], _IN_NUMPY[kind])[::-1]
    if pl:
        found["polars"] = lambda: pl.Series(padded)[inner]
        found["polars, chunked"] = lambda: pl.concat(
            list(map(pl.Series, chunks.chunks)), rechunk=False
        )
        if kind == "string":
            found["polars, categorical"] = lambda: pl.Series(whole).cast(pl.Categorical)
    return found


def any_layout(draw, values, kind, device="cpu"):
    return draw.choice(list(layouts(values, kind, device).values()))()


def any_table(draw, columns, kinds, device="cpu"):
    """The same for several columns, by name."""
    table = pa.table({name: pa.array(columns[name], KINDS[kinds[name]][0]) for name in columns})
    chunked = pa.concat_tables([table[:1], table[1:]])
    makers = [
        lambda: {name: any_layout(draw, columns[name], kinds[name], device) for name in columns},
        lambda: chunked,
        lambda: chunked.to_reader(),
        lambda: table.to_struct_array(),
        lambda: OnlyArrow(chunked),
        lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
        *([lambda: pl.DataFrame(table)] if pl else []),
    ]
    return draw.choice(makers)()


def as_key(value):
    """What Python compares and sorts as cuhash is to."""
    if isinstance(value, tuple):
        return tuple(map(as_key, value))
    if value is None or value is pd.NA or value is pd.NaT:
        return (2,)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    return (1,) if value != value else (0, value.encode() if isinstance(value, str) else value)


def listed(keys):
    """A result's keys, as as_key() gives them. Those of several columns are tuples."""
    return list(map(as_key, _values(keys)))


def _values(keys):
    if isinstance(keys, pd.DataFrame | dict):
        return list(zip(*(_values(keys[name]) for name in keys), strict=True))
    if pl and isinstance(keys, pl.DataFrame):
        return _values(keys.to_arrow())
    if isinstance(keys, pa.Table | pa.Array | pa.ChunkedArray):
        return [tuple(one.values()) if isinstance(one, dict) else one for one in keys.to_pylist()]
    if isinstance(keys, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        is_object = keys.dtype == object or keys.dtype.kind == "f"
        nulls = [False] * len(keys) if is_object else pd.isna(keys)
        return [None if is_null else one for one, is_null in zip(keys, nulls, strict=True)]
    if isinstance(keys, np.ndarray) and keys.dtype == "m8[ns]":
        keys = keys.astype("m8[us]")
    return keys.tolist() if hasattr(keys, "tolist") else list(keys)


def groups_of(keys, where=None, order="first"):
    """Each key's rows."""
    groups = {}
    for row, key in enumerate(map(as_key, keys)):
        if where is None or where[row]:
            groups.setdefault(key, []).append(row)
    return dict(sorted(groups.items())) if order == "sorted" else groups


def holds_null(key):
    return None in key if isinstance(key, tuple) else key is None


def pairs_of(left, right, how, nulls_equal=True):
    rows = groups_of(right, [nulls_equal or not holds_null(key) for key in right])
    matches = [rows.get(as_key(key), []) for key in left]
    if how in ("semi", "anti"):
        return [
            (n, [*found, -1][0])
            for n, found in enumerate(matches)
            if bool(found) == (how == "semi")
        ]
    pairs = [(n, row) for n, found in enumerate(matches) for row in found]
    unmatched = sorted(set(range(len(right))) - {row for _, row in pairs})
    pairs += [(n, -1) for n, found in enumerate(matches) if not found and how in ("left", "outer")]
    return sorted(pairs + [(-1, row) for row in unmatched if how in ("right", "outer")])
