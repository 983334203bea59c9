// The open-addressing algorithm, on bare words. It owns nothing, keeps no count, and never
// synchronises threads or makes one wait for another.
//
// Invariants:
// - A key sits in the first slot of its probe sequence that was empty when it arrived, so a search
//   ends at the first bucket with room.
// - A slot only goes from empty to a key, and from a key to erased. Inserts never reuse an erased
//   slot, so no key can be stored twice; kernels/cleaning.cuh empties them between launches.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/probing.cuh>

namespace cuhash {

enum class Outcome { inserted, present, absent };

template <class Word>
struct Table : Storage<Word> {
  using Storage<Word>::bucket_slots;

  // Where this is false, place() swaps in the key alone and the caller writes the value.
  static constexpr bool one_cas_per_slot = sizeof(Slot<Word>) == 8 || atomics::has_wide_cas;

  u64 seed;

  struct Found {
    bool present;
    Word value;  // zero if absent
  };

  struct Placed {
    Outcome outcome;
    Slot<Word>* slot;
  };

  CUHASH_FN u64 hash(Word key) const { return scramble(key ^ seed); }

  // The segment that holds the home bucket of a key with this hash.
  CUHASH_FN u32 home_segment(u64 hash) const { return u32(multiply_high(hash, this->segments())); }

  CUHASH_FN Probe probe(Word key) const {
    const u64 hashed = hash(key);
    return {hashed,
            key < stand_in_key ? this->buckets + key : multiply_high(hashed, this->buckets)};
  }

  // For launches that do not write the table.
  CUHASH_FN Found find(Word key) const {
    Probe at = probe(key);
    const Stop stop = seek<false>(stored(key), at);
    return {stop.matched, stop.value};
  }

  // Finds the slot of `key`. If there is none and `may_claim`, takes one for it.
  CUHASH_FN Placed place(Word key, Word value, bool may_claim) const {
    Probe at = probe(key);
    key = stored(key);
    do {
      const Stop stop = seek<true>(key, at);
      Slot<Word>* const slots = this->slot(at.bucket() * bucket_slots);
      if (stop.matched) return {Outcome::present, slots + stop.index};
      if (!may_claim || stop.index == bucket_slots) break;
      for (u32 index = stop.index; index < bucket_slots; ++index) {
        const Word found = claim(slots + index, key, value);
        if (found == empty_key) return {Outcome::inserted, slots + index};
        if (found == key) return {Outcome::present, slots + index};
      }
    } while (at.advance(this->buckets));
    return {Outcome::absent, nullptr};
  }

  // True for exactly one of the threads that erase a present key.
  CUHASH_FN bool erase(Word key) const {
    const Placed placed = place(key, 0, false);
    if (placed.outcome == Outcome::absent) return false;
    // No other key probes through a side bucket, so it needs no tombstone.
    const Word marker = key < stand_in_key ? empty_key : erased_key;
    if (atomics::compare_exchange(&placed.slot->key, stored(key), marker) != stored(key)) {
      return false;
    }
    if (marker == empty_key) atomics::store(&placed.slot->value, Word(0));
    return true;
  }

 private:
  // `index` is the matching slot, else the first empty one, else bucket_slots.
  struct Stop {
    bool matched;
    u32 index;
    Word value;
  };

  static CUHASH_FN Word stored(Word key) { return larger(key, Word(stand_in_key)); }

  // Advances `at` to the first bucket that holds `key` or has room. The selects keep a warp
  // together where early returns would split it.
  template <bool changing>
  CUHASH_FN Stop seek(Word key, Probe& at) const {
    Stop stop;
    do {
      const auto bucket = this->template load_bucket<changing>(at.bucket());
      u32 match = bucket_slots, vacancy = bucket_slots;
      Word value = 0;
      CUHASH_UNROLL
      for (u32 index = bucket_slots; index-- > 0;) {
        const Slot<Word> slot = bucket.slots[index];
        match = slot.key == key ? index : match;
        value = slot.key == key ? slot.value : value;
        vacancy = slot.key == empty_key ? index : vacancy;
      }
      stop = {match < bucket_slots, match < bucket_slots ? match : vacancy, value};
    } while (stop.index == bucket_slots && at.advance(this->buckets));
    return stop;
  }

  // Returns the key that the slot held: empty_key if this thread took it.
  static CUHASH_FN Word claim(Slot<Word>* slot, Word key, Word value) {
    if constexpr (one_cas_per_slot) {
      using Whole = Bits<Slot<Word>>;
      const Whole found = atomics::compare_exchange(reinterpret_cast<Whole*>(slot), Whole{},
                                                    bits_of(Slot<Word>{key, value}));
      return bit_cast<Slot<Word>>(found).key;
    } else {
      return atomics::compare_exchange(&slot->key, Word(empty_key), key);
    }
  }
};

}  // namespace cuhash
