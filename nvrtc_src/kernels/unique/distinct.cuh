// The phases that list a batch's distinct keys, and that reduce its rows by key.
//
// A key's first row starts its cell with a plain store, so only repeats need an atomic, and no cell
// needs clearing.
#pragma once

#include <kernels/common/cell_cache.cuh>
#include <kernels/unique/results.cuh>
#include <kernels/unique/row_table.cuh>

namespace cuhash {

// Runs `write`. It calls start(id, row) for each first row whose key has room, and
// pad(id) for each id to be padded.
template <class Start, class Pad>
CUHASH_FN void write_distinct(Phases<Phase>& phases, const RowTable& table, const Key* keys,
                              Distinct distinct, i64* inverse, Start start, Pad pad) {
  if (!phases.enter(Phase::write)) return;
  table.sum_totals();

  for_each_index(table.count, [&](u64 row, bool in_range) {
    if (!in_range) return;
    const bool is_first = table.is_first(row);
    if (!is_first && !inverse) return;
    const RowNumber id = table.id_of(row, table.shared_bases());
    if (inverse) inverse[row] = id == table.none ? -1 : i64(id);
    if (!is_first || id >= distinct.capacity) return;
    distinct.store(id, keys[row]);
    start(id, row);
  });
  distinct.pad_from(table.length(), pad);
}

// Reduces value_of(row) over the rows that repeat a key whose id is below `cells`, and hands each
// partial result to apply(id, partial). It needs a CellCache's shared memory.
template <Op op, bool is_whole, class T, class ValueOf, class Apply>
CUHASH_FN void reduce_repeats(const RowTable& table, u64 cells, ValueOf value_of, Apply apply) {
  const CellCache<op, T, is_whole> cache(0, cells);
  for_each_index(table.count, [&](u64 row, bool in_range) {
    const bool repeats = in_range && !table.is_first(row);
    const RowNumber id = repeats ? table.id_of(row, table.header()->bases) : table.none;
    const bool counts = id != table.none && id < cells;
    const T value = counts ? value_of(row) : T{};
    sync_warp();
    cache.absorb(counts ? i64(id) : nowhere, value, apply);
  });
  cache.flush(apply);
}

CUHASH_FN void count_repeats(const RowTable& table, u64 cells, i64* counts) {
  reduce_repeats<Op::add, false, u32>(
      table, cells, [](u64) { return 1u; },
      [=](i64 id, u32 rows) { atomics::add(counts + id, rows); });
}

}  // namespace cuhash
