"""One column of keys or values, once it has been read. Its memory is still its library's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cuhash._core._dtypes import OF_ARRAY, DType
from cuhash._interop._refusals import Refusal
from cuhash._interop._view import Shape, View

Numbers = np.ndarray[Any, Any]

# What a column's entries are. Two columns can be compared only if they have the same meaning, which
# for an extension type is its name. NOTHING is that of Python objects among which is no value.
NUMBERS, STRINGS, DECIMALS, NOTHING = "numbers", "strings", "decimals", "nulls"
DATES, INSTANTS = "dates and times with no zone", "times with a zone"
DURATIONS, TIMES_OF_DAY = "durations", "times of day"
# It starts the meaning of numbers that stand for something else.
EXTENSION = "the extension type "
TIMES = (DATES, INSTANTS, DURATIONS, TIMES_OF_DAY)
# What a piece's `absences` hold besides zero, as Absence in kernels/columns/fields.cuh.
NULL, NAN = 1, 2
# Among numbers, a row whose index is outside its dictionary. Only a skipped one gets past the
# reader.
_BAD_INDEX = 4

SECONDS_IN = {
    **{
        unit: Fraction(seconds)
        for unit, seconds in (("W", 604_800), ("D", 86_400), ("h", 3600), ("m", 60))
    },
    **{f"{prefix}s": Fraction(1, 1000**power) for power, prefix in enumerate(("", *"munpfa"))},
}


class Offsets(NamedTuple):
    offsets: Numbers
    data: Numbers


class Views(NamedTuple):
    """Arrow's, as 16 bytes for each string."""

    views: Numbers
    buffers: Sequence[Numbers]


class Encoded(NamedTuple):
    indices: Numbers
    values: "Piece"


class Piece(NamedTuple):
    """Some rows on the host. Strings may also be a NumPy array of the kind S or U. `absences` has a
    byte for each row, if any is absent."""

    rows: int
    contents: Any
    absences: Numbers | None = None

    @property
    def has_absences(self) -> bool:
        is_encoded = isinstance(self.contents, Encoded)
        return self.absences is not None or (is_encoded and self.contents.values.has_absences)


class StringViews(NamedTuple):
    offsets: View
    data: View
    nulls: View | None


class StringArrays:
    """All that the readers know of cuhash.Strings."""

    offsets: Any
    data: Any
    nulls: Any
    is_binary: bool


@dataclass(frozen=True)
class Column:
    """It has either `pieces`, or the `arrays` of an array library, which may be on a device. A row
    of numbers may have several. A decimal is a row of 64-bit words, the lowest first."""

    title: str
    meaning: str
    pieces: Sequence[Piece] = ()
    arrays: View | StringViews | None = None
    # What the number 1 stands for: so many seconds, or so much of a decimal.
    tick: Fraction = Fraction(1)
    is_binary: bool = False
    # Of a list of numbers: those, with 0 for a null. They take the dtype of what they are compared
    # with, and if they have none of their own, `why_unfit` says so and the pieces are zeros.
    listed: Numbers | None = None
    why_unfit: str = ""

    @property
    def rows(self) -> int:
        if isinstance(self.arrays, StringViews):
            return self.arrays.offsets.size - 1
        return self.arrays.rows if self.arrays else sum(piece.rows for piece in self.pieces)

    @property
    def has_absences(self) -> bool:
        if isinstance(self.arrays, StringViews):
            return self.arrays.nulls is not None
        return any(piece.has_absences for piece in self.pieces)

    @property
    def axes(self) -> Shape:
        """Of one row of numbers."""
        if isinstance(self.arrays, View):
            return (*self.arrays.shape,)[len(self.arrays.row_shape) :]
        return self.pieces[0].contents.shape[1:] if self.meaning != STRINGS else ()

    @property
    def dtype(self) -> DType:
        """Of any but strings."""
        if isinstance(self.arrays, View):
            return self.arrays.dtype
        return OF_ARRAY[self.pieces[0].contents.dtype]

    def joined(self) -> Numbers:
        """Of numbers in pieces."""
        chunks = [piece.contents for piece in self.pieces]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)

    def mapped(self, change: Any, **fields: Any) -> "Column":
        """With change(numbers, absences) in the place of each piece's numbers."""
        pieces = [one._replace(contents=change(one.contents, one.absences)) for one in self.pieces]
        return replace(self, pieces=pieces, **fields)

    def refuse_bad_indices(self, chosen: Numbers | None) -> None:
        if self.meaning == STRINGS or all(
            one.absences is None or one.absences.dtype == bool for one in self.pieces
        ):
            return
        marks = [
            np.zeros(rows, bool) if absences is None else absences >= _BAD_INDEX
            for rows, _, absences in self.pieces
        ]
        is_bad = np.concatenate(marks)
        if chosen is not None and chosen.shape == is_bad.shape:
            is_bad &= chosen
        if is_bad.any():
            raise Refusal(bad_index(self.title, int(is_bad.argmax())))

    def with_nan_as_null(self) -> "Column":
        """Of strings."""
        pieces = [
            one._replace(absences=one.absences != 0) if one.absences is not None else one
            for one in self.pieces
        ]
        return replace(self, pieces=pieces)

    def refuse_nulls(self, chosen: Numbers | None) -> None:
        first_row = 0
        for piece in self.pieces:
            refuse_nulls(piece.absences, self.title, chosen, first_row)
            first_row += piece.rows


