// What each reduction means. Integer sums wrap. Float min and max propagate NaN and order -0.0
// below 0.0.
#pragma once

#include <cuhash/floats.cuh>

namespace cuhash {

template <Op op, class T>
CUHASH_FN T combine(T held, T incoming) {
  if constexpr (op == Op::min || op == Op::max) {
    if constexpr (is_float<T>) {
      if (is_nan(held)) return held;
      if (is_nan(incoming)) return incoming;
      return (sort_order(incoming) < sort_order(held)) == (op == Op::min) ? incoming : held;
    } else {
      return op == Op::min ? smaller(held, incoming) : larger(held, incoming);
    }
  } else if constexpr (is_half<T>) {
    // float32 has over twice the digits, so rounding twice gives the sum rounded once.
    return from_f32<T>(combine<op>(to_f32(held), to_f32(incoming)));
  } else if constexpr (is_float<T>) {
    static_assert(op == Op::add, "bitwise operations take integers");
    return ieee_sum(held, incoming);
  } else {
    const Bits<T> a = held, b = incoming;
    return T(op == Op::add ? a + b : op == Op::bit_and ? a & b : op == Op::bit_or ? a | b : a ^ b);
  }
}

// The value that leaves every other unchanged, for 4- and 8-byte operands. For a float sum that is
// -0.0, since 0.0 + -0.0 is 0.0.
template <class T>
CUHASH_FN T identity(Op op) {
  constexpr Bits<T> ones = ~Bits<T>(0);
  if constexpr (is_float<T>) {
    return bit_cast<T>((op == Op::min ? 0 : sign_bit<T>) | (op == Op::add ? 0 : infinity_bits<T>));
  } else {
    constexpr Bits<T> lowest = is_signed_integer<T> ? sign_bit<T> : 0;
    return T(op == Op::min ? ~lowest : op == Op::max ? lowest : op == Op::bit_and ? ones : 0);
  }
}

// T, or the 4-byte type that holds every value of a narrower one.
template <class T>
using Wide =
    Select<(sizeof(T) >= 4), T, Select<is_half<T>, f32, Select<is_signed_integer<T>, i32, u32>>>;

template <Op op>
struct Constant {
  static constexpr Op value = op;
};

// Calls visit(Constant<op>{}) if `op` is a reduction of T.
template <class T, class Visit>
CUHASH_FN void with_reduction(Op op, Visit visit) {
  if (op == Op::add) return visit(Constant<Op::add>{});
  if (op == Op::min) return visit(Constant<Op::min>{});
  if (op == Op::max) return visit(Constant<Op::max>{});
  if constexpr (!is_float<T>) {
    if (op == Op::bit_and) return visit(Constant<Op::bit_and>{});
    if (op == Op::bit_or) return visit(Constant<Op::bit_or>{});
    if (op == Op::bit_xor) return visit(Constant<Op::bit_xor>{});
  }
}

}  // namespace cuhash
