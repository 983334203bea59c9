"""Puts columns on a call's device. The buffers of strings go there as they are."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cuhash._core._dtypes import BOOL, INT64, OF_ARRAY, UINT8, DType
from cuhash._interop import _column
from cuhash._interop._buffers import Buffers
from cuhash._interop._column import Column, Encoded, Numbers, Offsets, Piece, StringViews, Views
from cuhash._interop._libraries import NUMPY
from cuhash._interop._view import View
from cuhash._jit._modules import STRINGS
from cuhash._ops.columns import _fields, _strings
from cuhash._ops.columns._fields import KeyColumn, KeyRows, Reading
from cuhash._runtime import Arguments

_BLOCK_ALIGNMENT = 16


def place(buffers: Buffers, column: Column, where: int = 0) -> KeyColumn:
    """Only a row that the mask at `where` chooses can be refused."""
    if column.why_unfit:
        raise ValueError(column.why_unfit)
    if column.meaning != _column.STRINGS:
        numbers = numbers_of(buffers, column)
        return of_numbers(
            buffers, column, buffers.read(numbers, held_as(numbers.dtype)), numbers.dtype
        )
    if isinstance(column.arrays, StringViews):
        offsets, data, nulls = column.arrays
        return KeyColumn(
            buffers.read(data, data.dtype),
            data.nbytes,
            buffers.read(offsets, offsets.dtype),
            offsets.dtype.width,
            nulls=buffers.read(nulls, BOOL) if nulls else 0,
        )
    buffers.refuse_capture()
    placed = _Arena(buffers, column.pieces).locate_all()
    check_strings(buffers, placed, column, where)
    return placed


def describe(buffers: Buffers, columns: Sequence[KeyColumn]) -> KeyRows:
    workspace = buffers.scratch(len(columns) * _fields.DESCRIPTION_BYTES)
    return _fields.describe(buffers.loader, buffers.stream, workspace, columns)


def held_as(dtype: DType) -> DType:
    """A bool may be any byte, and the cast makes it 0 or 1."""
    return UINT8 if dtype is BOOL else dtype


def numbers_of(buffers: Buffers, column: Column) -> View:
    """One array for Buffers.read(), whatever its nulls hold."""
    if isinstance(column.arrays, View):
        return column.arrays
    chunks = [piece.contents for piece in column.pieces]
    if len(chunks) == 1:
        buffers.held += (chunks[0],)
        return NUMPY.view(chunks[0])
    numbers = buffers.scratch_array((column.rows, *column.axes), OF_ARRAY[chunks[0].dtype])
    starts = itertools.accumulate((chunk.nbytes for chunk in chunks), initial=numbers.address)
    _upload(buffers, list(zip(starts, chunks, strict=False)))
    return numbers


def nulls_of(buffers: Buffers, column: Column) -> int:
    """The address of a boolean for each row of numbers, or 0."""
    if not column.has_absences:
        return 0
    nulls = buffers.scratch(column.rows)
    buffers.stream.zero(nulls, column.rows)
    starts = itertools.accumulate((piece.rows for piece in column.pieces), initial=nulls)
    masks = zip(starts, (piece.absences for piece in column.pieces), strict=False)
    _upload(buffers, [(start, mask) for start, mask in masks if mask is not None])
    return nulls


def of_numbers(buffers: Buffers, column: Column, address: int, dtype: DType) -> KeyColumn:
    """For its numbers, packed there in that dtype."""
    step = math.prod(column.axes) * dtype.width
    return KeyColumn(
        address,
        step * column.rows,
        step=step,
        nulls=nulls_of(buffers, column),
        reading=Reading.LONG_INTEGER if column.meaning == _column.DECIMALS else Reading.NUMBERS,
        dtype=dtype.code,
    )


def _upload(buffers: Buffers, arrays: list[tuple[int, Numbers]]) -> None:
    buffers.wait_for_unseen_work()
    buffers.stream.upload_all([(target, np.ascontiguousarray(array)) for target, array in arrays])


def check_strings(buffers: Buffers, placed: KeyColumn, column: Column, where: int) -> None:
    fault_at = buffers.scratch(INT64.width)
    _strings.check(buffers.loader, buffers.stream, placed, column.rows, where, fault_at)
    if (fault := int(buffers.download(fault_at, 1, np.int64)[0])) != _strings.NO_FAULT:
        raise string_fault(column.title, *divmod(fault, 4))


def string_fault(title: str, row: int, cause: int) -> Exception:
    if cause == _strings.BAD_INDEX:
        return TypeError(_column.bad_index(title, row))
    if cause == _strings.TOO_LONG:
        return ValueError(
            f"row {row:,} of {title} is too long: a string may have at most "
            f"{_fields.LONGEST_FIELD:,} bytes"
        )
    return ValueError(
        f"in row {row:,} of {title} the offsets descend, or lie outside the data: each must be "
        "from the one before it up to the data's length"
    )


def _blocks_in(piece: Piece) -> Iterator[Numbers]:
    """What has to be on the device."""
    contents = piece.contents
    if isinstance(contents, Offsets):
        yield from (contents.offsets, contents.data[_span(contents)])
    elif isinstance(contents, Views):
        yield from (contents.views, *contents.buffers)
    else:
        yield contents.indices if isinstance(contents, Encoded) else contents
    if piece.absences is not None:
        yield piece.absences
    if isinstance(contents, Encoded):
        yield from _blocks_in(contents.values)


def _span(strings: Offsets) -> slice:
    first, last = (min(max(int(strings.offsets[end]), 0), len(strings.data)) for end in (0, -1))
    return slice(first, max(first, last))


def _identity(block: Numbers) -> tuple[int, int]:
    return block.ctypes.data, block.nbytes


class _Arena:
    """All the buffers of a column in one piece of memory. Chunks often share a dictionary or a
    buffer, which is there once."""

    def __init__(self, buffers: Buffers, pieces: Sequence[Piece]) -> None:
        self._buffers, self._pieces = buffers, pieces
        blocks = {_identity(block): block for piece in pieces for block in _blocks_in(piece)}
        sizes = (nbytes + -nbytes % _BLOCK_ALIGNMENT for _, nbytes in blocks)
        *places, self._nbytes = itertools.accumulate(sizes, initial=0)
        self._places = dict(zip(blocks, places, strict=True))
        self._data = buffers.scratch(self._nbytes)
        self._dictionaries: dict[Any, int] = {}
        # Kernels load whole words, and so the gaps too.
        buffers.stream.zero(self._data, self._nbytes)
        _upload(buffers, [(self._address(block), block) for block in blocks.values()])

    def _place(self, block: Numbers) -> int:
        return self._places[_identity(block)]

    def _address(self, block: Numbers) -> int:
        return self._data + self._place(block)

    def locate_all(self) -> KeyColumn:
        return KeyColumn(self._data, self._nbytes, self._locate(self._pieces), step=2)

    def _locate(self, pieces: Sequence[Piece]) -> int:
        buffers = self._buffers
        start = bounds = buffers.scratch(_strings.PAIR_BYTES * sum(piece.rows for piece in pieces))
        for rows, contents, absences in pieces:
            located = _strings.Located(
                bounds, rows, 0 if absences is None else self._address(absences)
            )
            buffers.loader(STRINGS).launch(
                buffers.stream, rows, self._launch_for(contents, located)
            )
            bounds += _strings.PAIR_BYTES * rows
        return start

    def _launch_for(self, contents: Any, located: _strings.Located) -> Arguments:
        if isinstance(contents, Offsets):
            span = _span(contents)
            return _strings.locate_by_offsets(
                located=located,
                offsets=self._address(contents.offsets),
                width=contents.offsets.itemsize,
                first=span.start,
                last=span.stop,
                place=self._place(contents.data[span]),
            )
        if isinstance(contents, Views):
            spans = [(self._place(one), self._place(one) + one.nbytes) for one in contents.buffers]
            table = self._buffers.scratch(_strings.PAIR_BYTES * len(spans))
            _upload(self._buffers, [(table, np.array(spans, np.int64))])
            place = self._place(contents.views)
            return _strings.locate_by_views(
                located=located,
                data=self._data,
                place=place,
                buffers=table,
                buffer_count=len(spans),
            )
        if isinstance(contents, Encoded):
            indices, values = contents
            name = tuple(map(_identity, _blocks_in(values)))
            if name not in self._dictionaries:
                self._dictionaries[name] = self._locate([values])
            return _strings.locate_by_indices(
                located=located,
                indices=self._address(indices),
                dtype=OF_ARRAY[indices.dtype].code,
                values=self._dictionaries[name],
                value_count=values.rows,
            )
        return _strings.locate_in_cells(
            located=located,
            data=self._data,
            place=self._place(contents),
            width=contents.itemsize,
            is_utf32=contents.dtype.kind == "U",
        )
