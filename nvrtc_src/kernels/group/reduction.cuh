// The values' dtypes are run-time arguments. Each key has a cell of 64 bits, and every reduction
// becomes one of five on those: a float sum, or an integer sum, maximum, `or` or `xor`.
#pragma once

#include <kernels/common/cells.cuh>
#include <kernels/common/numbers.cuh>
#include <kernels/common/values.cuh>

namespace cuhash {

struct Reduction {
  Op op;
  DType result;

  CUHASH_FN bool is_float_sum() const { return op == Op::add && result.is_float(); }
  CUHASH_FN bool is_extreme() const { return op == Op::min || op == Op::max; }

  // A minimum is a maximum of complements, and an `and` an `or` of them.
  CUHASH_FN u64 complement() const { return op == Op::min || op == Op::bit_and ? ~0ull : 0; }

  // What makes signed integers sort as unsigned ones.
  CUHASH_FN u64 bias() const {
    return is_extreme() && result.kind() == Kind::signed_integer ? sign_bit<u64> : 0;
  }

  CUHASH_FN u64 to_cell(u64 bits, DType given) const {
    if (!result.is_float()) return given.to_integer(bits) ^ bias() ^ complement();
    const f64 value = given.to_float(bits);
    if (op == Op::add) return bits_of(value);
    return is_nan(value) ? nan_cell : sort_order(value) ^ complement();
  }

  CUHASH_FN u64 cell_of(const Values<u8>& values, DType given, u64 row) const {
    const Cells array{const_cast<u8*>(values.array), given.width()};
    return to_cell(values.array ? array.get(row * values.step) : values.scalar, given);
  }

  // Of any but a float sum.
  CUHASH_FN u64 from_cell(u64 cell) const {
    const u64 order = cell ^ complement();
    if (!result.is_float()) return order ^ bias();
    const u64 bits = order & sign_bit<u64> ? order ^ sign_bit<u64> : ~order;
    return result.from_float(bit_cast<f64>(cell == nan_cell ? quiet_nan_bits<f64> : bits));
  }

  // Above every number's, so that NaN propagates.
  static constexpr u64 nan_cell = ~0ull;
};

}  // namespace cuhash
