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

namespace xxh {
constexpr u64 prime1 = 0x9e3779b185ebca87, prime2 = 0xc2b2ae3d27d4eb4f, prime3 = 0x165667b19e3779f9,
              prime4 = 0x85ebca77c2b2ae63, prime5 = 0x27d4eb2f165667c5;

CUHASH_FN u64 mixed(u64 sum, u64 word) { return rotate_left(sum + word * prime2, 31) * prime1; }

// Mixes word n into sums[n % 4], for each n below `count`, which is a multiple of 4.
struct InTurn {
  template <class Words>
  CUHASH_FN void operator()(u64 (&sums)[4], Words word, u32 count) const {
    for (u32 first = 0; first < count; first += 4) {
      CUHASH_UNROLL
      for (u32 n = 0; n < 4; ++n) sums[n] = mixed(sums[n], word(first + n));
    }
  }
};
}  // namespace xxh

// XXH64 of `length` bytes. word(n) is the nth eight of them, little-endian and padded with zeros.
template <class Words, class Stripes = xxh::InTurn>
CUHASH_FN u64 xxh64(Words word, u32 length, u64 seed, Stripes mix_stripes = {}) {
  using namespace xxh;
  const u32 striped = length / 32 * 4;
  u64 hash = seed + prime5;
  if (striped > 0) {
    u64 sums[] = {seed + prime1 + prime2, seed + prime2, seed, seed - prime1};
    mix_stripes(sums, word, striped);
    hash = rotate_left(sums[0], 1) + rotate_left(sums[1], 7) + rotate_left(sums[2], 12) +
           rotate_left(sums[3], 18);
    for (const u64 sum : sums) hash = (hash ^ mixed(0, sum)) * prime1 + prime4;
  }
  hash += length;
  for (u32 n = striped; n < length / 8; ++n) {
    hash = rotate_left(hash ^ mixed(0, word(n)), 27) * prime1 + prime4;
  }
  u64 rest = length % 8 ? word(length / 8) : 0;
  if (length & 4) {
    hash = rotate_left(hash ^ u32(rest) * prime1, 23) * prime2 + prime3;
    rest >>= 32;
  }
  for (u32 left = length % 4; left > 0; --left, rest >>= 8) {
    hash = rotate_left(hash ^ u8(rest) * prime5, 11) * prime1;
  }
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

// MurmurHash3, in its x64 form of 128 bits, of bytes that are given in the same way.
template <class Words>
CUHASH_FN u128 murmur3(Words word, u32 length, u64 seed) {
  constexpr u64 first = 0x87c37b91114253d5, second = 0x4cf5ad432745937f;
  u64 low = seed, high = seed;
  for (u32 n = 0; 8 * n < length; n += 2) {
    const bool is_whole = 8 * n + 16 <= length;
    low ^= rotate_left(word(n) * first, 31) * second;
    if (is_whole) low = (rotate_left(low, 27) + high) * 5 + 0x52dce729;
    if (8 * n + 8 < length) high ^= rotate_left(word(n + 1) * second, 33) * first;
    if (is_whole) high = (rotate_left(high, 31) + low) * 5 + 0x38495ab5;
  }
  const auto finished = [](u64 bits) {
    bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccd;
    bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53;
    return bits ^ bits >> 33;
  };
  low ^= length;
  high ^= length;
  low += high;
  high = finished(high + low);
  low = finished(low) + high;
  return {low, high + low};
}

}  // namespace cuhash
