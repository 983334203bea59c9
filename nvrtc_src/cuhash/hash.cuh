#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

// The table's hash: a bijection, so distinct keys never share all 64 bits. Shifts by 32 cost
// nothing on 32-bit registers.
CUHASH_FN u64 scramble(u64 bits) {
  constexpr u64 multiplier = 0xd6e8feb86659fd93;
  bits = (bits ^ bits >> 32) * multiplier;
  bits = (bits ^ bits >> 32) * multiplier;
  return bits ^ bits >> 32;
}

CUHASH_FN u64 rotate_left(u64 bits, u32 by) { return bits << by | bits >> (64 - by); }

// XXH64 of the four or eight little-endian bytes of `word`.
template <class Word>
CUHASH_FN u64 xxh64(Word word, u64 seed) {
  static_assert(is_same<Word, u32> || is_same<Word, u64>);
  constexpr u64 prime1 = 0x9e3779b185ebca87, prime2 = 0xc2b2ae3d27d4eb4f,
                prime3 = 0x165667b19e3779f9, prime4 = 0x85ebca77c2b2ae63,
                prime5 = 0x27d4eb2f165667c5;
  u64 hash = seed + prime5 + sizeof(Word);
  if constexpr (sizeof(Word) == 4) {
    hash = rotate_left(hash ^ word * prime1, 23) * prime2 + prime3;
  } else {
    hash = rotate_left(hash ^ rotate_left(word * prime2, 31) * prime1, 27) * prime1 + prime4;
  }
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

}  // namespace cuhash
