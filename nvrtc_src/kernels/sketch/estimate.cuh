// A group's count from a summary of its registers, as cuhash/_ops/_estimator.py has it.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

// `sum` is that of 2^(unit_rank - rank) over the registers that are not `empty`. It is an integer
// so that it is the same in any order.
CUHASH_FN i64 estimate_from(u32 precision, u64 empty, u64 sum, u32 unit_rank) {
  constexpr f64 twice_log_of_two = 1.3862943611198906;
  const f64 size = 1u << precision;
  f64 power = empty / size, sigma = power;
  for (u32 term = 0; term < 31; ++term) sigma += (power *= power) * f64(1u << term);
  return i64(size * size / (twice_log_of_two * (size * sigma + f64(sum) / f64(1ull << unit_rank))) +
             0.5);
}

}  // namespace cuhash
