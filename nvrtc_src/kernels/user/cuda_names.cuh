// The CUDA names that a user's kernel may use on the CPU device. A block's threads run one after
// another, so there is no shared memory, no barrier and no warp function.
#pragma once

#include <math.h>

#include <cuhash/atomics.cuh>

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
};

static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

template <class A, class B>
inline auto min(A a, B b) {
  return b < a ? b : a;
}

template <class A, class B>
inline auto max(A a, B b) {
  return a < b ? b : a;
}

#define CUHASH_CUDA_ATOMIC(name, call)                           \
  template <class T>                                             \
  inline T name(T* address, cuhash::atomics::Operand<T> value) { \
    return cuhash::atomics::call(address, value);                \
  }
CUHASH_CUDA_ATOMIC(atomicAdd, fetch_add)
CUHASH_CUDA_ATOMIC(atomicMin, fetch<cuhash::Op::min>)
CUHASH_CUDA_ATOMIC(atomicMax, fetch<cuhash::Op::max>)
CUHASH_CUDA_ATOMIC(atomicExch, exchange)
#undef CUHASH_CUDA_ATOMIC
