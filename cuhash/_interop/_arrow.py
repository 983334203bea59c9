"""Reads the Arrow PyCapsule interface into NumPy arrays, with every value as it is stored."""

from collections.abc import Iterator
from typing import Any

import nanoarrow
import numpy as np
from nanoarrow import Type

from cuhash._interop._column import Column, Numbers, refuse_nulls
from cuhash._interop._refusals import Refusal

_NUMBERS = {
    Type.BOOL: "bool",
    **{
        Type[name.upper()]: name
        for bits in (8, 16, 32, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
    Type.HALF_FLOAT: "float16",
    Type.FLOAT: "float32",
    Type.DOUBLE: "float64",
    # Only an empty one is read.
    Type.NULL: "float32",
}
_TIMES = {Type.DATE32: "int32"} | dict.fromkeys(
    (Type.TIMESTAMP, Type.DURATION, Type.TIME64), "int64"
)


def read(
    source: Any, role: str, counts_times: bool, chosen: Numbers | None
) -> list[Column] | Column:
    """A frame's columns, or the one that it is. A stream can be read only once.

    With `counts_times`, a frame's dates and times are the integers that they are stored as, if it
    has a column of numbers too.
    """
    stream = nanoarrow.c_array_stream(source)
    schema = nanoarrow.Schema(stream.get_schema())
    if schema.type != Type.STRUCT:
        _check_type(schema, role, schema.name)
        return _column(schema, [(chunk, 0, chunk.length) for chunk in stream], role, chosen)
    fields = schema.fields
    counts_times = counts_times and any(field.type in _NUMBERS for field in fields)
    for field in fields:
        if not (counts_times and field.type in _TIMES):
            _check_type(field, role, field.name)
    batches = [batch for batch in stream if batch.length]
    rows = 0
    for batch in batches:
        refuse_nulls(_nulls(batch, 0, batch.length), role, None, chosen, rows)
        rows += batch.length
    return [
        _column(field, [(b.child(number), b.offset, b.length) for b in batches], role, chosen)
        for number, field in enumerate(fields)
    ]


def _check_type(schema: Any, role: str, name: str) -> None:
    *_, innermost = _layers(schema)
    if innermost.type not in _NUMBERS:
        kind = innermost.extension.name if innermost.extension else innermost.type.name.lower()
        raise Refusal(
            f"{Column.title(role, name)} is of the type {kind}, and cuhash takes numbers: cast it, "
            "or number its values first"
        )


def _layers(schema: Any) -> Iterator[Any]:
    """The schema, and then that of each encoding's values."""
    yield schema
    if schema.type == Type.EXTENSION and schema.extension.storage.type in _NUMBERS:
        yield schema.extension.storage
    elif schema.type in (Type.DICTIONARY, Type.FIXED_SIZE_LIST):
        yield from _layers(schema.value_type)
    elif schema.type == Type.RUN_END_ENCODED:
        yield from _layers(schema.field(1))


def _column(
    schema: Any, pieces: list[tuple[Any, int, int]], role: str, chosen: Numbers | None
) -> Column:
    """Each piece is an array, its first row, and the number of rows."""
    chunks: list[Numbers] = []
    rows = 0
    for piece in pieces:
        if piece[2]:
            numbers, nulls = _decoded(schema, *piece)
            refuse_nulls(nulls, role, schema.name, chosen, rows)
            chunks.append(numbers)
            rows += len(numbers)
    numbers = chunks[0] if len(chunks) == 1 else np.concatenate([_empty(schema), *chunks])
    if schema.extension and schema.extension.name == "arrow.bool8":
        return Column(schema.name, (numbers != 0).view(np.int8))
    return Column(schema.name, numbers, _unit(schema))


def _unit(schema: Any) -> str | None:
    if schema.extension:
        return (
            f"{schema.extension.name}{(schema.extension.metadata or b'').decode(errors='replace')}"
        )
    if schema.type in _TIMES:
        return f"{schema.type.name}[{schema.unit.name if schema.unit else 'day'}]".lower()
    return None


def _empty(schema: Any) -> Numbers:
    layers = list(_layers(schema))
    axes = [layer.list_size for layer in layers if layer.type == Type.FIXED_SIZE_LIST]
    return np.empty((0, *axes), (_NUMBERS | _TIMES)[layers[-1].type])


def _decoded(schema: Any, array: Any, first: int, length: int) -> tuple[Numbers, Numbers | None]:
    """So many rows, and a mask of those that are null, if any may be."""
    if schema.type == Type.NULL:
        return np.zeros(length, _NUMBERS[Type.NULL]), np.ones(length, bool)
    if schema.type == Type.EXTENSION:
        schema = schema.extension.storage
    start, nulls = array.offset + first, _nulls(array, first, length)
    if schema.type == Type.FIXED_SIZE_LIST:
        size = schema.list_size
        cells, inner = _decoded(schema.value_type, array.child(0), start * size, length * size)
        inner = None if inner is None else np.asarray(inner.reshape(length, size).any(axis=1))
        return cells.reshape(length, size, *cells.shape[1:]), _either(nulls, inner)
    if schema.type == Type.RUN_END_ENCODED:
        ends, _ = _decoded(schema.field(0), array.child(0), 0, array.child(0).length)
        runs = np.searchsorted(ends, np.arange(start, start + length), side="right")
        return _looked_up(schema.field(1), array.child(1), runs, None)
    if schema.type == Type.DICTIONARY:
        codes = _stored(schema.index_type, array, start, length)
        return _looked_up(schema.value_type, array.dictionary, codes, nulls)
    return _stored(schema, array, start, length), nulls


def _looked_up(
    schema: Any, values: Any, codes: Numbers, nulls: Numbers | None
) -> tuple[Numbers, Numbers | None]:
    if nulls is not None and nulls.all():
        empty = _empty(schema)
        return np.zeros((len(codes), *empty.shape[1:]), empty.dtype), nulls
    if nulls is not None and nulls.any():  # their codes mean nothing
        codes = np.where(nulls, 0, codes)
    if len(codes) and not 0 <= codes.min() <= codes.max() < values.length:
        raise ValueError(f"an index lies outside the {values.length:,} values that it encodes")
    numbers, inner = _decoded(schema, values, 0, values.length)
    return numbers[codes], _either(nulls, None if inner is None else inner[codes])


def _stored(schema: Any, array: Any, start: int, length: int) -> Numbers:
    data = array.view().buffer(1)
    if schema.type == Type.BOOL:
        return _bits(data, start, length)
    return np.frombuffer(data, (_NUMBERS | _TIMES)[schema.type])[start : start + length]


def _nulls(array: Any, first: int, length: int) -> Numbers | None:
    if not (array.null_count and array.n_buffers and array.buffers[0]):
        return None
    return ~_bits(array.view().buffer(0), array.offset + first, length)


def _bits(bitmap: Any, start: int, length: int) -> Numbers:
    covering = np.frombuffer(bitmap, np.uint8)[start // 8 : (start + length + 7) // 8]
    return np.unpackbits(covering, bitorder="little")[start % 8 :][:length].view(bool)


def _either(one: Numbers | None, other: Numbers | None) -> Numbers | None:
    return other if one is None else one if other is None else one | other
