// Counts the rows of keys that have no id, in a count-min sketch of fixed size.
//
// A key has four cells, one in each quarter of a block of 64. A cell counts up to `needed`, below a
// top bit that says it was touched since the last fade. A fade clears the cells that were not. So
// no count is ever too low unless a key's rows had two fades between them, and as the updates
// commute, no race decides anything. The hash is fixed for good, since saved files hold the cells.
#pragma once

#include <cuhash/atomics.cuh>
#include <kernels/common/key.cuh>

namespace cuhash {

struct Admission {
  static constexpr u32 block_cells = 64, key_cells = 4;

  u32* words;  // absent if a key's first row admits it
  u64 blocks, cell_bits, needed;

  // The rows that are counted between two fades.
  CUHASH_FN u64 period() const { return 2 * blocks; }

  CUHASH_FN void count(const Key& key) const {
    if (!words) return;
    for_each_cell(key, [&](u32* word, u32 shift) {
      atomics::update(word, [&](u32 held) {
        const u32 rows = held >> shift & (touched() - 1);
        return (held | touched() << shift) + (u32(rows < needed) << shift);
      });
    });
  }

  CUHASH_FN bool admits(const Key& key) const {
    if (!words) return true;
    bool has_enough = true;
    for_each_cell(key, [&](const u32* word, u32 shift) {
      has_enough &= (*word >> shift & (touched() - 1)) >= needed;
    });
    return has_enough;
  }

  // The whole grid calls it.
  CUHASH_FN void fade() const {
    const u32 lowest_bits = u32(~0u / ((1ull << cell_bits) - 1));
    for_each_index(blocks * block_cells * cell_bits / 32, [&](u64 index, bool in_range) {
      if (in_range)
        words[index] &= (words[index] >> (cell_bits - 1) & lowest_bits) * (touched() - 1);
    });
  }

 private:
  static constexpr u64 seed = 0x243f6a8885a308d3;

  CUHASH_FN u32 touched() const { return 1u << (cell_bits - 1); }

  template <class Visit>
  CUHASH_FN void for_each_cell(const Key& key, Visit visit) const {
    constexpr u32 quarter = block_cells / key_cells;
    const u64 hash = scramble_columns(key, seed);
    const u64 first = multiply_high(hash, blocks) * block_cells;
    CUHASH_UNROLL
    for (u32 n = 0; n < key_cells; ++n) {
      const u64 bit = (first + n * quarter + (hash >> 4 * n) % quarter) * cell_bits;
      visit(words + bit / 32, u32(bit % 32));
    }
  }
};

}  // namespace cuhash
