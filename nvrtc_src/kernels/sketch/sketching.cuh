// Three ways to feed a batch of keys to a sketch. The top half of a key's hash nearly always holds
// its register and its rank both, so the loops here compute no more than that.
#pragma once

#include <cuhash/sketch.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

// The register and the rank that the top half of a hash gives, unless it is_short().
struct TopHalf {
  u32 bits, precision;

  template <class Key>
  static CUHASH_FN TopHalf of(const Key& key, Sketch sketch) {
    return {sketch.top_half(key), sketch.precision};
  }

  CUHASH_FN u32 index() const { return bits >> (32 - precision); }
  CUHASH_FN u32 rest() const { return bits << precision; }
  CUHASH_FN bool is_short() const { return (bits & ~0u >> precision) == 0; }
  CUHASH_FN u32 rank() const { return leading_zeros(rest()) + 1; }
};

// Calls visit(keys) with arrays of keys that together are the batch, loading 16 bytes at a time
// wherever the address allows.
template <class Key, class Visit>
CUHASH_FN void for_each_pack(const Key* keys, u64 count, Visit visit) {
  u64 head = 0, packed = 0;
  if constexpr (column_count<Key> == 1) {
    constexpr u32 per_load = sizeof(u128) / sizeof(Key), group = 2;
    struct Pack {
      Key keys[group * per_load];
    };
    head = smaller(-u64(keys) % sizeof(u128) / sizeof(Key), count);
    const u64 loads = (count - head) / (per_load * group * warp_size) * group * warp_size;
    packed = loads * per_load;
    const u128* const body = reinterpret_cast<const u128*>(keys + head);
    for_each_group<group>(loads, [&](u64 first) {
      u128 loaded[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) loaded[n] = load_once(body + first + n * warp_size);
      Pack pack;
      memcpy(&pack, loaded, sizeof(pack));
      visit(pack.keys);
    });
  }
  for_each_index(count - packed, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const Passed<Key> single = keys[index < head ? index : index + packed];
    visit(reinterpret_cast<const Key(&)[1]>(single));
  });
}

// The same key, for the rare one that needs its whole hash. Were the optimiser to know that, it
// would compute the whole hash of every key.
template <class Key>
CUHASH_FN Passed<Key> disguised(const Key& key) {
  if constexpr (column_count<Key> == 1) {
    return bit_cast<Key>(Bits<Key>(bits_of(key) ^ opaque(0)));
  } else {
    return key;
  }
}

// Gives note(top_half) each key. The few whose top half is short go to the sketch as well.
template <class Key, class Note>
CUHASH_FN void for_each_top_half(Sketch sketch, const Key* keys, u64 count, Note note) {
  for_each_pack(keys, count, [&](const auto& pack) {
    bool any_short = false;
    CUHASH_UNROLL
    for (const Key& key : pack) {
      const TopHalf top = TopHalf::of(key, sketch);
      any_short |= top.is_short();
      note(top);
    }
    if (!any_short) return;
    CUHASH_UNROLL
    for (const Key& key : pack) sketch.record(sketch.observe(disguised(key)));
  });
}

CUHASH_FN void fill_shared(u32 words, u32 value) {
  for (u32 word = thread_in_block(); word < words; word += threads_per_block()) {
    shared_words()[word] = value;
  }
  sync_block();
}

// Each block keeps the smallest rest() that each register has seen, which is that of its highest
// rank. Needs 4 bytes of shared memory for each register.
template <class Key>
CUHASH_FN void add_through_words(Sketch sketch, const Key* keys, u64 count) {
  // The rest of a top half ends in zeros, so it never looks untouched.
  constexpr u32 untouched = ~0u;
  u32* const smallest = shared_words();
  fill_shared(sketch.size(), untouched);
  for_each_top_half(sketch, keys, count, [&](TopHalf top) {
    atomics::fetch<Op::min>(smallest + top.index(), top.rest());
  });
  sync_block();
  for (u32 index = thread_in_block(); index < sketch.size(); index += threads_per_block()) {
    const u32 rest = smallest[index];
    if (rest != untouched && rest != 0) sketch.record({index, leading_zeros(rest) + 1});
  }
}

// Each block keeps ranks, in 4 bits of shared memory for each register.
template <class Key>
CUHASH_FN void add_through_nibbles(Sketch sketch, const Key* keys, u64 count) {
  constexpr u32 per_word = 8, highest = 15;
  u32* const words = shared_words();
  fill_shared(sketch.size() / per_word, 0);
  for_each_top_half(sketch, keys, count, [&](TopHalf top) {
    u32* const word = words + top.index() / per_word;
    const u32 shift = top.index() % per_word * 4, rank = top.is_short() ? 0 : top.rank();
    // It races with the CAS on purpose: ranks only rise, so an old one costs a needless try.
    u32 held = atomics::load(word);
    if (rank <= (held >> shift & highest)) return;
    if (rank > highest) return sketch.record({top.index(), rank});
    // Repeats only when another thread has raised a register of this word.
    do {
      const u32 raised = (held & ~(highest << shift)) | rank << shift;
      const u32 found = atomics::compare_exchange(word, held, raised);
      held = found == held ? raised : found;
    } while (rank > (held >> shift & highest));
  });
  sync_block();
  for (u32 index = thread_in_block(); index < sketch.size(); index += threads_per_block()) {
    const u32 rank = words[index / per_word] >> index % per_word * 4 & highest;
    if (rank > 0) sketch.record({index, rank});
  }
}

// Works on the sketch itself, and skips the keys whose rank is at most `floor`, which no register
// is below. That is all but one in 2^floor.
template <class Key>
CUHASH_FN void add_above_floor(Sketch sketch, const Key* keys, u64 count, u32 floor) {
  const u32 deciding_bits = ~(~0u >> smaller(floor, 31u)) >> sketch.precision;
  for_each_pack(keys, count, [&](const auto& pack) {
    constexpr u32 length = sizeof(pack) / sizeof(Key);
    u32 tops[length], held[length];
    // All the reads first, so that they are in flight together. They race with other threads'
    // updates on purpose: ranks only rise, so an old one costs a needless atomic.
    CUHASH_UNROLL
    for (u32 n = 0; n < length; ++n) {
      const TopHalf top = TopHalf::of(pack[n], sketch);
      tops[n] = top.bits;
      const bool may_raise = (top.bits & deciding_bits) == 0;
      held[n] = may_raise ? atomics::load(sketch.registers + top.index()) : ~0u;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < length; ++n) {
      const TopHalf top{tops[n], sketch.precision};
      if (held[n] == ~0u || top.rest() > ~0u >> smaller(held[n], 31u)) continue;
      const Passed<Key> same = disguised(pack[n]);
      const u32 rank = top.is_short() ? sketch.observe(same).rank : top.rank();
      atomics::fetch<Op::max>(sketch.registers + top.index(), rank);
    }
  });
}

}  // namespace cuhash
