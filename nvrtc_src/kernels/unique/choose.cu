// Chooses the first or the last row of each key, for a write with `keep=`.
#include <kernels/common/row_mask.cuh>
#include <kernels/unique/row_table.cuh>

using namespace cuhash;

// `chosen` need not be zeroed.
CUHASH_ENTRY(choose_rows, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, const Key* keys, u64 count, const u8* where, u64 is_last,
             RowMask chosen) {
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, count};
  // The last row is the first of the batch read backwards.
  const auto turned = [=](u64 row) { return is_last ? count - 1 - row : row; };
  table.build<true>(
      launch, [=](u64 row) -> Passed<Key> { return keys[turned(row)]; },
      [=](u64 row) { return chosen_by(where)(turned(row)); });
  if (launch.enter(Phase::write)) {
    chosen.fill(count, [&](u64 row) { return table.is_first(turned(row)); });
  }
}
