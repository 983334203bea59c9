"""The sizes of a partition's tiles, bins and pieces, and where its parts lie in memory."""

import secrets
from typing import NamedTuple

from cuhash._keys import KeyType
from cuhash._ops._sample import SAMPLE_BITS, expected_bits, sample_step
from cuhash._ops._workspace import offsets
from cuhash._runtime import Device

# A row's number leaves the top bit of a word clear, and is not the highest that does.
MOST_ROWS = (1 << 31) - (1 << 18)

# As in kernels/partition/partition.cuh.
LONGEST_TILE, MOST_SLOTS = 8192, 8192
_FEWEST_BINS, _MOST_BINS = 256, 1024
HEADER_BYTES = 16 + 4 * _MOST_BINS + SAMPLE_BITS // 8
_BIN_BYTES, _TILE_BYTES, _PIECE_BYTES, _RUN_BYTES, _GROUP_BYTES = 24, 28, 16, 8, 8
_PREFIX_BYTES = 16
_MERGING_SHARE = 4
_PIECE_BLOCKS = 2

# A piece has about this share of its table's slots in records.
_PIECE_LOAD = 0.45
_SPARE_PIECES = 1.25
# The bins stay whole up to this load, if none has more than so many times its share of the rows.
_WHOLE_BIN_LOAD, _WHOLE_BIN_EXCESS = 0.55, 1.5
# Each block takes some of a multiprocessor's shared memory for itself.
_RESERVED_BYTES = 1024


class Job(NamedTuple):
    """What a partition carries."""

    has_counts: bool = False
    has_rows: bool = False
    has_answers: bool = False
    # What a reduction's cell takes of shared memory.
    cell_bytes: int = 0

    @property
    def has_places(self) -> bool:
        return self.has_answers or self.cell_bytes > 0


class Partition(NamedTuple):
    header: int
    bin_records: int
    bin_rows: int
    piece_records: int
    piece_rows: int
    row_places: int
    bin_places: int
    merged_lengths: int
    bins: int
    tiles: int
    pieces: int
    runs: int
    groups_by_bin: int
    shifts_by_bin: int
    groups_by_piece: int
    shifts_by_piece: int
    count: int  # type: ignore[assignment]
    has_counts: int
    has_rows: int
    seed: int
    tile_bits: int
    bin_bits: int
    merging_bits: int
    slot_bits: int
    sample_limit: int
    few_sampled: int
    longest_whole_bin: int
    piece_length: int
    most_pieces: int


class Geometry(NamedTuple):
    """Two batches that are matched share one."""

    record_bytes: int
    tile: int
    bins: int
    slots: int
    most_pieces: int
    longest_whole_bin: int
    # The sample has one key in so many.
    sample_step: int
    seed: int
    tile_bytes: int
    table_bytes: int

    @classmethod
    def of(
        cls, device: Device, key: KeyType, rows: int, column_bytes: int, cell_bytes: int
    ) -> "Geometry":
        """For up to `rows`, and a table that has `column_bytes` beside each key. A tile
        has to fit with `cell_bytes` for each row too."""
        record = 4 if key.width <= 4 else 8
        slots = MOST_SLOTS
        while _PREFIX_BYTES + slots * (record + column_bytes) > _room(device, _PIECE_BLOCKS):
            slots //= 2
        pieces = rows / (_PIECE_LOAD * slots)
        bins = _FEWEST_BINS
        while bins < _MOST_BINS and pieces > bins * bins:
            bins *= 2
        most_pieces = min(int(_SPARE_PIECES * pieces / bins) + 1, _MOST_BINS)
        tile = LONGEST_TILE
        room = _room(device, blocks=8 // record)
        while (
            _sorting_bytes(record, tile, bins, most_pieces) > room
            or cell_bytes * tile > device.shared_memory
        ):
            tile //= 2
        return cls(
            record,
            tile,
            bins,
            slots,
            most_pieces,
            int(_WHOLE_BIN_EXCESS * rows / bins),
            max(sample_step(rows), bins),
            secrets.randbits(63),
            _sorting_bytes(record, tile, bins, most_pieces),
            _PREFIX_BYTES + slots * (record + column_bytes),
        )


def _room(device: Device, blocks: int) -> int:
    """The shared memory with which so many run at once. Where one block can have only 48 KB, the
    multiprocessor has more."""
    return max((device.shared_memory + _RESERVED_BYTES) // blocks - _RESERVED_BYTES, 48 << 10)


def _merging_slots(tile: int) -> int:
    return max(tile // _MERGING_SHARE, _MOST_BINS)


def _sorting_bytes(record: int, tile: int, bins: int, pieces: int) -> int:
    merging = (record + 4) * _merging_slots(tile)
    return _PREFIX_BYTES + record * tile + merging + (_RUN_BYTES + 8) * (max(bins, pieces) + 32)


class Layout(NamedTuple):
    """The records that are ordered by bin have a block of memory to themselves, which can be freed
    once the bins are split."""

    geometry: Geometry
    job: Job
    parts: tuple[int, ...]
    workspace_bytes: int
    bin_bytes: int
    settings: tuple[int, ...]

    @classmethod
    def of(cls, geometry: Geometry, job: Job, rows: int, holds_keys: bool = True) -> "Layout":
        """For up to `rows`. Unless the table `holds_keys` of this batch, their number is of no
        account."""
        tile, bins, most_pieces = geometry.tile, geometry.bins, geometry.most_pieces
        tiles, numbers = rows // tile + 1, rows + 32 * bins
        piece_runs = (tiles + bins) * most_pieces
        *parts, end = offsets(
            HEADER_BYTES,
            2 * rows * job.has_rows,
            geometry.record_bytes * numbers,
            4 * numbers * (job.has_rows or job.has_answers),
            2 * rows * job.has_places,
            2 * numbers * job.has_places,
            4 * tiles,
            _BIN_BYTES * bins,
            _TILE_BYTES * (tiles + bins),
            _PIECE_BYTES * bins * most_pieces,
            _RUN_BYTES * max(tiles * bins, piece_runs),
            _GROUP_BYTES * (numbers // 32),
            4 * tiles * bins,
            _GROUP_BYTES * (numbers // 32),
            4 * piece_runs,
        )
        few_sampled = expected_bits(_WHOLE_BIN_LOAD * geometry.slots * bins, geometry.sample_step)
        settings = (
            job.has_counts,
            job.has_rows,
            geometry.seed,
            *map(_bits, (tile, bins, _merging_slots(tile), geometry.slots)),
            (bins << 32) // geometry.sample_step - 1,
            few_sampled if holds_keys else SAMPLE_BITS,
            geometry.longest_whole_bin,
            int(_PIECE_LOAD * geometry.slots),
            most_pieces,
        )
        return cls(geometry, job, tuple(parts), end, geometry.record_bytes * rows, settings)

    def at(self, workspace: int, bin_records: int, rows: int) -> Partition:
        header, *parts = [workspace + part for part in self.parts]
        if not self.job.has_places:
            parts[3:5] = 0, 0
        return Partition(header, bin_records, *parts, rows, *self.settings)  # type: ignore[call-arg]


def _bits(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1
