// A sketch for each group of a batch, built for one key type.
#include <cuhash/sketch.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/warps.cuh>
#include <kernels/sketch/estimate.cuh>

using namespace cuhash;

// Raises highest[0] to the highest of `groups`, among which a negative one is the highest of all,
// and sets highest[1] if there is any.
CUHASH_ENTRY(sketch_highest_group, (256), const u64* groups, u64 count, const u8* where,
             u64* highest) {
  u64 own = 0;
  bool has_any = false;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || (where && !where[row])) return;
    own = larger(own, groups[row]);
    has_any = true;
  });
  own = warp_reduce<Op::max>(own);
  if (!mask_of_lanes(has_any) || lane() != 0) return;
  atomics::max(highest, own);
  atomics::store(highest + 1, 1ull);
}

// Keeps a sketch of one-byte registers for each of `sketches` groups from `first_group` on.
CUHASH_ENTRY(sketch_add_by_group, (256), u8* registers, u64 precision, u64 first_group,
             u64 sketches, const Key* keys, const u64* groups, u64 count, const u8* where) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || (where && !where[row]) || groups[row] - first_group >= sketches) return;
    const Observation seen = Sketch{nullptr, u32(precision)}.observe(keys[row]);
    atomics::max(registers + ((groups[row] - first_group) << precision) + seen.index,
                 u8(seen.rank));
  });
}

// Writes the count of each of those sketches.
CUHASH_ENTRY(sketch_estimate_groups, (256), const u8* registers, u64 precision, u64 sketches,
             i64* estimates) {
  // It keeps a sum below 2^63.
  constexpr u32 unit_rank = 45;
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
    if (lane() == 0) estimates[sketch] = estimate_from(precision, empty, sum, unit_rank);
  });
}
