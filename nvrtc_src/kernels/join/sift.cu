// Streams a long batch past the table of a short one, so that memory follows the short one.
#include <kernels/unique/row_table.cuh>

using namespace cuhash;

// Writes whether each of the `few` keys is among the `many`, flipped by `inverts` for the rows that
// are not skipped. The table needs links, in whose place it marks the keys that it has met.
CUHASH_ENTRY(mark_few, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, const Key* few, u64 few_count, const u8* where, const Key* many,
             u64 many_count, u64 inverts, u8* found) {
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, few_count};
  RowNumber* const is_met = reinterpret_cast<RowNumber*>(workspace + shape.links_offset);
  const auto find = [&](Key key) { return table.find(key, rows_of(few), table.used_slots()); };
  table.build<false>(launch, rows_of(few), chosen_by(where));
  if (launch.enter(Phase::rank)) {
    for_each_index(few_count, [&](u64 row, bool in_range) {
      if (in_range) is_met[row] = 0;
    });
  }
  if (launch.enter(Phase::write)) {
    for_each_index(many_count, [&](u64 row, bool in_range) {
      const RowNumber match = in_range ? find(many[row]) : table.none;
      if (match != table.none && !load_cached(is_met + match)) atomics::store(is_met + match, 1);
    });
  }
  // No result is written while a key may yet be compared, since they may share memory.
  if (launch.enter(Phase::reduce)) {
    for_each_index(few_count, [&](u64 row, bool in_range) {
      if (!in_range || !chosen_by(where)(row)) return;
      const RowNumber holder = find(few[row]);
      if (holder != row) is_met[row] = is_met[holder];
    });
  }
  if (!launch.enter(Phase::finish)) return;
  for_each_index(few_count, [&](u64 row, bool in_range) {
    if (in_range) found[row] = chosen_by(where)(row) && is_met[row] != inverts;
  });
}

// Picks out those of the `many` rows whose key is among the `few`. Up to `reduce` it counts them
// for `length`, and stops once they are more than `most`. `finish` copies them, with their numbers.
// `tallies` has two words for all, and one for each warp.
CUHASH_ENTRY(pick_matches, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, const Key* few, u64 few_count, const Key* many, u64 many_count,
             u64* tallies, u64 most, i64* length, Key* picked, i64* picked_rows) {
  constexpr u32 rounds_per_report = 16;
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, few_count};
  const bool is_leader = warp_in_grid() == 0 && lane() == 0;
  u64 &counted = tallies[0], &placed = tallies[1], &own_first = tallies[2 + warp_in_grid()];
  const auto is_match = [&](u64 row) {
    return table.find(Key(many[row]), rows_of(few), table.used_slots()) != table.none;
  };
  if (launch.has(Phase::clear) && is_leader) counted = placed = 0;
  table.build<false>(launch, rows_of(few), chosen_by(nullptr));
  if (launch.enter(Phase::write)) {
    u64 own = 0, reported = 0;
    bool are_too_many = false;
    u32 round = 0;
    for_each_index(many_count, [&](u64 row, bool in_range) {
      if (are_too_many) return;
      own += lanes_where(in_range && is_match(row));
      if (++round % rounds_per_report != 0 || own - reported < rounds_per_report) return;
      are_too_many =
          mask_of_lanes(lane() == 0 && atomics::fetch_add(&counted, own - reported) > most);
      reported = own;
    });
    if (lane() == 0) own_first = atomics::fetch_add(&placed, own);
  }
  if (launch.enter(Phase::reduce) && is_leader) tell_host(length, placed);
  if (!launch.enter(Phase::finish)) return;
  u64 place = own_first;
  for_each_index(many_count, [&](u64 row, bool in_range) {
    const bool is_picked = in_range && is_match(row);
    const u64 own = place + lower_lanes_where(is_picked);
    place += lanes_where(is_picked);
    if (!is_picked) return;
    picked[own] = many[row];
    picked_rows[own] = row;
  });
}
