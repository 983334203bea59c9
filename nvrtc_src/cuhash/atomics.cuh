// Relaxed atomics on global or shared memory, and the only switch between the two strategies:
// define CUHASH_ATOMIC_REF as 1 for cuda::atomic_ref.
//
// load, store, exchange and compare_exchange take u32 and u64; compare_exchange also takes u128
// where has_wide_cas, and returns what it found. fetch takes integers and floats of 4 and 8 bytes.
#pragma once

#include <cuhash/reductions.cuh>

#if defined(CUHASH_ATOMIC_REF) && CUHASH_ATOMIC_REF
#include <cuhash/atomics/atomic_ref.cuh>
#else
#include <cuhash/atomics/cas.cuh>
#endif

namespace cuhash::atomics {

using strategy::compare_exchange;
using strategy::exchange;
using strategy::has_wide_cas;
using strategy::load;
using strategy::store;

// Replaces *address by combine<op>(*address, value), and returns what it held.
template <Op op, class T>
CUHASH_FN T fetch(T* address, T value) {
  if constexpr (strategy::has_fetch<op, T>) {
    return strategy::fetch<op>(address, value);
  } else {
    // The loop compares bits, so it ends on NaN too. It repeats only when another thread succeeded.
    Bits<T>* const word = reinterpret_cast<Bits<T>*>(address);
    for (Bits<T> held = load(word);;) {
      const Bits<T> wanted = bits_of(combine<op>(bit_cast<T>(held), value));
      const Bits<T> found = wanted == held ? held : compare_exchange(word, held, wanted);
      if (found == held) return bit_cast<T>(held);
      held = found;
    }
  }
}

}  // namespace cuhash::atomics
