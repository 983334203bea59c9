// Slots in shared memory, in buckets as the table's are. Keys lie apart from values, so that one
// load reads a map's bucket and one narrow CAS claims a slot, on every target. A free slot's value
// is the reduction's identity, so no reduction races a first write.
#pragma once

#include <kernels/table/rows.cuh>

namespace cuhash {

class SharedSlots {
 public:
  static constexpr u32 bucket_slots = BareTable::bucket_slots;

  // Takes `slots` rows' worth of the block's shared memory, from its start. A float sum takes a
  // remainder for each as well, after `gap` bytes that are the caller's. If it `tallies`, a row
  // adds 1 to a 32-bit count, whatever its value.
  CUHASH_FN SharedSlots(u32 slots, Write how, bool tallies, u32 gap)
      : keys_(reinterpret_cast<Word*>(shared_words())),
        values_(keys_ + slots),
        remainders_(reinterpret_cast<f64*>(values_ + slots) + gap / sizeof(f64)),
        how_(how),
        tallies_(tallies),
        free_value_(how < Write::insert ? Map::identity_word(how) : 0) {}

  // These three need a barrier between them and write().
  CUHASH_FN void set(u32 index, Row row) const {
    keys_[index] = row.key;
    if (has_values) values_[index] = row.key == empty_key ? free_value_ : row.value;
    if (is_float_sum(how_)) remainders_[index] = identity<f64>(Op::add);
  }

  CUHASH_FN Row get(u32 index) const {
    Row row{keys_[index], has_values ? values_[index] : 0};
    if (is_float_sum(how_)) {
      row.value = bits_of(rounded_total(Map::cell_of(row.value), remainders_[index]));
    }
    return {row.key, row.key == empty_key ? 0 : row.value};
  }

  // What get() rounds away from a float sum.
  CUHASH_FN Map::Cell rounded_away_at(u32 index) const {
    const f64 cell = Map::cell_of(values_[index]), remainder = remainders_[index];
    const f64 total = Map::cell_of(get(index).value);
    const f64 lost =
        is_same<Map::Cell, f64> ? rounded_away(cell, remainder) : cell + remainder - total;
    return is_nan(lost - lost) ? 0 : Map::Cell(lost);
  }

