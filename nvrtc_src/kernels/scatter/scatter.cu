// The entry points of cuhash.atomics, built for one CUHASH_VALUE.
// Each kernel skips an update whose index is out of range.
#include <kernels/common/entry.cuh>
#include <kernels/scatter/scattering.cuh>

using namespace cuhash;
using Value = CUHASH_VALUE;
using Partial = Wide<Value>;

namespace {

constexpr u32 group = 4;

// Calls spill(offset, partial) with what the block's cache has no place for, and then with the
// rest.
template <Op op, bool is_whole, class T, class Spill>
CUHASH_FN void reduce_all(Scatter scatter, Values<T> values, Spill spill) {
  const CellCache<op, Wide<T>, is_whole> cache(scatter.lowest(), scatter.span());
  scatter.for_each<group>(values, [&](Update<T> update, bool) {
    cache.absorb(update.offset, widened(update.value), spill);
  });
  cache.flush(spill);
}

template <Op op>
CUHASH_FN bool fits_cache(Scatter scatter) {
  return scatter.rows > 0 && scatter.span() <= CellCache<op, Partial, true>::slots;
}

// Each kind of remainders has its own loop, so that the quick ones pay nothing for hashing.
template <class T>
CUHASH_FN void add_floats(T* target, Scatter scatter, Values<T> values, Remainders kept) {
  if constexpr (is_float<T>) {
    const auto adding_to = [&](Remainders remainders) {
      return [=, lowest = scatter.lowest()](i64 offset, auto term) {
        remainders.add(target + offset, u64(offset - lowest), term);
      };
    };
    if (fits_cache<Op::add>(scatter)) {
      reduce_all<Op::add, true>(scatter, values, adding_to(kept));
    } else if (!kept.sums) {
      reduce_all<Op::add, false>(scatter, values, adding_to({}));
    } else if (!kept.is_hashed) {
      reduce_all<Op::add, false>(scatter, values, adding_to({kept.sums, kept.count, false}));
    } else {
      reduce_all<Op::add, false>(scatter, values, adding_to(kept));
    }
  }
}

template <class T>
CUHASH_FN void add_pairs(T* target, Scatter scatter, Values<T> values) {
  if constexpr (is_half<T>) {
    scatter.count /= 2;
    scatter.columns /= 2;
    scatter.column_stride = 2;
    const Pair<T> constant{values.constant(), values.constant()};
    const Values<u32> pairs{reinterpret_cast<const u32*>(values.array), 1, bits_of(constant)};
    scatter.for_each<group>(pairs, [&](Update<u32> update, bool) {
      const auto pair = bit_cast<Pair<T>>(update.value);
      if (update.offset != nowhere)
        atomics::add_pair(target + update.offset, pair.first, pair.second);
    });
  }
}

// By instruction(cell, value) where there is one, else a warp at a time by fold(held, value).
template <bool is_native, class Instruction, class Fold>
CUHASH_FN void fetch_each(Value* target, Scatter scatter, Values<Value> values, Value* old,
                          Instruction instruction, Fold fold) {
  scatter.for_each<1>(values, [&](Update<Value> update, bool in_range) {
    Value held{};
    if (!is_native) {
      held = fetch_together(target, update, fold);
    } else if (update.offset != nowhere) {
      held = instruction(target + update.offset, update.value);
    }
    if (in_range) old[update.position] = held;
  });
}

}  // namespace

// Leaves in *from_end, which starts as zero, how far before the end the first bad index is.
CUHASH_ENTRY(scatter_check, (256), Indices indices, u64 count, const u8* where, u64 rows,
             u64* from_end) {
  u64 furthest = 0;
  for_each_group<group>(count, [&](u64 first) {
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u64 position = first + n * warp_size;
      if (position < count && indices[position] >= rows && (!where || where[position]))
        furthest = larger(furthest, count - position);
    }
  });
  furthest = warp_reduce<Op::max>(furthest);
  if (lane() == 0 && furthest > 0) atomics::max(from_end, furthest);
}

