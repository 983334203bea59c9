"""Adds keys to a split-block filter, and looks them up: kernels/filter/filter.cu."""

from typing import NamedTuple

from cuhash._core._signals import signals_held_if
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import offsets
from cuhash._runtime import Module, Pointer, Stream, entry_point

BLOCK_BYTES = 32

_TILE_ROWS, _MOST_BINS, _TILES_PER_BLOCK = 4096, 256, 8
_ADDER_BYTES, _ORDERING_BYTES = 8 * 512, 8 * _TILE_ROWS + 4 * (_MOST_BINS + 32)
# The share of the cache that one bin's part of the filter should take, and the most that it may.
_BIN_SHARE, _LARGEST_BIN_SHARE = 1 / 6, 1 / 2
# For a lookup and for an add: the smallest filter that gains from bins, in caches, and the fewest
# rows, besides so many for each block.
_FEWEST = {False: (1.1, 4_000_000, 1.0), True: (0.8, 1_000_000, 0.5)}
# A longer batch goes in chunks, which bounds the workspace.
CHUNK_ROWS = 1 << 27


class SplitBlocks(NamedTuple):
    words: int
    blocks: int


class Tiles(NamedTuple):
    records: int
    starts: int
    places: int
    answers: int
    length: int
    bins: int


@entry_point
def filter_add(*, filter: SplitBlocks, keys: Pointer, count: int, where: Pointer) -> None: ...
@entry_point
def filter_find(
    *, filter: SplitBlocks, keys: Pointer, count: int, where: Pointer, inverts: bool, found: Pointer
) -> None: ...
@entry_point
def filter_order(*, filter: SplitBlocks, keys: Pointer, where: Pointer, tiles: Tiles) -> None: ...
@entry_point
def filter_visit(*, filter: SplitBlocks, tiles: Tiles) -> None: ...
@entry_point
def filter_answer(*, tiles: Tiles, where: Pointer, inverts: bool, found: Pointer) -> None: ...
@entry_point
def filter_flag_rows(*, rows: Pointer, count: int, flags: Pointer) -> None: ...
@entry_point
def filter_merge(*, words: Pointer, others: Pointer, count: int) -> None: ...
@entry_point
def filter_count_bits(*, filter: SplitBlocks, total: Pointer) -> None: ...


class FilterPlan(NamedTuple):
    """With no bins, each row goes straight to its block."""

    bins: int = 0
    parts: tuple[int, ...] = ()
    workspace_bytes: int = 0
    is_optional: bool = True

    def smaller(self) -> "FilterPlan":
        return DIRECT


DIRECT = FilterPlan()


class Filter(NamedTuple):
    """`path` is one of the table's PATHS. `key_bytes` are those of what the module takes."""

    module: Module
    bits: SplitBlocks
    key_bytes: int
    path: str

    def plan(self, rows: int, adds: bool) -> FilterPlan:
        fewest_caches, fewest_rows, rows_per_block = _FEWEST[adds]
        blocks = self.bits.blocks
        if self.path == "direct" or (self.path == "auto" and rows < fewest_rows):
            return DIRECT
        caches, rows = blocks * BLOCK_BYTES / self.module.device.cache_bytes, min(rows, CHUNK_ROWS)
        if self.path == "auto" and not (
            fewest_caches < caches < _MOST_BINS * _LARGEST_BIN_SHARE
            and rows >= fewest_rows + rows_per_block * blocks
        ):
            return DIRECT
        bins, tiles = min(int(caches / _BIN_SHARE) + 2, _MOST_BINS), -(-rows // _TILE_ROWS)
        for_lookups = (0, 0) if adds else (2 * rows, rows)
        *parts, end = offsets(8 * rows, 2 * tiles * (bins + 1), *for_lookups)
        return FilterPlan(bins, tuple(parts), end)

    def add(self, plan: FilterPlan, stream: Stream, workspace: int, batch: Batch) -> None:
        if plan.bins:
            with signals_held_if(batch.rows > CHUNK_ROWS):
                self._by_bins(plan, stream, workspace, batch, False, 0)
            return
        keys, rows, where = batch
        arguments = filter_add(filter=self.bits, keys=keys, count=rows, where=where)
        self.module.launch(stream, rows, arguments, _ADDER_BYTES)

    def find(
        self,
        plan: FilterPlan,
        stream: Stream,
        workspace: int,
        batch: Batch,
        inverts: bool,
        found: int,
    ) -> None:
        """A skipped row is False, even if it `inverts`."""
        if plan.bins:
            self._by_bins(plan, stream, workspace, batch, inverts, found)
            return
        keys, rows, where = batch
        arguments = filter_find(
            filter=self.bits, keys=keys, count=rows, where=where, inverts=inverts, found=found
        )
        self.module.launch(stream, rows, arguments)

    def _by_bins(
        self,
        plan: FilterPlan,
        stream: Stream,
        workspace: int,
        batch: Batch,
        inverts: bool,
        found: int,
    ) -> None:
        records, starts, places, answers = (workspace + part for part in plan.parts)
        for first in range(0, batch.rows, CHUNK_ROWS):
            rows, keys = min(CHUNK_ROWS, batch.rows - first), batch.keys + first * self.key_bytes
            tiles = Tiles(records, starts, places if found else 0, answers, rows, plan.bins)
            where, launch = batch.where and batch.where + first, self.module.launch
            ordering = filter_order(filter=self.bits, keys=keys, where=where, tiles=tiles)
            launch(stream, rows // 8, ordering, _ORDERING_BYTES)
            blocks = plan.bins * -(-rows // (_TILE_ROWS * _TILES_PER_BLOCK))
            launch(stream, 0, filter_visit(filter=self.bits, tiles=tiles), _ADDER_BYTES, blocks)
            if found:
                answering = filter_answer(
                    tiles=tiles, where=where, inverts=inverts, found=found + first
                )
                launch(stream, rows // 8, answering)

    def flag_rows(self, stream: Stream, rows: int, count: int, flags: int) -> None:
        """Turns a RowMask into booleans."""
        self.module.launch(stream, count, filter_flag_rows(rows=rows, count=count, flags=flags))

    def merge(self, stream: Stream, others: int, words: int) -> None:
        arguments = filter_merge(words=self.bits.words, others=others, count=words)
        self.module.launch(stream, words, arguments)

    def count_bits(self, stream: Stream, total: int) -> None:
        stream.zero(total, 8)
        arguments = filter_count_bits(filter=self.bits, total=total)
        self.module.launch(stream, 8 * self.bits.blocks, arguments)
