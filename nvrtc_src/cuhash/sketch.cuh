// A non-owning view of a HyperLogLog. Registers are 32 bits wide, the narrowest that has an atomic
// max, and only ever rise, so their final values do not depend on the order of the keys.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/columns.cuh>
#include <cuhash/hash.cuh>

namespace cuhash {

// What one key asks of the sketch: that register `index` be at least `rank`.
struct Observation {
  u32 index, rank;
};

// Reading first spares nearly every atomic, since a register soon outranks most keys.
CUHASH_FN void raise_to(u32* cell, u32 rank) {
  if (rank > atomics::load(cell)) atomics::fetch<Op::max>(cell, rank);
}

struct Sketch {
  u32* registers;
  u32 precision;

  CUHASH_FN u32 size() const { return 1u << precision; }

  // The "xxh64" scheme, which is the register rule of Spark's HLL++.
  template <class Key>
  static CUHASH_FN u64 hash(Key key) {
    constexpr u64 seed = 42;
    using Column = ColumnOf<Key>;
    constexpr u32 per_column = sizeof(Column) == 8 ? 2 : 1;
    u32 words[per_column * column_count<Key>];
    CUHASH_UNROLL
    for (u32 column = 0; column < column_count<Key>; ++column) {
      const auto bits = canonical_column(key, column);
      if constexpr (sizeof(Column) < 4) {
        // Below sm_70 NVRTC 12.9 fuses this with the unpacking of a wide load, and loses the sign.
        words[column] = opaque(u32(i32(Column(bits))));
      } else {
        words[per_column * column] = u32(bits);
        if constexpr (per_column == 2) words[2 * column + 1] = u32(bits >> 32);
      }
    }
    return xxh64(words, seed);
  }

  template <class Key>
  CUHASH_FN Observation observe(Key key) const {
    const u64 hashed = hash(key);
    return {u32(hashed >> 32) >> (32 - precision),
            leading_zeros(hashed << precision | 1u << (precision - 1)) + 1};
  }

  CUHASH_FN void record(Observation seen) const { raise_to(registers + seen.index, seen.rank); }
};

}  // namespace cuhash
