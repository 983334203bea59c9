// Reduces into cells in shared memory, which has a compare-and-swap of 64 bits and no other atomic.
//
// Zeros are the identity of every reduction here, because a float sum is held with its sign bit
// flipped. One that needs more digits than a float64's has remainders: see float_sums.cuh.
#pragma once

#include <kernels/common/float_sums.cuh>
#include <kernels/common/warps.cuh>
#include <kernels/group/reduction.cuh>

namespace cuhash {

// What a job reduces, and how. A mean is an `add` of floats.
struct Reducer {
  Values<u8> values;
  DType given;
  u64 op, is_mean;
  DType result;

  CUHASH_FN Reduction reduction() const { return {Op(op), result}; }
  CUHASH_FN bool is_float_sum() const { return reduction().is_float_sum(); }
  CUHASH_FN bool has_remainders() const { return is_float_sum() && result.width() == 8; }

  CUHASH_FN u64 load(u32 row) const {
    return values.array ? Cells{const_cast<u8*>(values.array), given.width()}.get(row * values.step)
                        : values.scalar;
  }

  CUHASH_FN u64 to_cell(u64 loaded) const {
    return reduction().to_cell(loaded, given) ^ (is_float_sum() ? sign_bit<u64> : 0);
  }

  // The bits of the result for a cell of so many rows.
  CUHASH_FN u64 finished(u64 cell, u32 rows) const {
    if (!is_float_sum()) return reduction().from_cell(cell);
    return result.from_float(is_mean ? sum_in(cell) / f64(rows) : sum_in(cell));
  }

  static CUHASH_FN f64 sum_in(u64 cell) { return bit_cast<f64>(cell ^ sign_bit<u64>); }
  static CUHASH_FN u64 cell_for(f64 sum) { return bits_of(sum) ^ sign_bit<u64>; }
};

// So many cells, and then any remainders. They start as zeros.
struct SharedCells {
  const Reducer& reducer;
  u64* cells;
  u32 count;

  CUHASH_FN u32 words_per_cell() const { return reducer.has_remainders() ? 4 : 2; }

  // Whole warps call it.
  CUHASH_FN void reduce(u32 index, u64 value, bool is_pending) const {
    if (!reducer.is_float_sum() && !reducer.reduction().is_extreme()) {
      if (is_pending) reduce_halves(reinterpret_cast<u32*>(cells + index), value);
      return;
    }
    const auto combined = [&](u64 one, u64 other) {
      return reducer.is_float_sum() ? summed(one, other) : larger(one, other);
    };
    // Only one lane's swap of a cell can succeed in a round.
    if (const u32 print = is_pending ? index : ~lane(); seem_to_repeat(print)) {
      const u32 peers = lanes_with(print);
      value = combine_peers(peers, value, combined);
      is_pending &= lowest_bit(peers) == lane();
    }
    const u64 held =
        swap(cells + index, is_pending, [&](u64 cell) { return combined(cell, value); });
    if (!reducer.has_remainders()) return;
    const f64 lost = rounded_away(Reducer::sum_in(held), Reducer::sum_in(value));
    swap(cells + count + index, is_pending && lost != 0,
         [&](u64 cell) { return summed(cell, Reducer::cell_for(lost)); });
  }

  // After a barrier.
  CUHASH_FN u64 total(u32 index) const {
    return reducer.has_remainders() ? summed(cells[index], cells[count + index]) : cells[index];
  }

 private:
  static CUHASH_FN u64 summed(u64 one, u64 other) {
    return Reducer::cell_for(ieee_sum(Reducer::sum_in(one), Reducer::sum_in(other)));
  }

  // As atomics::update, with the warp in step. A round repeats only for lanes whose cell another
  // thread has changed.
  template <class Change>
  static CUHASH_FN u64 swap(u64* cell, bool is_pending, Change change) {
    u64 held = is_pending ? atomics::load(cell) : 0;
    while (mask_of_lanes(is_pending)) {
      if (!is_pending) continue;
      const u64 wanted = change(held),
                found = wanted == held ? held : atomics::compare_exchange(cell, held, wanted);
      is_pending = found != held;
      held = found;
    }
    return held;
  }

  CUHASH_FN void reduce_halves(u32* halves, u64 value) const {
    u32 low = u32(value), high = u32(value >> 32);
    if (Op(reducer.op) == Op::add) {
      high += atomics::fetch_add(halves, low) + low < low;
      if (high) atomics::add(halves + 1, high);
    } else if (Op(reducer.op) == Op::bit_xor) {
      atomics::xor_(halves, low);
      atomics::xor_(halves + 1, high);
    } else {
      atomics::or_(halves, low);
      atomics::or_(halves + 1, high);
    }
  }
};

}  // namespace cuhash
