// A record stands for some rows of one key. Its bin has the top bits of the key's hash, and it has
// the rest. The hash is a bijection, so equal records in a bin are equal keys, and give the key
// back.
//
// That frees the low byte for the number of rows, as one digit in base 32 and its position. A count
// of several digits takes a record for each, which is never more than were merged into it. No digit
// is 0, so neither is a record.
#pragma once

#include <cuhash/atomics.cuh>
#include <kernels/common/key.cuh>

namespace cuhash {

static_assert(sizeof(Key) <= 8);
using Record = Select<sizeof(Key) <= 4, u32, u64>;
constexpr u32 record_bits = 8 * sizeof(Record);

namespace detail {

constexpr Record mixer = sizeof(Record) == 4 ? 0x45d9f3b : Record(0xd6e8feb86659fd93);

// Newton's method doubles the correct bits in each step.
template <u32 steps>
constexpr Record unmixer = unmixer<steps - 1> * (2 - mixer * unmixer<steps - 1>);
template <>
constexpr Record unmixer<0> = mixer;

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
  const Record bits = folded(folded(hash * unmixer<5>) * unmixer<5> ^ Record(seed));
  CUHASH_UNROLL
  for (u32 column = 0; column < column_count<Key>; ++column) {
    static_cast<Column*>(keys)[index * column_count<Key> + column] =
        Column(bits >> 8 * sizeof(Column) * column);
  }
}

CUHASH_FN u32 top_word(Record record) { return u32(record >> (record_bits - 32)); }

// What all records of a key have in common, which is never 0.
CUHASH_FN Record identity_of(Record record) { return record | 0xff; }

CUHASH_FN u32 count_of(Record record) { return (u32(record) & 31) << 5 * (u32(record) >> 5 & 7); }

// Calls visit(record) for each that it takes to stand for so many rows.
template <class Visit>
CUHASH_FN void for_each_digit(Record identity, u32 count, Visit visit) {
  for (u32 position = 0; count > 0; count /= 32, ++position) {
    if (count % 32) visit(identity ^ (0xff ^ (position << 5 | count % 32)));
  }
}

// Adding a constant 1 is an instruction of its own, which does not slow when lanes share a word.
CUHASH_FN void add_count(u32* tally, Record record) {
  atomics::add(tally, 1u);
  if (u32(record) & 0xfe) atomics::add(tally, count_of(record) - 1);
}

}  // namespace cuhash
