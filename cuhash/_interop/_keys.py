"""Keys that are no plain numbers: strings, nulls, times, decimals, wide rows and several
columns."""

import copy
import math
from collections.abc import Mapping, MappingView, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, INT32, INT64, OF_ARRAY, UINT8
from cuhash._interop import _column, _frames, _objects
from cuhash._interop._column import Column, Numbers, StringArrays, StringViews
from cuhash._interop._libraries import NUMPY
from cuhash._interop._masks import as_mask, masked
from cuhash._interop._reading import as_array, as_objects, is_array
from cuhash._interop._refusals import reading
from cuhash._interop._view import Shape, View, unless_c_order
from cuhash._ops.columns._fields import LONGEST_FIELD
from cuhash._runtime import HOST

_MOST_COLUMNS = 4096
ON_THE_HOST = NUMPY.view(np.empty(0))


class Part(NamedTuple):
    """An argument, or a member of a dict. Its rows lie along `axis`, or with none are its
    elements."""

    source: Any
    columns: list[Column]
    shape: Shape
    axis: int | None = None
    # Of a frame's columns.
    names: list[Any] | None = None
    # The source is an array of what was in a list.
    is_listed: bool = False


@dataclass
class Keys:
    """`like` stands for the rows: it has their shape and mask, and the library of the results."""

    parts: list[Part]
    like: View
    # Of a dict's members.
    members: list[Any] | None = None

    @property
    def columns(self) -> list[Column]:
        return [column for part in self.parts for column in part.columns]

    @property
    def views(self) -> tuple[View, ...]:
        """A call's operands."""
        found = [self.like]
        for column in self.columns:
            arrays = column.arrays
            found += filter(None, arrays if isinstance(arrays, StringViews) else [arrays])
        return tuple(found)


def read_keys(source: Any, role: str, axis: Any = None, where: Any = None) -> Keys:
    mask = None if where is None else as_mask(where)
    chosen = mask.as_numpy() != 0 if mask and mask.ordinal == HOST and mask.shape else None
    axis = None if axis is None else _arguments.integer("axis", axis)
    if isinstance(source, Mapping):
        keys = _of_members(source, role, axis, chosen)
    else:
        part = _part(source, role, axis, chosen)
        keys = Keys([part], _like([part]))
        keys.like.is_unordered = _is_unordered(source)
    if not keys.columns:
        raise ValueError(f"{role} has no columns: pass at least one")
    _refuse_too_many(len(keys.columns), role)
    if mask:
        masked(keys.like, mask)
    return keys


def _of_members(
    source: Mapping[Any, Any], role: str, axis: int | None, chosen: Numbers | None
) -> Keys:
    _refuse_other_axes(axis, role)
    parts: list[Part] = []
    for name, member in source.items():
        title = _column.title_of(role, name)
        if (
            isinstance(member, Mapping | str | bytes)
            or _is_unordered(member)
            or np.isscalar(member)
        ):
            raise TypeError(
                f"{title} must be an array, a column or a list, not a {type(member).__name__}"
            )
        parts.append(_part(member, title, 0, chosen))
        if parts[-1].shape != parts[0].shape:
            raise ValueError(
                f"{title} has {parts[-1].shape[0]:,} rows, and the first has "
                f"{parts[0].shape[0]:,}: all columns need the same length"
            )
    return Keys(parts, _like(parts), list(source))


def _refuse_too_many(columns: int, role: str) -> None:
    if columns > _MOST_COLUMNS:
        raise ValueError(
            f"a key of {role} has {columns:,} columns, and only one of plain numbers in an array "
            f"may have more than {_MOST_COLUMNS:,}"
        )


def _is_unordered(source: Any) -> bool:
    return isinstance(source, Set) and not isinstance(source, MappingView)


def _like(parts: list[Part]) -> View:
    """The first array on a GPU, else the first column's."""
    arrays = [column.arrays for part in parts for column in part.columns]
    views = [one.offsets if isinstance(one, StringViews) else one or ON_THE_HOST for one in arrays]
    like = copy.copy(min(views, key=lambda view: view.ordinal == HOST, default=ON_THE_HOST))
    like.row_shape = parts[0].shape if parts else (0,)
    like.rows = math.prod(like.row_shape)
    return like


def _part(source: Any, role: str, axis: int | None, chosen: Numbers | None) -> Part:
    if isinstance(source, StringArrays):
        _refuse_other_axes(axis, role)
        column = Column(
            role, _column.STRINGS, arrays=string_views(source), is_binary=source.is_binary
        )
        return Part(source, [column], (column.rows,))
    if _frames.is_frame_or_column(source):
        return _of_a_frame(_frames.replayable(source, role), role, axis, chosen)
    if isinstance(source, np.ndarray) and not _objects.is_plain(source):
        return _of_numpy(source, role, axis, chosen)
    if is_array(source):
        return _of_an_array(as_array(source, None, role), role, axis)
    items = as_objects(source, role)
    return _of_numpy(items, role, axis, chosen, is_list=True)


