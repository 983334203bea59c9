// A table's writes and lookups, built for one key type and any CUHASH_VALUE. All that a first call
// need not wait for the compiler to build is in other modules.
#include <kernels/table/writer.cuh>

using namespace cuhash;

// Applies the rows that `only` names: see Writer. Sets `is_new`, if given, for the row that adds
// each key.
CUHASH_ENTRY(map_write, (256), Map map, const Key* keys, u64 count, Values<Value> values, u64 how,
             u64 limit, When when, RowMask only, u8* is_new, Remainders remainders, u64 prepare) {
  const Source source{keys, values, false};
  Writer writer(map, write_of(how), prepare, limit, remainders);
  if (writer.is_needless() || !is_due(when, map)) return;

  for_each_index(count, [&](u64 index, bool in_range) {
    bool pending = in_range && (only.is_every_row() || only.has(index));
    Row row[1];
    source.load(row, index, 0, [&](u32) { return pending; });
    // In a batch this long, narrow keys would take the path that combines them.
    if (is_wide_key<Key> && count >= 1 << 19) pending = writer.merge_lanes(row[0], pending);
    if (writer.write(row[0], pending) && is_new) is_new[index] = true;
  });
  writer.pool_counts();
  writer.finish();
}

// Follows the writes of a float sum. A cell's number is that of its slot.
CUHASH_ENTRY(map_fold_sums, (256), Map map, Remainders remainders) {
  if (is_float<Value>) {
    remainders.fold([&](u64 slot) { return cell_in(value_in(map.table.slot(slot))); });
  }
}

// Writes whichever of `values` and `found` is given; with neither, counts into Counters::matches.
// A row that `where` skips is absent.
CUHASH_ENTRY(map_find, (256), Map map, const Key* keys, u64 count, const u8* where,
             Values<Value> defaults, Value* values, u8* found, When when) {
  if (!is_due(when, map)) return;
  const Answers answers{defaults, values, found};
  u64 matches = 0;
  const auto find_each = [&](auto is_asked) {
    for_each_index(count, [&](u64 row, bool in_range) {
      BareTable::Found entry{};
      if (in_range && is_asked(row)) entry = map.find(Map::key_word(keys[row]));
      // Reconverging first makes the stores one transaction.
      sync_warp();
      if (in_range) answers.write(row, entry);
      matches += entry.present;
    });
  };
  // Two loops, so that the usual one pays nothing for a mask.
  if (where) {
    find_each([&](u64 row) { return where[row]; });
  } else {
    find_each([](u64) { return true; });
  }
  if (values || found) return;
  matches = warp_reduce<Op::add>(matches);
  if (lane() == 0 && matches > 0) atomics::fetch<Op::add>(&map.table.counters->matches, matches);
}
