// Sorts the distinct keys of a table by merging, since their words may be any number.
#include <kernels/columns/key_table.cuh>
#include <kernels/common/entry.cuh>

using namespace cuhash;

// Lists each key's first row, in any order. `length` starts at zero.
CUHASH_ENTRY(list_first_rows, (256), KeyTable table, u64* listed, u64* length) {
  for_each_index(table.slot_count, [&](u64 slot, bool in_range) {
    const u64 held = in_range ? table.slots[slot] : vacant_slot;
    if (!mask_of_lanes(held != vacant_slot)) return;
    const u64 place = take_places(length, u64(held != vacant_slot));
    if (held != vacant_slot) listed[place] = held & row_of_slot;
  });
}

// Merges each two sorted runs of `run` rows. A lane finds by bisection where its few results start
// in both, and then takes them in turn. Each step of either is one comparison, which the warp makes
// together.
CUHASH_ENTRY(merge_runs, (256), KeyRows rows, const u64* length, u64 run, const u64* runs,
             u64* merged) {
  const u64 count = *length, share = smaller<u64>(2 * run, on_gpu ? 8 : 1024);
  for_each_index((count + share - 1) / share, [&](u64 part, bool in_range) {
    u64 place = in_range ? part * share : count;
    const u64 begin = place & ~(2 * run - 1), last = smaller(place + share, count);
    const u64 middle = smaller(begin + run, count), end = smaller(begin + 2 * run, count);
    // The results before `place` come from the left run up to `left`, which is at most `most`.
    u64 left = place - smaller(place - begin, end - middle), most = smaller(place, middle);
    while (mask_of_lanes(place < last)) {
      const bool is_active = place < last, bisects = left < most;
      const u64 one = bisects ? (left + most) / 2 : left, other = middle + place - one - bisects;
      const bool has_both = is_active && one < middle && other < end;
      const i32 sign =
          rows.compare<true>(has_both ? runs[one] : 0, rows, has_both ? runs[other] : 0, has_both);
      if (!is_active) continue;
      const bool is_left_first = has_both ? sign <= 0 : one < middle;
      if (!bisects) merged[place++] = runs[is_left_first ? one : other];
      if (is_left_first) left = one + 1;
      if (bisects && !is_left_first) most = one;
    }
  });
}

// The slot of each sorted row then holds its rank in place of that row.
CUHASH_ENTRY(rank_slots, (256), u64* slots, Cells codes, const u64* sorted, const u64* length) {
  for_each_index(*length, [&](u64 rank, bool in_range) {
    if (in_range) slots[codes.get(sorted[rank])] = rank;
  });
}
