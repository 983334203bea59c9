// The updates of a scatter: each index chooses a row of the target, and there is one update for
// each of that row's columns.
#pragma once

#include <kernels/common/cell_cache.cuh>
#include <kernels/common/values.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

// Signed, of 4 or 8 bytes. A negative one reads as larger than any array.
struct Indices {
  const void* array;
  u64 width;

  CUHASH_FN u64 operator[](u64 position) const {
    return width == 4 ? static_cast<const i32*>(array)[position]
                      : static_cast<const i64*>(array)[position];
  }
};

template <class T>
struct Update {
  u64 position;
  i64 offset;  // from the target's first element, or `nowhere` if the index is out of range
  T value;
};

struct Scatter {
  Indices indices;
  u64 count;  // of updates
  u64 rows;
  i64 row_stride;
  u64 columns;
  i64 column_stride;

  // The offset of the target's lowest cell, and the cells from there to its highest.
  CUHASH_FN i64 lowest() const {
    return smaller(i64(rows - 1) * row_stride, 0ll) +
           smaller(i64(columns - 1) * column_stride, 0ll);
  }
  CUHASH_FN u64 span() const {
    return i64(rows - 1) * row_stride + i64(columns - 1) * column_stride - 2 * lowest() + 1;
  }

  // Whole warps call visit(update, in_range). A block takes one stretch of the updates, so that it
  // meets few cells if the indices are sorted. A thread loads `group` updates at a time.
  template <u32 group, class T, class Visit>
  CUHASH_FN void for_each(Values<T> values, Visit visit) const {
    const u32 threads = threads_per_block();
    const u64 share = (count / blocks_in_grid() / threads + 1) * threads;
    const u64 end = smaller(share * (block_in_grid() + 1), count);
    u64 first = share * block_in_grid() + thread_in_block();
    u64 source_row = first / columns, column = first % columns;
    const u32 row_step = u32(threads / columns), column_step = u32(threads % columns);
    for (; first - lane() < end; first += group * threads) {
      u64 chosen[group];
      Update<T> updates[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u64 position = first + n * threads;
        chosen[n] = position < end ? indices[source_row] : rows;
        updates[n] = {position, i64(column) * column_stride,
                      position < end ? values[position] : T{}};
        column += column_step;
        source_row += row_step + (column >= columns);
        if (column >= columns) column -= columns;
      }
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        Update<T>& update = updates[n];
        update.offset = chosen[n] < rows ? update.offset + i64(chosen[n]) * row_stride : nowhere;
        visit(update, update.position < end);
        sync_warp();
      }
    }
  }
};

template <class T>
CUHASH_FN Wide<T> widened(T value) {
  return converted<Wide<T>>(value);
}

// Applies fold(held, value) to each lane's cell, and returns what the cell held before that lane.
// Lanes with the same cell take one turn together: the work of a CAS loop grows with the square of
// the threads that contend for it. Whole warps call it.
template <class T, class Fold>
CUHASH_FN T fetch_together(T* target, Update<T> update, Fold fold) {
  const Wide<T> value = widened(update.value);
  Wide<T> total{}, before{};
  u32 leader = warp_size;
  for (u32 other = 0; other < warp_size; ++other) {
    const Wide<T> theirs = from_lane(value, other);
    if (other == lane()) before = total;
    if (from_lane(update.offset, other) != update.offset) continue;
    total = leader == warp_size ? theirs : fold(total, theirs);
    leader = smaller(leader, other);
  }
  Wide<T> held{};
  if (lane() == leader && update.offset != nowhere) {
    held = widened(atomics::update(
        target + update.offset, [&](T cell) { return converted<T>(fold(widened(cell), total)); }));
  }
  sync_warp();
  held = from_lane(held, leader);
  return converted<T>(lane() == leader || update.offset == nowhere ? held : fold(held, before));
}

}  // namespace cuhash
