// A record stands for some rows of one key. Its bin has the top bits of the key's hash, and it has
// the rest. The hash is a bijection, so equal records in a bin are equal keys, and give the key
// back.
//
// That frees the low byte for the number of rows, as one digit in base 32 and its position. A count
// of several digits takes a record for each, which is never more than were merged into it. No digit
// is 0, so neither is a record.
#pragma once

#include <cuhash/atomics.cuh>

namespace cuhash {

using Record = Select<CUHASH_RECORD_BYTES == 4, u32, u64>;
constexpr u32 record_bits = 8 * sizeof(Record);

// What undoes a multiplication by an odd number. Each step of Newton's method doubles the right
// bits.
template <class Word, Word odd, u32 steps = 5>
constexpr Word inverse_of =
    inverse_of<Word, odd, steps - 1> * (2 - odd * inverse_of<Word, odd, steps - 1>);
template <class Word, Word odd>
constexpr Word inverse_of<Word, odd, 0> = odd;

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
