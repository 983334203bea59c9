// The entry points of cuhash.atomics, built for one CUHASH_VALUE. Every parameter is 64 bits wide.
// Each kernel skips an update whose index is out of range.
#include <kernels/common/cell_cache.cuh>

using namespace cuhash;
using Value = CUHASH_VALUE;
using Partial = Wide<Value>;

// The first parameters of every kernel that applies updates.
#define SCATTER_PARAMETERS                                                           \
  Value *target, u64 rows, i64 row_stride, u64 columns, i64 column_stride,           \
      const void *index_array, u64 index_width, u64 count, const Value *value_array, \
      u64 value_step, u64 value_scalar
#define SCATTER \
  Scatter { {index_array, index_width}, count, rows, row_stride, columns, column_stride }
#define VALUES \
  Values<Value> { value_array, value_step, value_scalar }

namespace {

constexpr u32 group = 4;

// Calls spill(offset, partial) with what the block's cache has no place for, and then with the
// rest.
template <Op op, bool is_whole, class T, class Spill>
CUHASH_FN void reduce_all(Scatter scatter, Values<T> values, Spill spill) {
  const CellCache<op, Wide<T>, is_whole> cache(scatter);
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
CUHASH_KERNEL(256)
scatter_check(const void* index_array, u64 index_width, u64 count, u64 rows, u64* from_end) {
  const Indices indices{index_array, index_width};
  u64 furthest = 0;
  for_each_group<group>(count, [&](u64 first) {
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u64 position = first + n * warp_size;
      if (position < count && indices[position] >= rows)
        furthest = larger(furthest, count - position);
    }
  });
  furthest = warp_reduce<Op::max>(furthest);
  if (lane() == 0 && furthest > 0) atomics::max(from_end, furthest);
}

// Every reduction but a float sum. Needs a CellCache's shared memory. With `partials`, which is
// laid out as the target is, the updates go there instead, since narrow cells that each get several
// are quicker reduced at a width that has instructions. They start as the identity, and
// scatter_settle follows.
CUHASH_KERNEL(1024) scatter_reduce(SCATTER_PARAMETERS, u64 reduction, Partial* partials) {
  with_reduction<Value>(Op(reduction), [&](auto constant) {
    constexpr Op op = decltype(constant)::value;
    if constexpr (op != Op::add || !is_float<Value>) {
      const auto spill = [&](i64 offset, Partial partial) {
        if (sizeof(Value) < sizeof(Partial) && partials) {
          atomics::fetch<op>(partials + offset, partial);
        } else {
          atomics::fetch<op>(target + offset, narrowed<Value>(partial));
        }
      };
      if (fits_cache<op>(SCATTER)) {
        reduce_all<op, true>(SCATTER, VALUES, spill);
      } else {
        reduce_all<op, false>(SCATTER, VALUES, spill);
      }
    }
  });
}

// Leaves alone a cell that got nothing, which may not be the target's.
CUHASH_KERNEL(256) scatter_settle(const Partial* partials, u64 count, u64 reduction, Value* cells) {
  with_reduction<Value>(Op(reduction), [&](auto constant) {
    constexpr Op op = decltype(constant)::value;
    for_each_index(count, [&](u64 cell, bool in_range) {
      if (in_range && bits_of(partials[cell]) != bits_of(identity<Partial>(op))) {
        atomics::fetch<op>(cells + cell, narrowed<Value>(partials[cell]));
      }
    });
  });
}

// Needs a CellCache's shared memory. If there are remainders, which number the cells from the
// lowest, scatter_settle_sums follows.
CUHASH_KERNEL(1024)
scatter_sum(SCATTER_PARAMETERS, REMAINDER_PARAMETERS) {
  add_floats(target, SCATTER, VALUES, REMAINDERS);
}

CUHASH_KERNEL(256) scatter_settle_sums(Value* lowest, REMAINDER_PARAMETERS) {
  if (is_float<Value>) REMAINDERS.settle([&](u64 cell) { return lowest + cell; });
}

// For halves whose rows, in the target and in the values, are whole aligned pairs.
CUHASH_KERNEL(256) scatter_add_pairs(SCATTER_PARAMETERS) { add_pairs(target, SCATTER, VALUES); }

// These three write what each update found to `old`, and zero for one that they skip.
CUHASH_KERNEL(256) scatter_fetch_add(SCATTER_PARAMETERS, Value* old) {
  fetch_each<atomics::detail::has_instruction<Op::add, Value>>(
      target, SCATTER, VALUES, old,
      [](Value* cell, Value value) { return atomics::fetch_add(cell, value); },
      [](Partial held, Partial value) { return combine<Op::add>(held, value); });
}

CUHASH_KERNEL(256) scatter_exchange(SCATTER_PARAMETERS, Value* old) {
  fetch_each<atomics::Field<Value>::is_whole>(
      target, SCATTER, VALUES, old,
      [](Value* cell, Value value) { return atomics::exchange(cell, value); },
      [](Partial, Partial value) { return value; });
}

// The values are the expected ones.
CUHASH_KERNEL(256)
scatter_compare_exchange(SCATTER_PARAMETERS, const Value* desired_array, u64 desired_step,
                         u64 desired_scalar, Value* old) {
  const Values<Value> desired{desired_array, desired_step, desired_scalar};
  SCATTER.for_each<1>(VALUES, [&](Update<Value> update, bool in_range) {
    Value held{};
    if (update.offset != nowhere) {
      held =
          atomics::compare_exchange(target + update.offset, update.value, desired[update.position]);
    }
    if (in_range) old[update.position] = held;
  });
}
