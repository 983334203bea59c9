// Floats handled by their bits, so that fast math cannot change an answer, and so that the half
// types need no toolkit header and round alike on every device.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

template <class T>
constexpr Bits<T> sign_bit = Bits<T>(1) << (8 * sizeof(T) - 1);

template <class Float>
constexpr Bits<Float> infinity_bits = Bits<Float>(is_same<Float, f16>    ? 0x1full << 10
                                                  : is_same<Float, bf16> ? 0xffull << 7
                                                  : is_same<Float, f32>  ? 0xffull << 23
                                                                         : 0x7ffull << 52);

template <class Float>
constexpr Bits<Float> quiet_nan_bits = infinity_bits<Float> | infinity_bits<Float> >> 1;

template <class Float>
CUHASH_FN bool is_nan(Float value) {
  return (bits_of(value) & ~sign_bit<Float>) > infinity_bits<Float>;
}

// An unsigned number that sorts as `value` does, with -0.0 below 0.0.
template <class Float>
CUHASH_FN Bits<Float> sort_order(Float value) {
  const Bits<Float> bits = bits_of(value);
  return Bits<Float>(bits & sign_bit<Float> ? ~bits : bits | sign_bit<Float>);
}

// Equal keys have equal bits: both zeros become 0.0, and every NaN the same NaN.
template <class Key>
CUHASH_FN Bits<Key> canonical_bits(Key key) {
  if constexpr (is_float<Key>) {
    if (is_nan(key)) return quiet_nan_bits<Key>;
    if (bits_of(key) == sign_bit<Key>) return 0;
  }
  return bits_of(key);
}

namespace detail {
constexpr u32 f16_rebias = (127 - 15) << 23;

CUHASH_FN u32 shift_to_nearest_even(u32 bits, u32 shift) {
  return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}
}  // namespace detail

CUHASH_FN f32 to_f32(bf16 value) { return bit_cast<f32>(u32(value.bits) << 16); }

CUHASH_FN f32 to_f32(f16 value) {
  const u32 magnitude = value.bits & 0x7fff;
  const u32 widened = magnitude >= 0x7c00   ? infinity_bits<f32> | magnitude << 13
                      : magnitude >= 0x0400 ? (magnitude << 13) + detail::f16_rebias
                                            : bits_of(f32(magnitude) * 0x1p-24f);
  return bit_cast<f32>(widened | u32(value.bits & 0x8000) << 16);
}

// Rounds to nearest even. A half that went through to_f32 comes back with the same bits.
template <class Half>
CUHASH_FN Half from_f32(f32 value) {
  constexpr u32 dropped = is_same<Half, f16> ? 13 : 16;
  constexpr u32 infinity = infinity_bits<Half>;
  constexpr u32 fraction = 0x7fff & ~infinity;
  const u32 magnitude = bits_of(value) & ~sign_bit<f32>;
  u32 narrowed;
  if (is_nan(value)) {
    narrowed = infinity | larger(magnitude >> dropped & fraction, 1u);
  } else if (is_same<Half, bf16>) {
    narrowed = detail::shift_to_nearest_even(magnitude, dropped);
  } else if (magnitude >= bits_of(0x1p-14f)) {
    narrowed =
        smaller(detail::shift_to_nearest_even(magnitude - detail::f16_rebias, dropped), infinity);
  } else {
    // Beside 0.5 a float32 steps by 2^-24, as a subnormal float16 does, so the sum rounds it.
    narrowed = bits_of(bit_cast<f32>(magnitude) + 0.5f) - bits_of(0.5f);
  }
  return {u16(narrowed | (bits_of(value) >> 16 & 0x8000))};
}

}  // namespace cuhash
