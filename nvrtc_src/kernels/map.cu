// HashMap's entry points, built for one CUHASH_KEY and CUHASH_VALUE. Every parameter is 64 bits
// wide, and the first three name the table.
#include <cuhash/map.cuh>
#include <kernels/allowance.cuh>
#include <kernels/cleaning.cuh>
#include <kernels/listing.cuh>
#include <kernels/sketching.cuh>

using namespace cuhash;
using Key = CUHASH_KEY;
using Value = CUHASH_VALUE;
using View = Map<Key, Value>;
using Word = View::Word;

namespace {

// The precision for which a survey is given shared memory.
constexpr u32 quick_survey = 13;

CUHASH_FN View view(Counters* counters, u64 buckets, u64 seed) {
  return {{{counters, buckets}, seed}};
}

// One value for each row: `scalar` if there is no array, and the array's first if `step` is 0.
struct Values {
  const Value* array;
  u64 step, scalar;

  CUHASH_FN Value operator[](u64 row) const {
    return array ? array[row * step] : bit_cast<Value>(Bits<Value>(scalar));
  }
};

}  // namespace

// Applies each row that `done` does not flag, while the size stays within `limit`. With `prepare`
// it is instead the earlier launch that Map::write asks for.
CUHASH_KERNEL(256)
map_write(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count,
          const Value* value_array, u64 value_step, u64 value_scalar, const u8* done, u64 mode,
          u64 prepare, u64 limit) {
  if (prepare && Table<Word>::one_cas_per_slot) return;
  const View map = view(counters, buckets, seed);
  const Values values{value_array, value_step, value_scalar};
  const Write how = prepare ? Write::insert : Write(mode);
  Allowance room(counters, limit);
  bool refused = false;
  for_each_index(count, [&](u64 row, bool in_range) {
    bool pending = in_range && !(done && done[row]);
    Word key = 0, value = 0;
    if (pending) {
      key = View::key_word(keys[row]);
      value = prepare ? View::identity_word(Write(mode)) : View::value_word(values[row]);
    }
    u32 waiting;
    do {
      const bool may_claim = room.covers(pending);
      const Outcome outcome = pending ? map.write(how, key, value, may_claim) : Outcome::present;
      room.spend(outcome == Outcome::inserted);
      // A row that had room and still found no slot has seen the whole table.
      refused |= outcome == Outcome::absent && may_claim;
      pending = outcome == Outcome::absent && !may_claim;
      waiting = lanes_where(pending);
    } while (waiting > 0 && room.worth_retrying(waiting));
    refused |= pending;
  });
  room.settle();
  if (refused) atomics::store(&counters->refused, 1ull);
}

// Writes whichever of `values` and `found` is given; with neither, counts into Counters::matches.
CUHASH_KERNEL(256)
map_find(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count,
         const Value* default_array, u64 default_step, u64 default_scalar, Value* values,
         u8* found) {
  const View map = view(counters, buckets, seed);
  const Values defaults{default_array, default_step, default_scalar};
  u64 matches = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    Table<Word>::Found entry{};
    if (in_range) entry = map.table.find(View::key_word(keys[row]));
    // Reconverging first makes the stores below one transaction.
    sync_warp();
    if (in_range && values)
      values[row] = entry.present ? View::value_of(entry.value) : defaults[row];
    if (in_range && found) found[row] = entry.present;
    matches += entry.present;
  });
  if (values || found) return;
  matches = warp_sum(matches);
  if (lane() == 0 && matches > 0) atomics::fetch<Op::add>(&counters->matches, matches);
}

CUHASH_KERNEL(256)
map_erase(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count) {
  const View map = view(counters, buckets, seed);
  u64 erased = 0;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) erased += map.table.erase(View::key_word(keys[row]));
  });
  erased = warp_sum(erased);
  if (lane() != 0 || erased == 0) return;
  atomics::fetch<Op::add>(&counters->size, -erased);
  atomics::fetch<Op::add>(&counters->promised, -erased);
  atomics::fetch<Op::add>(&counters->erased, erased);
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

// Fills an empty table, which has room, with the entries of another.
CUHASH_KERNEL(256)
map_rehash(Counters* counters, u64 buckets, u64 seed, Counters* old_counters, u64 old_buckets) {
  const View map = view(counters, buckets, seed);
  const Storage<Word> old{old_counters, old_buckets};
  if (warp_in_grid() == 0 && lane() == 0) {
    counters->size = counters->promised = old_counters->size;
    counters->refused = old_counters->refused;
  }
  for_each_index(old.all_slots(), [&](u64 index, bool in_range) {
    Slot<Word> entry;
    if (in_range && old.read_entry(index, entry)) {
      map.write(Write::insert, entry.key, entry.value, true);
    }
  });
}

// Runs twice on one grid: with no outputs it counts each warp's entries into `tallies`, and with
// outputs it writes them after those of the warps before it.
CUHASH_KERNEL(256)
map_list(Counters* counters, u64 buckets, u64, u64 stride, u64* tallies, Key* keys, Value* values) {
  const bool counting = !keys && !values;
  u64 position = 0;
  for (u32 warp = lane(); !counting && warp < warp_in_grid(); warp += warp_size) {
    position += tallies[warp];
  }
  position = warp_sum(position);
  for_each_slot_of_warp(Storage<Word>{counters, buckets}, stride,
                        [&](Slot<Word> entry, bool occupied) {
                          const u64 row = position + lower_lanes_where(occupied);
                          if (occupied && keys) keys[row] = View::key_of(entry.key);
                          if (occupied && values) values[row] = View::value_of(entry.value);
                          position += lanes_where(occupied);
                        });
  if (counting && lane() == 0) tallies[warp_in_grid()] = position;
}

// Sketches a batch before the table grows for it; with `only_new`, just the keys that it lacks.
CUHASH_KERNEL(512)
map_survey(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 only_new,
           u32* registers, u64 precision) {
  const View map = view(counters, buckets, seed);
  const Sketch sketch{registers, u32(precision)};
  const auto wanted = [&](Key key) {
    return !only_new || !map.table.find(View::key_word(key)).present;
  };
  if (precision <= quick_survey) return add_through_block<32>(sketch, keys, count, wanted);
  add_directly(sketch, keys, count, wanted);
}
