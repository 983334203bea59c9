"""A table that gives rows of any columns exact codes: kernels/columns/codes.cu."""

import secrets
from typing import NamedTuple

from cuhash._jit._modules import CODES
from cuhash._ops import _cells
from cuhash._ops.columns._fields import NO_CELLS, Cells, KeyRows
from cuhash._runtime import Loader, Pointer, Stream, entry_point

SLOT_BYTES = 8
# The bits of a hash that count. Tests keep a few, so that equality is what decides.
HASH_MASK = -1
# A warp waits for its longest probe, so a table that stays in the cache is sparse.
_SLOTS_PER_KEY, _SPARSE_SLOTS_PER_KEY, _MOST_SPARSE_SLOTS = 2, 8, 1 << 20


class KeyTable(NamedTuple):
    slots: int
    slot_count: int
    seed: int
    hash_mask: int


@entry_point
def add_keys(
    *,
    table: KeyTable,
    rows: KeyRows,
    first: int,
    count: int,
    where: Pointer,
    codes: Cells,
    is_new: Pointer,
) -> None: ...
@entry_point
def find_keys(
    *,
    table: KeyTable,
    known: KeyRows,
    asked: KeyRows,
    count: int,
    where: Pointer,
    answers: Cells,
    gives_rows: bool,
    absent: int,
    found: Pointer,
    inverts: bool,
) -> None: ...
@entry_point
def follow_codes(*, slots: Pointer, codes: Cells, count: int, rows: Cells) -> None: ...


def slots_for(keys: int) -> int:
    """Of one that lasts for a batch."""
    return max(_SLOTS_PER_KEY * keys, min(_SPARSE_SLOTS_PER_KEY * keys, _MOST_SPARSE_SLOTS)) + 1


def start(
    loader: Loader, stream: Stream, slots: int, slot_count: int, seed: int | None = None
) -> KeyTable:
    """An empty one, in memory with SLOT_BYTES for each slot."""
    _cells.fill(loader, stream, slots, SLOT_BYTES, slot_count, -1)
    return KeyTable(
        slots, slot_count, (secrets.randbits(63) if seed is None else seed) | 1, HASH_MASK
    )


def add(
    loader: Loader,
    stream: Stream,
    table: KeyTable,
    rows: KeyRows,
    span: range,
    where: int = 0,
    codes: Cells = NO_CELLS,
    is_new: int = 0,
) -> None:
    """The last three have an entry for each row of `span`."""
    adding = add_keys(
        table=table,
        rows=rows,
        first=span.start,
        count=len(span),
        where=where,
        codes=codes,
        is_new=is_new,
    )
    loader(CODES).launch(stream, len(span), adding)


def find(
    loader: Loader,
    stream: Stream,
    table: KeyTable,
    known: KeyRows,
    asked: KeyRows,
    count: int,
    where: int = 0,
    *,
    codes: Cells = NO_CELLS,
    first_rows: Cells = NO_CELLS,
    absent: int = -1,
    found: int = 0,
    inverts: bool = False,
) -> None:
    """Writes one of `codes` and `first_rows`, or `found`, or both."""
    finding = find_keys(
        table=table,
        known=known,
        asked=asked,
        count=count,
        where=where,
        answers=first_rows if first_rows.array else codes,
        gives_rows=bool(first_rows.array),
        absent=absent,
        found=found,
        inverts=inverts,
    )
    loader(CODES).launch(stream, count, finding)


def follow(
    loader: Loader, stream: Stream, slots: int, codes: Cells, count: int, rows: Cells
) -> None:
    """Each code becomes the row that `slots` has for it, or if it is negative -1."""
    following = follow_codes(slots=slots, codes=codes, count=count, rows=rows)
    loader(CODES).launch(stream, count, following)
