// Gathers, fills and scans of plain arrays. One image serves every dtype and both strategies.
#include <kernels/common/cells.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/row_mask.cuh>

using namespace cuhash;

// Row n of `target` becomes row chosen[n] of `source`.
CUHASH_ENTRY(take_rows, (256), void* source, u64 width, u64 columns, const u64* chosen, u64 count,
             void* target) {
  for_each_index(count, [&](u64 row, bool in_range) {
    for (u64 column = 0; in_range && column < columns; ++column) {
      Cells{target, width}.set(row * columns + column,
                               Cells{source, width}.get(chosen[row] * columns + column));
    }
  });
}

// Cell places[n] of `target` becomes cell n times `step` of `source`.
CUHASH_ENTRY(put_cells, (256), const u64* places, u64 count, void* source, u64 step, u64 width,
             void* target) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) Cells{target, width}.set(places[row], Cells{source, width}.get(row * step));
  });
}

CUHASH_ENTRY(fill_cells, (256), void* cells, u64 width, u64 count, u64 bits) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) Cells{cells, width}.set(index, bits);
  });
}

CUHASH_ENTRY(pack_mask, (256), const u8* where, u64 count, RowMask mask) {
  mask.fill(count, [&](u64 row) { return where[row]; });
}

// Adds to *total the number of rows that `where` chooses.
CUHASH_ENTRY(count_mask, (256), const u8* where, u64 count, u64* total) {
  u64 chosen = 0;
  for_each_index(count, [&](u64 row, bool in_range) { chosen += in_range && where[row]; });
  chosen = warp_reduce<Op::add>(chosen);
  if (lane() == 0 && chosen > 0) atomics::add(total, chosen);
}

// Replaces each cell by the sum of those before it, and puts the total after the last. It runs
// twice on one grid, the first time to fill `tallies`.
CUHASH_ENTRY(scan_cells, (256), u64* cells, u64 count, u64* tallies, u64 is_second) {
  const u64 share = (count / warps_in_grid() / warp_size + 1) * warp_size;
  const u64 begin = share * warp_in_grid(), end = smaller(begin + share, count);
  u64 sum = 0;
  if (!is_second) {
    for (u64 index = begin + lane(); index < end; index += warp_size) sum += cells[index];
    sum = warp_reduce<Op::add>(sum);
    if (lane() == 0) tallies[warp_in_grid()] = sum;
    return;
  }
  sum = sum_before_warp(tallies);
  for (u64 index = begin + lane(); index - lane() < end; index += warp_size) {
    const u64 cell = index < end ? cells[index] : 0;
    const u64 through = sum_through_lane(cell);
    if (index < end) cells[index] = sum + through - cell;
    sum += from_lane(through, warp_size - 1);
  }
  if (warp_in_grid() == warps_in_grid() - 1 && lane() == 0) cells[count] = sum;
}

// Lists the rows that are `chosen` in order, each beside its partner or -1, after the *earlier
// pairs and as far as there is `capacity`. It runs on one grid, first to fill `tallies`, and then
// to write the pairs, or their number in all to `length`, or both.
CUHASH_ENTRY(list_chosen, (256), const u8* chosen, u64 count, const i64* partners, u64* tallies,
             u64 is_second, const u64* earlier, u64 capacity, i64* rows, i64* others, i64* length) {
  const u64 share = (count / warps_in_grid() / warp_size + 1) * warp_size;
  const u64 begin = share * warp_in_grid(), end = smaller(begin + share, count);
  u64 place = 0;
  if (!is_second) {
    for (u64 row = begin + lane(); row < end; row += warp_size) place += chosen[row] != 0;
    place = warp_reduce<Op::add>(place);
    if (lane() == 0) tallies[warp_in_grid()] = place;
    return;
  }
  place = sum_before_warp(tallies) + (earlier ? *earlier : 0);
  if (length && warp_in_grid() == warps_in_grid() - 1 && lane() == 0) {
    tell_host(length, place + tallies[warp_in_grid()]);
  }
  for (u64 row = begin + lane(); row - lane() < end && place < capacity; row += warp_size) {
    const bool is_chosen = row < end && chosen[row];
    const u64 own = place + lower_lanes_where(is_chosen);
    if (is_chosen && own < capacity) rows[own] = row;
    if (is_chosen && own < capacity) others[own] = partners ? partners[row] : -1;
    place += lanes_where(is_chosen);
  }
}
