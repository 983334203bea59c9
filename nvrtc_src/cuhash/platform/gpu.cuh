// Threads, warps, loads and atomic instructions on a GPU, from sm_50 on.
#pragma once

#include <cuhash/types.cuh>

#define CUHASH_FN __device__ __forceinline__

// Takes launch bounds. The host launches a kernel with the block size that it declares here.
#define CUHASH_KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void

#define CUHASH_UNROLL _Pragma("unroll")
// A short loop whole, and a longer one in part.
#define CUHASH_UNROLL_SHORT _Pragma("unroll 8")
#define CUHASH_KEEP_LOOP _Pragma("unroll 1")

#if defined(__CUDA_ARCH__)
#define CUHASH_ARCH __CUDA_ARCH__
#else
#define CUHASH_ARCH 0
#endif

namespace cuhash {

constexpr bool on_gpu = true;
constexpr u32 warp_size = 32;

// The block size that a kernel declaring `threads` really has.
template <u32 threads>
constexpr u32 block_threads = threads;

// The most threads that a multiprocessor runs at once.
constexpr u32 resident_threads =
    CUHASH_ARCH == 750 || CUHASH_ARCH == 1070                                               ? 1024
    : (CUHASH_ARCH > 800 && CUHASH_ARCH < 900) || CUHASH_ARCH > 1030 || CUHASH_ARCH == 1010 ? 1536
                                                                                            : 2048;

CUHASH_FN u32 thread_in_block() { return threadIdx.x; }
CUHASH_FN u32 threads_per_block() { return blockDim.x; }
CUHASH_FN u32 block_in_grid() { return blockIdx.x; }
CUHASH_FN u32 blocks_in_grid() { return gridDim.x; }
CUHASH_FN u32 lane() { return threadIdx.x % warp_size; }
CUHASH_FN u32 warp_in_grid() {
  return blockIdx.x * (blockDim.x / warp_size) + threadIdx.x / warp_size;
}
CUHASH_FN u32 warps_in_grid() { return gridDim.x * (blockDim.x / warp_size); }

CUHASH_FN u32* shared_words() {
  extern __shared__ __align__(16) u32 cuhash_shared_words[];
  return cuhash_shared_words;
}

// Every lane of the warp must reach these together.
CUHASH_FN void sync_block() { __syncthreads(); }
CUHASH_FN void sync_warp() { __syncwarp(); }
CUHASH_FN u32 mask_of_lanes(bool flag) { return __ballot_sync(~0u, flag); }
CUHASH_FN u32 lanes_where(bool flag) { return __popc(mask_of_lanes(flag)); }
CUHASH_FN u32 lower_lanes_where(bool flag) {
  return __popc(mask_of_lanes(flag) & ((1u << lane()) - 1));
}

template <class T>
CUHASH_FN T from_lane(T value, u32 source) {
  return __shfl_sync(~0u, value, source);
}

// The lanes that have this lane's value. Before Volta only the first lane's are sought.
CUHASH_FN u32 lanes_with(u32 value) {
#if CUHASH_ARCH >= 700
  return __match_any_sync(~0u, value);
#else
  const u32 as_first = mask_of_lanes(from_lane(value, 0) == value);
  return as_first >> lane() & 1 ? as_first : 1u << lane();
#endif
}

// Spreads the indices below `count` over the grid. Whole warps call visit(index, in_range), and
// they reconverge after each call: lanes left to drift apart after a probe loop issue their loads
// one by one.
template <class Visit>
CUHASH_FN void for_each_index(u64 count, Visit visit) {
  const u64 step = u64(gridDim.x) * blockDim.x;
  for (u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x; index - lane() < count;
       index += step) {
    visit(index, index < count);
    sync_warp();
  }
}

CUHASH_FN void fence() { __threadfence(); }

// For a word that the host may be polling.
CUHASH_FN void tell_host(i64* address, i64 value) { *static_cast<volatile i64*>(address) = value; }

// Ends the launch with an error.
CUHASH_FN void trap() { __trap(); }

// For about so long.
CUHASH_FN void pause(u32 nanoseconds) {
#if CUHASH_ARCH >= 700
  __nanosleep(nanoseconds);
#else
  // A cycle is about a nanosecond, and a round takes at least one.
  const u32 start = u32(clock64());
  for (u32 round = 0; round < nanoseconds && u32(clock64()) - start < nanoseconds; ++round)
    continue;
#endif
}

// The same number, with nothing known about it that the optimiser could use.
CUHASH_FN u32 opaque(u32 value) {
  asm("" : "+r"(value));
  return value;
}

// The same, at just this point. The optimiser can then neither put off working the number out, nor
// reuse what it knew of it before. Either would take more registers.
CUHASH_FN u32 pinned(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}
CUHASH_FN u64 pinned(u64 value) {
  asm volatile("" : "+l"(value));
  return value;
}

// Fast math cannot make these flush subnormal numbers, or fuse them with a product.
CUHASH_FN f64 ieee_sum(f64 a, f64 b) { return __dadd_rn(a, b); }
CUHASH_FN f32 ieee_sum(f32 a, f32 b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
CUHASH_FN f64 ieee_widen(f32 narrow) {
  f64 wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(narrow));
  return wide;
}

CUHASH_FN f64 square_root(f64 value) { return __dsqrt_rn(value); }
CUHASH_FN f32 square_root(f32 value) { return __fsqrt_rn(value); }
// Rounded once.
CUHASH_FN f32 multiply_add(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }

CUHASH_FN u32 count_bits(u32 bits) { return __popc(bits); }
CUHASH_FN u32 leading_zeros(u64 nonzero) { return __clzll(nonzero); }
CUHASH_FN u32 leading_zeros(u32 nonzero) { return __clz(nonzero); }
CUHASH_FN u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

// Sixteen bytes of global memory that nothing writes during this launch.
CUHASH_FN u128 load_readonly(const u128* address) {
  const ulonglong2 value = __ldg(reinterpret_cast<const ulonglong2*>(address));
  return {value.x, value.y};
}

// The same for bytes that are read only once, and so should push nothing else out of the caches.
CUHASH_FN u128 load_once(const u128* address) {
  const ulonglong2 value = __ldcs(reinterpret_cast<const ulonglong2*>(address));
  return {value.x, value.y};
}

template <class Word>
CUHASH_FN Word load_once(const Word* address) {
  return __ldcs(address);
}

// Starts to bring the line with this address into the last-level cache.
CUHASH_FN void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// Sixteen bytes of global memory that other threads may be writing. Each half is read whole.
CUHASH_FN u128 load_changing(const u128* address) {
  u128 value;
#if CUHASH_ARCH >= 700
  asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
#else
  asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
#endif
               : "=l"(value.low), "=l"(value.high)
               : "l"(address)
               : "memory");
  return value;
}

