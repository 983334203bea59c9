// Comes before the source that compile_kernel() is given, so that a user's macro such as T or N
// cannot reach cuhash's templates. It tells the host the kernel's parameters, and on the CPU device
// runs its threads.
#pragma once

#include <cuhash/bloom_filter.cuh>
#include <cuhash/hyperloglog.cuh>
#include <cuhash/map.cuh>
#include <kernels/common/entry.cuh>

#if !defined(__CUDACC__)
#include <kernels/user/cuda_names.cuh>
#endif

namespace cuhash::user {

// cuhash/_api/_parameters.py has the same numbers.
enum class Role : u64 { unsupported, number, read_array, written_array, ref };

// A dtype's code, or 0 for any other type.
template <class T>
constexpr u64 code = 0;
template <class T, u32 N>
constexpr u64 code<Columns<T, N>> = code<T>;
template <>
constexpr u64 code<bool> = detail::dtype_code<u8>;

#define CUHASH_NUMBER(T) \
  template <>            \
  constexpr u64 code<T> = detail::dtype_code<Plain<T>>;
CUHASH_NUMBER(char)
CUHASH_NUMBER(i8)
CUHASH_NUMBER(u8)
CUHASH_NUMBER(i16)
CUHASH_NUMBER(u16)
CUHASH_NUMBER(i32)
CUHASH_NUMBER(u32)
CUHASH_NUMBER(long)
CUHASH_NUMBER(unsigned long)
CUHASH_NUMBER(i64)
CUHASH_NUMBER(u64)
CUHASH_NUMBER(f16)
CUHASH_NUMBER(__half)
CUHASH_NUMBER(bf16)
CUHASH_NUMBER(__nv_bfloat16)
CUHASH_NUMBER(f32)
CUHASH_NUMBER(f64)
#undef CUHASH_NUMBER

template <Role role, u64 types>
struct Described {
  static constexpr u64 word = u64(role) << 56 | types;
};

template <class T, class = void>
struct Parameter
    : Described<code<T> && column_count<T> == 1 ? Role::number : Role::unsupported, code<T>> {};
template <class T>
struct Parameter<T*> : Described<Role::written_array, code<T>> {};
template <class T>
struct Parameter<const T*> : Described<Role::read_array, code<T>> {};
template <class T>
struct Parameter<T, decltype(void(T::signature))> : Described<Role::ref, T::signature> {};

template <class Kernel>
struct Signature;

template <class... Types>
struct Signature<void(Types...)> {
  static_assert(sizeof...(Types) <= 512, "a kernel has at most 512 parameters");

  static CUHASH_FN void describe(u64* words) {
    if (thread_in_block() != 0) return;
    *words = sizeof...(Types);
    ((*++words = Parameter<Types>::word), ...);
  }
};

#if defined(__CUDACC__)
#define CUHASH_RUN_THREADS(kernel)
#else
template <class T>
T next_argument(const u64*& words) {
  T argument{};
  memcpy(&argument, words++, smaller(sizeof(T), sizeof(u64)));
  return argument;
}

// `words` are the grid's three extents, the block's, and then one for each argument.
template <class... Types>
void run_threads(void (*kernel)(Types...), const u64* words) {
  // Braces evaluate the arguments in order, where a call need not.
  struct Call {
    Call(void (*function)(Types...), Types... arguments) { function(arguments...); }
  };
  const auto at = [](u64 index, dim3 extents) {
    const u64 row = index / extents.x;
    return dim3{u32(index % extents.x), u32(row % extents.y), u32(row / extents.y)};
  };
  gridDim = {u32(words[0]), u32(words[1]), u32(words[2])};
  blockDim = {u32(words[3]), u32(words[4]), u32(words[5])};
  for_each_index(words[0] * words[1] * words[2], [&](u64 block, bool) {
    blockIdx = at(block, gridDim);
    for (u64 thread = 0; thread < words[3] * words[4] * words[5]; ++thread) {
      threadIdx = at(thread, blockDim);
      [[maybe_unused]] const u64* rest = words + 6;
      Call{kernel, next_argument<Types>(rest)...};
    }
  });
}

#define CUHASH_RUN_THREADS(kernel)                                         \
  CUHASH_ENTRY(cuhash_run_threads, (1), const cuhash::u64* cuhash_words) { \
    cuhash::user::run_threads(kernel, cuhash_words);                       \
  }
#endif

}  // namespace cuhash::user

// Follows the user's source.
#define CUHASH_USER_KERNEL(kernel)                                     \
  CUHASH_ENTRY(cuhash_describe, (32), cuhash::u64* cuhash_words) {     \
    cuhash::user::Signature<decltype(kernel)>::describe(cuhash_words); \
  }                                                                    \
  CUHASH_RUN_THREADS(kernel)
