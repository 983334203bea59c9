#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

// One value for each row: `scalar` if there is no array, and the array's first if `step` is 0.
template <class T>
struct Values {
  const T* array;
  u64 step, scalar;

  CUHASH_FN T constant() const { return bit_cast<T>(Bits<T>(scalar)); }
  CUHASH_FN T operator[](u64 row) const { return array ? array[row * step] : constant(); }
};

}  // namespace cuhash
