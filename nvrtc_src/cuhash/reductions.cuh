// What each reduction means, for 4- and 8-byte operands. Integer sums wrap. Float min and max
// propagate NaN and order -0.0 below 0.0.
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
  } else if constexpr (is_float<T>) {
    static_assert(op == Op::add, "bitwise reductions take integers");
    return held + incoming;
  } else {
    const Bits<T> a = held, b = incoming;
    return T(op == Op::add ? a + b : op == Op::bit_and ? a & b : op == Op::bit_or ? a | b : a ^ b);
  }
}

// The value that leaves every other unchanged. For a float sum that is -0.0, since 0.0 + -0.0
// is 0.0.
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

}  // namespace cuhash
