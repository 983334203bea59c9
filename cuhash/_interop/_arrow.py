"""Reads the Arrow PyCapsule interface, with every value as it is stored. Types go by the format
strings of Arrow's C data interface."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import nanoarrow
import numpy as np

from cuhash._interop import _column
from cuhash._interop._column import Column, Numbers, Offsets, Piece, Views, either, if_any, piece_of
from cuhash._interop._refusals import Refusal

_NUMBERS = dict(zip("bcCsSiIlLefg", "?bBhHiIqQefd", strict=True))
_OFFSETS = {"u": "i4", "z": "i4", "U": "i8", "Z": "i8"}
_UNITS = {"D": "D", "s": "s", "m": "ms", "u": "us", "n": "ns"}
_TIMES = {
    "td": _column.DATES,
    "ts": _column.DATES,
    "tt": _column.TIMES_OF_DAY,
    "tD": _column.DURATIONS,
}
_NARROW_TIMES = ("tdD", "tts", "ttm")
_NULL, _STRUCT, _LIST, _RUNS = "n", "+s", "+w:", "+r"
_REFUSED = {"+s": "struct", "+m": "map", "+u": "union", "ti": "interval"}


class Batches:
    """All that a source holds, since a stream can be read only once. Nothing is handed back to
    nanoarrow, which crashes as it copies an array of views."""

    def __init__(self, source: Any) -> None:
        if hasattr(type(source), "__arrow_c_stream__"):
            stream = nanoarrow.c_array_stream(source)
            self.schema, self.arrays = stream.get_schema(), list(stream)
        else:
            self.arrays = [nanoarrow.c_array(source)]
            self.schema = self.arrays[0].schema

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        """It marks this as Arrow's for cuhash's own readers."""
        raise NotImplementedError


def of_strings(offsets: Numbers, data: Numbers, nulls: Numbers | None, is_binary: bool) -> Any:
    validity = None if nulls is None else np.packbits(~nulls, bitorder="little")
    buffers = [validity, np.ascontiguousarray(offsets, np.int64), np.ascontiguousarray(data)]
    kind = nanoarrow.large_binary() if is_binary else nanoarrow.large_string()
    return nanoarrow.c_array_from_buffers(kind, len(offsets) - 1, buffers)


def read(source: Any, role: str, chosen: Numbers | None) -> dict[Any, Column] | Column:
    """A frame's columns, each by its position and name, or the one that it is."""
    whole = source if isinstance(source, Batches) else Batches(source)
    schema = whole.schema
    if schema.format != _STRUCT:
        column = _described(schema, _column.title_of(role, schema.name))
        return _filled(column, schema, [(chunk, 0, chunk.length) for chunk in whole.arrays])
    fields = list(schema.children)
    columns = [_described(field, _column.title_of(role, field.name)) for field in fields]
    batches, rows = [batch for batch in whole.arrays if batch.length], 0
    for batch in batches:
        _column.refuse_nulls(_nulls(batch, 0, batch.length), role, chosen, rows)
        rows += batch.length
    return {
        (number, field.name): _filled(
            column, field, [(batch.child(number), batch.offset, batch.length) for batch in batches]
        )
        for number, (field, column) in enumerate(zip(fields, columns, strict=True))
    }


def _values_of(schema: Any) -> Any:
    """The schema of what an encoding or a list of fixed size holds, or None."""
    if schema.format == _RUNS or schema.format.startswith(_LIST):
        return schema.child(schema.n_children - 1)
    return schema.dictionary


def _described(schema: Any, title: str) -> Column:
    """With no rows yet."""
    kind, metadata = schema.format, dict(schema.metadata or {})
    if (values := _values_of(schema)) is not None:
        column = _described(values, title)
        if not kind.startswith(_LIST) or column.meaning == _column.NUMBERS:
            return column
    elif kind in _NUMBERS or kind == _NULL:
        name, details = (
            metadata.get(b"ARROW:extension:" + part, b"") for part in (b"name", b"metadata")
        )
        if name in (b"", b"arrow.bool8"):
            return Column(title, _column.NUMBERS)
        return Column(title, _column.EXTENSION + (name + details).decode(errors="replace"))
    elif kind in (*_OFFSETS, "vu", "vz") or kind.startswith("w:"):
        return Column(title, _column.STRINGS, is_binary=kind[-1] not in "uU")
    elif kind.startswith("d:"):
        return Column(title, _column.DECIMALS, tick=Fraction(10) ** -int(kind.split(",")[1]))
    elif kind[:2] in _TIMES:
        meaning = _column.INSTANTS if kind[4:] else _TIMES[kind[:2]]
        return Column(title, meaning, tick=_column.SECONDS_IN[_UNITS[kind[2]]])
    spelled = _REFUSED.get(kind[:2], "list" if kind[0] == "+" else kind.removeprefix("_pl"))
    raise Refusal(f"{title} is of the type {spelled}, which is no key: cast it, or split it up")


