// HyperLogLog's entry points, built for one key type and scheme.
// The word after the last register is the floor: a rank that no register is below.
#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/sketch/sketching.cuh>

using namespace cuhash;

namespace {

// From this floor on, skipping keys is quicker than a block's own registers.
constexpr u32 useful_floor = 3;

constexpr Scheme scheme = Scheme::CUHASH_SCHEME;

}  // namespace

// Keys of 8 bytes are bound by memory and want two blocks in flight; others want the registers.
CUHASH_ENTRY(sketch_add_words, (1024, sizeof(Key) == 8 ? resident_threads / 1024 : 1),
             u32* registers, u64 precision, const Key* keys, u64 count) {
  add_through_words({registers, u32(precision), scheme}, keys, count);
}

// Does nothing if the floor is useful.
CUHASH_ENTRY(sketch_add_nibbles, (1024), u32* registers, u64 precision, const Key* keys,
             u64 count) {
  const Sketch sketch{registers, u32(precision), scheme};
  if (registers[sketch.size()] < useful_floor) add_through_nibbles(sketch, keys, count);
}

// With `after_nibbles` it does nothing unless the floor is useful.
CUHASH_ENTRY(sketch_add_direct, (256), u32* registers, u64 precision, const Key* keys, u64 count,
             u64 after_nibbles) {
  const Sketch sketch{registers, u32(precision), scheme};
  const u32 floor = registers[sketch.size()];
  if (!after_nibbles || floor >= useful_floor) add_above_floor(sketch, keys, count, floor);
}

CUHASH_ENTRY(sketch_add_where, (256), u32* registers, u64 precision, const Key* keys, u64 count,
             const u8* where) {
  const Sketch sketch{registers, u32(precision), scheme};
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range && where[row]) sketch.record(sketch.observe(keys[row]));
  });
}

// One block runs it, with 4 bytes of shared memory.
CUHASH_ENTRY(sketch_raise_floor, (1024), u32* registers, u64 count) {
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

// `others` has `finer` more bits of precision. The result is what its keys would have left here.
CUHASH_ENTRY(sketch_merge, (256), u32* registers, u64 precision, const u32* others, u64 finer) {
  const Sketch sketch{registers, u32(precision), scheme};
  for_each_index(u64(sketch.size()) << finer, [&](u64 index, bool in_range) {
    if (in_range && others[index] != 0) {
      sketch.record(sketch.folded({u32(index), others[index]}, u32(finer)));
    }
  });
}
