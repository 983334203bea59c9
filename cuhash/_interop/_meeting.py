"""Pairs the columns of two sides, and brings each pair to one unit. Numbers of two dtypes are left
to _api/_sides.py."""

import copy
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from cuhash._interop import _column
from cuhash._interop._column import Column, Numbers, piece_of
from cuhash._interop._keys import Keys
from cuhash._interop._python_values import numbers_to_numpy
from cuhash._interop._view import View, unless_c_order


def meet(one: Keys, other: Keys) -> list[tuple[Column, Column]]:
    ours, theirs = one.columns, other.columns
    names, other_names = _names(one), _names(other)
    if len(set(names)) == len(ours) == len(theirs) and set(names) == set(other_names):
        theirs = [theirs[other_names.index(name)] for name in names]
    # An empty list says nothing about columns.
    if len(ours) == 1 and not ours[0].rows:
        ours = [blank(ours[0], column) for column in theirs]
    elif len(theirs) == 1 and not theirs[0].rows:
        theirs = [blank(theirs[0], column) for column in ours]
    if _row_axes(ours) != _row_axes(theirs):
        ours, theirs = (
            [one for column in side for one in _singly(column)] for side in (ours, theirs)
        )
    if len(ours) != len(theirs):
        raise ValueError(
            f"the keys of one side have {len(ours)} columns and those of the other {len(theirs)}: "
            "both need the same number"
        )
    return [_met(*pair) for pair in zip(ours, theirs, strict=True)]


def _names(keys: Keys) -> list[object]:
    return keys.members or keys.parts[0].names or []


def _row_axes(columns: list[Column]) -> list[tuple[int, ...]]:
    return [column.axes if column.meaning == _column.NUMBERS else () for column in columns]


def _singly(column: Column) -> list[Column]:
    """A column for each place in its rows."""
    if column.meaning != _column.NUMBERS:
        return [column]
    places, rows = np.ndindex(column.axes), column.arrays
    if not isinstance(rows, View):
        return [column.mapped(lambda cells, _, at=(..., *place): cells[at]) for place in places]
    whole, singles = rows.as_numpy(), []
    for place in places:
        # NumPy works out the address and the strides, and reads nothing.
        part, view = whole[(..., *place)], copy.copy(rows)
        view.address, view.shape, view.size = part.ctypes.data, part.shape, part.size
        view.strides = unless_c_order(part.shape, part.strides, part.itemsize)
        view.nbytes, view.packed_on = part.nbytes, None
        singles.append(replace(column, arrays=view))
    return singles


def is_blank(column: Column) -> bool:
    return not column.rows or (
        not column.arrays
        and all(
            one.absences is not None and (one.absences == _column.NULL).all()
            for one in column.pieces
        )
    )


def blank(column: Column, form: Column) -> Column:
    """As many nulls as `column` has rows, in the form of another."""
    zeros = np.zeros(
        (column.rows, *form.axes), "S1" if form.meaning == _column.STRINGS else np.int8
    )
    if form.meaning == _column.DECIMALS:
        zeros = zeros.astype(np.int64)
    pieces = [piece_of(zeros, np.ones(column.rows, bool))]
    return Column(column.title, form.meaning, pieces, tick=form.tick)


def _met(one: Column, other: Column) -> tuple[Column, Column]:
    if one.meaning != other.meaning:
        if is_blank(one):
            return blank(one, other), other
        if is_blank(other):
            return one, blank(other, one)
        raise TypeError(
            f"{one.title} holds {one.meaning} and {other.title} holds {other.meaning}: cast "
            "them to the same type"
        )
    if one.tick != other.tick:
        denominator = math.lcm(one.tick.denominator, other.tick.denominator)
        tick = Fraction(
            math.gcd(int(one.tick * denominator), int(other.tick * denominator)), denominator
        )
        return _rescaled(one, tick, other), _rescaled(other, tick, one)
    if one.meaning == _column.DECIMALS:
        words = max(one.axes + other.axes)
        return _extended(one, words), _extended(other, words)
    return _rounded(one, other), _rounded(other, one)


def _rescaled(column: Column, tick: Fraction, other: Column) -> Column:
    factor = int(column.tick / tick)
    most = np.iinfo(np.int64).max // factor

    def rescale(numbers: Numbers, absences: Numbers | None) -> Numbers:
        rows = numbers.reshape(len(numbers), math.prod(column.axes)).astype(np.int64, copy=False)
        rows = rows if absences is None else np.where(absences[:, None], 0, rows)
        low, high = rows[:, :1], rows[:, 1:]
        if len(rows) and not (
            -most <= low.min() <= low.max() <= most and (high == low >> 63).all()
        ):
            raise TypeError(
                f"{column.title} and {other.title} differ in unit or scale, and in the finer one "
                f"{column.title} would not fit in 64 bits: cast them to the same type"
            )
        scaled: Numbers = low * factor if most and factor > 1 else low
        return scaled if column.axes else scaled[:, 0]

    return column.mapped(rescale, tick=tick)


def _extended(decimals: Column, words: int) -> Column:
    def extend(rows: Numbers, _: Numbers | None) -> Numbers:
        return np.hstack([rows, *[rows[:, -1:] >> 63] * (words - rows.shape[1])])

    return decimals if decimals.axes == (words,) else decimals.mapped(extend)


def _rounded(column: Column, other: Column) -> Column:
    """Python's floats round to the other side's, as in every call."""
    if not column.is_listed or column.pieces[0].contents.dtype.kind != "f":
        return column
    dtype = other.dtype
    if not dtype.is_float:
        return column
    return column.mapped(
        lambda floats, _: numbers_to_numpy(floats.astype(object), dtype, column.title)
    )
