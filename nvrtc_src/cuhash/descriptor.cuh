// What a ref points to. cuhash/_api/_refs.py writes it.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/columns.cuh>

namespace cuhash::detail {

// Changes with anything that a ref's code relies on: storage, probing, hashing, or this file.
constexpr u64 layout_version = 1;

enum class Holder : u64 { map = 1, set, index, sketch, filter };

// DType.code in cuhash/_core/_dtypes.py.
template <class T>
constexpr u64 dtype_code = 256 * (is_same<T, bf16>       ? 3
                                  : is_float<T>          ? 2
                                  : is_signed_integer<T> ? 0
                                                         : 1) +
                           sizeof(T);

// In place of a value's, for a set. One whose kernel has zero there expects a value in each slot.
constexpr u64 no_values_code = 0xffff;

// The number of columns has its low byte below the holder, and the rest above it.
template <Holder holder, class Key>
constexpr u64 key_signature =
    layout_version << 48 | u64(column_count<Key> / 256) << 44 | u64(holder) << 40 |
    u64(column_count<Key> % 256) << 32 | dtype_code<ColumnOf<Key>> << 16;

// The first two fields keep their place in every layout, so that any kernel can be refused.
struct Descriptor {
  u64 signature;  // zero once the container is closed
  u64 stranger;   // the signature of a kernel that was refused
  void* memory;
  u64 extent;  // a table's buckets, a sketch's precision, or a filter's blocks
  u64 seed;    // a table's, or a sketch's Scheme
  u64 capacity;
  u64 usable_slots;  // by keys and tombstones together

  CUHASH_FN bool admits(u64 asking) {
    if (signature != asking) atomics::store(&stranger, asking);
    return signature == asking;
  }
};

}  // namespace cuhash::detail
