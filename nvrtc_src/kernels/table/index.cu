// Numbers keys by first occurrence, in a table whose values are signed ids.
//
// The rows whose key is new elect their first rows in a table of the batch's own, and only the last
// phase touches the index. So the host may learn how many keys are new, and grow it, before that.
#include <kernels/table/rows.cuh>
#include <kernels/unique/row_table.cuh>

using namespace cuhash;

// The index takes no more than `limit` keys, and none if there is a `veto` that is not zero. A row
// that is skipped or refused gets -1. `rank` counts the new keys into Counters::matches.
CUHASH_ENTRY(index_add, (row_table_threads, row_table_blocks), u64 phases, u8* workspace,
             RowTableShape shape, Map map, const Key* keys, u64 count, const u8* where, u64 limit,
             const u64* veto, Value* ids) {
  constexpr Value is_new = -2;
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, count};
  Counters* const counters = map.table.counters;
  const bool is_leader = warp_in_grid() == 0 && lane() == 0;
  if (veto && *veto) return;

  if (launch.has(Phase::clear)) {
    const u64 size = counters->size;
    if (is_leader) table.header()->first_id = size;
    for_each_index(size > 0 ? count : 0, [&](u64 row, bool in_range) {
      const bool is_chosen = in_range && chosen_by(where)(row);
      BareTable::Found entry{};
      if (is_chosen) entry = map.find(Map::key_word(keys[row]));
      sync_warp();
      if (in_range) ids[row] = entry.present ? Map::value_of(entry.value) : is_chosen ? is_new : -1;
    });
  }
  // In an empty index nothing was looked up.
  const auto lacks_id = [&](u64 row) {
    return table.header()->first_id > 0 ? ids[row] == is_new : chosen_by(where)(row);
  };
  table.build<true>(launch, rows_of(keys), lacks_id, reinterpret_cast<i64*>(&counters->matches));

  if (!launch.enter(Phase::write)) return;
  const u64 new_keys = table.length(), first_id = table.header()->first_id;
  const u64 taken = smaller(new_keys, limit - smaller(first_id, limit));
  if (new_keys == 0 && first_id > 0) return;
  table.sum_totals();
  if (is_leader) {
    atomics::add(&counters->size, taken);
    atomics::add(&counters->promised, taken);
    if (taken < new_keys) counters->refused = 1;
  }
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || (first_id > 0 && ids[row] != is_new)) return;
    const RowNumber rank = table.id_of(row, table.shared_bases());
    const Value id = rank < taken ? Value(first_id + rank) : -1;
    ids[row] = id;
    if (id < 0 || !table.is_first(row)) return;
    const Word key = Map::key_word(keys[row]);
    if (map.write(Write::insert, key, Map::value_word(id), true) != Outcome::inserted) {
      atomics::store(&counters->broken, 1ull);
    }
  });
}

// Writes each key whose id is below `length` at its id.
CUHASH_ENTRY(index_list, (256), Map map, Key* keys, u64 length) {
  for_each_index(map.table.all_slots(), [&](u64 index, bool in_range) {
    Row entry;
    if (in_range && map.read_entry(index, entry) && entry.value < length) {
      keys[entry.value] = Map::key_of(entry.key);
    }
  });
}
