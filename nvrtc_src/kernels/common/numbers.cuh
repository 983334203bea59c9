// Converts numbers, whether their dtype is known when compiling or only at run time.
#pragma once

#include <cuhash/floats.cuh>

namespace cuhash {

// A cast that takes halves too, by way of float32.
template <class To, class From>
CUHASH_FN To converted(From number) {
  if constexpr (is_same<To, From>) {
    return number;
  } else if constexpr (is_half<To>) {
    return from_f32<To>(f32(number));
  } else if constexpr (is_half<From>) {
    return to_f32(number);
  } else {
    return To(number);
  }
}

enum class Kind { signed_integer, unsigned_integer, ieee_float, brain_float, boolean };

// DType.cast_code in cuhash/_core/_dtypes.py: the kind times 256, plus the width in bytes.
struct DType {
  u64 code;

  CUHASH_FN Kind kind() const { return Kind(code / 256); }
  CUHASH_FN u32 width() const { return code % 256; }
  CUHASH_FN bool is_float() const {
    return kind() == Kind::ieee_float || kind() == Kind::brain_float;
  }

  // The 64 bits of an integer's value.
  CUHASH_FN u64 to_integer(u64 bits) const {
    const u32 unused = 64 - 8 * width();
    return kind() == Kind::boolean          ? bits != 0
           : kind() == Kind::signed_integer ? u64(i64(bits << unused) >> unused)
                                            : bits << unused >> unused;
  }

  CUHASH_FN f64 to_float(u64 bits) const {
    return kind() == Kind::signed_integer ? f64(i64(to_integer(bits)))
           : !is_float()                  ? f64(to_integer(bits))
           : kind() == Kind::brain_float  ? to_f32(bf16{u16(bits)})
           : width() == 2                 ? to_f32(f16{u16(bits)})
           : width() == 4                 ? bit_cast<f32>(u32(bits))
                                          : bit_cast<f64>(bits);
  }

  // The bits of the nearest value of this dtype, which is a float.
  CUHASH_FN u64 from_float(f64 value) const {
    return kind() == Kind::brain_float ? from_f32<bf16>(f32(value)).bits
           : width() == 2              ? from_f32<f16>(f32(value)).bits
           : width() == 4              ? bits_of(f32(value))
                                       : bits_of(value);
  }
};

}  // namespace cuhash
