// Reduces values into groups that have been numbered already, for group_by. Each aggregate is a few
// passes over the values, and then one over the cells. cuhash/_ops/_aggregate.py says which.
#include <kernels/common/cell_cache.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/group/reduction.cuh>

using namespace cuhash;

// What a pass keeps in a cell that starts at zero. The three after `count` are maxima that name an
// element: the first, the first that equals its cell of Moments::firsts, and the last.
enum class Pass {
  count,
  first,
  first_equal,
  last,
  min,
  max,
  integer_sum,
  float_sum,
  deviations,
  squares
};
enum class Outcome { cell, element, min, max, sum, mean, variance, deviation };

// Each row has `width` elements, and each group a cell for each of those.
struct Grouped {
  const i64* ids;
  u64 rows, width, groups;
  void* values;
  DType dtype;
  const u8* chosen;  // a boolean for each element, or none
  u64 skips_nan;

  CUHASH_FN u64 bits(u64 element) const { return Cells{values, dtype.width()}.get(element); }

  // The ids are in an array that the caller has too, so any outside the groups is skipped.
  CUHASH_FN i64 cell_of(u64 element) const {
    const u64 row = width == 1 ? element : element / width, id = ids[row];
    if (id >= groups || (chosen && !chosen[element])) return nowhere;
    if (skips_nan && is_nan(dtype.to_float(bits(element)))) return nowhere;
    return id * width + (element - row * width);
  }

  // Two integers are subtracted before they are rounded.
  CUHASH_FN f64 difference(u64 one, u64 other) const {
    if (dtype.is_float()) return dtype.to_float(one) - dtype.to_float(other);
    const u64 bias = dtype.kind() == Kind::signed_integer ? sign_bit<u64> : 0;
    one = dtype.to_integer(one) ^ bias;
    other = dtype.to_integer(other) ^ bias;
    return one < other ? -f64(other - one) : f64(one - other);
  }
};

// The cells of earlier passes. Deviations are from a group's first value, and squares from its
// mean.
struct Moments {
  const u64* counts;
  void* firsts;
  const f64* deviations;
};

namespace {

// A float sum's remainders follow its cells.
CUHASH_FN f64 sum_in(const f64* cells, u64 count, u64 cell) {
  return ieee_sum(cells[cell], cells[count + cell]);
}

template <Op op, class T, bool is_whole, class Term, class Apply>
CUHASH_FN void reduce_through_cache(const Grouped& grouped, Term term, Apply apply) {
  const CellCache<op, T, is_whole> cache(0, grouped.groups * grouped.width);
  for_each_index(grouped.rows * grouped.width, [&](u64 element, bool in_range) {
    const i64 cell = in_range ? grouped.cell_of(element) : nowhere;
    const T value = cell == nowhere ? T{} : term(element, cell);
    sync_warp();
    cache.absorb(cell, value, apply);
  });
  cache.flush(apply);
}

template <Op op, class T, class Term, class Apply>
CUHASH_FN void reduce(const Grouped& grouped, Term term, Apply apply) {
  if (grouped.groups * grouped.width <= CellCache<op, T, true>::slots) {
    reduce_through_cache<op, T, true>(grouped, term, apply);
  } else {
    reduce_through_cache<op, T, false>(grouped, term, apply);
  }
}

}  // namespace

// It needs a CellCache's shared memory, and at least one cell.
CUHASH_ENTRY(aggregate_values, (1024), Grouped grouped, u64 kind, Moments moments, u64* cells) {
  const Pass pass = Pass(kind);
  const DType dtype = grouped.dtype;
  const u64 count = grouped.groups * grouped.width;
  const Cells firsts{moments.firsts, dtype.width()};
  if (pass == Pass::count || pass == Pass::integer_sum) {
    reduce<Op::add, u64>(
        grouped,
        [&](u64 element, u64) {
          return pass == Pass::count ? 1 : dtype.to_integer(grouped.bits(element));
        },
        [=](i64 cell, u64 partial) { atomics::add(cells + cell, partial); });
  } else if (pass < Pass::integer_sum) {
    const Reduction extreme{pass == Pass::min ? Op::min : Op::max, dtype};
    const auto term = [&](u64 element, u64 cell) -> u64 {
      if (pass >= Pass::min) return extreme.to_cell(grouped.bits(element), dtype);
      if (pass == Pass::first_equal && grouped.bits(element) != firsts.get(cell)) return 0;
      return pass == Pass::last ? element + 1 : ~element;
    };
    // Reading first spares most atomics, since a cell soon outranks most terms.
    reduce<Op::max, u64>(grouped, term, [=](i64 cell, u64 partial) {
      if (partial > atomics::load(cells + cell)) atomics::max(cells + cell, partial);
    });
  } else {
    const auto term = [&](u64 element, u64 cell) {
      if (pass == Pass::float_sum) return dtype.to_float(grouped.bits(element));
      const f64 deviation = grouped.difference(grouped.bits(element), firsts.get(cell));
      if (pass == Pass::deviations) return deviation;
      const f64 from_mean =
          deviation - sum_in(moments.deviations, count, cell) / f64(moments.counts[cell]);
      return from_mean * from_mean;
    };
    f64* const sums = reinterpret_cast<f64*>(cells);
    reduce<Op::add, f64>(grouped, term, [=](i64 cell, f64 partial) {
      Remainders{sums + count, count, false}.add(sums + cell, cell, partial);
    });
  }
}

// Turns the cells of the last pass into results. With `counts`, one that had no value is `blank`,
// and is marked in `is_empty` if that is given. The outcome `element` is that element's value, or
// if there are no values its number.
CUHASH_ENTRY(finish_aggregate, (256), Grouped grouped, u64 kind, const u64* cells,
             const u64* counts, DType result, u64 blank, void* results, u8* is_empty) {
  const Outcome outcome = Outcome(kind);
  const u64 count = grouped.groups * grouped.width;
  const auto result_of = [&](u64 cell) -> u64 {
    if (outcome == Outcome::cell) return cells[cell];
    if (outcome == Outcome::element) {
      const u64 element = i64(cells[cell]) < 0 ? ~cells[cell] : cells[cell] - 1;
      if (element >= grouped.rows * grouped.width) return blank;
      return grouped.values ? grouped.bits(element) : element;
    }
    if (outcome < Outcome::sum) {
      return Reduction{outcome == Outcome::min ? Op::min : Op::max, result}.from_cell(cells[cell]);
    }
    const f64 sum = sum_in(reinterpret_cast<const f64*>(cells), count, cell);
    if (outcome == Outcome::sum) return result.from_float(sum);
    const f64 mean = sum / f64(counts[cell] - (outcome != Outcome::mean));
    return result.from_float(outcome == Outcome::deviation ? square_root(mean) : mean);
  };
  for_each_index(count, [&](u64 cell, bool in_range) {
    if (!in_range) return;
    const bool had_none = counts && counts[cell] == 0;
    Cells{results, result.width()}.set(cell, had_none ? blank : result_of(cell));
    if (is_empty) is_empty[cell] = had_none;
  });
}

// Writes each element's cell, or -1, and whether it has one.
CUHASH_ENTRY(list_cells, (256), Grouped grouped, i64* cells, u8* has_cell) {
  for_each_index(grouped.rows * grouped.width, [&](u64 element, bool in_range) {
    if (!in_range) return;
    const i64 cell = grouped.cell_of(element);
    cells[element] = cell == nowhere ? -1 : cell;
    has_cell[element] = cell != nowhere;
  });
}