// A word that other threads may be writing, as this multiprocessor's cache last saw it.
template <class Word>
CUHASH_FN Word load_cached(const Word* address) {
  return __ldca(address);
}

// Sixteen bytes of shared memory that other threads may be writing.
CUHASH_FN u128 load_shared(const u128* address) {
  u128 value;
  asm volatile("ld.volatile.shared.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.low), "=l"(value.high)
               : "r"(u32(__cvta_generic_to_shared(address)))
               : "memory");
  return value;
}

// What the target does in one relaxed atomic instruction. cuhash/arch/_capabilities.py has the same
// facts.
namespace hardware {

// In bytes. PTX has 16-bit forms, but they assemble to loops on 32 bits.
constexpr u32 narrowest = 4;

constexpr bool has_wide_cas = CUHASH_ARCH >= 900;

template <Op op, class T>
constexpr bool has_fetch =
    !is_float<T> || (op == Op::add && (is_same<T, f32> || CUHASH_ARCH >= 600));

template <class Half>
constexpr bool has_add_pair = CUHASH_ARCH >= (is_same<Half, f16> ? 600 : 900);

template <class T>
CUHASH_FN T load(const T* address) {
  return *static_cast<const volatile T*>(address);
}

template <class T>
CUHASH_FN void store(T* address, T value) {
  *static_cast<volatile T*>(address) = value;
}

template <class T>
CUHASH_FN T compare_exchange(T* address, T expected, T desired) {
  return atomicCAS(address, expected, desired);
}

template <class T>
CUHASH_FN T exchange(T* address, T value) {
  return atomicExch(address, value);
}

template <Op op, class T>
CUHASH_FN T fetch(T* address, T value) {
  if constexpr (op == Op::min) {
    return atomicMin(address, value);
  } else if constexpr (op == Op::max) {
    return atomicMax(address, value);
  } else if constexpr (is_float<T>) {
    return atomicAdd(address, value);
  } else {
    Bits<T>* const word = reinterpret_cast<Bits<T>*>(address);
    const Bits<T> operand = value;
    return op == Op::add       ? atomicAdd(word, operand)
           : op == Op::bit_and ? atomicAnd(word, operand)
           : op == Op::bit_or  ? atomicOr(word, operand)
                               : atomicXor(word, operand);
  }
}

template <class Half>
CUHASH_FN void add_pair(Pair<Half>* address, Pair<Half> value) {
  const u32 bits = value.first.bits | u32(value.second.bits) << 16;
  // The generic form is an instruction that returns a value, with a loop for shared memory beside
  // it.
#define CUHASH_ADD_PAIR(type)                                                              \
  if (__isGlobal(address)) {                                                               \
    asm volatile("red.global.add.noftz." type                                              \
                 " [%0], %1;" ::"l"(__cvta_generic_to_global(address)),                    \
                 "r"(bits)                                                                 \
                 : "memory");                                                              \
  } else {                                                                                 \
    asm volatile("red.add.noftz." type " [%0], %1;" ::"l"(address), "r"(bits) : "memory"); \
  }
  if constexpr (is_same<Half, f16>) {
    CUHASH_ADD_PAIR("f16x2")
  } else {
    CUHASH_ADD_PAIR("bf16x2")
  }
#undef CUHASH_ADD_PAIR
}

}  // namespace hardware
}  // namespace cuhash
