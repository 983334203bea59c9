#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

// For 32 rows: which are first rows, and how many of those precede them.
struct alignas(8) Rank {
  u32 firsts, before;

  CUHASH_FN bool has(u32 row) const { return firsts >> row % 32 & 1; }
  CUHASH_FN u32 id_of(u32 row) const { return before + count_bits(firsts & ~(~0u << row % 32)); }
};

}  // namespace cuhash
