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

// XXH64 of the little-endian bytes of `words`.
template <u32 count>
CUHASH_FN u64 xxh64(const u32 (&words)[count], u64 seed) {
  constexpr u64 prime1 = 0x9e3779b185ebca87, prime2 = 0xc2b2ae3d27d4eb4f,
                prime3 = 0x165667b19e3779f9, prime4 = 0x85ebca77c2b2ae63,
                prime5 = 0x27d4eb2f165667c5;
  const auto pair_at = [&](u32 first) { return words[first] | u64(words[first + 1]) << 32; };
  const auto mixed = [=](u64 sum, u64 pair) {
    return rotate_left(sum + pair * prime2, 31) * prime1;
  };
  constexpr u32 striped = count / 8 * 8;
  u64 hash = seed + prime5;
  if constexpr (striped > 0) {
    u64 sums[] = {seed + prime1 + prime2, seed + prime2, seed, seed - prime1};
    CUHASH_UNROLL
    for (u32 n = 0; n < striped / 2; ++n) sums[n % 4] = mixed(sums[n % 4], pair_at(2 * n));
    hash = rotate_left(sums[0], 1) + rotate_left(sums[1], 7) + rotate_left(sums[2], 12) +
           rotate_left(sums[3], 18);
    for (const u64 sum : sums) hash = (hash ^ mixed(0, sum)) * prime1 + prime4;
  }
  hash += 4 * count;
  CUHASH_UNROLL
  for (u32 first = striped; first + 1 < count; first += 2) {
    hash = rotate_left(hash ^ mixed(0, pair_at(first)), 27) * prime1 + prime4;
  }
  if constexpr (count % 2 == 1) {
    hash = rotate_left(hash ^ words[count - 1] * prime1, 23) * prime2 + prime3;
  }
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

// MurmurHash3, in its x64 form of 128 bits, of the little-endian bytes of `words`.
template <u32 count>
CUHASH_FN u128 murmur3(const u64 (&words)[count], u64 seed) {
  constexpr u64 first = 0x87c37b91114253d5, second = 0x4cf5ad432745937f;
  u64 low = seed, high = seed;
  CUHASH_UNROLL
  for (u32 n = 0; n < count; n += 2) {
    low ^= rotate_left(words[n] * first, 31) * second;
    if (n + 1 == count) break;
    low = (rotate_left(low, 27) + high) * 5 + 0x52dce729;
    high ^= rotate_left(words[n + 1] * second, 33) * first;
    high = (rotate_left(high, 31) + low) * 5 + 0x38495ab5;
  }
  const auto finished = [](u64 bits) {
    bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccd;
    bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53;
    return bits ^ bits >> 33;
  };
  low ^= 8 * count;
  high ^= 8 * count;
  low += high;
  high = finished(high + low);
  low = finished(low) + high;
  return {low, high + low};
}

}  // namespace cuhash
