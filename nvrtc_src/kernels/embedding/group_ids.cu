// Orders a batch's rows by their ids, stably, so that their gradients are summed in a fixed order.
// cuhash/_ops/embedding/_grouping.py counts the same steps.
#include <kernels/common/entry.cuh>
#include <kernels/sort/sorter.cuh>

using namespace cuhash;

// For each place in the sorted batch, its row and the number of its id, or -1 if it has none.
struct Grouping {
  u32* order;
  i64* runs;
  // Ascending, and how many they are.
  i64 *distinct, *length;
};

// An id that is not below `capacity` is none.
CUHASH_ENTRY(group_ids, (sort_threads, sort_blocks), u64 first_step, u64 end_step,
             SortBuffers buffers, const i64* ids, u64 count, u64 capacity, Grouping grouping) {
  // No pass writes these before the second, by when the first has read them.
  SortWord* const words = buffers.other_words;
  const WordCode code(DType{256 * u64(Kind::unsigned_integer) + sizeof(SortWord)});
  Sorter<true> sorter{
      {u32(first_step), u32(end_step)}, buffers, {words, nullptr, false, code}, u32(count)};
  if (sorter.steps.enter()) {
    for_each_index(sizeof(SortHeader) / sizeof(u32), [&](u64 index, bool in_range) {
      if (in_range) reinterpret_cast<u32*>(buffers.header)[index] = 0;
    });
    for_each_index(count, [&](u64 row, bool in_range) {
      if (in_range) words[row] = SortWord(smaller(u64(ids[row]), capacity));
    });
  }
  sorter.survey(0, [](SortWord) {});
  sorter.sort(0);

  const Unsorted sorted = sorter.current();
  u64* const tallies = reinterpret_cast<u64*>(buffers.progress.told);
  const u64 share = (count / warps_in_grid() / warp_size + 1) * warp_size;
  const u64 first = share * warp_in_grid(), end = smaller(first + share, count);
  // Whole warps call visit(place, has_id, the lanes at which an id begins).
  const auto walk = [&](auto visit) {
    for (u64 place = first + lane(); place - lane() < end; place += warp_size) {
      const bool has_id = place < end && sorted.words[place] < capacity;
      visit(
          place, has_id,
          mask_of_lanes(has_id && (place == 0 || sorted.words[place - 1] != sorted.words[place])));
    }
  };
  u64 runs = 0;
  if (sorter.steps.enter()) {
    walk([&](u64, bool, u32 beginnings) { runs += count_bits(beginnings); });
    if (lane() == 0) tallies[warp_in_grid()] = runs;
  }
  if (!sorter.steps.enter()) return;
  runs = sum_before_warp(tallies);
  if (warp_in_grid() == warps_in_grid() - 1 && lane() == 0) {
    tell_host(grouping.length, runs + tallies[warp_in_grid()]);
  }
  walk([&](u64 place, bool has_id, u32 beginnings) {
    const i64 run = runs + count_bits(beginnings << (31 - lane())) - 1;
    runs += count_bits(beginnings);
    if (place >= end) return;
    grouping.order[place] = sorted.payloads ? sorted.payloads[place] : u32(place);
    grouping.runs[place] = has_id ? run : -1;
    if (beginnings >> lane() & 1) grouping.distinct[run] = sorted.words[place];
  });
}
