// A record stands for some rows of one key. Its bin has the top bits of the key's hash, and it has
// the rest. The hash is a bijection, so equal records in a bin are equal keys, and give the key
// back.
//
// That frees the low byte for the number of rows: up to 127, or else one hexadecimal digit of the
// number of 128s, and its position. A count of several such parts takes a record for each, which is
// never more than were merged into it. No part is 0, so neither is a record.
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

CUHASH_FN u32 count_of(Record record) {
  const u32 code = u8(record);
  return code < 128 ? code : code % 16 * 128 << 4 * (code / 16 - 8);
}

// Calls visit(record) for each that it takes to stand for so many rows.
template <class Visit>
CUHASH_FN void for_each_part_of(u32 count, Record identity, Visit visit) {
  if (count % 128) visit(identity ^ (0xff ^ count % 128));
  for (u32 rest = count / 128, position = 8; rest > 0; rest /= 16, ++position) {
    if (rest % 16) visit(identity ^ (0xff ^ (16 * position + rest % 16)));
  }
}

// Adding a constant 1 is an instruction of its own, which does not slow when lanes share a word.
CUHASH_FN void add_count(u32* tally, Record record) {
  atomics::add(tally, 1u);
  if (u32(record) & 0xfe) atomics::add(tally, count_of(record) - 1);
}

}  // namespace cuhash