def _of_a_frame(source: Any, role: str, axis: int | None, chosen: Numbers | None) -> Part:
    found = _frames.read(source, role, chosen)
    columns = [found] if isinstance(found, Column) else list(found.values())
    lists = [one for one in columns if one.meaning == _column.NUMBERS and one.axes]
    # Only an array of plain numbers has more axes than that of its rows.
    if (lists and isinstance(found, Column)) or (
        axis not in (None, 0) and not isinstance(found, Column)
    ):
        return _of_an_array(as_array(source, None, role), role, axis)
    _refuse_other_axes(axis, role)
    with reading(source, role):
        for column in lists:
            column.refuse_nulls(chosen)
    names = None if isinstance(found, Column) else [name for _, name in found]
    return Part(source, columns, (columns[0].rows if columns else 0,), names=names)


def _of_numpy(
    array: Numbers, role: str, axis: int | None, chosen: Numbers | None, is_list: bool = False
) -> Part:
    """Each field, and each place in a row, is a column."""
    if axis is None:
        shape, rows = array.shape, np.ravel(array)[:, None]
    else:
        axis = checked_axis(axis, array.shape, role)
        moved = array.transpose(axis, *(n for n in range(array.ndim) if n != axis))
        shape, rows = moved.shape[:1], moved.reshape(len(moved), math.prod(moved.shape[1:]))
    _refuse_too_many(rows.shape[1], role)
    with reading(array, role):
        columns = [
            _objects.from_numpy(field, role, chosen, is_list=is_list)
            for column in rows.T
            for field in _fields(column)
        ]
    return Part(array, columns, shape, axis, list(array.dtype.names or ()) or None, is_list)


def _fields(column: Numbers) -> list[Numbers]:
    if column.ndim > 1:
        return [field for inner in np.moveaxis(column, 1, 0) for field in _fields(inner)]
    names = column.dtype.names
    return [field for name in names for field in _fields(column[name])] if names else [column]


def _of_an_array(view: View, role: str, axis: int | None) -> Part:
    rows, shape = copy.copy(view), (*view.shape,)
    rows.where = None
    if axis is not None and (axis := checked_axis(axis, shape, role)):
        width = view.dtype.width
        strides = view.strides or [width * math.prod(shape[n + 1 :]) for n in range(len(shape))]
        order = (axis, *(n for n in range(len(shape)) if n != axis))
        rows.shape = tuple(shape[n] for n in order)
        rows.strides = unless_c_order(rows.shape, tuple(strides[n] for n in order), width)
        rows.packed_on = None
    row_shape = shape if axis is None else (shape[axis],)
    rows.row_shape, rows.rows = row_shape, math.prod(row_shape)
    if rows.nbytes > LONGEST_FIELD * rows.rows:
        raise ValueError(f"a row of {role} may have at most {LONGEST_FIELD:,} bytes")
    return Part(view, [Column(role, _column.NUMBERS, arrays=rows)], row_shape, axis)


def checked_axis(axis: int, shape: Shape, role: str) -> int:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"{role} has shape {tuple(shape)}, and so no axis {axis}")
    return axis % len(shape)


def _refuse_other_axes(axis: int | None, role: str) -> None:
    if axis not in (None, 0, -1):
        raise ValueError(f"the keys of {role} are its rows, so axis must be 0 or None, not {axis}")


def string_views(strings: StringArrays) -> StringViews:
    offsets, data = (
        as_array(strings.offsets, INT64, "offsets"),
        as_array(strings.data, UINT8, "data"),
    )
    nulls = None if strings.nulls is None else as_array(strings.nulls, BOOL, "nulls")
    for role, view, dtypes in (
        ("offsets", offsets, (INT32, INT64)),
        ("data", data, (UINT8, OF_ARRAY["int8"])),
        ("nulls", nulls, (BOOL,)),
    ):
        if view and view.dtype not in dtypes:
            raise TypeError(f"{role} must be {' or '.join(map(str, dtypes))}, not {view.dtype}")
        if view and len(view.shape) != 1:
            raise ValueError(f"{role} must have one axis, not the shape {tuple(view.shape)}")
    if not offsets.size or (nulls and nulls.size != offsets.size - 1):
        raise ValueError(
            "offsets needs one entry more than there are strings, and nulls one for each"
        )
    return StringViews(offsets, data, nulls)
