"""The keys in chosen rows, in the form in which they came."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from cuhash._api._codes import Placed
from cuhash._api._lengths import checked_padding
from cuhash._api._strings import packed
from cuhash._interop import Buffers, View, _column, _taking
from cuhash._interop._column import Column, Numbers, StringViews
from cuhash._interop._keys import ON_THE_HOST, Part
from cuhash._interop._python_values import NUMBERS
from cuhash._ops.columns import _fields
from cuhash._ops.columns._fields import KeyColumn


def take(placed: Placed, rows: View, is_padded: bool = False, fill_value: Any = 0) -> Any:
    """`rows` are int64 on the device. A negative one gives `fill_value` in an array of numbers, and
    a null elsewhere. Results that are padded take no wait where they stay on the device."""
    buffers, keys, columns = placed.buffers, placed.keys, iter(placed.columns)
    if is_padded and not isinstance(fill_value, NUMBERS):
        raise TypeError(
            f"fill_value must be a number, not {fill_value!r:.40}: other keys are padded with nulls"
        )
    taker = _Taker(buffers, rows, is_padded, fill_value if is_padded else 0)
    taken = [
        taker.of_part(
            part, list(itertools.islice(columns, len(part.columns))), keys.members is None
        )
        for part in keys.parts
    ]
    return taken[0] if keys.members is None else dict(zip(keys.members, taken, strict=True))


class _Taker:
    def __init__(self, buffers: Buffers, rows: View, is_padded: bool, fill_value: Any) -> None:
        self._buffers, self._rows = buffers, rows
        self._is_padded, self._fill_value = is_padded, fill_value

    @functools.cached_property
    def _on_host(self) -> Numbers:
        return self._buffers.download(self._rows.address, self._rows.size, np.int64)

    def of_part(self, part: Part, placed: list[KeyColumn], is_alone: bool) -> Any:
        if isinstance(part.source, View):
            return self._of_an_array(part.source, part.axis, placed[0])
        if self._is_padded:
            numbers = [one.dtype for one in part.columns if one.meaning == _column.NUMBERS]
            for dtype in numbers if isinstance(part.source, np.ndarray) and not part.names else ():
                checked_padding(0, self._fill_value, dtype)
        if _stays_in_its_library(part, is_alone):
            own = _taking.take(part, self._on_host, self._fill_value if self._is_padded else None)
            if own is not None:
                return own
        taken = list(map(self._of_a_column, part.columns, placed))
        if part.names is None:
            return taken[0]
        return (
            dict(zip(part.names, taken, strict=True))
            if len(set(part.names)) == len(taken)
            else dict(enumerate(taken))
        )

    def _of_an_array(self, source: View, axis: int | None, placed: KeyColumn) -> Any:
        buffers, rows, shape = self._buffers, self._rows, (*source.shape,)
        before, after = ((), ()) if axis is None else (shape[:axis], shape[axis + 1 :])
        taken, address = buffers.new(source, (*before, rows.size, *after), source.dtype)
        _, fill = checked_padding(0, self._fill_value, source.dtype)
        job = (placed, rows.address, rows.size, math.prod(after), fill, address)
        _fields.take_numbers(buffers.loader, buffers.stream, *job)
        return taken

    def _of_a_column(self, column: Column, placed: KeyColumn) -> Any:
        if column.meaning != _column.STRINGS:
            checked_padding(0, self._fill_value, column.dtype)
            return _taking.as_numpy(column, self._on_host, self._fill_value)
        arrays = column.arrays
        like = arrays.offsets if isinstance(arrays, StringViews) else ON_THE_HOST
        return packed(self._buffers, column, placed, self._rows, like, self._is_padded)


def _stays_in_its_library(part: Part, is_alone: bool) -> bool:
    """A column of numbers comes back as NumPy's, as a plain one does, unless it is one of
    several."""
    column, *others = part.columns
    if column.meaning == _column.NUMBERS and not others and part.names is None:
        if isinstance(part.source, np.ndarray):
            is_flat = part.axis is None or part.source.ndim == 1
            return not (
                is_flat
                and (part.is_listed or (part.source.dtype == object and column.has_absences))
            )
        if is_alone:
            return False
    return _taking.has_own_library(part)
