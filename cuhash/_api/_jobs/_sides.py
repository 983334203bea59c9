"""The two sides of isin and join, as keys of one dtype that are equal where their values are.

Mostly some dtype holds every value of both. Where none does, one side is cast to the other's, and
a number that has no equal there becomes a `misfit`: a value that the cast side cannot otherwise
have. The other side's own keys of that value become a `spare` one of the same kind, so that a
misfit matches nothing. Results are only masks and positions, so neither is ever seen.
"""

import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np

from cuhash._api._jobs._job import Job
from cuhash._api._jobs._operands import axes_of_key
from cuhash._api._table import Rows
from cuhash._core._dtypes import FLOAT64, INT64, KEY_DTYPES, UINT64, DType
from cuhash._interop import Keys, Shape, View, as_array, as_objects, is_array, keys_in
from cuhash._keys import KeyType, key_type


class StandIns(NamedTuple):
    """The bits of two values of `dtype`, as kernel arguments."""

    dtype: DType
    misfit: int
    spare: int


# A float64 has neither of the two highest 64-bit integers, and an int64 neither of uint64's.
_HIGHEST = {INT64: StandIns(INT64, 2**63 - 1, 2**63 - 2), UINT64: StandIns(UINT64, -1, -2)}


class Side(NamedTuple):
    """`stand_ins` is None if a plain cast makes its keys."""

    keys: Keys
    stand_ins: StandIns | None

    def rows(self, job: Job) -> Rows:
        if self.stand_ins is None:
            return job.rows(self.keys)
        view, (dtype, misfit, spare) = self.keys.view, self.stand_ins
        held = _widest(view.dtype, dtype)
        source, keys = job.read(view, held), job.scratch(view.size * dtype.width)
        arguments = (source, held.code, keys, dtype.code, view.size, misfit, spare)
        job.loader.converter().kernel("cast_keys").launch(job.stream, view.size, arguments)
        return Rows(keys, self.keys.length)


def two_sides(sides: dict[str, Any], axis: Any) -> tuple[KeyType, Side, Side]:
    """`sides` has two arrays or lists by their names."""
    views, listed_stand_ins = _views(sides)
    (role, one), (other_role, two) = views.items()
    dtypes = (one.dtype, two.dtype)
    fitting = [d for d in (*dtypes, *KEY_DTYPES) if all(map(d.holds_all_of, dtypes))]
    stand_ins = listed_stand_ins
    if not fitting:
        stand_ins = dict.fromkeys(views, _HIGHEST[UINT64 if UINT64 in dtypes else INT64])
        fitting = [stand_ins[role].dtype]
    if one.units and two.units and one.units != two.units:
        raise TypeError(
            f"{role} has {_spelled(one)} and {other_role} has {_spelled(two)}: cast them to the "
            "same types"
        )
    # An empty list says nothing about columns.
    axes = {axes_of_key(view, axis, name) for name, view in views.items() if view.shape != (0,)}
    if len(axes) > 1:
        raise ValueError(
            f"{role} has shape {tuple(one.shape)} and {other_role} has {tuple(two.shape)}: with "
            "axis=0 both need the same number of columns"
        )
    key = key_type(min(fitting, key=lambda dtype: dtype.width), axes.pop() if axes else ())
    left, right = (Side(keys_in(views[name], key), stand_ins.get(name)) for name in sides)
    return key, left, right


def _spelled(frame: View) -> str:
    return ", ".join(f"{unit} in column {position}" for position, unit in frame.units)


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
