"""What a partition carries, and where its parts lie in memory."""

from typing import NamedTuple

from cuhash._ops._sample import SAMPLE_BITS
from cuhash._ops._workspace import offsets
from cuhash._ops.partition._geometry import MOST_BINS, Geometry

# As in kernels/partition/partition.cuh.
HEADER_BYTES = 24 + 4 * MOST_BINS + SAMPLE_BITS // 8
_BIN_BYTES, _TILE_BYTES, _PIECE_BYTES, _RUN_BYTES, _GROUP_BYTES = 24, 28, 16, 8, 8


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
    in_stretches: int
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
            tiles,
            _BIN_BYTES * bins,
            _TILE_BYTES * (tiles + bins),
            _PIECE_BYTES * bins * most_pieces,
            _RUN_BYTES * max(tiles * bins, piece_runs),
            _GROUP_BYTES * (numbers // 32),
            4 * tiles * bins,
            _GROUP_BYTES * (numbers // 32),
            4 * piece_runs,
        )
        settings = (
            job.has_counts,
            job.has_rows,
            geometry.seed,
            *map(_bits, (tile, bins, geometry.merging_slots, geometry.slots)),
            (bins << 32) // geometry.sample_step - 1,
            geometry.few_sampled if holds_keys else SAMPLE_BITS,
            geometry.longest_whole_bin,
            geometry.piece_length,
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