  // Applies the rows whose bit is set in `pending`, and returns the bits of those that found no
  // slot. Whole warps call it. probe_of(key) gives a `bucket`, and an advance() that is false when
  // there is no other to try.
  template <u32 group, class ProbeOf>
  CUHASH_FN u32 write(const Row (&rows)[group], u32 pending, ProbeOf probe_of) {
    // Most rows end in their first bucket. Each step is taken for the whole group, with no
    // branch, so that its accesses overlap.
    Attempt attempts[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) attempts[n] = look(rows[n].key, probe_of(rows[n].key).bucket);
    bool all_match = pending == (1u << group) - 1;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) all_match &= attempts[n].is_match;
    if (!mask_of_lanes(!all_match)) {
      apply(rows, attempts, (1u << group) - 1, 0);
      return 0;
    }
    u32 crowded = 0, placed = 0, inserted = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      crowded |= u32(attempts[n].is_full) << n;
      placed |= u32(attempts[n].is_match) << n;
    }
    placed &= pending;
    if (const u32 claiming = pending & ~placed & ~crowded; mask_of_lanes(claiming)) {
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const Outcome outcome =
            claiming >> n & 1 ? claim(attempts[n], rows[n].key) : Outcome::absent;
        placed |= u32(outcome != Outcome::absent) << n;
        inserted |= u32(outcome == Outcome::inserted) << n;
      }
    }
    apply(rows, attempts, placed, inserted);

    u32 homeless = 0;
    for (pending &= ~placed; pending != 0; pending &= pending - 1) {
      const u32 bit = pending & -pending;
      const Row row[] = {first_pending(rows, pending)};
      auto probe = probe_of(row[0].key);
      Attempt attempt[] = {{0, false, (crowded & bit) != 0}};
      Outcome outcome = Outcome::absent;
      // A round repeats a bucket only when another thread has filled one of its slots.
      while (outcome == Outcome::absent && (!attempt[0].is_full || probe.advance())) {
        attempt[0] = look(row[0].key, probe.bucket);
        outcome = claim(attempt[0], row[0].key);
      }
      apply(row, attempt, outcome != Outcome::absent, outcome == Outcome::inserted);
      if (outcome == Outcome::absent) homeless |= bit;
    }
    sync_warp();
    return homeless;
  }

  // How many keys this thread has added.
  CUHASH_FN u32 inserted() const { return inserted_; }

 private:
  // The slot that holds the key, else the bucket's first empty one, unless it is full.
  struct Attempt {
    u32 index;
    bool is_match, is_full;
  };

  // It races with other threads' claims on purpose. A key only ever replaces an empty one, so a
  // match is final, and a slot that looks empty is decided by the CAS in claim().
  CUHASH_FN Attempt look(Word key, u32 bucket) const {
    struct Keys {
      Word words[bucket_slots];
    };
    struct Units {
      u128 parts[sizeof(Keys) / sizeof(u128)];
    } loaded;
    const u128* unit = (reinterpret_cast<Units*>(keys_) + bucket)->parts;
    CUHASH_UNROLL
    for (u128& part : loaded.parts) part = load_shared(unit++);
    const Keys keys = bit_cast<Keys>(loaded);
    u32 offset = bucket_slots;
    bool is_match = false;
    CUHASH_UNROLL
    for (u32 slot = bucket_slots; slot-- > 0;) {
      is_match |= keys.words[slot] == key;
      offset = (keys.words[slot] == key) | (keys.words[slot] == empty_key) ? slot : offset;
    }
    return {bucket * bucket_slots + offset, is_match, offset == bucket_slots};
  }

  CUHASH_FN Outcome claim(Attempt attempt, Word key) {
    if (attempt.is_match) return Outcome::present;
    if (attempt.is_full) return Outcome::absent;
    Word held;
    // More keys race for a set's bucket, and with no value to write, any of its slots will do.
    do {
      held = atomics::compare_exchange(keys_ + attempt.index, Word(empty_key), key);
    } while (!has_values && held != empty_key && held != key && ++attempt.index % bucket_slots);
    inserted_ += held == empty_key;
    return held == empty_key ? Outcome::inserted : held == key ? Outcome::present : Outcome::absent;
  }

  template <u32 group>
  CUHASH_FN void apply(const Row (&rows)[group], const Attempt (&attempts)[group], u32 placed,
                       u32 inserted) const {
    if (!has_values) return;
    using Cell = Map::Cell;
    const auto each = [&](u32 chosen, auto act) {
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        if (chosen >> n & 1) act(values_ + attempts[n].index, rows[n].value);
      }
    };
    if (tallies_) {
      each(placed,
           [](Word* word, Word) { atomics::fetch<Op::add>(reinterpret_cast<u32*>(word), 1u); });
    } else if (how_ == Write::insert) {
      each(inserted, [](Word* word, Word value) { *word = value; });
    } else if (how_ == Write::add && sizeof(Cell) == 8 && !is_float<Cell>) {
      // Shared memory has no 64-bit add, and a CAS loop crawls on a hot key. Each thread carries
      // its own overflow, and nothing reads the halves before the next barrier.
      each(placed, [](Word* word, Word value) {
        u32* const halves = reinterpret_cast<u32*>(word);
        const u32 low = atomics::fetch<Op::add>(halves, u32(value)) + u32(value);
        const u32 high = u32(u64(value) >> 32) + (low < u32(value));
        if (high != 0) atomics::fetch<Op::add>(halves + 1, high);
      });
    } else if (is_float_sum(how_)) {
      each(placed, [&](Word* word, Word value) {
        add_in_two_parts(cell_in(word), Map::cell_of(value),
                         [&](f64 part) { atomics::add(remainders_ + (word - values_), part); });
      });
    } else if (how_ == Write::assign) {
      each(placed, [](Word* word, Word value) { atomics::exchange(word, value); });
    } else {
      each(placed, [&](Word* word, Word value) { Map::reduce(how_, word, value); });
    }
  }

  Word* keys_;
  Word* values_;
  f64* remainders_;
  Write how_;
  bool tallies_;
  Word free_value_;
  u32 inserted_ = 0;
};

}  // namespace cuhash
