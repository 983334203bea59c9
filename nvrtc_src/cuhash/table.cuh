// The open-addressing algorithm, on bare words. It owns nothing, keeps no count, and never
// synchronises threads or makes one wait for another.
//
// Invariants:
// - A key sits in the first slot of its probe sequence that was empty when it arrived, so a search
//   ends at the first bucket with room.
// - A slot only goes from empty to a key, and from a key to erased. Inserts never reuse an erased
//   slot, so no key can be stored twice; kernels/table/cleaning.cuh empties them between launches.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/probing.cuh>

namespace cuhash {

enum class Outcome { inserted, present, absent };

// What a search looks for. wide_keys.cuh has the other kind of query.
template <class Word>
struct WordQuery {
  Word key;

  // What is hashed; what the key's slot holds between launches; and what a new slot is taken with.
  CUHASH_FN Word word() const { return key; }
  CUHASH_FN Word stored() const { return larger(key, Word(stand_in_key)); }
  CUHASH_FN Word claimed() const { return stored(); }

  template <bool changing>
  CUHASH_FN bool matches(Word held, u64) const {
    return held == stored();
  }

  CUHASH_FN void publish(Word*, u64) const {}
};

template <class Word, bool has_values = true>
struct Table : Storage<Word, has_values> {
  using Storage<Word, has_values>::bucket_slots;
  using Stored = typename Storage<Word, has_values>::Stored;

  // Where this is false, place() swaps in the key alone and the caller writes the value.
  static constexpr bool one_cas_per_slot = sizeof(Stored) <= 8 || atomics::has_wide_cas;

  u64 seed;

  struct Found {
    bool present;
    Word value;  // zero if absent
  };

  struct Placed {
    Outcome outcome;
    Stored* slot;
  };

  CUHASH_FN u64 hash(Word key) const { return scramble(key ^ seed); }

  // The segment that holds the home bucket of a key with this hash.
  CUHASH_FN u32 home_segment(u64 hash) const { return u32(multiply_high(hash, this->segments())); }

  CUHASH_FN Probe probe(Word key) const {
    const u64 hashed = hash(key);
    return {hashed,
            key < stand_in_key ? this->buckets + key : multiply_high(hashed, this->buckets)};
  }

  // False where a probe ends with no slot. A table that is sound and has no empty slot says so in
  // its counters, which happens when a kernel's tombstones have not been cleaned yet.
  CUHASH_FN bool advance(Probe& at) const {
    if (at.advance_at_home()) return true;
    Counters* const counters = this->counters;
    if (at.advance(this->buckets))
      return !(at.is_at_milestone() && atomics::load(&counters->broken));
    const u64 taken = atomics::load(&counters->promised) + atomics::load(&counters->erased);
    // An erase moves its count from one to the other in two steps, hence the margin.
    if (taken < this->main_slots() - this->main_slots() / 128)
      atomics::store(&counters->broken, 1ull);
    return false;
  }

  // For launches that do not write the table.
  template <class Query>
  CUHASH_FN Found find(const Query& query) const {
    Probe at = probe(query.word());
    const Stop stop = seek<false>(query, at);
    return {stop.matched, stop.value};
  }

  // For launches that may. It is never torn if one_cas_per_slot.
  template <class Query>
  CUHASH_FN Found find_changing(const Query& query) const {
    Probe at = probe(query.word());
    const Stop stop = seek<true>(query, at);
    if constexpr (sizeof(Stored) > 8) {
      if (stop.matched && stop.value == 0) {
        // The halves of 16 bytes are read apart, so this zero may be from before the key arrived.
        fence();
        return {true, atomics::load(&this->slot(at.bucket() * bucket_slots + stop.index)->value)};
      }
    }
    return {stop.matched, stop.value};
  }

  // Finds the key's slot. If there is none and `may_claim`, takes one for it.
  template <class Query>
  CUHASH_FN Placed place(const Query& query, Word value, bool may_claim) const {
    Probe at = probe(query.word());
    do {
      const Stop stop = seek<true>(query, at);
      const u64 first = at.bucket() * bucket_slots;
      Stored* const slots = this->slot(first);
      if (stop.matched) return {Outcome::present, slots + stop.index};
      if (!may_claim || stop.index == bucket_slots) break;
      for (u32 index = stop.index; index < bucket_slots; ++index) {
        const Word found = claim(slots + index, query.claimed(), value);
        if (found == empty_key) {
          query.publish(&slots[index].key, first + index);
          return {Outcome::inserted, slots + index};
        }
        if (query.template matches<true>(found, first + index)) {
          return {Outcome::present, slots + index};
        }
      }
    } while (advance(at));
    return {Outcome::absent, nullptr};
  }

  // True for exactly one of the threads that erase a present key.
  template <class Query>
  CUHASH_FN bool erase(const Query& query) const {
    const Placed placed = place(query, 0, false);
    if (placed.outcome == Outcome::absent) return false;
    // No other key probes through a side bucket, so it needs no tombstone.
    const Word marker = query.word() < stand_in_key ? empty_key : erased_key;
    if (atomics::compare_exchange(&placed.slot->key, query.stored(), marker) != query.stored()) {
      return false;
    }
    if constexpr (has_values) {
      if (marker == empty_key) atomics::store(&placed.slot->value, Word(0));
    }
    return true;
  }

 private:
  // `index` is the matching slot, else the first empty one, else bucket_slots.
  struct Stop {
    bool matched;
    u32 index;
    Word value;
  };

  // Advances `at` to the first bucket that holds the key or has room. A lookup keeps the checks of
  // advance() out of its inner loops, which they would slow by a tenth. A write is bound by its
  // registers instead, and one loop takes the fewest.
  template <bool changing, class Query>
  CUHASH_FN Stop seek(const Query& query, Probe& at) const {
    Stop stop;
    do {
      stop = look<changing>(query, at.bucket());
    } while (stop.index == bucket_slots && (changing ? advance(at) : at.advance_at_home()));
    while (!changing && stop.index == bucket_slots && advance(at)) {
      do {
        stop = look<changing>(query, at.bucket());
      } while (stop.index == bucket_slots && at.advance_away(this->buckets));
    }
    return stop;
  }

  // The selects keep a warp together where early returns would split it. With `changing` its loads
  // race with other threads' claims on purpose: a slot that looks empty is decided by the CAS in
  // place().
  template <bool changing, class Query>
  CUHASH_FN Stop look(const Query& query, u64 number) const {
    const auto bucket = this->template load_bucket<changing>(number);
    u32 match = bucket_slots, vacancy = bucket_slots;
    Word value = 0;
    CUHASH_UNROLL
    for (u32 index = bucket_slots; index-- > 0;) {
      const Stored slot = bucket.slots[index];
      const bool is_match =
          query.template matches<changing>(slot.key, number * bucket_slots + index);
      match = is_match ? index : match;
      value = is_match ? slot.value : value;
      vacancy = slot.key == empty_key ? index : vacancy;
    }
    return {match < bucket_slots, match < bucket_slots ? match : vacancy, value};
  }

  // Returns the key that the slot held: empty_key if this thread took it.
  static CUHASH_FN Word claim(Stored* slot, Word key, Word value) {
    if constexpr (has_values && one_cas_per_slot) {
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