// Copies the indices, with one that every kernel skips in place of each that `where` leaves out.
CUHASH_ENTRY(scatter_mask, (256), Indices indices, u64 count, const u8* where, i64* masked) {
  for_each_index(count, [&](u64 position, bool in_range) {
    if (in_range) masked[position] = where[position] ? indices[position] : -1;
  });
}

// Every reduction but a float sum. Needs a CellCache's shared memory. With `partials`, which is
// laid out as the target is, the updates go there instead, since narrow cells that each get several
// are quicker reduced at a width that has instructions. They start as the identity, and
// scatter_fold follows.
CUHASH_ENTRY(scatter_reduce, (1024), Value* target, Scatter scatter, Values<Value> values,
             u64 reduction, Partial* partials) {
  with_reduction<Value>(Op(reduction), [&](auto constant) {
    constexpr Op op = decltype(constant)::value;
    if constexpr (op != Op::add || !is_float<Value>) {
      const auto spill = [&](i64 offset, Partial partial) {
        if (sizeof(Value) < sizeof(Partial) && partials) {
          atomics::fetch<op>(partials + offset, partial);
        } else {
          atomics::fetch<op>(target + offset, converted<Value>(partial));
        }
      };
      if (fits_cache<op>(scatter)) {
        reduce_all<op, true>(scatter, values, spill);
      } else {
        reduce_all<op, false>(scatter, values, spill);
      }
    }
  });
}

// Leaves alone a cell that got nothing, which may not be the target's.
CUHASH_ENTRY(scatter_fold, (256), const Partial* partials, u64 count, u64 reduction, Value* cells) {
  with_reduction<Value>(Op(reduction), [&](auto constant) {
    constexpr Op op = decltype(constant)::value;
    for_each_index(count, [&](u64 cell, bool in_range) {
      if (in_range && bits_of(partials[cell]) != bits_of(identity<Partial>(op))) {
        atomics::fetch<op>(cells + cell, converted<Value>(partials[cell]));
      }
    });
  });
}

// Needs a CellCache's shared memory. If there are remainders, which number the cells from the
// lowest, scatter_fold_sums follows.
CUHASH_ENTRY(scatter_sum, (1024), Value* target, Scatter scatter, Values<Value> values,
             Remainders remainders) {
  add_floats(target, scatter, values, remainders);
}

CUHASH_ENTRY(scatter_fold_sums, (256), Value* lowest, Remainders remainders) {
  if (is_float<Value>) remainders.fold([&](u64 cell) { return lowest + cell; });
}

// For halves whose rows, in the target and in the values, are whole aligned pairs.
CUHASH_ENTRY(scatter_add_pairs, (256), Value* target, Scatter scatter, Values<Value> values) {
  add_pairs(target, scatter, values);
}

// These three write what each update found to `old`, and zero for one that they skip.
CUHASH_ENTRY(scatter_fetch_add, (256), Value* target, Scatter scatter, Values<Value> values,
             Value* old) {
  fetch_each<atomics::detail::has_instruction<Op::add, Value>>(
      target, scatter, values, old,
      [](Value* cell, Value value) { return atomics::fetch_add(cell, value); },
      [](Partial held, Partial value) { return combine<Op::add>(held, value); });
}

CUHASH_ENTRY(scatter_exchange, (256), Value* target, Scatter scatter, Values<Value> values,
             Value* old) {
  fetch_each<atomics::Field<Value>::is_whole>(
      target, scatter, values, old,
      [](Value* cell, Value value) { return atomics::exchange(cell, value); },
      [](Partial, Partial value) { return value; });
}

// The values are the expected ones.
CUHASH_ENTRY(scatter_compare_exchange, (256), Value* target, Scatter scatter, Values<Value> values,
             Values<Value> desired, Value* old) {
  scatter.for_each<1>(values, [&](Update<Value> update, bool in_range) {
    Value held{};
    if (update.offset != nowhere) {
      held =
          atomics::compare_exchange(target + update.offset, update.value, desired[update.position]);
    }
    if (in_range) old[update.position] = held;
  });
}
