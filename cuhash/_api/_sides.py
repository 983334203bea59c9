"""The two sides of isin and join, as keys of one dtype that are equal where their values are.

Mostly some dtype holds every value of both. Where none does, one side is cast to the other's, and
a number that has no equal there becomes a `misfit`: a value that the cast side cannot otherwise
have. The other side's own keys of that value become a `spare` one of the same kind, so that a
misfit matches nothing. Results are only masks and positions, so neither is ever seen.
"""

import contextlib
import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cuhash._api._functions import axes_of_key
from cuhash._core._dtypes import FLOAT64, INT64, KEY_DTYPES, UINT64, DType
from cuhash._interop import (
    Buffers,
    Keys,
    Shape,
    View,
    _placing,
    as_array,
    as_mask,
    as_objects,
    is_array,
    keys_in,
    library_of_type,
    masked,
    read_keys,
    replayable,
    without_skipped,
)
from cuhash._interop._column import STRINGS, Column
from cuhash._interop._meeting import meet
from cuhash._keys import KeyType, key_type
from cuhash._ops import _convert
from cuhash._ops._row_table import Batch
from cuhash._ops.columns._fields import KeyColumn, KeyRows


class StandIns(NamedTuple):
    """The bits of two values of `dtype`, as kernel arguments."""

    dtype: DType
    misfit: int
    spare: int


# A float64 has neither of the two highest 64-bit integers, and an int64 neither of uint64's.
_HIGHEST = {INT64: StandIns(INT64, 2**63 - 1, 2**63 - 2), UINT64: StandIns(UINT64, -1, -2)}


class Sides(NamedTuple):
    """The stand-ins of a side are None if a plain cast makes its keys."""

    key: KeyType
    first: View
    second: View
    first_stand_ins: StandIns | None = None
    second_stand_ins: StandIns | None = None

    def read(self, buffers: Buffers) -> tuple[Batch, Batch]:
        key, first, second, first_stand_ins, second_stand_ins = self
        return (
            _read(buffers, key, first, first_stand_ins),
            _read(buffers, key, second, second_stand_ins),
        )


def _read(buffers: Buffers, key: KeyType, view: View, stand_ins: StandIns | None) -> Batch:
    if stand_ins is None:
        return buffers.read_batch(view, key.dtype)
    (dtype, misfit, spare), held = stand_ins, _widest(view.dtype, stand_ins.dtype)
    source, keys = buffers.read(view, held), buffers.scratch(view.size * dtype.width)
    _convert.to_exact_keys(
        buffers.loader, buffers.stream, source, held, keys, dtype, view.size, misfit, spare
    )
    return Batch(keys, view.rows, buffers.read_mask(view))


class ColumnSides(NamedTuple):
    """The same for keys that are not both plain numbers."""

    first: Keys
    second: Keys
    pairs: list[tuple[Column, Column]]

    def place(self, buffers: Buffers) -> tuple[KeyRows, KeyRows]:
        mask = buffers.read_mask(self.first.like)
        ours, theirs = zip(*(_placed(buffers, *pair, mask) for pair in self.pairs), strict=True)
        return _placing.describe(buffers, ours), _placing.describe(buffers, theirs)


def _placed(buffers: Buffers, one: Column, other: Column, mask: int) -> tuple[KeyColumn, ...]:
    if one.meaning == STRINGS:
        return _placing.place(buffers, one, mask), _placing.place(buffers, other)
    views, stand_ins = _views(
        {
            f"{side} side's {column.title}": _placing.numbers_of(buffers, column)
            if column.listed is None
            else column.listed.tolist()
            for side, column in (("one", one), ("the other", other))
        }
    )
    buffers.held += tuple(views.values())
    sides = _of_views(views, None, stand_ins)
    assert sides
    dtype = _placing.held_as(sides.key.dtype)
    return tuple(
        _placing.of_numbers(buffers, column, batch.keys, dtype)
        for column, batch in zip((one, other), sides.read(buffers), strict=True)
    )


def two_sides(sides: dict[str, Any], axis: Any, where: Any = None) -> Sides | ColumnSides:
    """`sides` has two arguments by their names, and `where` is for the first."""
    (role, first), (other_role, second) = sides.items()
    library, other_library = library_of_type(type(first)), library_of_type(type(second))
    if not (library and other_library):
        first, second = replayable(first, role), replayable(second, other_role)
    mask = None if where is None else as_mask(where)
    try:
        if library and other_library:
            plain = _of_views(
                {
                    role: library.view(first, role),
                    other_role: other_library.view(second, other_role),
                },
                axis,
            )
        else:
            chosen = without_skipped(first, role, mask) if mask else first
            views, stand_ins = _views({role: chosen, other_role: second})
            plain = _of_views(views, axis, stand_ins)
    except TypeError:  # if they are no keys at all, reading them as columns says why
        plain = None
    if plain is None:
        one, other = read_keys(first, role, axis, mask), read_keys(second, other_role, axis)
        return ColumnSides(one, other, meet(one, other))
    if mask:
        masked(plain.first, mask)
    return plain


