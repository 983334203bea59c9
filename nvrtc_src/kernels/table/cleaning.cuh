// Rehashes a table in place to be rid of its tombstones, in two launches and with no waiting.
//
// Each slot has two marks. Whoever sets `lifted` carries the slot's old entry to its new place.
// Whoever sets `placed` owns the slot as that new place, and sets `lifted` with it, so an entry
// is never overwritten before somebody has picked it up. An entry goes to the first unplaced
// slot of its probe sequence, which is where an insert into an empty table would put it.
#pragma once

#include <kernels/table/rows.cuh>

namespace cuhash::cleaning {

constexpr u32 lifted = 1, placed = 2;

CUHASH_FN u32 marks_of(u32 mark_word, u64 slot) {
  return mark_word >> 2 * (slot % slots_per_mark_word) & (lifted | placed);
}

// Returns the marks that the slot had before.
CUHASH_FN u32 set_marks(u32* mark_words, u64 slot, u32 marks) {
  u32* const word = mark_words + slot / slots_per_mark_word;
  const u32 before = marks_of(atomics::load(word), slot);
  if ((before & marks) == marks) return before;
  return marks_of(atomics::fetch<Op::bit_or>(word, marks << 2 * (slot % slots_per_mark_word)),
                  slot);
}

// What a slot holds, with its key if that is wide.
struct Entry {
  static constexpr u32 columns = is_wide_key<Key> ? column_count<Key> : 0;

  Word key, value;
  ColumnOf<Key> wide_key[column_count<Key>];

  CUHASH_FN void read(const BareTable& table, u64 index) {
    key = atomics::load(&table.slot(index)->key);
    value = has_values ? atomics::load(value_in(table.slot(index))) : 0;
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; key >= stand_in_key && column != columns; ++column) {
      wide_key[column] = atomics::load(cell(table, index, column));
    }
  }

  // Leaves it in the slot, and becomes what was there if it `lifts` that, or else a free one. There
  // is never a second Entry, which for a long key would be a kilobyte for each thread.
  CUHASH_FN void swap(const BareTable& table, u64 index, bool lifts) {
    swap_part(&table.slot(index)->key, key, lifts);
    if (has_values) swap_part(value_in(table.slot(index)), value, lifts);
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; column != columns; ++column) {
      swap_part(cell(table, index, column), wide_key[column], lifts);
    }
  }

  template <class T>
  static CUHASH_FN void swap_part(T* stored, T& own, bool lifts) {
    const T displaced = lifts ? atomics::load(stored) : T{};
    atomics::store(stored, own);
    own = displaced;
  }

  static CUHASH_FN ColumnOf<Key>* cell(const BareTable& table, u64 index, u32 column) {
    return table.wide_keys<ColumnOf<Key>>() + index * columns + column;
  }
};

// Places `entry`, which becomes the entry that this lifted in turn, or a free one.
CUHASH_FN void place(const BareTable& table, Entry& entry) {
  Probe at = table.probe(entry.key);
  do {
    for (u32 offset = 0; offset < table.bucket_slots; ++offset) {
      const u64 index = at.bucket() * table.bucket_slots + offset;
      const u32 before = set_marks(table.marks(), index, lifted | placed);
      if (before & placed) continue;
      // Pairs with the fence in rehash_in_place(): whoever lifted this slot has finished reading
      // it.
      if (before & lifted) fence();
      return entry.swap(table, index, !(before & lifted));
    }
  } while (table.advance(at));
  atomics::store(&table.counters->broken, 1ull);
  entry.key = 0;
}

CUHASH_FN void rehash_in_place(const BareTable& table) {
  for_each_index(table.main_slots(), [&](u64 index, bool in_range) {
    if (!in_range) return;
    // Read before the mark is set, since from then on the slot may be overwritten. If it already
    // has been, the mark says so and what was read is dropped.
    Entry entry;
    entry.read(table, index);
    if (entry.key < stand_in_key) return;
    fence();
    if (set_marks(table.marks(), index, lifted) & lifted) return;
    // Every round fills a slot for good, unless something else zeroes the marks meanwhile.
    for (u64 left = table.main_slots(); left > 0 && entry.key >= stand_in_key; --left) {
      place(table, entry);
    }
    if (entry.key >= stand_in_key) atomics::store(&table.counters->broken, 1ull);
  });
}

// Empties the slots that nothing was placed in, and clears the marks for the next cleaning.
CUHASH_FN void sweep(const BareTable& table) {
  for_each_index(table.main_slots() / slots_per_mark_word, [&](u64 word, bool in_range) {
    if (!in_range) return;
    const u32 marks = table.marks()[word];
    table.marks()[word] = 0;
    for (u32 offset = 0; offset < slots_per_mark_word; ++offset) {
      if (marks_of(marks, offset) & placed) continue;
      *table.slot(word * slots_per_mark_word + offset) = {};
    }
  });
}

}  // namespace cuhash::cleaning
