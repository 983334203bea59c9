// HyperLogLog's entry points, built for one key type and scheme. Every parameter is 64 bits wide.
// The word after the last register is the floor: a rank that no register is below.
#include <kernels/key.cuh>
#include <kernels/sketching.cuh>

using namespace cuhash;

namespace {

// From this floor on, skipping keys is quicker than a block's own registers.
constexpr u32 useful_floor = 3;

constexpr Scheme scheme = Scheme::CUHASH_SCHEME;

}  // namespace

// Wide keys are bound by memory and want two blocks in flight; narrow ones want the registers.
CUHASH_KERNEL(1024, sizeof(Key) == 8 ? resident_threads / 1024 : 1)
sketch_add_words(u32* registers, u64 precision, const Key* keys, u64 count) {
  add_through_words({registers, u32(precision), scheme}, keys, count);
}

// Does nothing if the floor is useful.
CUHASH_KERNEL(1024) sketch_add_nibbles(u32* registers, u64 precision, const Key* keys, u64 count) {
  const Sketch sketch{registers, u32(precision), scheme};
  if (registers[sketch.size()] < useful_floor) add_through_nibbles(sketch, keys, count);
}

// With `after_nibbles` it does nothing unless the floor is useful.
CUHASH_KERNEL(256)
sketch_add_direct(u32* registers, u64 precision, const Key* keys, u64 count, u64 after_nibbles) {
  const Sketch sketch{registers, u32(precision), scheme};
  const u32 floor = registers[sketch.size()];
  if (!after_nibbles || floor >= useful_floor) add_above_floor(sketch, keys, count, floor);
}

// One block runs it, with 4 bytes of shared memory.
CUHASH_KERNEL(1024) sketch_raise_floor(u32* registers, u64 count) {
  struct Four {
    u32 ranks[4];
  };
  fill_shared(1, ~0u);
  u32 lowest = ~0u;
  for (u32 index = thread_in_block(); index < count / 4; index += threads_per_block()) {
    const Four four = bit_cast<Four>(reinterpret_cast<const u128*>(registers)[index]);
    for (const u32 rank : four.ranks) lowest = smaller(lowest, rank);
  }
  lowest = warp_reduce<Op::min>(lowest);
  if (lane() == 0) atomics::fetch<Op::min>(shared_words(), lowest);
  sync_block();
  if (thread_in_block() == 0) registers[count] = *shared_words();
}

CUHASH_KERNEL(256) sketch_merge(u32* registers, const u32* others, u64 count) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) registers[index] = larger(registers[index], others[index]);
  });
}

// Raises *highest to the highest of `groups`, among which a negative one is the highest of all.
CUHASH_KERNEL(256) sketch_highest_group(const u64* groups, u64 count, u64* highest) {
  u64 own = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) own = larger(own, groups[row]);
  });
  own = warp_reduce<Op::max>(own);
  if (lane() == 0) atomics::max(highest, own);
}

// Keeps a sketch of one-byte registers for each of `sketches` groups from `first_group` on.
CUHASH_KERNEL(256)
sketch_add_by_group(u8* registers, u64 precision, u64 first_group, u64 sketches, const Key* keys,
                    const u64* groups, u64 count) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || groups[row] - first_group >= sketches) return;
    const Observation seen = Sketch{nullptr, u32(precision), scheme}.observe(keys[row]);
    atomics::max(registers + ((groups[row] - first_group) << precision) + seen.index,
                 u8(seen.rank));
  });
}

// For each of those sketches, two numbers: its empty registers, and the sum over the others of
// 2^(unit_rank - rank). The sum is an integer so that it is the same in any order.
CUHASH_KERNEL(256)
sketch_summarise(const u8* registers, u64 precision, u64 sketches, u64 unit_rank, u64* summaries) {
  const u32 words = (1u << precision) / sizeof(u32);
  for_each_index(sketches * warp_size, [&](u64 index, bool) {
    const u64 sketch = index / warp_size;
    u64 empty = 0, sum = 0;
    for (u32 word = lane(); word < words; word += warp_size) {
      const u32 four = reinterpret_cast<const u32*>(registers)[sketch * words + word];
      CUHASH_UNROLL
      for (u32 byte = 0; byte < sizeof(u32); ++byte) {
        const u32 rank = four >> 8 * byte & 0xff;
        empty += rank == 0;
        sum += rank == 0 ? 0 : 1ull << unit_rank >> rank;
      }
    }
    empty = warp_reduce<Op::add>(empty);
    sum = warp_reduce<Op::add>(sum);
    if (lane() != 0) return;
    summaries[2 * sketch] = empty;
    summaries[2 * sketch + 1] = sum;
  });
}
