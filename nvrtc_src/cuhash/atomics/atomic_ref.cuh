// The "atomic_ref" strategy: CCCL's cuda::atomic_ref. Every call asks for relaxed order, because
// the default one adds fences.
#pragma once

#include <cuhash/platform.cuh>

// Without this the mistake would pass the compiler and fail in the assembler.
#if CUHASH_ARCH > 0 && CUHASH_ARCH < 600
#error "cuda::atomic_ref needs sm_60 or later: build this target with the cas strategy"
#endif

#include <cuda/atomic>

namespace cuhash::atomics::strategy {

// Before CCCL 3.5 the 16-byte form does not compile, and on the host it needs libatomic.
constexpr bool has_wide_cas = on_gpu && hardware::has_wide_cas && CCCL_VERSION >= 3005000;

// Its float min and max lose NaN and the sign of zero.
template <Op op, class T>
constexpr bool has_fetch = !is_float<T> || op == Op::add;

// It has no arithmetic on halves.
template <class Half>
constexpr bool has_add_pair = false;
template <class Half>
CUHASH_FN void add_pair(Pair<Half>* address, Pair<Half> value) = delete;

template <class T>
using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;

template <class T>
CUHASH_FN T load(const T* address) {
  return Ref<T>(*const_cast<T*>(address)).load(cuda::memory_order_relaxed);
}

template <class T>
CUHASH_FN void store(T* address, T value) {
  Ref<T>(*address).store(value, cuda::memory_order_relaxed);
}

template <class T>
CUHASH_FN T compare_exchange(T* address, T expected, T desired) {
  Ref<T>(*address).compare_exchange_strong(expected, desired, cuda::memory_order_relaxed);
  return expected;
}

template <class T>
CUHASH_FN T exchange(T* address, T value) {
  return Ref<T>(*address).exchange(value, cuda::memory_order_relaxed);
}

template <Op op, class T>
CUHASH_FN T fetch(T* address, T value) {
  const Ref<T> ref(*address);
  if constexpr (op == Op::add) {
    return ref.fetch_add(value, cuda::memory_order_relaxed);
  } else if constexpr (op == Op::min) {
    return ref.fetch_min(value, cuda::memory_order_relaxed);
  } else if constexpr (op == Op::max) {
    return ref.fetch_max(value, cuda::memory_order_relaxed);
  } else if constexpr (op == Op::bit_and) {
    return ref.fetch_and(value, cuda::memory_order_relaxed);
  } else if constexpr (op == Op::bit_or) {
    return ref.fetch_or(value, cuda::memory_order_relaxed);
  } else {
    return ref.fetch_xor(value, cuda::memory_order_relaxed);
  }
}

}  // namespace cuhash::atomics::strategy
