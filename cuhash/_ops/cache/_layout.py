"""Where the parts of a cache lie in its one allocation: kernels/cache/cache.cuh."""

from typing import NamedTuple

from cuhash._keys import KeyType
from cuhash._ops._workspace import offsets
from cuhash._ops.table._layout import COUNTERS, Layout, even_stride

# In the order of `Policy`.
POLICIES = ("lru", "lfu", "score")
# An id has 32 bits, and so has a count of admission with its mark.
MOST_IDS, MOST_ADMITTING_ROWS = 1 << 31, (1 << 31) - 1
RUN_IDS = 32
# The fields of `Ledger`, 8 bytes each. It comes first in the memory.
LEDGER = (
    *("clock", "scores_faded_at", "sketch_faded_at", "hand", "settled_misses", "size"),
    *("first_vacant", "sealed", "last_threshold", "hits", "misses", "evictions", "refused"),
)

# At this load churn seldom fills a bucket, so rebuilding is rare.
_WORD_BYTES, _LOAD = 4, 1 / 3
# The sketch of admission has a block of 64 cells for each two ids, of at least so many.
_BLOCK_CELLS, _FEWEST_SKETCHED_IDS = 64, 1 << 16


class Cache(NamedTuple):
    counters: int
    buckets: int
    seed: int
    ledger: int
    entries: int
    scores: int
    taken: int
    capacity: int
    policy: int
    run_stride: int
    sketch: int
    sketch_blocks: int
    cell_bits: int
    admit_after: int

    @property
    def broken(self) -> int:
        return self.counters + 8 * COUNTERS.index("broken")


class CacheLayout(NamedTuple):
    key: KeyType
    capacity: int
    policy: str
    admit_after: int

    @property
    def runs(self) -> int:
        return -(-self.capacity // RUN_IDS)

    @property
    def has_scores(self) -> bool:
        return self.policy != "lru"

    @property
    def sketch_bytes(self) -> int:
        return self._sketch_blocks * _BLOCK_CELLS * self._cell_bits // 8

    @property
    def nbytes(self) -> int:
        return self._offsets()[-1]

    def at(self, address: int, seed: int) -> Cache:
        ledger, directory, entries, scores, taken, sketch, _ = (
            address + offset for offset in self._offsets()
        )
        return Cache(
            counters=directory,
            buckets=self._directory.buckets,
            seed=seed,
            ledger=ledger,
            entries=entries,
            scores=scores * self.has_scores,
            taken=taken,
            capacity=self.capacity,
            policy=POLICIES.index(self.policy),
            run_stride=even_stride(self.runs),
            sketch=sketch if self.sketch_bytes else 0,
            sketch_blocks=self._sketch_blocks,
            cell_bits=self._cell_bits,
            admit_after=self.admit_after,
        )

    @property
    def _directory(self) -> Layout:
        return Layout(_WORD_BYTES, True, _LOAD, grows=False).holding(self.capacity)

    @property
    def _sketch_blocks(self) -> int:
        return max(self.capacity, _FEWEST_SKETCHED_IDS) // 2 if self.admit_after > 1 else 0

    @property
    def _cell_bits(self) -> int:
        return next(bits for bits in (4, 8, 16, 32) if self.admit_after.bit_length() < bits)

    def _offsets(self) -> tuple[int, ...]:
        ids, entry_bytes = self.runs * RUN_IDS, 8 + self.key.width + -self.key.width % 8
        return offsets(
            8 * len(LEDGER),
            self._directory.buckets_end,
            ids * entry_bytes,
            ids * 8 * self.has_scores,
            ids // 8,
            self.sketch_bytes,
        )
