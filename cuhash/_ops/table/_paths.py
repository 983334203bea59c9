"""Which path a batch takes, and the shape of its partitions. docs/performance.md has the
measurements behind the numbers here."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cuhash._ops._cells import mask_bytes
from cuhash._ops._workspace import offsets
from cuhash._ops.table._layout import SEGMENT_BYTES, Layout
from cuhash._ops.table._settings import Settings
from cuhash._runtime import Device

PARTITIONING_PATHS = ("partitioned", "binned")
PATHS = ("auto", "direct", *PARTITIONING_PATHS)
_NEVER = 1 << 63
_FORCED_FEWEST = {"direct": _NEVER, "partitioned": 1, "binned": 1}

# From so many rows the direct path combines equal keys in shared memory. A reduction needs it
# sooner, because its hot keys wait for each other, where an insert's only read. So few named rows
# would leave most of the combining warps idle.
COMBINED_ROWS = 1 << 19
_LATER_FOR_READS = 8


class Sample(NamedTuple):
    """If over `some` of its rows repeat a key, the direct path beats partitioning. Over `many`,
    combining does best."""

    some: float
    many: float
    # Else as many as shared memory holds. That is about what a block can combine, so their repeats
    # are what it would save.
    most_rows: int = _NEVER


# Short, because a lookup of hot keys is so quick that it would feel a long one.
LOOKUP_SAMPLE = Sample(0.05, 0.05, most_rows=2048)

SCRATCH_PER_BATCH_BYTE = 3

# Smaller batches do not repay the launches of a partitioned call. Lookups go by a word's bytes.
_FEWEST_INSERTS, _FEWEST_OTHER_WRITES = 3_600_000, 1_600_000
_FEWEST_LOOKUPS = {4: 7_500_000, 8: 13_000_000}
# A block takes a segment, so a table with fewer slots a multiprocessor leaves the card idle.
_FEWEST_SLOTS_PER_PROCESSOR = 2500
# The load up to which shared memory combines keys well: that of one block, or in bins that of all.
_COMBINING_LOAD = 0.75
# A binned write ends by writing each key to the table at random, so it needs many rows for each.
_FEWEST_BINNED, _BINNED_ROWS_PER_KEY = 8_000_000, 32
# A partitioned call moves the whole table, so it needs a row for every so many bytes of that.
_TABLE_BYTES_PER_ROW = 112
# Lookups in a table of less than so many caches are quicker as they come.
_SMALLEST_LOOKUP_TABLE = 1.7
# The share of the cache that one bin's part of the table should take in a lookup.
_CACHE_SHARE = 1 / 8

# These follow kernels/table/partitioning.cuh: the widest fan, and the longest tile of keys
# and, by the bytes of a slot, of whole rows.
_MOST_BINS = 1024
_KEY_TILE, _ROW_TILE = 16 * 1024, {8: 12 * 1024, 16: 8 * 1024}
# A record's number is 32 bits wide, and bins are larger than their rows.
_MOST_ROWS, _MOST_RECORDS = 1 << 31, (1 << 32) - (1 << 16)
# A bin holds a whole number of what a warp takes at once.
_WRITE_STEP, _LOOKUP_STEP = 32, 128
_SMALLEST_FORCED_CHUNK = 4096


def fewest_writes(path: str, how: str) -> int:
    """No smaller batch is partitioned."""
    return _FORCED_FEWEST.get(path, _FEWEST_INSERTS if how == "insert" else _FEWEST_OTHER_WRITES)


def fewest_lookups(device: Device, path: str, layout: Layout) -> int:
    """No smaller batch is partitioned."""
    caches = layout.nbytes / device.cache_bytes
    if path == "partitioned":
        return 1
    if path != "auto" or caches < _SMALLEST_LOOKUP_TABLE:
        return _NEVER
    fewest = _FEWEST_LOOKUPS[layout.word_bytes] + layout.nbytes // _TABLE_BYTES_PER_ROW
    # Only the probes that would miss the cache gain anything.
    return int(fewest / (1 - 0.5 / caches))


def write_sample(how: str, partitioning: "Partitioning | None") -> Sample:
    if partitioning and partitioning.is_binned:
        return Sample(0.4, 0.4)
    if how == "insert":  # a repeat only reads, and finds its slot in the cache
        return Sample(0.07, 0.35) if partitioning else Sample(0.35, 0.35)
    return Sample(0.28, 0.28) if partitioning else Sample(0.03, 0.03)


def is_worth_combining(rows: int, mostly_reads: bool) -> bool:
    return rows >= COMBINED_ROWS * (_LATER_FOR_READS if mostly_reads else 1)


def fewest_in_bulk(path: str, has_bulk_parts: bool) -> int:
    """No shorter write is combined or partitioned."""
    if not has_bulk_parts:
        return _NEVER
    return min(COMBINED_ROWS, fewest_writes(path, "insert"), fewest_writes(path, "add"))


@dataclass(frozen=True)
class Pass:
    """Splits each bin of the pass before it `fan` ways, into `bins` of 2**shift segments each, as
    if the table had `segments`."""

    segments: int
    bins: int
    capacity: int
    shift: int
    fan: int
    tile_rows: int
    shared_bytes: int

    @property
    def records(self) -> int:
        return self.bins * self.capacity


@dataclass(frozen=True)
class Partitioning:
    """For chunks of up to `rows`. Its scratch has `zeroed` parts, and then `plain` ones."""

    rows: int
    passes: tuple[Pass, ...]
    zeroed: tuple[int, ...]
    plain: tuple[int, ...]
    # Whether its bins are one for each multiprocessor, and not the table's segments.
    is_binned: bool = False

    @functools.cached_property
    def offsets(self) -> tuple[int, ...]:
        """Of each part, and of the end."""
        return offsets(*self.zeroed, *self.plain)

    @property
    def nbytes(self) -> int:
        return self.offsets[-1]


class Chooser:
    """Each method returns None for the direct path."""

    def __init__(self, device: Device, settings: Settings, layout: Layout) -> None:
        self._device, self._settings, self._layout = device, settings, layout
        self._bins = min(device.processors, _MOST_BINS)
        self._is_forced = settings.path in PARTITIONING_PATHS

    def write(
        self,
        rows: int,
        has_values: bool,
        value_step: int,
        is_empty: bool,
        spent: int,
        remainder_bytes: int = 0,
    ) -> Partitioning | None:
        """`value_step` is 0 if the rows share a value. `spent` is the scratch already held to go
        faster, and `remainder_bytes` what a float sum holds besides."""
        batch = (rows, has_values, value_step, is_empty, spent, remainder_bytes)
        if self._is_forced:
            return self._write(*batch, is_binned=self._settings.path == "binned")
        # Bins are for keys that are too many for one block's shared memory, and fit that of all.
        slot_bytes = self._layout.shared_bytes(1, remainder_bytes > 0)
        in_block = _COMBINING_LOAD * self._device.shared_memory / slot_bytes
        suits_bins = in_block < self._layout.capacity <= in_block * self._bins
        return (suits_bins and self._write(*batch, True)) or self._write(*batch, False)

    def _write(
        self,
        rows: int,
        has_values: bool,
        value_step: int,
        is_empty: bool,
        spent: int,
        remainder_bytes: int,
        is_binned: bool,
    ) -> Partitioning | None:
        segments = self._bins if is_binned else self._layout.segments
        shared = 0 if is_binned else self._layout.segment_shared_bytes(remainder_bytes > 0)
        if segments > _MOST_BINS**2 or shared > self._device.shared_memory:
            return None
        # One pass if that can reach single segments, else two of about the same width.
        shift = 0 if segments <= _MOST_BINS else (segments - 1).bit_length() // 2
        slot_bytes = self._layout.slot_bytes
        record_bytes = slot_bytes if has_values else self._layout.word_bytes
        tile = _ROW_TILE[slot_bytes] if has_values else _KEY_TILE

        def partitioning(chunk: int) -> Partitioning:
            cut = functools.partial(self._pass, segments, chunk, record_bytes, tile)
            passes = [cut(shift, 1.125), cut(0, 1.5, fan=1 << shift)] if shift else [cut(0, 1.5)]
            # No record is left over from a bin that is combined.
            masks = [0] if is_binned else [mask_bytes(one.records) for one in passes]
            leftovers = (mask_bytes(chunk), *masks)
            # The last bin of a first pass may end before its fan does.
            fills = (4 * (one.bins + one.fan) for one in passes)
            records = tuple(one.records * record_bytes for one in passes)
            return Partitioning(chunk, tuple(passes), (*leftovers, *fills), records, is_binned)

        if is_binned:
            fewest = max(_FEWEST_BINNED, _BINNED_ROWS_PER_KEY * self._layout.capacity)
        elif self._layout.slots < _FEWEST_SLOTS_PER_PROCESSOR * self._device.processors:
            fewest = _NEVER
        else:  # an empty table is not read
            fewest = self._layout.nbytes // (_TABLE_BYTES_PER_ROW * (2 if is_empty else 1))
        row_bytes = self._settings.key_bytes + self._settings.value_bytes * value_step
        return self._within_budget(
            partitioning, rows, row_bytes, max(fewest, _FEWEST_OTHER_WRITES), spent, remainder_bytes
        )

    def lookup(self, rows: int, has_values: bool, needs_found: bool) -> Partitioning | None:
        segments, record_bytes = self._layout.segments, self._layout.word_bytes
        cached_segments = max(1, int(self._device.cache_bytes * _CACHE_SHARE) // SEGMENT_BYTES)
        shift = max(round(math.log2(cached_segments)), ((segments - 1) // _MOST_BINS).bit_length())
        # Two blocks of the gather share a multiprocessor, and stage a byte beside each record.
        tile = min(_KEY_TILE, self._device.shared_memory // 2 // (record_bytes + 1))

        def partitioning(chunk: int) -> Partitioning:
            only = self._pass(segments, chunk, record_bytes, tile, shift, 1.125, step=_LOOKUP_STEP)
            trail = (2 * chunk, 8 * only.fan * -(-chunk // only.tile_rows))
            plain = (only.records * record_bytes, only.records if needs_found else 0, *trail)
            return Partitioning(chunk, (only,), (4 * only.bins + 4,), plain)

        fewest = fewest_lookups(self._device, self._settings.path, self._layout)
        row_bytes = self._settings.key_bytes + (self._settings.value_bytes if has_values else 1)
        return self._within_budget(partitioning, rows, row_bytes, fewest)

    def rehashes_by_segment(self, scratch_bytes: int) -> bool:
        """For a rehash into this layout. A table near the cache's size gains too little."""
        if self._layout.buckets >> 32 or scratch_bytes > self._settings.scratch_limit:
            return False
        is_large = self._layout.nbytes > 4 * self._device.cache_bytes
        return self._settings.path == "partitioned" or (self._settings.path == "auto" and is_large)

    def _pass(
        self,
        segments: int,
        rows: int,
        record_bytes: int,
        tile: int,
        shift: int,
        slack: float,
        fan: int = 0,
        step: int = _WRITE_STEP,
    ) -> Pass:
        bins = -(-segments // (1 << shift))
        mean = rows * min(1 << shift, segments) / segments
        capacity = math.ceil((mean * slack + 1) / step) * step
        tables = 16 * ((fan or bins) + 1)
        # No longer than fits, or than keeps every multiprocessor busy.
        fitting = (self._device.shared_memory - tables) // record_bytes
        tile = min(tile, fitting, rows // self._device.processors + 1024) // 1024 * 1024
        return Pass(
            segments, bins, capacity, shift, fan or bins, tile, tile * record_bytes + tables
        )

    def _within_budget(
        self,
        partitioning: Callable[[int], Partitioning],
        rows: int,
        row_bytes: int,
        fewest: int,
        spent: int = 0,
        remainder_bytes: int = 0,
    ) -> Partitioning | None:
        """That of the fewest equal chunks whose scratch is allowed."""
        budget = self._settings.scratch_limit - remainder_bytes
        if self._is_forced:
            fewest = min(rows, _SMALLEST_FORCED_CHUNK)
        else:
            budget = min(budget, SCRATCH_PER_BATCH_BYTE * rows * row_bytes)
        budget -= spent
        chunks = -(-rows // _MOST_ROWS)
        while (chunk := -(-rows // chunks)) >= fewest:
            found = partitioning(chunk)
            if found.nbytes <= budget and all(one.records < _MOST_RECORDS for one in found.passes):
                return found
            if chunk == fewest:
                return None
            chunks = max(chunks + 1, chunks * found.nbytes // max(budget, 1))
        return None
