// Where a value lies in the word that an atomic instruction takes. On a GPU a value of 1 or 2 bytes
// shares that word with its neighbours, which may lie outside the array and keep every bit.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash::atomics {

template <class T>
class Field {
 public:
  static constexpr bool is_whole = sizeof(T) >= hardware::narrowest;
  using Word = Select<is_whole, Bits<T>, u32>;

  // Stepping the pointer, where masking it would hide whether the memory is global or shared.
  CUHASH_FN explicit Field(T* address)
      : word(reinterpret_cast<Word*>(reinterpret_cast<u8*>(address) - offset(address))),
        shift_(8 * offset(address)) {}

  CUHASH_FN T in(Word bits) const {
    if constexpr (is_whole) {
      return bit_cast<T>(bits);
    } else {
      return bit_cast<T>(Bits<T>(bits >> shift_));
    }
  }

  CUHASH_FN Word replaced(Word bits, T value) const {
    if constexpr (is_whole) {
      return bits_of(value);
    } else {
      return bits ^ u32(bits_of(in(bits)) ^ bits_of(value)) << shift_;
    }
  }

  Word* const word;

 private:
  static CUHASH_FN u32 offset(T* address) { return is_whole ? 0 : u32(u64(address) % sizeof(u32)); }

  const u32 shift_;
};

}  // namespace cuhash::atomics
