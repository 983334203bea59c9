// Two standard normal numbers from 64 random bits, by Box and Muller's method. Every step is one
// rounded operation of IEEE's, with no library's logarithm or sine, so all devices give the same
// bits.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

struct NormalPair {
  f32 first, second;
};

namespace normal {

// The highest coefficient comes first.
template <class... Rest>
CUHASH_FN f32 polynomial(f32 x, f32 sum, Rest... rest) {
  ((sum = multiply_add(sum, x, rest)), ...);
  return sum;
}

// Of (bits | 1) / 2^32.
CUHASH_FN f32 logarithm(u32 bits) {
  constexpr u32 root_of_half = 0x3f3504f3;
  const u32 number = bits_of(f32(bits | 1)), doublings = (number - root_of_half) >> 23;
  const f32 near_one = bit_cast<f32>(number - (doublings << 23));
  const f32 ratio = (near_one - 1) / (near_one + 1);
  const f32 series = ratio * polynomial(ratio * ratio, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2.f);
  return multiply_add(f32(i32(doublings) - 32), 0.69314718f, series);
}

}  // namespace normal

CUHASH_FN NormalPair normal_pair(u64 bits) {
  const f32 radius = square_root(-2 * normal::logarithm(u32(bits >> 32)));
  // Within an eighth of a turn either way. The two lowest bits choose the quarter.
  const f32 angle = f32(i32(u32(bits) & ~3u | 2)) * (0.78539816f * 0x1p-31f),
            square = angle * angle;
  const f32 sine = angle * normal::polynomial(square, -1.f / 5040, 1.f / 120, -1.f / 6, 1.f);
  const f32 cosine = normal::polynomial(square, 1.f / 40320, -1.f / 720, 1.f / 24, -.5f, 1.f);
  const f32 reach = bits & 2 ? -radius : radius;
  return {reach * (bits & 1 ? -sine : cosine), reach * (bits & 1 ? cosine : sine)};
}

}  // namespace cuhash
