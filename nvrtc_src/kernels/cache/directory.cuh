// The table that finds a cached key's id. A slot holds 32 bits of the key's hash and the id, and
// equality looks at the id's entry. So any key fits, and a bucket has four slots.
//
// Storage and probing are those of table.cuh. The caller knows that a key is absent before it files
// one, so here a tombstone may be reused. A bucket therefore loses its last empty slot, and is
// `sealed`, only when it holds four keys at once. No slot is emptied until the table is rebuilt, so
// filing and removing may run together.
#pragma once

#include <cuhash/table.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

constexpr u32 no_id = ~0u;

struct Directory {
  using Bucket = Table<u32>::Bucket;
  static constexpr u32 bucket_slots = Table<u32>::bucket_slots;

  Table<u32> table;

  CUHASH_FN u32 print_of(const Key& key) const {
    return larger(u32(scramble_columns(key, ~table.seed)), stand_in_key);
  }

  // The id with this print for which is_its(id) holds, or no_id. The inner loop reads only buckets,
  // so that a warp's lanes look at their entries together.
  template <bool changing, class IsIts>
  CUHASH_FN u32 find(u32 print, IsIts is_its) const {
    Probe at = table.probe(print);
    for (u32 first = 0;;) {
      Sight sight;
      do {
        sight = look<changing>(at, first, [=](Slot<u32> slot) { return slot.key == print; });
        first = 0;
      } while (!sight.is_hit() && !sight.has_room && table.advance(at));
      if (!sight.is_hit()) return no_id;
      if (is_its(sight.slot.value)) return sight.slot.value;
      first = sight.index + 1;
    }
  }

  // True if that sealed a bucket.
  CUHASH_FN bool file(u32 print, u32 id) const {
    Probe at = table.probe(print);
    do {
      const Bucket bucket = table.load_bucket<true>(at.bucket());
      CUHASH_UNROLL
      for (u32 index = 0; index < bucket_slots; ++index) {
        const u64 seen = bits_of(bucket.slots[index]);
        if (bucket.slots[index].key >= stand_in_key) continue;
        u64* const slot = reinterpret_cast<u64*>(slot_at(at, index));
        if (atomics::compare_exchange(slot, seen, bits_of(Slot<u32>{print, id})) == seen) {
          return index == bucket_slots - 1 && seen == 0;
        }
      }
    } while (table.advance(at));
    atomics::store(&table.counters->broken, 1ull);
    return false;
  }

  // Only one thread removes any one id.
  CUHASH_FN void remove(u32 print, u32 id) const {
    Probe at = table.probe(print);
    Sight sight;
    do {
      sight =
          look<true>(at, 0, [=](Slot<u32> slot) { return slot.key == print && slot.value == id; });
    } while (!sight.is_hit() && !sight.has_room && table.advance(at));
    if (sight.is_hit()) {
      u64* const slot = reinterpret_cast<u64*>(slot_at(at, sight.index));
      atomics::store(slot, bits_of(Slot<u32>{erased_key, 0}));
    } else {
      atomics::store(&table.counters->broken, 1ull);
    }
  }

  // Up to here a miss reads at most one and a half buckets on average.
  CUHASH_FN bool needs_rebuilding(u64 sealed) const { return 3 * sealed > table.buckets; }

  // The whole grid calls it.
  CUHASH_FN void wipe() const {
    for_each_index(table.buckets * (bucket_bytes / sizeof(u128)), [&](u64 index, bool in_range) {
      if (in_range) reinterpret_cast<u128*>(table.slot(0))[index] = {};
    });
  }

 private:
  // The first wanted slot of a bucket, if its index is below bucket_slots.
  struct Sight {
    u32 index;
    Slot<u32> slot;
    bool has_room;

    CUHASH_FN bool is_hit() const { return index < bucket_slots; }
  };

  template <bool changing, class IsWanted>
  CUHASH_FN Sight look(const Probe& at, u32 first, IsWanted is_wanted) const {
    const Bucket bucket = table.load_bucket<changing>(at.bucket());
    Sight sight{bucket_slots, {}, bucket.slots[bucket_slots - 1].key == empty_key};
    CUHASH_UNROLL
    for (u32 index = bucket_slots; index-- > 0;) {
      const bool is_hit = index >= first && is_wanted(bucket.slots[index]);
      sight.index = is_hit ? index : sight.index;
      sight.slot.value = is_hit ? bucket.slots[index].value : sight.slot.value;
    }
    return sight;
  }

  CUHASH_FN Slot<u32>* slot_at(const Probe& at, u32 index) const {
    return table.slot(at.bucket() * bucket_slots + index);
  }
};

}  // namespace cuhash