def _filled(column: Column, schema: Any, parts: list[tuple[Any, int, int]]) -> Column:
    """Each part is an array, its first row, and the number of rows."""
    pieces = [_decoded(column.meaning, schema, *part) for part in parts if part[2]]
    column = replace(column, pieces=pieces or [_decoded(column.meaning, schema, None, 0, 0)])
    if dict(schema.metadata or {}).get(b"ARROW:extension:name") == b"arrow.bool8":
        return column.mapped(lambda flags, _: (flags != 0).view(np.int8))
    return column


def _decoded(meaning: str, schema: Any, array: Any, first: int, length: int) -> Piece:
    if not length:
        return _empty(meaning, schema)
    kind, values = schema.format, _values_of(schema)
    if kind == _NULL:
        return piece_of(np.zeros(length, np.float32), np.ones(length, bool))
    start, nulls = array.offset + first, _nulls(array, first, length)
    if kind.startswith(_LIST):
        size = int(kind.removeprefix(_LIST))
        _, cells, inner = _decoded(meaning, values, array.child(0), start * size, length * size)
        inner = None if inner is None else np.asarray(inner.reshape(length, size).any(axis=1))
        return piece_of(cells.reshape(length, size, *cells.shape[1:]), either(nulls, inner))
    if kind == _RUNS:
        ends, source = array.children
        runs = _stored(schema.child(0).format, ends, ends.offset, ends.length)
        if (np.diff(runs) <= 0).any():
            raise ValueError("the ends of its runs descend")
        indices = np.searchsorted(runs, np.arange(start, start + length), side="right")
    elif values is not None:
        indices, source = _stored(kind, array, start, length), array.dictionary
    elif meaning == _column.STRINGS:
        return _strings(kind, array.view(), start, length, nulls)
    else:
        return Piece(length, _stored(kind, array, start, length), nulls)
    return _column.looked_up(
        _decoded(meaning, values, source, 0, source.length), meaning, indices, nulls
    )


def _empty(meaning: str, schema: Any) -> Piece:
    if meaning == _column.STRINGS:
        return piece_of(np.empty(0, "S1"))
    axes = []
    while (values := _values_of(schema)) is not None:
        axes += [int(schema.format.removeprefix(_LIST))] if schema.format.startswith(_LIST) else []
        schema = values
    numbers = _stored(schema.format, None, 0, 0)
    return piece_of(numbers.reshape(0, *axes, *numbers.shape[1:]))


def _strings(kind: str, view: Any, start: int, length: int, nulls: Numbers | None) -> Piece:
    _, first, *others = (np.frombuffer(buffer, np.uint8) for buffer in view.buffers)
    if kind in _OFFSETS:
        offsets = first.view(_OFFSETS[kind])[start : start + length + 1]
        return Piece(length, Offsets(offsets, others[0]), nulls)
    if kind[0] == "v":  # the last buffer has the others' sizes
        return Piece(length, Views(first[16 * start : 16 * (start + length)], others[:-1]), nulls)
    width = int(kind.removeprefix("w:"))
    return _column.fixed_bytes(first[width * start : width * (start + length)], length, nulls)


def _stored(kind: str, array: Any, start: int, length: int) -> Numbers:
    if kind.startswith("d:"):
        return _decimals(int([*kind.split(","), "128"][2]), array, start, length)
    data = array.view().buffer(1) if length else b""
    if kind == "b":
        return _bits(data, start, length)
    dtype = "f4" if kind == _NULL else _NUMBERS.get(kind, "i4" if kind in _NARROW_TIMES else "i8")
    return np.frombuffer(data, dtype)[start : start + length]


def _decimals(bits: int, array: Any, start: int, length: int) -> Numbers:
    """By address, since nanoarrow gives no buffer for those of 32 or 64 bits."""
    shape, dtype = (length, max(bits // 64, 1)), "<i4" if bits == 32 else "<i8"
    if not length:
        return np.empty(shape, np.int64)
    address = array.buffers[1] + start * bits // 8
    interface = {"version": 3, "data": (address, True), "shape": shape, "typestr": dtype}
    words = np.asarray(SimpleNamespace(__array_interface__=interface, array=array))
    return words.astype(np.int64, copy=False)


def _nulls(array: Any, first: int, length: int) -> Numbers | None:
    if not (array.null_count and array.n_buffers and array.buffers[0]):
        return None
    return if_any(~_bits(array.view().buffer(0), array.offset + first, length))


def _bits(bitmap: Any, start: int, length: int) -> Numbers:
    covering = np.frombuffer(bitmap, np.uint8)[start // 8 : (start + length + 7) // 8]
    return np.unpackbits(covering, bitorder="little")[start % 8 :][:length].view(bool)
