// group_reduce by a table of row numbers, built for one key type. cuhash/_ops/_group.py launches
// it. The cells are in the memory that the slots no longer need.
#include <kernels/group/reduction.cuh>
#include <kernels/unique/distinct.cuh>

using namespace cuhash;

namespace {

template <Op op, class T, class CellOf, class Apply>
CUHASH_FN void reduce(const RowTable& table, u64 cells, CellOf cell_of, Apply apply) {
  const auto value_of = [&](u64 row) { return bit_cast<T>(cell_of(row)); };
  if (cells <= CellCache<op, T, true>::slots) {
    reduce_repeats<op, true, T>(table, cells, value_of, apply);
  } else {
    reduce_repeats<op, false, T>(table, cells, value_of, apply);
  }
}

template <Op op, class CellOf>
CUHASH_FN void reduce_integers(const RowTable& table, u64 count, u64* cells, CellOf cell_of) {
  reduce<op, u64>(table, count, cell_of,
                  [=](i64 id, u64 partial) { atomics::fetch<op>(cells + id, partial); });
}

}  // namespace

// `reduced` has the dtype `result` and the capacity of `distinct`. A mean is an `add` of floats.
CUHASH_ENTRY(reduce_groups, (row_table_threads), u64 phases, u8* workspace, RowTableShape shape,
             const Key* keys, u64 count, const u8* where, Distinct distinct, Values<u8> values,
             DType given, u64 op, u64 is_mean, DType result, void* reduced) {
  Phases<Phase> launch{u32(phases)};
  const RowTable table{workspace, shape, count};
  table.build<true>(launch, rows_of(keys), chosen_by(where), distinct.length);

  const Reduction reduction{Op(op), result};
  const Cells results{reduced, result.width()};
  const u64 room = smaller(distinct.capacity, count);
  u64* const cells = reinterpret_cast<u64*>(table.spare());
  // Only a float sum has remainders, and only a mean has sizes.
  f64* const remainders = reinterpret_cast<f64*>(cells + room);
  i64* const sizes = reinterpret_cast<i64*>(cells + 2 * room);
  const auto cell_of = [&](u64 row) { return reduction.cell_of(values, given, row); };
  const auto start = [&](u64 id, u64 row) {
    cells[id] = cell_of(row);
    if (reduction.is_float_sum()) remainders[id] = identity<f64>(Op::add);
    if (is_mean) sizes[id] = 1;
  };
  write_distinct(launch, table, keys, distinct, nullptr, start,
                 [&](u64 id) { results.set(id, 0); });

  if (launch.enter(Phase::reduce) && room > 0 && table.length() > 0) {
    const u64 groups = smaller(table.length(), room);
    if (reduction.is_float_sum()) {
      reduce<Op::add, f64>(table, groups, cell_of, [=](i64 id, f64 term) {
        Remainders{remainders, room, false}.add(reinterpret_cast<f64*>(cells) + id, id, term);
      });
    } else if (reduction.is_extreme()) {
      reduce_integers<Op::max>(table, groups, cells, cell_of);
    } else if (Op(op) == Op::add) {
      reduce_integers<Op::add>(table, groups, cells, cell_of);
    } else if (Op(op) == Op::bit_xor) {
      reduce_integers<Op::bit_xor>(table, groups, cells, cell_of);
    } else {
      reduce_integers<Op::bit_or>(table, groups, cells, cell_of);
    }
    sync_block();
    if (is_mean) count_repeats(table, groups, sizes);
  }

  if (!launch.enter(Phase::finish)) return;
  for_each_index(smaller(table.length(), room), [&](u64 id, bool in_range) {
    if (!in_range) return;
    if (!reduction.is_float_sum()) return results.set(id, reduction.from_cell(cells[id]));
    const f64 sum = ieee_sum(bit_cast<f64>(cells[id]), remainders[id]);
    results.set(id, result.from_float(is_mean ? sum / f64(sizes[id]) : sum));
  });
}
