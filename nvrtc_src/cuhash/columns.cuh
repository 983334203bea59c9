// Keys of several columns. Everything here also takes a plain number, as a key of one.
#pragma once

#include <cuhash/floats.cuh>
#include <cuhash/hash.cuh>

namespace cuhash {

// One row of a C-ordered array of N columns.
template <class T, u32 N>
struct Columns {
  static_assert(N >= 2 && N * sizeof(T) <= 1024, "a key is a number, or up to 1,024 bytes of them");

  T columns[N];
};

template <class T, u32 N>
using KeyOf = Select<N == 1, T, Columns<T, N>>;

namespace detail {
template <class Key>
struct KeyShape {
  using Column = Key;
};
template <class T, u32 N>
struct KeyShape<Columns<T, N>> {
  using Column = T;
};
}  // namespace detail

template <class Key>
using ColumnOf = typename detail::KeyShape<Key>::Column;

template <class Key>
constexpr u32 column_count = sizeof(Key) / sizeof(ColumnOf<Key>);

// No compare-and-swap covers such a key beside its value: see wide_keys.cuh.
template <class Key>
constexpr bool is_wide_key = sizeof(Key) > 8;

// Such a key is used where it lies, since a copy would not stay in registers.
template <class Key>
constexpr bool is_long_key = column_count<Key> > 8;

template <class Key>
using Passed = Select<is_long_key<Key>, const Key&, Key>;

template <class Key>
using PlainKey = KeyOf<Plain<ColumnOf<Key>>, column_count<Key>>;

// Equal keys have equal bits in each column.
template <class Key>
CUHASH_FN Bits<ColumnOf<Key>> canonical_column(const Key& key, u32 column) {
  if constexpr (column_count<Key> == 1) {
    return canonical_bits(key);
  } else {
    return canonical_bits(key.columns[column]);
  }
}

template <class Key>
CUHASH_FN u64 scramble_columns(const Key& key, u64 seed) {
  CUHASH_UNROLL_SHORT
  for (u32 column = 0; column < column_count<Key>; ++column) {
    seed = scramble(seed ^ canonical_column(key, column));
  }
  return seed;
}

}  // namespace cuhash
