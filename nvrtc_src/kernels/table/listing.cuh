// Walks a table's entries in an order that is the same for every launch with the same grid.
//
// The order is deliberately not the table's. Keys listed in hash order would all land in one
// corner of a smaller table with the same seed. So runs of 32 slots are visited `stride` runs
// apart, and any stretch of the listing is spread over the whole range of hashes.
#pragma once

#include <kernels/table/rows.cuh>

namespace cuhash {

// Whole warps call visit(entry, occupied). `stride` shares no factor with the number of runs.
template <class Visit>
CUHASH_FN void for_each_slot_of_warp(const Map& map, u64 stride, Visit visit) {
  const u64 runs = map.table.all_slots() / run_slots;
  const u64 share = runs / warps_in_grid() + 1;
  const u64 first = smaller(share * warp_in_grid(), runs);
  u64 run = first * stride % runs;
  for (u64 left = smaller(share, runs - first); left > 0; --left) {
    for (u32 offset = lane(); offset < run_slots; offset += warp_size) {
      Row entry;
      const bool occupied = map.read_entry(run * run_slots + offset, entry);
      visit(entry, occupied);
    }
    run = run + stride < runs ? run + stride : run + stride - runs;
  }
}

}  // namespace cuhash
