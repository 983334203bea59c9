"""Columns from what NumPy holds besides plain numbers: masks, strings, times and Python objects."""

import datetime
import decimal
import itertools
import operator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from cuhash._core import _dtypes
from cuhash._interop import _column, _python_values
from cuhash._interop._column import SECONDS_IN, Column, Numbers, Offsets, Piece, either, piece_of
from cuhash._interop._refusals import Refusal

_PANDAS_NULLS = ("NAType", "NaTType")
_TEXTS, _BYTES = (str,), (bytes, bytearray)
_NEITHER_NUMBERS_NOR_STRINGS = (datetime.date, datetime.timedelta, datetime.time, decimal.Decimal)
_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_DECIMAL_WORDS = 4
_encoded = operator.methodcaller("encode", "utf-8", "surrogatepass")


def is_plain(array: Numbers) -> bool:
    is_masked = type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)
    return not is_masked and array.dtype.name in map(str, _dtypes.ARRAY_DTYPES)


def from_numpy(
    array: Numbers,
    title: str,
    chosen: Numbers | None,
    nulls: Numbers | None = None,
    is_list: bool = False,
) -> Column:
    """Of one axis. A row that is not `chosen`, if that is given, is never refused."""
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        array, nulls = array.data, either(nulls, np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if is_plain(array):
        return Column(title, _column.NUMBERS, [piece_of(array, nulls)])
    if kind in "OT":
        items = array.astype(object, copy=False)
        if kind == "T" and hasattr(array.dtype, "na_object"):
            nulls = either(nulls, np.isnan(array))
        column = _from_objects(items, title, chosen, nulls, is_list)
        return as_blank_strings(column) if kind == "T" else column
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    if kind in "SU":
        return Column(title, _column.STRINGS, [piece_of(array, nulls)], is_binary=kind == "S")
    if kind == "V" and not array.dtype.names:
        piece = _column.fixed_bytes(array.view(np.uint8), len(array), nulls)
        return Column(title, _column.STRINGS, [piece], is_binary=True)
    if kind in "mM":
        return _times(array, title, nulls)
    raise Refusal(f"{title} has the dtype {array.dtype}, which is no key: cast it")


def as_blank_strings(column: Column) -> Column:
    """Unless it has a value."""
    if column.meaning != _column.NOTHING:
        return column
    return column.mapped(lambda zeros, _: np.zeros(len(zeros), "S1"), meaning=_column.STRINGS)


def _times(array: Numbers, title: str, nulls: Numbers | None) -> Column:
    (unit, count), is_date = np.datetime_data(array.dtype), array.dtype.kind == "M"
    if is_date and unit in "YM":
        array, unit, count = array.astype("M8[D]"), "D", 1
    pieces = [piece_of(array.view(np.int64), either(nulls, np.isnat(array)))]
    if unit not in SECONDS_IN:
        meaning = "counts of no unit" if unit == "generic" else "months"
        return Column(title, meaning, pieces, tick=Fraction(count * (12 if unit == "Y" else 1)))
    meaning = _column.DATES if is_date else _column.DURATIONS
    return Column(title, meaning, pieces, tick=count * SECONDS_IN[unit])


def _from_objects(
    items: Numbers, title: str, chosen: Numbers | None, nulls: Numbers | None, is_list: bool
) -> Column:
    """The loops over rows are Python's own, except for times and decimals."""
    if chosen is not None and chosen.size == items.size:
        nulls = either(nulls, ~chosen.ravel())
    present = items.tolist() if nulls is None else items[~nulls].tolist()
    kinds = set(map(type, present))
    absent = {kind for kind in kinds if kind is type(None) or kind.__name__ in _PANDAS_NULLS}
    if absent:
        found = np.fromiter(map(absent.__contains__, map(type, items)), bool, len(items))
        return _from_objects(items, title, None, either(nulls, found), is_list)
    if any(issubclass(kind, _TEXTS + _BYTES) for kind in kinds):
        return _strings(items, present, kinds, title, nulls)
    if float in kinds and any(issubclass(kind, _NEITHER_NUMBERS_NOR_STRINGS) for kind in kinds):
        # Among those, NaN is how pandas says that one is missing.
        is_nan = np.array([type(item) is float and item != item for item in items])
        if (is_nan if nulls is None else is_nan & ~nulls).any():
            return _from_objects(items, title, None, either(nulls, is_nan), is_list)
    column = _not_strings(present, kinds, title, is_list)
    if is_list and column.meaning == _column.NUMBERS:
        column = replace(column, listed=items if nulls is None else np.where(nulls, False, items))
    if nulls is None:
        return column
    ((_, numbers, inner),) = column.pieces
    spread, absences = np.zeros((len(items), *numbers.shape[1:]), numbers.dtype), nulls.copy()
    spread[~nulls], absences[~nulls] = numbers, False if inner is None else inner
    return replace(column, pieces=[piece_of(spread, absences)])


def _strings(
    items: Numbers, present: list[Any], kinds: set[type], title: str, nulls: Numbers | None
) -> Column:
    absences = None if nulls is None else nulls.astype(np.uint8)
    if others := {kind for kind in kinds if not issubclass(kind, _TEXTS + _BYTES)}:
        absences = np.zeros(len(items), np.uint8) if absences is None else absences
        is_other = np.fromiter(map(others.__contains__, map(type, items)), bool, len(items))
        is_other &= absences == 0
        for item in items[is_other]:
            if not (isinstance(item, float | np.floating) and item != item):
                raise Refusal(
                    f"{title} holds strings beside a {type(item).__name__}: cast them to one type"
                )
        absences[is_other] = _column.NAN
        present = items[absences == 0].tolist()
    is_binary = any(issubclass(kind, _BYTES) for kind in kinds)
    if is_binary and any(issubclass(kind, _TEXTS) for kind in kinds):
        present = [_encoded(item) if isinstance(item, str) else item for item in present]
    data = b"".join(present) if is_binary else _encoded("".join(present))
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    if lengths.sum() != len(data):
        lengths = np.fromiter(map(len, map(_encoded, present)), np.int64, len(present))
    offsets = np.zeros(len(items) + 1, np.int64)
    offsets[1:][slice(None) if absences is None else absences == 0] = lengths
    contents = Offsets(offsets.cumsum(), np.frombuffer(data, np.uint8))
    piece = Piece(len(items), contents, _column.if_any(absences))
    return Column(title, _column.STRINGS, [piece], is_binary=is_binary)


def _not_strings(values: list[Any], kinds: set[type], title: str, is_list: bool) -> Column:
    def are_all(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in kinds)

    if not values:
        return Column(title, _column.NOTHING, [piece_of(np.empty(0, np.int8))])
    if are_all(np.datetime64) or are_all(np.timedelta64):
        times = np.array(values)
        if any(
            time.astype(value.dtype) != value
            for time, value in zip(times, values, strict=True)
            if value == value
        ):
            raise Refusal(
                f"{title} holds times that {times.dtype}, their finest unit, cannot: cast them"
            )
        return _times(times, title, None)
    if decimal.Decimal in kinds and are_all(decimal.Decimal, int):
        return _decimals(list(map(decimal.Decimal, values)), title)
    if are_all(datetime.date) or are_all(datetime.timedelta) or are_all(datetime.time):
        meanings, nanoseconds = zip(*map(_in_nanoseconds, values), strict=True)
        if len(set(meanings)) > 1:
            raise Refusal(f"{title} holds times with a zone beside times with none: give each one")
        step = 1 if any(map(operator.mod, nanoseconds, itertools.repeat(1000))) else 1000
        ticks = np.array([count // step for count in nanoseconds], np.int64)
        return Column(title, meanings[0], [piece_of(ticks)], tick=step * SECONDS_IN["ns"])
    listed = np.fromiter(values, object, len(values))
    try:
        numbers = _python_values.numbers_to_numpy(listed, None, title)
    except (TypeError, ValueError) as error:
        if isinstance(error, TypeError) or not is_list:
            raise Refusal(*error.args) from None
        return Column(
            title, _column.NUMBERS, [piece_of(np.zeros(len(values)))], why_unfit=str(error)
        )
    return Column(title, _column.NUMBERS, [piece_of(numbers)])


def _in_nanoseconds(value: Any) -> tuple[str, int]:
    """With its meaning. Only pandas' subclasses have nanoseconds."""
    meaning = _column.DURATIONS
    if isinstance(value, datetime.time):
        meaning = _column.TIMES_OF_DAY if value.tzinfo is None else "times of day with a zone"
        value = datetime.datetime.combine(_EPOCH, value)
    elif isinstance(value, datetime.datetime):
        meaning = _column.DATES if value.tzinfo is None else _column.INSTANTS
    elif isinstance(value, datetime.date):
        meaning, value = _column.DATES, value - _EPOCH.date()
    if isinstance(value, datetime.datetime):
        value -= _EPOCH.replace(tzinfo=value.tzinfo and datetime.UTC)
    whole = datetime.timedelta(value.days, value.seconds, value.microseconds)
    return meaning, 1000 * (whole // _MICROSECOND) + getattr(value, "nanoseconds", 0)


def _decimals(values: list[decimal.Decimal], title: str) -> Column:
    too_long = Refusal(f"{title} holds decimals that are not finite, or that need over 76 digits")
    if not all(value.is_finite() and (not value or abs(value.adjusted()) < 76) for value in values):
        raise too_long
    scale = max(-int(value.as_tuple().exponent) if value else 0 for value in values)
    tick = Fraction(10) ** -scale
    try:
        stored = b"".join(
            int(Fraction(value) / tick).to_bytes(8 * _DECIMAL_WORDS, "little", signed=True)
            for value in values
        )
    except OverflowError:
        raise too_long from None
    words = np.frombuffer(stored, np.int64).reshape(-1, _DECIMAL_WORDS)
    return Column(title, _column.DECIMALS, [piece_of(words)], tick=tick)
