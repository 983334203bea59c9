"""The sizes of a table. nvrtc_src/cuhash/storage.cuh describes the memory that they measure."""

import math
from dataclasses import dataclass, replace

DEFAULT_MAX_LOAD = 0.5

# The first fields of `Counters`, 8 bytes each.
COUNTERS = ("size", "promised", "erased", "refused", "matches", "cleaning", "broken")

_COUNTERS_BYTES = 256
BUCKET_BYTES = 32
SEGMENT_BUCKETS = 1024
SEGMENT_BYTES = SEGMENT_BUCKETS * BUCKET_BYTES
_RUN_SLOTS = 32
_SLOTS_PER_MARK_BYTE = 4
_REMAINDER_BYTES = 8
_LARGE_SET_SLOTS = 1 << 17

# Beyond any memory, yet small enough for exact arithmetic.
_ABSURD_CAPACITY = 1 << 52


@dataclass(frozen=True)
class Layout:
    """Of the slots beyond `capacity`, a third may hold keys that are about to make the table
    grow, a third may be tombstones, and a third is always empty, so that misses end quickly."""

    # Of a slot's key, and of its value if it has one.
    word_bytes: int
    has_values: bool
    max_load: float
    grows: bool
    # Of a key that is kept beside its slot.
    wide_key_bytes: int = 0
    capacity: int = 0
    slots: int = 0

    @property
    def slot_bytes(self) -> int:
        return self.word_bytes * (1 + self.has_values)

    def holding(self, capacity: int) -> "Layout":
        """The smallest table like this one that holds so many keys."""
        capacity = min(capacity, _ABSURD_CAPACITY)
        segment_slots = SEGMENT_BYTES // self.slot_bytes
        needed = capacity / self.max_load
        slots = max(1, math.ceil(needed / segment_slots)) * segment_slots
        if not self.has_values and self.max_load <= DEFAULT_MAX_LOAD and slots > _LARGE_SET_SLOTS:
            # Its counters and its rounding come out of the spare slots, so that it never takes more
            # than its bytes for each key.
            slots = int(needed - 4 * _RUN_SLOTS) // segment_slots * segment_slots
        if self.grows:
            capacity = max(capacity, int(slots * self.max_load))
        return replace(self, capacity=capacity, slots=slots)

    @property
    def buckets(self) -> int:
        return self.slots * self.slot_bytes // BUCKET_BYTES

    @property
    def all_slots(self) -> int:
        """With the side run's."""
        return self.slots + _RUN_SLOTS

    def shared_bytes(self, slots: int, is_float_sum: bool) -> int:
        """What so many take of shared memory: see kernels/table/shared_slots.cuh."""
        return slots * (self.slot_bytes + _REMAINDER_BYTES * is_float_sum)

    def segment_shared_bytes(self, is_float_sum: bool) -> int:
        return self.shared_bytes(SEGMENT_BYTES // self.slot_bytes, is_float_sum) + 16

    @property
    def segments(self) -> int:
        return self.slots * self.slot_bytes // SEGMENT_BYTES

    @property
    def buckets_end(self) -> int:
        return _COUNTERS_BYTES + self.slots * self.slot_bytes

    def parts_besides_buckets(self) -> list[tuple[int, int]]:
        """The offset and size of each."""
        return [(0, _COUNTERS_BYTES), (self.buckets_end, self.nbytes - self.buckets_end)]

    @property
    def nbytes(self) -> int:
        marks = self.slots // _SLOTS_PER_MARK_BYTE
        wide_keys = self.slots * self.wide_key_bytes
        return _COUNTERS_BYTES + self.all_slots * self.slot_bytes + marks + wide_keys

    @property
    def tolerated_tombstones(self) -> int:
        return (self.slots - self.capacity) // 3

    @property
    def size_limit(self) -> int:
        """The most keys that it ever holds."""
        return self.capacity + (self.tolerated_tombstones if self.grows else 0)

    @property
    def listing_stride(self) -> int:
        """See kernels/table/listing.cuh."""
        return even_stride(self.slots // _RUN_SLOTS + 1)


def even_stride(places: int) -> int:
    """Steps of it visit every place in turn. The golden ratio spreads every stretch most evenly."""
    stride = round(places * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, places) != 1:
        stride += 1
    return stride
