// Loops for work that is a long chain of loads for each row.
#pragma once

#include <kernels/common/warps.cuh>

namespace cuhash {

// As for_each_index, but a short batch is dealt out to all blocks, a warp at a time.
template <class Visit>
CUHASH_FN void for_each_spread(u64 count, Visit visit) {
  if (!on_gpu) return for_each_index(count, visit);
  const u64 warp = thread_in_block() / warp_size * blocks_in_grid() + block_in_grid();
  for (u64 first = warp * warp_size; first < count; first += u64(warps_in_grid()) * warp_size) {
    visit(first + lane(), first + lane() < count);
    sync_warp();
  }
}

// Calls visit(row) for the rows that are chosen, a full warp at a time however thinly they lie.
// `queues` is shared memory, with two words for each thread.
template <class IsChosen, class Visit>
CUHASH_FN void for_each_chosen(u64 count, u32* queues, IsChosen is_chosen, Visit visit) {
  u32* const queue = queues + 2 * (thread_in_block() - lane());
  u32 waiting = 0;
  // A last round, past the end, takes the rest.
  const u64 round = on_gpu ? u64(warps_in_grid()) * warp_size : 0;
  for_each_spread(count + round, [&](u64 row, bool) {
    const bool joins = row < count && is_chosen(row);
    const u32 place = waiting + lower_lanes_where(joins);
    if (joins) queue[place] = u32(row);
    waiting += lanes_where(joins);
    sync_warp();
    if (waiting < warp_size && row - lane() < count) return;
    const u32 taken = smaller(waiting, warp_size);
    waiting -= taken;
    if (lane() < taken) visit(queue[waiting + lane()]);
  });
}

}  // namespace cuhash
