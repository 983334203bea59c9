// A sketch for each group of a batch, built for one key type. Every parameter is 64 bits wide.
#include <cuhash/sketch.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/warps.cuh>

using namespace cuhash;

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
    const Observation seen = Sketch{nullptr, u32(precision)}.observe(keys[row]);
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
