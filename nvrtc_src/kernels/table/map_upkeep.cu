// Erasing, cleaning, growing and listing a table.
#include <kernels/sketch/sketching.cuh>
#include <kernels/table/cleaning.cuh>
#include <kernels/table/listing.cuh>

using namespace cuhash;

// The precision for which an estimate is given shared memory.
constexpr u32 quick_precision = 13;

// Names in `absent` those rows of `only` whose key the table lacks.
CUHASH_ENTRY(map_mark_absent, (256), Map map, const Key* keys, u64 count, RowMask only,
             RowMask absent) {
  absent.fill(count, [&](u64 row) {
    return (only.is_every_row() || only.has(row)) && !map.find(Map::key_word(keys[row])).present;
  });
}

CUHASH_ENTRY(map_erase, (256), Map map, const Key* keys, u64 count, const u8* where) {
  u64 erased = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range && (!where || where[row])) erased += map.erase(Map::key_word(keys[row]));
  });
  erased = warp_reduce<Op::add>(erased);
  if (lane() == 0 && erased > 0) map.count_erased(erased);
}

// These two follow every erase, and do nothing until there are more than `tolerated` tombstones.
CUHASH_ENTRY(map_rehash_in_place, (256), Map map, u64 tolerated) {
  const bool due = map.table.counters->erased > tolerated;
  if (warp_in_grid() == 0 && lane() == 0) map.table.counters->cleaning = due;
  if (due) cleaning::rehash_in_place(map.table);
}

CUHASH_ENTRY(map_sweep, (256), Map map) {
  if (!map.table.counters->cleaning) return;
  if (warp_in_grid() == 0 && lane() == 0) map.table.counters->erased = 0;
  cleaning::sweep(map.table);
}

// Moves the side run of `old`, and the slots that `leftovers` names, into a table that has room and
// none of their keys.
CUHASH_ENTRY(map_rehash, (256), Map map, Map old, RowMask leftovers) {
  if (warp_in_grid() == 0 && lane() == 0) {
    Counters* const counters = map.table.counters;
    counters->size = counters->promised = old.table.counters->size;
    counters->refused = old.table.counters->refused;
    if (old.table.counters->broken) atomics::store(&counters->broken, 1ull);
  }

  const u64 first = leftovers.is_empty() ? old.table.main_slots() : 0;
  for_each_index(old.table.all_slots() - first, [&](u64 offset, bool in_range) {
    const u64 index = first + offset;
    Row entry;
    if (in_range &&
        (leftovers.is_every_row() || index >= old.table.main_slots() || leftovers.has(index)) &&
        old.read_entry(index, entry)) {
      map.write(Write::insert, entry.key, entry.value, true);
    }
  });
}

// Runs twice on one grid: with no outputs it counts each warp's entries into `tallies`, and with
// outputs it writes them after those of the warps before it. The outputs have `length` rows, and
// with `is_exact` a table that has any other number is broken.
CUHASH_ENTRY(map_list, (256), Map map, u64 stride, u64* tallies, Key* keys, Value* values,
             u64 length, u64 is_exact) {
  const bool counting = !keys && !values;
  u64 position = counting ? 0 : sum_before_warp(tallies);
  for_each_slot_of_warp(map, stride, [&](Row entry, bool occupied) {
    const u64 row = position + lower_lanes_where(occupied);
    if (occupied && row < length && keys) keys[row] = Map::key_of(entry.key);
    if (occupied && row < length && values) values[row] = Map::value_of(entry.value);
    position += lanes_where(occupied);
  });
  if (counting && lane() == 0) tallies[warp_in_grid()] = position;
  const bool is_last = warp_in_grid() == warps_in_grid() - 1 && lane() == 0;
  if (is_exact && is_last && position != length) atomics::store(&map.table.counters->broken, 1ull);
}

// Sketches the rows that `only` names before the table grows for them; with `only_new`, just the
// keys that it lacks, among one in `step` of all keys, which is a power of two.
CUHASH_ENTRY(map_sketch_batch, (512), Map map, const Key* keys, u64 count, RowMask only,
             u64 only_new, u64 step, u32* registers, u64 precision) {
  const Sketch sketch{registers, u32(precision)};
  if (only.is_every_row() && !only_new && precision <= quick_precision) {
    return add_through_words(sketch, keys, count);
  }

  constexpr u32 group = is_wide_key<Key> ? 1 : 4;
  for_each_group<group>(count, [&](u64 first) {
    u32 sampled = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u64 row = smaller(first + n * warp_size, count - 1);
      sampled |= u32((scramble_columns(Passed<Key>(keys[row]), ~map.table.seed) & (step - 1)) == 0)
                 << n;
    }
    for (; mask_of_lanes(sampled); sampled &= sampled - 1) {
      const u64 row = sampled ? first + lowest_bit(sampled) * warp_size : count;
      const bool counts = row < count && (only.is_every_row() || only.has(row)) &&
                          !(only_new && map.find(Map::key_word(keys[row])).present);
      sync_warp();
      if (counts) sketch.record(sketch.observe(keys[row]));
    }
  });
}
