// Rows of CUHASH_VALUE. A thread takes one piece of a row: four numbers where every row is aligned
// for that, and else one.
#pragma once

#include <kernels/common/entry.cuh>
#include <kernels/common/numbers.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

using Value = CUHASH_VALUE;
// What arithmetic is done in, and what an optimizer's state is kept in.
using Real = Wide<Value>;

template <class T, u32 width>
struct alignas(sizeof(T) * width < 16 ? sizeof(T) * width : 16) Piece {
  T numbers[width];

  static CUHASH_FN Piece& at(const T* row, u32 piece) {
    return reinterpret_cast<Piece*>(const_cast<T*>(row))[piece];
  }
};

template <class To, class From, u32 width>
CUHASH_FN Piece<To, width> converted(const Piece<From, width>& piece) {
  Piece<To, width> result;
  CUHASH_UNROLL
  for (u32 n = 0; n < width; ++n) result.numbers[n] = converted<To>(piece.numbers[n]);
  return result;
}

// Spreads the pieces of so many items over the grid, as visit(item, piece).
template <class Visit>
CUHASH_FN void for_each_piece(u64 items, u32 pieces, Visit visit) {
  const bool is_narrow = items * pieces >> 32 == 0;
  for_each_index(items * pieces, [&](u64 index, bool in_range) {
    const u64 item = is_narrow ? u32(index) / pieces : index / pieces;
    if (in_range) visit(item, u32(index - item * pieces));
  });
}

}  // namespace cuhash
