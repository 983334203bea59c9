// A kernel for each operation, type and memory, which does that operation once and nothing else.
// So any loop in its code is the operation's. They are compiled and read, and never run.
#include <cuhash/atomics.cuh>

using namespace cuhash;

#define KERNELS(name, T, call)                                                           \
  extern "C" __global__ void name##__##T##__global(T* cells, T value, T other, T* old) { \
    T* const cell = cells + threadIdx.x;                                                 \
    call;                                                                                \
  }                                                                                      \
  extern "C" __global__ void name##__##T##__shared(T value, T other, T* old) {           \
    T* const cell = reinterpret_cast<T*>(shared_words()) + threadIdx.x;                  \
    call;                                                                                \
  }

#define NUMBER(T)                                               \
  KERNELS(add, T, atomics::add(cell, value))                    \
  KERNELS(min, T, atomics::min(cell, value))                    \
  KERNELS(max, T, atomics::max(cell, value))                    \
  KERNELS(fetch_add, T, *old = atomics::fetch_add(cell, value)) \
  KERNELS(exchange, T, *old = atomics::exchange(cell, value))   \
  KERNELS(compare_exchange, T, *old = atomics::compare_exchange(cell, value, other))

#define INTEGER(T)                            \
  NUMBER(T)                                   \
  KERNELS(and, T, atomics::and_(cell, value)) \
  KERNELS(or, T, atomics::or_(cell, value))   \
  KERNELS(xor, T, atomics::xor_(cell, value))

#define HALF(T) \
  NUMBER(T)     \
  KERNELS(add_pair, T, atomics::add_pair(cell, value, other))

// clang-format off
INTEGER(i8) INTEGER(i16) INTEGER(i32) INTEGER(i64)
INTEGER(u8) INTEGER(u16) INTEGER(u32) INTEGER(u64)
NUMBER(f32) NUMBER(f64) HALF(f16) HALF(bf16)
    // clang-format on
