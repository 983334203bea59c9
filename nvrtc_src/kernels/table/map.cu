// A table's entry points, built for one key type and CUHASH_VALUE. Every parameter is 64 bits
// wide, and the first three name the table.
#include <kernels/sketch/sketching.cuh>
#include <kernels/table/cleaning.cuh>
#include <kernels/table/listing.cuh>
#include <kernels/table/rows.cuh>
#include <kernels/table/writer.cuh>

using namespace cuhash;

// The precision for which a survey is given shared memory.
constexpr u32 quick_survey = 13;

// Applies the rows that `leftover_words` names: see RowMask and Writer. Sets `is_new`, if given,
// for the row that adds each key.
CUHASH_KERNEL(256)
map_write(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count,
          const Value* value_array, u64 value_step, u64 value_scalar, u64 mode, u64 limit,
          When when, u32* leftover_words, u8* is_new, REMAINDER_PARAMETERS, u64 prepare) {
  const Source source{keys, {value_array, value_step, value_scalar}, false};
  const RowMask leftovers{leftover_words};
  Writer writer(view(counters, buckets, seed), Write(mode), prepare, limit, REMAINDERS);
  if (writer.is_needless() || !is_due(when, counters)) return;
  for_each_index(count, [&](u64 index, bool in_range) {
    const bool pending = in_range && (leftovers.is_every_row() || leftovers.has(index));
    Row row[1];
    source.load(row, index, 0, [&](u32) { return pending; });
    if (writer.write(row[0], pending) && is_new) is_new[index] = true;
  });
  writer.finish();
}

// Follows the writes of a float sum. A cell's number is that of its slot.
CUHASH_KERNEL(256)
map_settle_sums(Counters* counters, u64 buckets, u64 seed, REMAINDER_PARAMETERS) {
  const Table<Word> table = view(counters, buckets, seed).table;
  if (is_float<Value>)
    REMAINDERS.settle([&](u64 slot) { return cell_in(&table.slot(slot)->value); });
}

// Writes whichever of `values` and `found` is given; with neither, counts into Counters::matches.
CUHASH_KERNEL(256)
map_find(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count,
         const Value* default_array, u64 default_step, u64 default_scalar, Value* values, u8* found,
         When when) {
  if (!is_due(when, counters)) return;
  const View map = view(counters, buckets, seed);
  const Answers answers{{default_array, default_step, default_scalar}, values, found};
  u64 matches = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    Table<Word>::Found entry{};
    if (in_range) entry = map.find(View::key_word(keys[row]));
    // Reconverging first makes the stores one transaction.
    sync_warp();
    if (in_range) answers.write(row, entry);
    matches += entry.present;
  });
  if (values || found) return;
  matches = warp_reduce<Op::add>(matches);
  if (lane() == 0 && matches > 0) atomics::fetch<Op::add>(&counters->matches, matches);
}

CUHASH_KERNEL(256)
map_mark_absent(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count,
                u32* named_words, u32* leftover_words) {
  const View map = view(counters, buckets, seed);
  const RowMask named{named_words};
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_absent = in_range && (named.is_every_row() || named.has(row)) &&
                           !map.find(View::key_word(keys[row])).present;
    RowMask{leftover_words}.mark(row, is_absent);
  });
}

CUHASH_KERNEL(256)
map_erase(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count) {
  const View map = view(counters, buckets, seed);
  u64 erased = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) erased += map.erase(View::key_word(keys[row]));
  });
  erased = warp_reduce<Op::add>(erased);
  if (lane() == 0 && erased > 0) map.count_erased(erased);
}

// These two follow every erase, and do nothing until there are more than `tolerated` tombstones.
CUHASH_KERNEL(256) map_resettle(Counters* counters, u64 buckets, u64 seed, u64 tolerated) {
  const bool due = counters->erased > tolerated;
  if (warp_in_grid() == 0 && lane() == 0) counters->cleaning = due;
  if (due) cleaning::resettle(view(counters, buckets, seed).table);
}

CUHASH_KERNEL(256) map_sweep(Counters* counters, u64 buckets, u64 seed) {
  if (!counters->cleaning) return;
  if (warp_in_grid() == 0 && lane() == 0) counters->erased = 0;
  cleaning::sweep(view(counters, buckets, seed).table);
}

// Moves the side run of another table, and the slots that `leftover_words` names, into this one,
// which has room and none of their keys.
CUHASH_KERNEL(256)
map_rehash(Counters* counters, u64 buckets, u64 seed, Counters* old_counters, u64 old_buckets,
           u32* leftover_words) {
  const View map = view(counters, buckets, seed);
  const View old_map = view(old_counters, old_buckets, seed);
  const Table<Word> old = old_map.table;
  const RowMask leftovers{leftover_words};
  if (warp_in_grid() == 0 && lane() == 0) {
    counters->size = counters->promised = old_counters->size;
    counters->refused = old_counters->refused;
    if (old_counters->broken) atomics::store(&counters->broken, 1ull);
  }
  const u64 first = leftovers.is_empty() ? old.main_slots() : 0;
  for_each_index(old.all_slots() - first, [&](u64 offset, bool in_range) {
    const u64 index = first + offset;
    Row entry;
    if (in_range &&
        (leftovers.is_every_row() || index >= old.main_slots() || leftovers.has(index)) &&
        old_map.read_entry(index, entry)) {
      map.write(Write::insert, entry.key, entry.value, true);
    }
  });
}

// Runs twice on one grid: with no outputs it counts each warp's entries into `tallies`, and with
// outputs it writes them after those of the warps before it. The outputs have `length` rows.
CUHASH_KERNEL(256)
map_list(Counters* counters, u64 buckets, u64 seed, u64 stride, u64* tallies, Key* keys,
         Value* values, u64 length) {
  const bool counting = !keys && !values;
  u64 position = counting ? 0 : sum_before_warp(tallies);
  for_each_slot_of_warp(view(counters, buckets, seed), stride, [&](Row entry, bool occupied) {
    const u64 row = position + lower_lanes_where(occupied);
    if (occupied && row < length && keys) keys[row] = View::key_of(entry.key);
    if (occupied && row < length && values) values[row] = View::value_of(entry.value);
    position += lanes_where(occupied);
  });
  if (counting && lane() == 0) tallies[warp_in_grid()] = position;
  const bool is_last = warp_in_grid() == warps_in_grid() - 1 && lane() == 0;
  if (!counting && is_last && position != length) atomics::store(&counters->broken, 1ull);
}

// Sketches a batch before the table grows for it; with `only_new`, just the keys that it lacks.
CUHASH_KERNEL(512)
map_survey(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 only_new,
           u32* registers, u64 precision) {
  const View map = view(counters, buckets, seed);
  const Sketch sketch{registers, u32(precision)};
  if (!only_new && precision <= quick_survey) return add_through_words(sketch, keys, count);
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_new = in_range && !(only_new && map.find(View::key_word(keys[row])).present);
    sync_warp();
    if (is_new) sketch.record(sketch.observe(keys[row]));
  });
}
