// The hash that a record is made from, and the way back to its key.
#pragma once

#include <kernels/common/key.cuh>
#include <kernels/partition/partition.cuh>
#include <kernels/partition/records.cuh>

namespace cuhash {

static_assert(sizeof(Key) <= sizeof(Record));

namespace detail {

constexpr Record mixer = sizeof(Record) == 4 ? 0x45d9f3b : Record(0xd6e8feb86659fd93);

constexpr Record unmixer = inverse_of<Record, mixer>;

// Its own inverse.
CUHASH_FN Record folded(Record bits) { return bits ^ bits >> record_bits / 2; }

}  // namespace detail

CUHASH_FN Record hash_of(const Key& key, u64 seed) {
  Record bits = 0;
  CUHASH_UNROLL
  for (u32 column = 0; column < column_count<Key>; ++column) {
    bits |= Record(canonical_column(key, column)) << 8 * sizeof(ColumnOf<Key>) * column;
  }
  using namespace detail;
  return folded((folded(bits) ^ Record(seed)) * mixer) * mixer;
}

CUHASH_FN void store_key_of(Record hash, u64 seed, void* keys, u64 index) {
  using Column = Bits<ColumnOf<Key>>;
  using namespace detail;
  const Record bits = folded(folded(hash * unmixer) * unmixer ^ Record(seed));
  CUHASH_UNROLL
  for (u32 column = 0; column < column_count<Key>; ++column) {
    static_cast<Column*>(keys)[index * column_count<Key> + column] =
        Column(bits >> 8 * sizeof(Column) * column);
  }
}

struct KeyHashes {
  const Key* keys;
  u64 seed;

  template <class Rows>
  CUHASH_FN void load(u32 first, Rows share, Record (&hashes)[Rows::size]) const {
    Key loaded[Rows::size] = {};
    share.for_each([&](u32 n) { loaded[n] = Rows::of(keys + first, n); });
    Rows::for_all([&](u32 n) { hashes[n] = hash_of(loaded[n], seed); });
  }

  CUHASH_FN void prefetch(u32 first, u32 rows) const {
    const u32 offset = thread_in_block() * (128 / sizeof(Key));
    if (offset < rows) cuhash::prefetch(keys + first + offset);
  }
};

}  // namespace cuhash
