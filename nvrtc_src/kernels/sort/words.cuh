// A column's numbers as unsigned words that sort as numpy.unique has them, with NaN last.
#pragma once

#include <kernels/common/numbers.cuh>

namespace cuhash {

using SortWord = CUHASH_WORD;

class WordCode {
 public:
  CUHASH_FN explicit WordCode(DType dtype)
      : sign_(SortWord(1) << (8 * dtype.width() - 1)),
        flip_(dtype.is_float() || dtype.kind() == Kind::signed_integer ? sign_ : 0),
        infinity_(!dtype.is_float()                   ? 0
                  : dtype.kind() == Kind::brain_float ? infinity_bits<bf16>
                  : dtype.width() == 2                ? infinity_bits<f16>
                  : dtype.width() == 4                ? infinity_bits<f32>
                                                      : SortWord(infinity_bits<f64>)) {}

  // Equal keys give equal words.
  CUHASH_FN SortWord word_of(SortWord bits) const {
    if (!infinity_) return bits ^ flip_;
    const SortWord magnitude = bits & (sign_ - 1);
    if (magnitude > infinity_) return sign_ | infinity_ | infinity_ >> 1;
    return bits & sign_ && magnitude ? magnitude ^ (sign_ - 1) : sign_ | magnitude;
  }

  CUHASH_FN SortWord bits_of(SortWord word) const {
    return infinity_ && !(word & sign_) ? sign_ | (word ^ (sign_ - 1)) : word ^ flip_;
  }

 private:
  // That of infinity is 0 for an integer.
  SortWord sign_, flip_, infinity_;
};

}  // namespace cuhash
