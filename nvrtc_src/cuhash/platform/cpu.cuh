// The CPU device: a block is one host thread, and a warp is one lane. gpu.cuh documents the names.
#pragma once

#include <sched.h>
#include <string.h>
#include <time.h>

#include <cuhash/types.cuh>

#define CUHASH_FN inline __attribute__((always_inline))
#define CUHASH_KERNEL(...) extern "C" __attribute__((visibility("default"))) void
#define CUHASH_UNROLL
#define CUHASH_UNROLL_SHORT
#define CUHASH_KEEP_LOOP

namespace cuhash {

namespace detail {
struct Block {
  u32 index, count;
  u32* shared;
};
inline thread_local Block block;
}  // namespace detail

// The host calls this on the thread that is about to run a kernel.
extern "C" __attribute__((visibility("default"), used)) inline void cuhash_enter_block(
    u64 index, u64 count, u32* shared) {
  detail::block = {u32(index), u32(count), shared};
}

constexpr bool on_gpu = false;
constexpr u32 warp_size = 1;
template <u32 threads>
constexpr u32 block_threads = 1;
constexpr u32 resident_threads = 1;

CUHASH_FN u32 thread_in_block() { return 0; }
CUHASH_FN u32 threads_per_block() { return 1; }
CUHASH_FN u32 block_in_grid() { return detail::block.index; }
CUHASH_FN u32 blocks_in_grid() { return detail::block.count; }
CUHASH_FN u32 lane() { return 0; }
CUHASH_FN u32 warp_in_grid() { return detail::block.index; }
CUHASH_FN u32 warps_in_grid() { return detail::block.count; }
CUHASH_FN u32* shared_words() { return detail::block.shared; }

CUHASH_FN void sync_block() {}
CUHASH_FN void sync_warp() {}
CUHASH_FN u32 mask_of_lanes(bool flag) { return flag; }
CUHASH_FN u32 lanes_where(bool flag) { return flag; }
CUHASH_FN u32 lower_lanes_where(bool) { return 0; }

template <class T>
CUHASH_FN T from_lane(T value, u32) {
  return value;
}

CUHASH_FN u32 lanes_with(u32) { return 1; }

// A thread takes one stretch of indices, so that no two write to the same cache line.
template <class Visit>
CUHASH_FN void for_each_index(u64 count, Visit visit) {
  const u64 share = count / warps_in_grid() + 1;
  const u64 first = share * warp_in_grid();
  const u64 end = first + share < count ? first + share : count;
  for (u64 index = first; index < end; ++index) visit(index, true);
}

#if defined(__SANITIZE_THREAD__)
// ThreadSanitizer cannot see a fence, so there each is an update of one word that all share.
CUHASH_FN void fence() {
  static u32 fences;
  __atomic_fetch_add(&fences, 1, __ATOMIC_ACQ_REL);
}
#else
CUHASH_FN void fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
#endif

CUHASH_FN void trap() { __builtin_trap(); }

CUHASH_FN void pause(u32 nanoseconds) {
  // The shortest sleep lasts some 50 microseconds.
  const timespec duration{0, nanoseconds};
  nanoseconds < 2000 ? sched_yield() : nanosleep(&duration, nullptr);
}

CUHASH_FN u32 opaque(u32 value) { return value; }
CUHASH_FN u32 pinned(u32 value) { return value; }
CUHASH_FN u64 pinned(u64 value) { return value; }
CUHASH_FN f64 ieee_sum(f64 a, f64 b) { return a + b; }
CUHASH_FN f32 ieee_sum(f32 a, f32 b) { return a + b; }
CUHASH_FN f64 ieee_widen(f32 narrow) { return narrow; }
CUHASH_FN f64 square_root(f64 value) { return __builtin_sqrt(value); }
CUHASH_FN f32 square_root(f32 value) { return __builtin_sqrtf(value); }
CUHASH_FN f32 multiply_add(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
CUHASH_FN u32 count_bits(u32 bits) { return __builtin_popcount(bits); }
CUHASH_FN u32 leading_zeros(u64 nonzero) { return __builtin_clzll(nonzero); }
CUHASH_FN u32 leading_zeros(u32 nonzero) { return __builtin_clz(nonzero); }
CUHASH_FN u64 multiply_high(u64 a, u64 b) { return u64(__uint128_t(a) * b >> 64); }

CUHASH_FN u128 load_readonly(const u128* address) { return *address; }

template <class Word>
CUHASH_FN Word load_once(const Word* address) {
  return *address;
}

CUHASH_FN void prefetch(const void*) {}

CUHASH_FN u128 load_shared(const u128* address) { return *address; }

CUHASH_FN u128 load_changing(const u128* address) {
  return {__atomic_load_n(&address->low, __ATOMIC_RELAXED),
          __atomic_load_n(&address->high, __ATOMIC_RELAXED)};
}

template <class Word>
CUHASH_FN Word load_cached(const Word* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

CUHASH_FN void tell_host(i64* address, i64 value) { *address = value; }

namespace hardware {

constexpr u32 narrowest = 1;

#if defined(__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16)
constexpr bool has_wide_cas = true;
#else
constexpr bool has_wide_cas = false;
#endif

template <Op op, class T>
constexpr bool has_fetch = !is_float<T> && op != Op::min && op != Op::max;

template <class Half>
constexpr bool has_add_pair = false;
template <class Half>
void add_pair(Pair<Half>* address, Pair<Half> value) = delete;

template <class T>
CUHASH_FN T load(const T* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

template <class T>
CUHASH_FN void store(T* address, T value) {
  __atomic_store_n(address, value, __ATOMIC_RELAXED);
}

template <class T>
CUHASH_FN T compare_exchange(T* address, T expected, T desired) {
  if constexpr (is_same<T, u128>) {
    // The __atomic form would call into libatomic at this width.
    const __uint128_t found = __sync_val_compare_and_swap(
        reinterpret_cast<__uint128_t*>(address), __uint128_t(expected.high) << 64 | expected.low,
        __uint128_t(desired.high) << 64 | desired.low);
    return {u64(found), u64(found >> 64)};
  } else {
    __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    return expected;
  }
}

template <class T>
CUHASH_FN T exchange(T* address, T value) {
  return __atomic_exchange_n(address, value, __ATOMIC_RELAXED);
}

template <Op op, class T>
CUHASH_FN T fetch(T* address, T value) {
  return op == Op::add       ? __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
         : op == Op::bit_and ? __atomic_fetch_and(address, value, __ATOMIC_RELAXED)
         : op == Op::bit_or  ? __atomic_fetch_or(address, value, __ATOMIC_RELAXED)
                             : __atomic_fetch_xor(address, value, __ATOMIC_RELAXED);
}

}  // namespace hardware
}  // namespace cuhash
