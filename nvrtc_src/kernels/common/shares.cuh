// A block's work on up to `most` items at once, of which each thread holds its share in registers.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash {

template <u32 declared_threads, u32 most>
struct Share {
  static constexpr u32 threads = block_threads<declared_threads>, size = most / threads;

  // The items that there are.
  u32 length;

  // Which item this thread's nth is.
  static CUHASH_FN u32 offset(u32 n) { return n * threads + thread_in_block(); }

  // This thread's nth item of an array. Taken in this order, the offset costs no instruction.
  template <class T>
  static CUHASH_FN T& of(T* items, u32 n) {
    return (items + thread_in_block())[n * threads];
  }

  template <class Visit>
  static CUHASH_FN void for_all(Visit visit) {
    CUHASH_UNROLL
    for (u32 n = 0; n < size; ++n) visit(n);
  }

  // Visits those that there are.
  template <class Visit>
  CUHASH_FN void for_each(Visit visit) const {
    if (length == most) return for_all(visit);
    const i32 left = pinned(length - thread_in_block());
    for_all([&](u32 n) {
      if (i32(n * threads) < left) visit(n);
    });
  }
};

// Whole blocks call it, with a number of words that is a multiple of 4.
CUHASH_FN void fill_shared(void* words, u32 count, u32 word) {
  const u64 pair = u64(word) << 32 | word;
  for (u32 n = thread_in_block(); n < count / 4; n += threads_per_block()) {
    static_cast<u128*>(words)[n] = {pair, pair};
  }
}

}  // namespace cuhash