def bad_index(title: str, row: int) -> str:
    return f"in row {row:,} of {title} an index lies outside the values that it encodes"


def title_of(role: str, name: Any) -> str:
    """For a message. `role` is the argument that the column came in."""
    return (
        role
        if name is None or (isinstance(name, str) and not name)
        else f"the column {name!r} of {role}"
    )


def piece_of(contents: Numbers, absences: Numbers | None = None) -> Piece:
    return Piece(len(contents), contents, if_any(absences))


def if_any(absences: Numbers | None) -> Numbers | None:
    return absences if absences is not None and absences.any() else None


def either(one: Numbers | None, other: Numbers | None) -> Numbers | None:
    return other if one is None else one if other is None else one | other


def looked_up(values: Piece, meaning: str, indices: Numbers, nulls: Numbers | None) -> Piece:
    """The rows of a dictionary that `indices` name. Those of nulls mean nothing."""
    nulls = if_any(nulls)
    if meaning == STRINGS:  # the device looks those up, and checks the indices
        return Piece(len(indices), Encoded(indices, values), nulls)
    numbers, absences = values.contents, nulls
    if nulls is not None:
        indices = np.where(nulls, 0, indices)
    if len(indices) and not 0 <= indices.min() <= indices.max() < values.rows:
        is_bad = (indices < 0) | (indices >= values.rows)
        indices, absences = np.where(is_bad, 0, indices), is_bad * np.uint8(_BAD_INDEX)
        absences = absences if nulls is None else np.where(nulls, np.uint8(NULL), absences)
    if not values.rows:
        return piece_of(np.zeros((len(indices), *numbers.shape[1:]), numbers.dtype), absences)
    inner = None if values.absences is None else values.absences[indices]
    return piece_of(numbers[indices], either(absences, inner))


def fixed_bytes(data: Numbers, rows: int, nulls: Numbers | None) -> Piece:
    """Strings of one length, whose last zeros count."""
    offsets = np.arange(rows + 1) * (data.size // max(rows, 1))
    return Piece(rows, Offsets(offsets, data), if_any(nulls))


def refuse_nulls(
    nulls: Numbers | None, title: str, chosen: Numbers | None, first_row: int = 0
) -> None:
    """Only in the rows that are `chosen`, if that is given."""
    if nulls is not None and chosen is not None:
        marks = chosen[first_row : first_row + len(nulls)]
        nulls = (nulls != 0) & marks if marks.shape == nulls.shape else nulls
    if nulls is not None and nulls.any():
        raise Refusal(
            f"{title} has a null, or missing value, in row {first_row + int(nulls.argmax()):,}. "
            "It has no meaning here: drop or fill the nulls first"
        )
