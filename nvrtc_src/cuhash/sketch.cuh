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

// A column's bits as an integer or a float of at least 32 bits.
template <class Key>
CUHASH_FN auto widened_column(const Key& key, u32 column) {
  using Column = ColumnOf<Key>;
  const auto bits = canonical_column(key, column);
  if constexpr (is_half<Column>) {
    return canonical_bits(to_f32(Column{bits}));
  } else if constexpr (sizeof(Column) < 4) {
    // Below sm_70 NVRTC 12.9 fuses this with the unpacking of a wide load, and loses the sign.
    return opaque(u32(i32(Column(bits))));
  } else {
    return bits;
  }
}

template <class Key>
CUHASH_FN u64 xxh64_of_key(const Key& key, u64 seed) {
  constexpr u32 width = sizeof(ColumnOf<Key>) == 8 ? 8 : 4;
  const auto word = [&](u32 n) -> u64 {
    if constexpr (width == 8) {
      return widened_column(key, n);
    } else {
      const u64 high = 2 * n + 1 < column_count<Key> ? widened_column(key, 2 * n + 1) : 0;
      return widened_column(key, 2 * n) | high << 32;
    }
  };
  return xxh64(word, width * column_count<Key>, seed);
}

// Over each column as an int64 or a float64.
template <class Key>
CUHASH_FN u128 murmur3_of_key(const Key& key, u64 seed) {
  using Column = ColumnOf<Key>;
  const auto word = [&](u32 column) -> u64 {
    const auto bits = widened_column(key, column);
    if constexpr (is_same<Column, f32>) {
      return canonical_bits(ieee_widen(bit_cast<f32>(bits)));
    } else if constexpr (is_signed_integer<Column> && sizeof(Column) < 8) {
      return bits | u64(opaque(u32(i32(bits) >> 31))) << 32;
    } else {
      return bits;
    }
  };
  return murmur3(word, 8 * column_count<Key>, seed);
}

// The register rules of Spark's HLL++ and of Apache DataSketches. cuhash/_jit/_modules.py lists
// them in the same order.
enum class Scheme { xxh64, datasketches };

struct Sketch {
  static constexpr u64 xxh64_seed = 42, murmur3_seed = 9001;

  u32* registers;
  u32 precision;
  Scheme scheme = Scheme::xxh64;

  CUHASH_FN u32 size() const { return 1u << precision; }

  // The key's register, followed by the first of the bits whose leading zeros give its rank.
  template <class Key>
  CUHASH_FN u32 top_half(const Key& key) const {
    if (scheme == Scheme::xxh64) return u32(xxh64_of_key(key, xxh64_seed) >> 32);
    const u128 hashed = murmur3_of_key(key, murmur3_seed);
    return u32(hashed.low) << (32 - precision) | u32(hashed.high >> 32) >> precision;
  }

  template <class Key>
  CUHASH_FN Observation observe(const Key& key) const {
    return scheme == Scheme::datasketches ? from_murmur3(murmur3_of_key(key, murmur3_seed))
                                          : from_xxh64(xxh64_of_key(key, xxh64_seed));
  }

  CUHASH_FN Observation from_murmur3(u128 hashed) const {
    return {u32(hashed.low) % size(), leading_zeros(hashed.high | 2) + 1};
  }

  CUHASH_FN Observation from_xxh64(u64 hashed) const {
    return {u32(hashed >> 32) >> (32 - precision),
            leading_zeros(hashed << precision | 1u << (precision - 1)) + 1};
  }

  // What a key asks of this sketch, given what it asked of one with `finer` more bits.
  CUHASH_FN Observation folded(Observation seen, u32 finer) const {
    // Its ranks come from another word of the hash than its indices.
    if (scheme == Scheme::datasketches) return {seen.index % size(), seen.rank};
    // The bits that the index loses are now the first of those whose zeros are counted.
    const u32 freed = seen.index % (1u << finer);
    return {seen.index >> finer, freed ? leading_zeros(freed) - (31 - finer) : finer + seen.rank};
  }

  CUHASH_FN void record(Observation seen) const { raise_to(registers + seen.index, seen.rank); }
};

}  // namespace cuhash
