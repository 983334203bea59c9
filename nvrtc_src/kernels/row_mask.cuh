// Some rows of a batch, such as those that are left for the direct path.
#pragma once

#include <cuhash/atomics.cuh>

namespace cuhash {

// A word that is zero only if there are none, and then a bit for each row. It starts as zeros. With
// no memory it stands for every row.
struct RowMask {
  u32* words;

  CUHASH_FN bool is_every_row() const { return !words; }
  CUHASH_FN bool is_empty() const { return words && words[0] == 0; }
  CUHASH_FN bool has(u64 row) const { return words[1 + row / 32] >> row % 32 & 1; }

  // For one thread to each word of 32 rows.
  CUHASH_FN u32 word(u64 index) const { return words ? words[1 + index] : ~0u; }

  CUHASH_FN void set_word(u64 index, u32 rows) const {
    if (words) words[1 + index] = rows;
    if (words && index == 0) words[0] = 1;
  }

  // False only if it has none of `count` rows from `first`. There are words for 128 rows more than
  // the batch has.
  CUHASH_FN bool may_have_any(u64 first, u32 count) const {
    u32 bits = 0;
    for (u32 row = 0; row < count; row += 32) bits |= words[1 + (first + row) / 32];
    return bits != 0;
  }

  // Whole warps call it, with consecutive rows from a multiple of 32.
  CUHASH_FN void mark(u64 row, bool is_chosen) const {
    const u32 mask = mask_of_lanes(is_chosen);
    if (mask == 0 || lane() != 0) return;
    atomics::fetch<Op::bit_or>(words + 1 + row / 32, mask << row % 32);
    if (atomics::load(words) == 0) atomics::store(words, 1u);
  }
};

}  // namespace cuhash
