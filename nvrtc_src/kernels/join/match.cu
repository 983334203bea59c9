// Looks the rows of one batch up among those of another, for isin and join.
#include <kernels/unique/row_table.cuh>

using namespace cuhash;

// Writes `found`, flipped by `inverts` for the rows that are not skipped. Or else it runs only
// `write`, on the table and the grid that unique_rows has used, and writes each row's id or -1. A
// trial tells the host whether it `has_given_up`.
CUHASH_ENTRY(match_rows, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, const Key* known, u64 known_count, const Key* keys, u64 count,
             const u8* where, u64 inverts, u8* found, i64* ids, i64* has_given_up) {
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, known_count};
  table.build<false>(launch, rows_of(known), chosen_by(nullptr));
  if (!launch.enter(Phase::write)) return;
  if (has_given_up && warp_in_grid() == 0 && lane() == 0)
    tell_host(has_given_up, table.has_given_up());
  if (table.has_given_up()) return;
  const RowNumber used = table.used_slots();
  // Where no key repeats, a row's number is its id.
  const bool is_identity = ids && table.length() == known_count;
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_asked = in_range && chosen_by(where)(row);
    RowNumber match = is_asked ? table.find(Key(keys[row]), rows_of(known), used) : table.none;
    if (ids && !is_identity) match = table.id_of(match, table.header()->bases);
    // Reconverging first makes the stores one transaction.
    sync_warp();
    if (in_range && found) found[row] = is_asked && (match != table.none) != bool(inverts);
    if (in_range && ids) ids[row] = match == table.none ? -1 : i64(match);
  });
}
