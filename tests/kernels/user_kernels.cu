// The headers as a user's kernels call them: one atomic for each thread, on the toolkit's types.
#include <cuhash/hyperloglog.cuh>
#include <cuhash/map.cuh>
#include <kernels/common/entry.cuh>

using namespace cuhash;

#if defined(__CUDACC_RTC__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
using Half = __half;
using BrainHalf = __nv_bfloat16;
#else
using Half = f16;
using BrainHalf = bf16;
#endif

// Numbered as OPERATIONS in cuhash/arch/_capabilities.py.
template <class T>
CUHASH_FN T apply(u64 op, T* cell, T value, T other) {
  if (op == 0) atomics::add(cell, value);
  if (op == 1) return atomics::fetch_add(cell, value);
  if (op == 2) atomics::min(cell, value);
  if (op == 3) atomics::max(cell, value);
  if constexpr (!is_float<Plain<T>>) {
    if (op == 4) atomics::and_(cell, value);
    if (op == 5) atomics::or_(cell, value);
    if (op == 6) atomics::xor_(cell, value);
  }
  if (op == 7) return atomics::exchange(cell, value);
  if (op == 8) return atomics::compare_exchange(cell, value, other);
  if constexpr (is_half<Plain<T>>) {
    if (op == 9) atomics::add_pair(cell, value, other);
  }
  return value;
}

// The one in shared memory is for a single block.
#define KERNELS(name, T)                                                                      \
  CUHASH_ENTRY(name##_global, (256), u64 op, T* cells, u64 length, u64 count, i64* indices,   \
               T* values, T* others) {                                                        \
    for_each_index(count, [&](u64 row, bool in_range) {                                       \
      if (in_range) values[row] = apply(op, cells + indices[row], values[row], others[row]);  \
    });                                                                                       \
  }                                                                                           \
  CUHASH_ENTRY(name##_shared, (256), u64 op, T* cells, u64 length, u64 count, i64* indices,   \
               T* values, T* others) {                                                        \
    T* const copy = reinterpret_cast<T*>(shared_words());                                     \
    for (u64 n = thread_in_block(); n < length; n += threads_per_block()) copy[n] = cells[n]; \
    sync_block();                                                                             \
    for (u64 row = thread_in_block(); row < count; row += threads_per_block()) {              \
      values[row] = apply(op, copy + indices[row], values[row], others[row]);                 \
    }                                                                                         \
    sync_block();                                                                             \
    for (u64 n = thread_in_block(); n < length; n += threads_per_block()) cells[n] = copy[n]; \
  }

KERNELS(int8, signed char)
KERNELS(int16, short)
KERNELS(int32, int)
KERNELS(int64, long)
KERNELS(uint8, unsigned char)
KERNELS(uint16, unsigned short)
KERNELS(uint32, unsigned)
KERNELS(uint64, unsigned long)
KERNELS(float16, Half)
KERNELS(bfloat16, BrainHalf)
KERNELS(float32, float)
KERNELS(float64, double)

// `doubled` shows whether fast math is on, since that flushes a subnormal product.
CUHASH_ENTRY(observe, (256), const float* keys, u64 count, u32* registers, u64 precision,
             u32* words, float* doubled) {
  const Sketch sketch{registers, u32(precision)};
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range) return;
    sketch.record(sketch.observe(keys[row]));
    words[row] = TypedTable<float, float>::key_word(keys[row]);
    doubled[row] = 2 * keys[row];
  });
}
