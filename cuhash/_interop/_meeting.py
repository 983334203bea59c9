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
from cuhash._interop._view import View, unless_c_order


def meet(one: Keys, other: Keys) -> list[tuple[Column, Column]]:
    ours, theirs = _columns_of(one, other), _columns_of(other, one)
    names, other_names = _names(one), _names(other)
    if (
        names != other_names
        and len(set(names)) == len(ours) == len(theirs)
        and set(names) == set(other_names)
    ):
        if one.members is other.members is None and all(
            column.meaning == _column.NUMBERS for column in ours + theirs
        ):
            raise ValueError(
                f"one side has the columns {names} and the other {other_names}. Frames of plain "
                "numbers are paired by position, so put these in one order"
            )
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


def _columns_of(keys: Keys, other: Keys) -> list[Column]:
    """pandas lists a missing string as NaN. So that is a null, against a side that can hold no
    NaN."""
    if any(
        isinstance(part.source, np.ndarray) or str(getattr(part.source, "dtype", "")) == "object"
        for part in other.parts
    ):
        return keys.columns
    meets_strings = all(column.meaning == _column.STRINGS for column in other.columns)
    found = []
    for part in keys.parts:
        for column in part.columns:
            if part.is_listed and column.meaning == _column.STRINGS:
                column = column.with_nan_as_null()
            elif meets_strings and column.listed is not None and np.isnan(column.joined()).all():
                column = blank(column, other.columns[0])
            found.append(column)
    return found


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
    denominator = math.lcm(one.tick.denominator, other.tick.denominator)
    tick = Fraction(
        math.gcd(int(one.tick * denominator), int(other.tick * denominator)), denominator
    )
    if one.meaning == _column.DECIMALS:
        words = max(
            side.axes[0] + -((1 - int(side.tick / tick)).bit_length() // -64)
            for side in (one, other)
        )
        return _decimals_in(one, tick, words), _decimals_in(other, tick, words)
    if one.tick == other.tick:
        return one, other
    return _times_in(one, tick, other), _times_in(other, tick, one)


def _times_in(column: Column, tick: Fraction, other: Column) -> Column:
    factor = int(column.tick / tick)
    most = np.iinfo(np.int64).max // factor

    def rescale(counts: Numbers, absences: Numbers | None) -> Numbers:
        counts = (counts if absences is None else np.where(absences, 0, counts)).astype(np.int64)
        if len(counts) and not -most <= counts.min() <= counts.max() <= most:
            raise TypeError(
                f"{column.title} and {other.title} differ in unit, and in the finer one "
                f"{column.title} would not fit in 64 bits: cast them to the same type"
            )
        return counts * factor if most else counts

    return column if factor == 1 else column.mapped(rescale, tick=tick)


def _decimals_in(column: Column, tick: Fraction, words: int) -> Column:
    """So many words have room for any of them."""

    def rescale(rows: Numbers, _: Numbers | None) -> Numbers:
        rows = np.hstack([rows, *[rows[:, -1:] >> 63] * (words - rows.shape[1])])
        digits, factor = rows.view(np.uint32), int(column.tick / tick)
        # Long multiplication, by as much of the power of ten at a time as fits in a digit.
        while factor > 1:
            step, carry = min(factor, 10**9), np.zeros(len(rows), np.uint64)
            for digit in digits.T:
                product = digit.astype(np.uint64) * np.uint64(step) + carry
                digit[:], carry = product, product >> np.uint64(32)
            factor //= step
        return rows

    return (
        column
        if (column.axes, column.tick) == ((words,), tick)
        else column.mapped(rescale, tick=tick)
    )
