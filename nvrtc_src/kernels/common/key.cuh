// The key type that a module is built for.
#pragma once

#include <cuhash/columns.cuh>

namespace cuhash {

using Key = KeyOf<CUHASH_KEY, CUHASH_COLUMNS>;

CUHASH_FN bool are_equal(const Key& one, const Key& other) {
  bool is_equal = true;
  CUHASH_UNROLL_SHORT
  for (u32 column = 0; column < column_count<Key>; ++column) {
    is_equal &= canonical_column(one, column) == canonical_column(other, column);
  }
  return is_equal;
}

}  // namespace cuhash
