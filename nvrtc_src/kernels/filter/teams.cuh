// How a warp adds and tests hashes. Neighbouring lanes share each key's block, so that one access
// to memory covers it. Whole warps call every function.
#pragma once

#include <cuhash/split_block.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

constexpr u32 no_block = ~0u;

// Needs `recent_hashes` of 8 bytes in shared memory. Whole blocks make it.
class Adder {
 public:
  static constexpr u32 recent_hashes = 512;

  CUHASH_FN explicit Adder(SplitBlocks filter) : filter_(filter) {
    // No hash that belongs in a place has this value.
    for (u32 n = thread_in_block(); n < recent_hashes; n += threads_per_block()) recent()[n] = ~n;
    sync_block();
  }

  CUHASH_FN void add(u64 hash, bool is_wanted) const {
    // Atomics on one address queue up, so a key that the block has just had is left out.
    is_wanted = is_wanted && atomics::exchange(recent() + hash % recent_hashes, hash) != hash;
    constexpr u32 pairs = SplitBlocks::block_words / 2, team = on_gpu ? pairs : 1;
    const u32 own_block = is_wanted ? filter_.block_of(hash) : no_block;
    CUHASH_UNROLL
    for (u32 n = 0; n < pairs; ++n) {
      const u32 owner = lane() / team * team + n, pair = on_gpu ? lane() % team : n;
      const u32 block = from_lane(own_block, owner), low = from_lane(u32(hash), owner);
      if (block == no_block) continue;
      atomics::or_(filter_.pairs_of(block) + pair, filter_.bits_in_pair(pair, low));
    }
  }

 private:
  static CUHASH_FN u64* recent() { return reinterpret_cast<u64*>(shared_words()); }

  SplitBlocks filter_;
};

// For a launch that does not write the filter.
CUHASH_FN bool has_by_pairs(SplitBlocks filter, u64 hash, bool is_wanted) {
  const u32 own_block = is_wanted ? filter.block_of(hash) : no_block;
  u128 halves[2];
  u32 lows[2];
  CUHASH_UNROLL
  for (u32 n = 0; n < 2; ++n) {
    const u32 owner = lane() / 2 * 2 + n, block = from_lane(own_block, owner);
    lows[n] = from_lane(u32(hash), owner);
    const u128* const memory = reinterpret_cast<const u128*>(filter.pairs_of(block));
    halves[n] = block == no_block ? u128{} : load_readonly(memory + (on_gpu ? lane() % 2 : n));
  }
  bool has_half[2];
  CUHASH_UNROLL
  for (u32 n = 0; n < 2; ++n) {
    const u32 pair = 2 * (on_gpu ? lane() % 2 : n);
    has_half[n] = !(filter.bits_in_pair(pair, lows[n]) & ~halves[n].low |
                    filter.bits_in_pair(pair + 1, lows[n]) & ~halves[n].high);
  }
  // Each lane has tested half of its own key's block, and half of its neighbour's.
  const bool is_odd = lane() % 2;
  const bool by_neighbour = from_lane(u32(is_odd ? has_half[0] : has_half[1]), lane() ^ 1);
  return by_neighbour && (is_odd ? has_half[1] : has_half[0]);
}

}  // namespace cuhash
