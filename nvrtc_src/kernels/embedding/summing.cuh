// Sums runs of terms, each a row, in an order that only the runs decide.
//
// A thread sums one piece over a chunk of 32 terms. It writes the runs that begin in its chunk. The
// part of a run that began earlier is the chunk's carry, and the carries are the terms of the next
// level, which adds to what is written. So a level has one writer for each run and needs no atomic,
// and a run of any length is shared by many threads.
#pragma once

#include <kernels/embedding/rows.cuh>

namespace cuhash {

constexpr u32 chunk_terms = 32;

// Term n belongs to runs[n], or to none if that is negative, and equal runs are adjacent. With
// m = order[n], it is scales[m] times row rows[m] of the source, or zero if that is negative. Those
// three arrays may be absent.
struct Terms {
  const i64* runs;
  const u32* order;
  const i64* rows;
  const Real* scales;
  u64 count;
};

// Those of one level, in the workspace.
struct Carries {
  Real* rows;
  i64* runs;
  u64 count;

  // cuhash/_ops/embedding/_rows.py computes the same size.
  static CUHASH_FN Carries of(u64 terms, u8* memory) {
    const u64 count = (terms + chunk_terms - 1) / chunk_terms;
    const u64 runs_bytes = (count + count % 2) * sizeof(i64);
    return {reinterpret_cast<Real*>(memory + runs_bytes), reinterpret_cast<i64*>(memory), count};
  }

  CUHASH_FN u8* end(u64 dim) const {
    return reinterpret_cast<u8*>(rows + (count * dim + 3) / 4 * 4);
  }
};

template <u32 width, bool is_first_level, class Source>
CUHASH_FN void sum_level(Terms terms, const Source* source, u64 stride, u64 dim, Value* sums,
                         Carries carries) {
  using Partial = Piece<Real, width>;
  // So many rows are loaded before any is needed.
  constexpr u32 group = is_first_level && sizeof(Real) == 4 ? 8 : 4;
  for_each_piece(carries.count, u32(dim / width), [&](u64 chunk, u32 piece) {
    const u64 first = chunk * chunk_terms;
    const u32 length = u32(smaller<u64>(terms.count - first, chunk_terms));
    const i64* const runs = terms.runs + first;
    const i64 carried = first > 0 && runs[-1] == runs[0] ? runs[0] : -1;
    if (piece == 0) carries.runs[chunk] = carried;
    const auto sum_of = [&](i64 run) -> auto& {
      return Piece<Value, width>::at(sums + run * dim, piece);
    };

    Partial partial{};
    CUHASH_KEEP_LOOP
    for (u32 start = 0; start < length; start += group) {
      Piece<Source, width> loaded[group];
      Piece<Value, width> written[is_first_level ? 1 : group];
      Real scales[group];
      u32 ends = 0;
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u32 term = smaller(start + n, length - 1);
        const i64 run = start + n < length ? runs[term] : -1;
        const u64 m = terms.order ? terms.order[first + term] : first + term;
        const i64 row = run < 0 ? -1 : terms.rows ? terms.rows[m] : i64(m);
        loaded[n] = row < 0 ? Piece<Source, width>{}
                            : Piece<Source, width>::at(source + row * stride, piece);
        scales[n] = terms.scales && row >= 0 ? terms.scales[m] : 1;
        const bool is_end = run >= 0 && (term + 1 == length || runs[term + 1] != run);
        ends |= u32(is_end) << n;
        if (!is_first_level)
          written[n] = is_end && run != carried ? sum_of(run) : Piece<Value, width>{};
      }
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        CUHASH_UNROLL
        for (u32 k = 0; k < width; ++k) {
          partial.numbers[k] += scales[n] * converted<Real>(loaded[n].numbers[k]);
          if (!is_first_level) partial.numbers[k] += converted<Real>(written[n].numbers[k]);
        }
        if (!(ends >> n & 1)) continue;
        if (const i64 run = runs[start + n]; run == carried) {
          Partial::at(carries.rows + chunk * dim, piece) = partial;
        } else {
          sum_of(run) = converted<Value>(partial);
        }
        partial = {};
      }
    }
  });
}

}  // namespace cuhash
