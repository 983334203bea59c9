"""The sizes of a partition's tiles, bins and tables, which go by the card's shared memory."""

import secrets
from typing import NamedTuple

from cuhash._keys import KeyType
from cuhash._ops._sample import expected_bits, sample_step
from cuhash._runtime import Device

# A row's number leaves the top bit of a word clear, and is not the highest that does.
MOST_ROWS = (1 << 31) - (1 << 18)

# As in kernels/partition/.
LONGEST_TILE, MOST_SLOTS = 8192, 8192
_FEWEST_BINS, MOST_BINS = 256, 1024
_PREFIX_BYTES, _SORTED_BIN_BYTES = 16, 16
_MERGING_SHARE = 4
_PIECE_BLOCKS = 2

# A piece has about this share of its table's slots in records.
_PIECE_LOAD = 0.45
_SPARE_PIECES = 1.25
# The bins stay whole up to this load, if none has more than so many times its share of the rows.
_WHOLE_BIN_LOAD, _WHOLE_BIN_EXCESS = 0.55, 1.5
# A shorter stretch would feel the cost of filling its table in vain.
_STRETCH_ROWS_PER_SLOT = 8
# The rest of a multiprocessor's memory is the cache that the rows arrive in.
_STRETCH_BYTES = 201 << 10
# Each block takes some of a multiprocessor's shared memory for itself.
_RESERVED_BYTES = 1024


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
    # A bin's slots in the table that merges a stretch of tiles, or 0 if the batch is too short.
    stretch_depth: int

    @classmethod
    def of(
        cls, device: Device, key: KeyType, rows: int, column_bytes: int, cell_bytes: int
    ) -> "Geometry":
        """For up to `rows`, and a table that has `column_bytes` beside each key. A tile
        has to fit with `cell_bytes` for each row too."""
        record = key.record_bytes
        slots = MOST_SLOTS
        while _PREFIX_BYTES + slots * (record + column_bytes) > _room(device, _PIECE_BLOCKS):
            slots //= 2
        pieces = rows / (_PIECE_LOAD * slots)
        bins = _FEWEST_BINS
        while bins < MOST_BINS and pieces > bins * bins:
            bins *= 2
        most_pieces = min(int(_SPARE_PIECES * pieces / bins) + 1, MOST_BINS)
        tile = LONGEST_TILE
        room = _room(device, blocks=8 // record)
        while (
            _sorting_bytes(record, tile, bins, most_pieces) > room
            or cell_bytes * tile > device.shared_memory
        ):
            tile //= 2
        stretch_room = min(_STRETCH_BYTES, device.shared_memory - _PREFIX_BYTES)
        depth = _prime_up_to(stretch_room // ((record + 4) * bins))
        is_long = rows >= _STRETCH_ROWS_PER_SLOT * depth * bins * device.processors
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
            depth * is_long,
        )

    @property
    def merging_slots(self) -> int:
        return _merging_slots(self.tile)

    @property
    def stretch_bytes(self) -> int:
        return _PREFIX_BYTES + (self.record_bytes + 4) * self.stretch_depth * self.bins

    @property
    def piece_length(self) -> int:
        return int(_PIECE_LOAD * self.slots)

    @property
    def few_sampled(self) -> int:
        """The most bits that the sample of a batch with whole bins has."""
        return expected_bits(_WHOLE_BIN_LOAD * self.slots * self.bins, self.sample_step)


def _room(device: Device, blocks: int) -> int:
    """The shared memory with which so many run at once. Where one block can have only 48 KB, the
    multiprocessor has more."""
    return max((device.shared_memory + _RESERVED_BYTES) // blocks - _RESERVED_BYTES, 48 << 10)


def _prime_up_to(most: int) -> int:
    return next(n for n in range(most, 0, -1) if all(n % factor for factor in range(2, n)))


def _merging_slots(tile: int) -> int:
    return max(tile // _MERGING_SHARE, MOST_BINS)


def _sorting_bytes(record: int, tile: int, bins: int, pieces: int) -> int:
    merging = (record + 4) * _merging_slots(tile)
    return _PREFIX_BYTES + record * tile + merging + _SORTED_BIN_BYTES * (max(bins, pieces) + 32)
