// A KeyCache's memory. cuhash/_ops/cache/_layout.py computes the same sizes.
//
// Invariants, between calls:
// - Zeroed memory is an empty cache.
// - An id is taken exactly if its stamp is not zero, its bit in `taken` is set, and the directory
//   has it. The entries go on to a whole run of ids, and those past the capacity are never taken.
// - The ids that a call gives follow from the entries, the scores, the sketch and the ledger, and
//   never from where the directory has put a key.
#pragma once

#include <kernels/cache/admission.cuh>
#include <kernels/cache/directory.cuh>
#include <kernels/common/entry.cuh>

namespace cuhash {

constexpr u32 run_ids = 32;

enum class Policy : u64 { lru, lfu, score };

// A hit reads the key and writes the stamp, so they share a sector of memory.
struct Entry {
  u64 stamp;  // the clock after the last add that had the key
  Key key;
};

// What an add reads at its start, and changes later.
struct Standing {
  u64 clock;
  u64 scores_faded_at, sketch_faded_at;  // in rows, and in misses
  u64 hand;                              // see victims.cuh
  u64 settled_misses;                    // those of the adds that are over
  u64 size;
  u64 first_vacant;    // every id below it is taken
  u64 sealed;          // see directory.cuh
  u64 last_threshold;  // only a guess at the next
};

struct Ledger : Standing {
  u64 hits, misses, evictions, refused;
};

struct Cache {
  Directory directory;
  Ledger* ledger;
  Entry* entries;
  i64* scores;  // absent for lru
  u32* taken;
  u64 capacity;
  Policy policy;
  u64 run_stride;  // see victims.cuh
  Admission admission;

  CUHASH_FN u32 runs() const { return u32((capacity + run_ids - 1) / run_ids); }

  template <bool changing>
  CUHASH_FN u32 find(const Key& key) const {
    return directory.find<changing>(directory.print_of(key),
                                    [&](u32 id) { return are_equal(key, entries[id].key); });
  }

  // Gives the key an id that no other has in the directory. True if that sealed a bucket.
  CUHASH_FN bool enter(const Key& key, u32 id, u64 stamp) const {
    entries[id].stamp = stamp;
    store_key(&entries[id].key, key);
    return directory.file(directory.print_of(key), id);
  }

  CUHASH_FN void mark_taken(u32 id) const {
    atomics::or_(taken + id / run_ids, 1u << id % run_ids);
  }

  static CUHASH_FN void store_key(Key* target, const Key& key) {
    CUHASH_UNROLL_SHORT
    for (u32 column = 0; column < column_count<Key>; ++column) {
      reinterpret_cast<ColumnOf<Key>*>(target)[column] =
          bit_cast<ColumnOf<Key>>(canonical_column(key, column));
    }
  }
};

// Adds the grid's counts to a total, with one atomic a block. Whole blocks call it.
CUHASH_FN void add_counts(u64* total, u64 count) {
  sync_block();
  count = block_sum_of_warps(warp_reduce<Op::add>(count));
  if (thread_in_block() == 0 && count != 0) atomics::add(total, count);
}

}  // namespace cuhash
