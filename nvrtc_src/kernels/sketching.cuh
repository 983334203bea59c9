// Feeds a batch of keys to a sketch, through a copy of the registers in shared memory.
#pragma once

#include <cuhash/hyperloglog.cuh>

namespace cuhash {

// Calls visit(key) once for each key, loading 16 bytes at a time wherever the address allows.
template <class Key, class Visit>
CUHASH_FN void for_each_key(const Key* keys, u64 count, Visit visit) {
  constexpr u32 per_load = sizeof(u128) / sizeof(Key);
  struct Pack {
    Key keys[per_load];
  };
  const u64 head = smaller(-u64(keys) % sizeof(u128) / sizeof(Key), count);
  const u64 loads = (count - head) / per_load;
  const u128* const body = reinterpret_cast<const u128*>(keys + head);
  for_each_index(loads, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const Pack pack = bit_cast<Pack>(load_settled(body + index));
#pragma unroll
    for (u32 offset = 0; offset < per_load; ++offset) visit(pack.keys[offset]);
  });
  for_each_index(count - loads * per_load, [&](u64 index, bool in_range) {
    if (in_range) visit(keys[index < head ? index : index + loads * per_load]);
  });
}

// A block's own registers, `cell_bits` wide: 32 is fastest, and 4 fits the highest precisions.
template <u32 cell_bits>
class BlockSketch {
 public:
  CUHASH_FN explicit BlockSketch(Sketch sketch) : sketch_(sketch), words_(shared_words()) {
    for (u32 word = thread_in_block(); word < sketch.size() / per_word;
         word += threads_per_block()) {
      words_[word] = 0;
    }
    sync_block();
  }

  CUHASH_FN void record(Observation seen) const {
    u32* const word = words_ + seen.index / per_word;
    if constexpr (per_word == 1) {
      raise_to(word, seen.rank);
    } else {
      const u32 shift = seen.index % per_word * cell_bits;
      u32 held = atomics::load(word);
      if (seen.rank <= (held >> shift & cell_cap)) return;
      // One key in 2^15 outranks a cell.
      if (seen.rank > cell_cap) return sketch_.record(seen);
      // Repeats only when another thread has raised a cell of this word.
      while (seen.rank > (held >> shift & cell_cap)) {
        const u32 raised = (held & ~(cell_cap << shift)) | seen.rank << shift;
        const u32 found = atomics::compare_exchange(word, held, raised);
        held = found == held ? raised : found;
      }
    }
  }

  CUHASH_FN void flush() const {
    sync_block();
    for (u32 index = thread_in_block(); index < sketch_.size(); index += threads_per_block()) {
      const u32 rank = words_[index / per_word] >> index % per_word * cell_bits & cell_cap;
      if (rank > 0) sketch_.record({index, rank});
    }
  }

 private:
  static constexpr u32 per_word = 32 / cell_bits;
  static constexpr u32 cell_cap = ~0u >> (32 - cell_bits);

  Sketch sketch_;
  u32* words_;
};

// Adds the keys that `wanted` accepts. Needs 2^precision x cell_bits bits of shared memory.
template <u32 cell_bits, class Key, class Filter>
CUHASH_FN void add_through_block(Sketch sketch, const Key* keys, u64 count, Filter wanted) {
  const BlockSketch<cell_bits> local(sketch);
  for_each_key(keys, count, [&](Key key) {
    if (wanted(key)) local.record(sketch.observe(key));
  });
  local.flush();
}

template <class Key, class Filter>
CUHASH_FN void add_directly(Sketch sketch, const Key* keys, u64 count, Filter wanted) {
  for_each_key(keys, count, [&](Key key) {
    if (wanted(key)) sketch.record(sketch.observe(key));
  });
}

}  // namespace cuhash
