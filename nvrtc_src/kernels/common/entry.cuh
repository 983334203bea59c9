// How cuhash's own kernels are defined, so that the host can check what it passes them.
//
// CUHASH_ENTRY(name, (launch bounds), parameters...) opens a kernel, and leaves its parameter list
// in the image as text. cuhash/_runtime/_signatures.py holds the host's declaration against that
// when the kernel loads. Every parameter is a whole number of 8-byte words, so the host's packed
// words are the parameters on both devices.
#pragma once

#include <cuhash/platform.cuh>

namespace cuhash::entry {

template <class Kernel>
struct Parameters;

template <class... Types>
struct Parameters<void(Types...)> {
  static_assert(((sizeof(Types) % sizeof(u64) == 0) && ...), "a parameter is whole words");
  static constexpr u8 words = (sizeof(Types) + ...) / sizeof(u64);

#if !defined(__CUDACC__)
  static void call(void (*body)(Types...), const u8* packed) {
    // Braces evaluate the arguments in order, where a call need not.
    struct InOrder {
      InOrder(void (*function)(Types...), Types... arguments) { function(arguments...); }
    };
    InOrder{body, take<Types>(packed)...};
  }

  template <class T>
  static T take(const u8*& packed) {
    T argument;
    memcpy(&argument, packed, sizeof(T));
    packed += sizeof(T);
    return argument;
  }
#endif
};

template <u32 length>
struct Description {
  u8 words;
  char text[length];
};

}  // namespace cuhash::entry

#define CUHASH_ENTRY_TEXT(kernel, ...) "cuhash-entry " #kernel "(" #__VA_ARGS__ ")"
#define CUHASH_DESCRIPTION(kernel, ...)                                            \
  cuhash::entry::Description<sizeof(CUHASH_ENTRY_TEXT(kernel, __VA_ARGS__))>       \
      kernel##_description = {cuhash::entry::Parameters<void(__VA_ARGS__)>::words, \
                              CUHASH_ENTRY_TEXT(kernel, __VA_ARGS__)}

#if defined(__CUDACC__)
#define CUHASH_ENTRY(kernel, bounds, ...)             \
  __device__ CUHASH_DESCRIPTION(kernel, __VA_ARGS__); \
  CUHASH_KERNEL bounds kernel(__VA_ARGS__)
#else
#define CUHASH_ENTRY(kernel, bounds, ...)                                             \
  __attribute__((visibility("default"))) CUHASH_DESCRIPTION(kernel, __VA_ARGS__);     \
  static void kernel##_body(__VA_ARGS__);                                             \
  CUHASH_KERNEL bounds kernel(const cuhash::u8* cuhash_packed) {                      \
    cuhash::entry::Parameters<void(__VA_ARGS__)>::call(kernel##_body, cuhash_packed); \
  }                                                                                   \
  static void kernel##_body(__VA_ARGS__)
#endif
