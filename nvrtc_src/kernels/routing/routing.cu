// Orders a batch by the rank that owns each key, and keeps the order within each rank's rows.
#include <cuhash/sketch.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/warps.cuh>

using namespace cuhash;

namespace {

// Fixed for good, as docs/distributed.md states it. Not the sketch's seed, or a shard's keys would
// all fall on a few registers of the sketch that sizes its table.
constexpr u64 owner_seed = 1;

// The lanes whose `offset` is this lane's number.
CUHASH_FN u32 lanes_for_me(u64 offset) {
  u32 lanes = mask_of_lanes(offset < warp_size);
  CUHASH_UNROLL
  for (u32 bit = 1; bit < warp_size; bit *= 2) {
    const u32 set = mask_of_lanes(offset & bit);
    lanes &= lane() & bit ? set : ~set;
  }
  return lanes;
}

}  // namespace

// Runs twice on one grid, with a scan of `cells` between. It has a cell for each owner and warp.
// With no `places` it counts rows into them. Then it writes each row's place, and its key there.
// Each lane keeps one owner's count, so there is a pass over the keys for every warp_size owners.
// The rows that `where` skips go to one more owner, after the ranks.
CUHASH_ENTRY(route, (256), const Key* keys, u64 count, const u8* where, u64 ranks, u64* cells,
             u64* places, Key* ordered, u64* starts) {
  const u64 owners = ranks + (where != nullptr);
  const u64 share = (count / warps_in_grid() / warp_size + 1) * warp_size;
  const u64 begin = share * warp_in_grid(), end = smaller(begin + share, count);
  for (u64 first_owner = 0; first_owner < owners; first_owner += warp_size) {
    const u64 own = first_owner + lane();
    u64* const cell = cells + own * warps_in_grid() + warp_in_grid();
    u64 next = places && own < owners ? *cell : 0;
    if (places && own < owners && warp_in_grid() == 0) starts[own] = next;
    for (u64 row = begin + lane(); row - lane() < end; row += warp_size) {
      const Passed<Key> key = keys[smaller(row, end - 1)];
      const bool is_skipped = where && row < end && !where[row];
      const u64 owner = is_skipped ? ranks : multiply_high(xxh64_of_key(key, owner_seed), ranks);
      const u64 offset = row < end ? owner - first_owner : warp_size;
      const u32 mine = lanes_for_me(offset);
      if (places) {
        const u32 keeper = offset % warp_size, below = (1u << lane()) - 1;
        const u64 place = from_lane(next, keeper) + count_bits(from_lane(mine, keeper) & below);
        if (offset < warp_size) places[row] = place;
        if (offset < warp_size) ordered[place] = key;
      }
      next += count_bits(mine);
    }
    if (!places && own < owners) *cell = next;
  }
}
