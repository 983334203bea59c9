// Tells a GPU from the CPU device, so that no algorithm has to. Both sides define the same names.
//
// __CUDACC__ is set by NVRTC and by both of nvcc's passes, so nvcc's host pass, which lacks
// __CUDA_ARCH__, still sees the GPU declarations.
#pragma once

#include <cuhash/types.cuh>

#if defined(__CUDACC__)
#include <cuhash/platform/gpu.cuh>
#else
#include <cuhash/platform/cpu.cuh>
#endif

namespace cuhash {

template <class To, class From>
CUHASH_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
CUHASH_FN Bits<T> bits_of(T value) {
  return bit_cast<Bits<T>>(value);
}

template <class T>
CUHASH_FN T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
CUHASH_FN T larger(T a, T b) {
  return a < b ? b : a;
}

}  // namespace cuhash
