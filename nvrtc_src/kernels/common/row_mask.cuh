// Some rows of a batch, such as those that are left for the direct path.
#pragma once

#include <kernels/common/warps.cuh>

namespace cuhash {

// A word that is zero only if there are none, then a bit for each row, and at least a word more,
// which MarkedRows reads. mark() needs it zeroed first. With no memory it stands for every row.
struct RowMask {
  u32* words;

  CUHASH_FN bool is_every_row() const { return !words; }
  CUHASH_FN bool is_empty() const { return words && words[0] == 0; }
  CUHASH_FN bool has(u64 row) const { return words[1 + row / 32] >> row % 32 & 1; }

  CUHASH_FN u32 word(u64 index) const { return words ? words[1 + index] : ~0u; }

  // Names those of `count` rows for which is_named(row) holds. The whole grid calls it.
  template <class IsNamed>
  CUHASH_FN void fill(u64 count, IsNamed is_named) const {
    for_each_index((count / 32 + 2) * warp_size, [&](u64 index, bool) {
      u32 rows = 0;
      for (u32 bit = lane(); bit < 32; bit += warp_size) {
        const u64 row = index / warp_size * 32 + bit;
        rows |= mask_of_lanes(row < count && is_named(row)) << (bit - lane());
      }
      if (lane() == 0) words[1 + index / warp_size] = rows;
      if (index == 0) words[0] = 1;
    });
  }

  // Whole warps call it, with consecutive rows from a multiple of 32.
  CUHASH_FN void mark(u64 row, bool is_chosen) const {
    const u32 mask = mask_of_lanes(is_chosen);
    if (mask == 0 || lane() != 0) return;
    atomics::fetch<Op::bit_or>(words + 1 + row / 32, mask << row % 32);
    if (atomics::load(words) == 0) atomics::store(words, 1u);
  }
};

// Numbers the rows that a mask has in one stretch, so that a warp can take them in full rounds
// however thinly they lie. Whole warps call every function.
class MarkedRows {
 public:
  static constexpr u32 lane_rows = 64, stretch = lane_rows * warp_size;

  // `first` is a multiple of the stretch, and the batch has `rows`.
  CUHASH_FN MarkedRows(RowMask mask, u64 first, u64 rows) {
    const u64 own = first + lane() * lane_rows;
    if (own < rows) bits_ = mask.word(own / 32) | u64(mask.word(own / 32 + 1)) << 32;
    if (own < rows && rows - own < lane_rows) bits_ &= (1ull << (rows - own)) - 1;
    if (mask_of_lanes(bits_ != 0)) through_ = sum_through_lane(count_of(bits_));
  }

  CUHASH_FN u32 count() const { return from_lane(through_, warp_size - 1); }

  // Where in the stretch the row of that rank lies, if there is one. It bisects the lanes, and then
  // that lane's bits.
  CUHASH_FN u32 offset_of(u32 rank) const {
    u32 owner = 0;
    CUHASH_UNROLL
    for (u32 step = warp_size / 2; step > 0; step /= 2) {
      if (from_lane(through_, owner + step - 1) <= rank) owner += step;
    }
    u64 bits = from_lane(bits_, owner);
    rank -= from_lane(through_, owner) - count_of(bits);
    u32 offset = owner * lane_rows;
    CUHASH_UNROLL
    for (u32 step = lane_rows / 2; step > 0; step /= 2) {
      const u32 below = count_bits(u32(bits & ((1ull << step) - 1)));
      if (rank < below) continue;
      rank -= below;
      offset += step;
      bits >>= step;
    }
    return offset;
  }

 private:
  static CUHASH_FN u32 count_of(u64 bits) { return count_bits(u32(bits)) + count_bits(bits >> 32); }

  u64 bits_ = 0;
  // The rows of this lane and of those below it.
  u32 through_ = 0;
};

}  // namespace cuhash
