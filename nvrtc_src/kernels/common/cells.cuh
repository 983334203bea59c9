#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

// An array whose width is known only at run time.
struct Cells {
  void* array;
  u64 width;

  CUHASH_FN u64 get(u64 index) const {
    return width == 8   ? static_cast<u64*>(array)[index]
           : width == 4 ? static_cast<u32*>(array)[index]
           : width == 2 ? static_cast<u16*>(array)[index]
                        : static_cast<u8*>(array)[index];
  }

  CUHASH_FN void set(u64 index, u64 bits) const {
    if (width == 8) static_cast<u64*>(array)[index] = bits;
    if (width == 4) static_cast<u32*>(array)[index] = u32(bits);
    if (width == 2) static_cast<u16*>(array)[index] = u16(bits);
    if (width == 1) static_cast<u8*>(array)[index] = u8(bits);
  }
};

}  // namespace cuhash
