// A non-owning view of Parquet's split-block Bloom filter. The top half of a key's XXH64 chooses a
// block of eight 32-bit words, and the bottom half one bit in each. Bits are only ever set, so the
// result does not depend on the order of the keys.
#pragma once

#include <cuhash/sketch.cuh>

namespace cuhash {

struct SplitBlocks {
  static constexpr u32 block_words = 8;

  u32* words;
  u64 blocks;

  CUHASH_FN u32 block_of(u64 hash) const { return u32((hash >> 32) * u32(blocks) >> 32); }

  // The specification's, as selects, so that a word that only the lane knows takes no table.
  static CUHASH_FN u32 salt(u32 word) {
    const auto of_pair = [=](u32 even, u32 odd) { return word & 1 ? odd : even; };
    const u32 low = word & 2 ? of_pair(0x8824ad5b, 0xa2b7289d) : of_pair(0x47b6137b, 0x44974d91);
    const u32 high = word & 2 ? of_pair(0x9efc4947, 0x5c6bfb31) : of_pair(0x705495c7, 0x2df1424b);
    return word & 4 ? high : low;
  }

  static CUHASH_FN u32 bit_in(u32 word, u32 hash) { return 1u << (hash * salt(word) >> 27); }

  // Those of words 2n and 2n + 1, which one atomic sets.
  static CUHASH_FN u64 bits_in_pair(u32 pair, u32 hash) {
    return bit_in(2 * pair, hash) | u64(bit_in(2 * pair + 1, hash)) << 32;
  }

  CUHASH_FN u64* pairs_of(u32 block) const {
    return reinterpret_cast<u64*>(words) + u64(block) * (block_words / 2);
  }

  // These two are one thread's, and may overlap each other.
  CUHASH_FN void add(u64 hash) const {
    u64* const pairs = pairs_of(block_of(hash));
    CUHASH_UNROLL
    for (u32 pair = 0; pair < block_words / 2; ++pair) {
      const u64 bits = bits_in_pair(pair, u32(hash));
      if (bits & ~atomics::load(pairs + pair)) atomics::or_(pairs + pair, bits);
    }
  }

  CUHASH_FN bool has(u64 hash) const {
    const u64* const pairs = pairs_of(block_of(hash));
    u64 missing = 0;
    CUHASH_UNROLL
    for (u32 pair = 0; pair < block_words / 2; ++pair) {
      missing |= bits_in_pair(pair, u32(hash)) & ~atomics::load(pairs + pair);
    }
    return !missing;
  }

  // Of Parquet's plain encoding: a float's own bits, and an integer of at least 32. A row is its
  // bytes, as a fixed-length binary is, with equal floats made alike.
  template <class Key>
  static CUHASH_FN u64 hash_of(const Key& key) {
    if constexpr (is_float<Key>) {
      return hash_of(bits_of(key));
    } else if constexpr (column_count<Key> == 1) {
      return xxh64_of_key(key, 0);
    } else {
      constexpr u32 width = sizeof(ColumnOf<Key>), per_word = 8 / width;
      const auto word = [&](u32 n) {
        u64 bits = 0;
        CUHASH_UNROLL
        for (u32 place = 0; place < per_word; ++place) {
          const u32 column = n * per_word + place;
          if (column < column_count<Key>)
            bits |= u64(canonical_column(key, column)) << 8 * width * place;
        }
        return bits;
      };
      return xxh64(word, sizeof(Key), 0);
    }
  }

  // Whether other bits stand for the same key: it is a zero or a NaN.
  template <class Key>
  static CUHASH_FN bool has_other_forms(const Key& key) {
    if constexpr (is_float<Key>) {
      return is_nan(key) || canonical_bits(key) == 0;
    } else {
      return false;
    }
  }

  // It tries either sign of such a key's own bits, and of the usual ones.
  template <class Key>
  CUHASH_FN bool contains(const Key& key) const {
    if constexpr (is_float<Key>) {
      if (has_other_forms(key)) {
        bool is_found = false;
        CUHASH_KEEP_LOOP
        for (u32 form = 0; form < 4; ++form) {
          const Bits<Key> bits = form & 2 ? canonical_bits(key) : bits_of(key);
          is_found |= has(hash_of(Bits<Key>(form & 1 ? bits ^ sign_bit<Key> : bits)));
        }
        return is_found;
      }
    }
    return has(hash_of(key));
  }
};

}  // namespace cuhash
