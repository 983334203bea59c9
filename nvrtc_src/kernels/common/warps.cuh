// What the lanes of a warp do together. Whole warps call every function here.
#pragma once

#include <cuhash/atomics.cuh>

namespace cuhash {

template <Op op, class T>
CUHASH_FN T warp_reduce(T value) {
  CUHASH_UNROLL
  for (u32 distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine<op>(value, from_lane(value, lane() ^ distance));
  }
  return value;
}

// The block's sum for its first warp, and 0 for the others. Whole blocks call it, with 8 bytes of
// shared memory a warp.
CUHASH_FN u64 block_sum_of_warps(u64 own) {
  u64* const of_warps = reinterpret_cast<u64*>(shared_words());
  const u32 thread = thread_in_block();
  if (lane() == 0) of_warps[thread / warp_size] = own;
  sync_block();
  return warp_reduce<Op::add>(thread < threads_per_block() / warp_size ? of_warps[thread] : 0);
}

// The sum of this lane's `count` and those of the lanes below it.
template <class T>
CUHASH_FN T sum_through_lane(T count) {
  CUHASH_UNROLL
  for (u32 distance = 1; distance < warp_size; distance *= 2) {
    const T lower = from_lane(count, lane() - distance);
    if (lane() >= distance) count += lower;
  }
  return count;
}

// `total` plus the counts of the block's lower threads. It then adds those of all to `total`. Whole
// blocks call it, with room in shared memory for a T for each lane.
template <class T>
CUHASH_FN T sum_before_thread(T count, T& total, T* of_warps) {
  const u32 warp = thread_in_block() / warp_size, warps = threads_per_block() / warp_size;
  const T through = sum_through_lane(count);
  if (lane() == warp_size - 1) of_warps[warp] = through;
  sync_block();
  const T through_warp = sum_through_lane(lane() < warps ? of_warps[lane()] : 0);
  const T before = total + from_lane(through_warp, warp) - of_warps[warp] + through - count;
  total += from_lane(through_warp, warp_size - 1);
  sync_block();
  return before;
}

// Gives each lane `count` places from a cursor that all warps share, with one atomic.
template <class T>
CUHASH_FN T take_places(T* cursor, T count) {
  const T through_mine = sum_through_lane(count);
  const T first = lane() == warp_size - 1 ? atomics::fetch<Op::add>(cursor, through_mine) : 0;
  return from_lane(first, warp_size - 1) + through_mine - count;
}

// The sum of the tallies of the warps before this one.
CUHASH_FN u64 sum_before_warp(const u64* tallies) {
  u64 sum = 0;
  for (u32 warp = lane(); warp < warp_in_grid(); warp += warp_size) sum += tallies[warp];
  return warp_reduce<Op::add>(sum);
}

CUHASH_FN u32 lowest_bit(u32 nonzero) { return 31 - leading_zeros(nonzero & -nonzero); }

CUHASH_FN u32 lowest_lane_with(u32 value) { return lowest_bit(lanes_with(value)); }

// Whether some lanes that are compared have the same print. lanes_with() is slow where all differ,
// and a value that is common enough to matter nearly always shows here. So does any period of up to
// 16, since the second pairs lie at each of those distances.
CUHASH_FN bool seem_to_repeat(u32 print) {
  return on_gpu && mask_of_lanes((print == from_lane(print, lane() ^ 1)) |
                                 (print == from_lane(print, 2 * lane() + 1 + lane() / 31)));
}

// The first of the lanes in each mask of `peers` gets all their values combined.
template <class T, class Combine>
CUHASH_FN T combine_peers(u32 peers, T value, Combine combine) {
  const u32 higher = peers & ~1u << lane();
  // Each round doubles how many lanes a value stands for.
  for (u32 next = higher ? lowest_bit(higher) : warp_size; mask_of_lanes(next < warp_size);) {
    const T theirs = from_lane(value, next);
    const u32 after = from_lane(next, next);
    if (next == warp_size) continue;
    value = combine(value, theirs);
    next = after;
  }
  return value;
}

// Like for_each_index, but a lane has `group` indices at a time, so that their loads overlap:
// visit(first) takes first, first + warp_size, and so on, of which some may be out of range.
template <u32 group, class Visit>
CUHASH_FN void for_each_group(u64 count, Visit visit) {
  const u64 groups = (count + group * warp_size - 1) / (group * warp_size);
  for_each_index(groups * warp_size,
                 [&](u64 index, bool) { visit((index - lane()) * group + lane()); });
}

}  // namespace cuhash
