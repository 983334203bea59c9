// The table's memory. cuhash/_ops/table/_layout.py computes the same sizes. In order:
//
//   Counters   256 bytes
//   buckets    32 bytes each, a whole number of segments
//   side run   32 slots, of which the first two buckets are used
//   marks      two bits a slot, zero between launches except while the table is being cleaned
//   wide keys  one for each slot of the buckets, if keys are wider than a word
//
// Invariants:
// - Zeroed memory is an empty table.
// - An empty slot's value is zero.
// - A bucket fills from its first slot, so it has room exactly when its last slot is empty.
// - The two words that mark empty and erased slots are keys like any other. Each has a bucket to
//   itself in the side run, and is stored there as `stand_in_key`.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

constexpr u32 empty_key = 0;
constexpr u32 erased_key = 1;
constexpr u32 stand_in_key = 2;

constexpr u32 bucket_bytes = 32;
constexpr u32 segment_buckets = 1024;  // 32 KB, which fits in any card's shared memory
constexpr u32 run_slots = 32;
constexpr u32 slots_per_mark_word = 16;

struct alignas(256) Counters {
  u64 size;
  // size, plus the room that running threads hold. A write that is held to a limit adds to this
  // before it takes a slot, backs out if that passes the limit, and counts into size afterwards.
  u64 promised;
  u64 erased;    // tombstones
  u64 refused;   // nonzero once a write has found no room
  u64 matches;   // what the last counting launch counted
  u64 cleaning;  // tells the second launch of a cleaning that the first one ran
  // Nonzero once a loop has reached a bound that no sound table lets it reach. Only zeroing the
  // table resets it, and until then no thread waits for room or probes far.
  u64 broken;
  // What map_sample found of the last large batch. Apart from the counts, which change while it is
  // read.
  alignas(128) u32 skew;
};

template <class Word>
struct alignas(2 * sizeof(Word)) Slot {
  Word key, value;
};

// A set's slot. It reads as a Slot whose value is zero.
template <class Word>
struct KeySlot {
  static constexpr Word value = 0;

  Word key;

  CUHASH_FN operator Slot<Word>() const { return {key, 0}; }
};

template <class Word, bool has_values = true>
struct Storage {
  using Stored = Select<has_values, Slot<Word>, KeySlot<Word>>;

  static CUHASH_FN Stored stored(Slot<Word> slot) {
    if constexpr (has_values) {
      return slot;
    } else {
      return {slot.key};
    }
  }

  static constexpr u32 bucket_slots = bucket_bytes / sizeof(Stored);

  static constexpr u32 segment_slots = segment_buckets * bucket_slots;

  struct Bucket {
    Stored slots[bucket_slots];
  };

  Counters* counters;
  u64 buckets;

  CUHASH_FN u32 segments() const { return u32(buckets / segment_buckets); }
  CUHASH_FN u64 main_slots() const { return buckets * bucket_slots; }
  CUHASH_FN u64 all_slots() const { return main_slots() + run_slots; }

  CUHASH_FN Stored* slot(u64 index) const {
    return reinterpret_cast<Stored*>(counters + 1) + index;
  }

  CUHASH_FN u32* marks() const { return reinterpret_cast<u32*>(slot(all_slots())); }

  template <class Key>
  CUHASH_FN Key* wide_keys() const {
    return reinterpret_cast<Key*>(marks() + main_slots() / slots_per_mark_word);
  }

  // `changing` says whether this launch may be writing the table.
  template <bool changing>
  CUHASH_FN Bucket load_bucket(u64 index) const {
    const u128* const halves = reinterpret_cast<const u128*>(slot(index * bucket_slots));
    const u128 loaded[2] = {changing ? load_changing(halves) : load_readonly(halves),
                            changing ? load_changing(halves + 1) : load_readonly(halves + 1)};
    Bucket bucket;
    memcpy(&bucket, loaded, bucket_bytes);
    return bucket;
  }
};

}  // namespace cuhash