def _of_views(
    views: dict[str, View], axis: Any, stand_ins: Mapping[str, StandIns] = {}
) -> Sides | None:
    """None if their rows are too wide, or their units differ."""
    (role, one), (other_role, two) = views.items()
    dtype = one.dtype if one.dtype is two.dtype else _common_dtype(one.dtype, two.dtype)
    if dtype is None:
        stand_ins = dict.fromkeys(
            views, _HIGHEST[UINT64 if UINT64 in (one.dtype, two.dtype) else INT64]
        )
        dtype = stand_ins[role].dtype
    if one.units and two.units and one.units != two.units:
        return None
    axes = () if axis is None else _common_axes(views, axis)
    if axes is None:
        return None
    key = key_type(dtype, axes)
    if key.axes:
        one, two = keys_in(one, key), keys_in(two, key)
    return Sides(key, one, two, stand_ins.get(role), stand_ins.get(other_role))


@functools.cache
def _common_dtype(*dtypes: DType) -> DType | None:
    """The narrowest that holds every value of each."""
    fitting = [one for one in (*dtypes, *KEY_DTYPES) if all(map(one.holds_all_of, dtypes))]
    return min(fitting, key=lambda dtype: dtype.width, default=None)


def _common_axes(views: dict[str, View], axis: Any) -> Shape | None:
    # An empty list says nothing about columns.
    axes = {axes_of_key(view, axis) for view in views.values() if view.shape != (0,)}
    if None in axes:
        return None
    if len(axes) > 1:
        (role, one), (other_role, two) = views.items()
        raise ValueError(
            f"{role} has shape {tuple(one.shape)} and {other_role} has {tuple(two.shape)}: with "
            "axis=0 both need the same number of columns"
        )
    return axes.pop() if axes else ()


def _views(sides: dict[str, Any]) -> tuple[dict[str, View], dict[str, StandIns]]:
    """Each is read once. If no dtype holds a list, the other side gets stand-ins."""
    arrays = {role: as_array(side, None, role) for role, side in sides.items() if is_array(side)}
    views = dict(arrays)
    for role in sides.keys() - arrays.keys():
        with contextlib.suppress(ValueError):
            views[role] = _listed(sides[role], next(iter(arrays.values()), None), role)
    if not views:
        return _numbered(sides), {}
    stand_ins = {}
    for role in sides.keys() - views.keys():
        ((other_role, other),) = views.items()
        views[role], stand_ins[other_role] = _with_misfits(sides[role], other.dtype, role)
    return {role: views[role] for role in sides}, stand_ins


def _listed(numbers: Any, other: View | None, role: str) -> View:
    """Python numbers take the dtype of the other side's array, if they fit in it."""
    try:
        return as_array(numbers, other.dtype if other else None, role)
    except (TypeError, ValueError):
        if other is None:
            raise
        view = as_array(numbers, None, role)
        # In a wider dtype its other floats would round differently, and no longer match.
        if other.dtype.is_float and view.dtype.is_float:
            raise
        return view


def _flattened(numbers: Any, role: str) -> tuple[list[int | float], Shape]:
    items = as_objects(numbers, role)
    flat = items.ravel().tolist()
    return [int(n) if isinstance(n, int | np.integer) else float(n) for n in flat], items.shape


def _numbered(lists: dict[str, Any]) -> dict[str, View]:
    """For two that no dtype holds. Python compares its numbers exactly, but no NaN to another."""
    ids: dict[float | None, int] = {}
    views = {}
    for role, numbers in lists.items():
        flat, shape = _flattened(numbers, role)
        keys = [ids.setdefault(number if number == number else None, len(ids)) for number in flat]
        views[role] = as_array(np.reshape(keys, shape), None, role)
    return views


def _with_misfits(numbers: Any, other: DType, role: str) -> tuple[View, StandIns]:
    (flat, shape), dtype = _flattened(numbers, role), _widest(other, INT64)
    if other.is_float:  # its floats round, as in every call
        floats = as_array([item for item in flat if isinstance(item, float)], other, role)
        rounded = iter(floats.as_numpy().astype(np.float64).tolist())
        equals = [next(rounded) if isinstance(item, float) else _as_float(item) for item in flat]
    else:
        equals = [_as_integer(item, dtype) for item in flat]
    taken = set(equals)
    misfit, spare = itertools.islice((n for n in itertools.count(1) if n not in taken), 2)
    keys = np.array([misfit if equal is None else equal for equal in equals], dtype.numpy)
    bits = np.array([misfit, spare], dtype.numpy).view(np.int64).tolist()
    return as_array(keys.reshape(shape), None, role), StandIns(dtype, *bits)


def _as_float(integer: int) -> float | None:
    is_held = abs(integer) <= int(np.finfo(np.float64).max) and float(integer) == integer
    return float(integer) if is_held else None


def _as_integer(number: int | float, dtype: DType) -> float | None:
    is_whole = isinstance(number, int) or number.is_integer()
    is_held = is_whole and dtype.plain_integers.start <= number < 1 << dtype.digits
    return int(number) if is_held else None


def _widest(dtype: DType, preferred: DType) -> DType:
    """A dtype of 64 bits that holds every value of this one, and is a float only if this is."""
    kinds = (FLOAT64,) if dtype.is_float else (preferred, INT64, UINT64)
    return next(kind for kind in kinds if kind.holds_all_of(dtype))
