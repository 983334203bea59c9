// The rows of an embedding, built for CUHASH_VALUE. cuhash/_ops/embedding/_rows.py launches these.
// `is_aligned` says that every row of every array may be taken four numbers at a time.
#include <cuhash/hash.cuh>
#include <kernels/common/phases.cuh>
#include <kernels/common/row_mask.cuh>
#include <kernels/embedding/normal.cuh>
#include <kernels/embedding/summing.cuh>

using namespace cuhash;

// Up to two arrays of an optimizer's, in the shape of the weights, and the float64 that they start
// as.
struct States {
  Real *first, *second;
  f64 initial;
};

enum class Rule : u64 { sgd, adagrad, adam };

struct Update {
  Rule rule;
  // `sign` multiplies the gradient. The shares are those of the new gradient in Adam's two means.
  f64 rate, sign, epsilon, first_share, second_share;
};

struct Scatter {
  f64 deviation;
  u64 seed;
};

namespace {

template <u32 width>
CUHASH_FN void gather(const Value* source, u64 dim, const i64* ids, u64 count, Value* target) {
  using Part = Piece<Value, width>;
  constexpr u32 group = 4;
  for_each_piece((count + group - 1) / group, u32(dim / width), [&](u64 item, u32 piece) {
    Part loaded[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const i64 id = item * group + n < count ? ids[item * group + n] : -1;
      loaded[n] = id < 0 ? Part{} : Part::at(source + id * dim, piece);
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u64 row = item * group + n;
      if (row < count) Part::at(target + row * dim, piece) = loaded[n];
    }
  });
}

template <u32 width>
CUHASH_FN void update(Value* weights, u64 capacity, u64 dim, States states, const i64* ids,
                      const Value* gradients, u64 count, Update how) {
  using Part = Piece<Value, width>;
  using State = Piece<Real, width>;
  for_each_piece(count, u32(dim / width), [&](u64 row, u32 piece) {
    if (u64(ids[row]) >= capacity) return;
    const u64 offset = ids[row] * dim;
    const Part given = Part::at(gradients + row * dim, piece),
               old = Part::at(weights + offset, piece);
    State first = states.first ? State::at(states.first + offset, piece) : State{};
    State second = states.second ? State::at(states.second + offset, piece) : State{};
    State weight = converted<Real>(old);
    CUHASH_UNROLL
    for (u32 n = 0; n < width; ++n) {
      const Real gradient = Real(how.sign) * converted<Real>(given.numbers[n]);
      Real step = gradient;
      if (how.rule == Rule::adagrad) {
        first.numbers[n] += gradient * gradient;
        step = gradient / (square_root(first.numbers[n]) + Real(how.epsilon));
      } else if (how.rule == Rule::adam) {
        first.numbers[n] += (gradient - first.numbers[n]) * Real(how.first_share);
        second.numbers[n] += (gradient * gradient - second.numbers[n]) * Real(how.second_share);
        step = first.numbers[n] / (square_root(second.numbers[n]) + Real(how.epsilon));
      }
      weight.numbers[n] -= Real(how.rate) * step;
    }
    Part::at(weights + offset, piece) = converted<Value>(weight);
    if (states.first) State::at(states.first + offset, piece) = first;
    if (states.second) State::at(states.second + offset, piece) = second;
  });
}

enum class Level { first };

template <u32 width>
CUHASH_FN void sum(Phases<Level> launch, u8* workspace, Terms terms, const Value* source,
                   u64 stride, u64 dim, Value* sums) {
  Carries carries = Carries::of(terms.count, workspace);
  if (launch.enter(Level::first)) sum_level<width, true>(terms, source, stride, dim, sums, carries);
  for (u32 level = 1; carries.count > 1; ++level) {
    const Carries next = Carries::of(carries.count, carries.end(dim));
    if (launch.enter(Level(level))) {
      const Terms carried{carries.runs, nullptr, nullptr, nullptr, carries.count};
      sum_level<width, false>(carried, carries.rows, dim, dim, sums, next);
    }
    carries = next;
  }
}

}  // namespace

// Starts the row of each `fresh` key in the states, and in the weights if they are given.
CUHASH_ENTRY(rows_start, (256), Value* weights, u64 dim, Scatter scatter, States states,
             const i64* keys, const i64* ids, const u8* fresh, u64 count) {
  // A warp looks at only a few keys at a time, so that a short batch still has many warps.
  constexpr u32 warp_keys = on_gpu ? 8 : 1;
  for_each_index((count + warp_keys - 1) / warp_keys * warp_size, [&](u64 index, bool) {
    const u64 first = index / warp_size * warp_keys, own = first + lane();
    const bool is_fresh = lane() < warp_keys && own < count && fresh[own];
    const u64 own_offset = is_fresh ? ids[own] * dim : 0;
    const u64 own_hash = is_fresh ? scramble(keys[own] ^ scatter.seed) : 0;
    for (u32 lanes = mask_of_lanes(is_fresh); lanes; lanes &= lanes - 1) {
      const u64 offset = from_lane(own_offset, lowest_bit(lanes));
      const u64 of_key = from_lane(own_hash, lowest_bit(lanes));
      for (u32 pair = lane(); weights && 2 * pair < dim; pair += warp_size) {
        const NormalPair drawn = normal_pair(scramble(of_key + (pair + 1) * xxh::prime1));
        Value* const numbers = weights + offset + 2 * pair;
        numbers[0] = converted<Value>(Real(scatter.deviation) * drawn.first);
        if (2 * pair + 1 < dim)
          numbers[1] = converted<Value>(Real(scatter.deviation) * drawn.second);
      }
      for (u32 column = lane(); states.first && column < dim; column += warp_size) {
        states.first[offset + column] = Real(states.initial);
        if (states.second) states.second[offset + column] = Real(states.initial);
      }
    }
  });
}

// Row n of the target becomes row ids[n] of the source, or zeros if that is negative.
CUHASH_ENTRY(rows_gather, (256), const Value* source, u64 dim, u64 is_aligned, const i64* ids,
             u64 count, Value* target) {
  is_aligned ? gather<4>(source, dim, ids, count, target)
             : gather<1>(source, dim, ids, count, target);
}

// The reverse, for the rows that `only` names, whose ids are distinct or negative.
CUHASH_ENTRY(rows_put, (256), const Value* source, u64 dim, const i64* ids, u64 count, RowMask only,
             Value* target) {
  for_each_piece(count, u32(dim), [&](u64 row, u32 column) {
    if (ids[row] >= 0 && only.has(row))
      target[ids[row] * dim + column] = source[row * dim + column];
  });
}

// A phase for each level. The source's rows are `stride` numbers apart. A run with no term is left.
CUHASH_ENTRY(rows_sum, (256, 3), u64 phases, u8* workspace, Terms terms, const Value* source,
             u64 stride, u64 dim, u64 is_aligned, Value* sums) {
  const Phases<Level> launch{u32(phases)};
  is_aligned ? sum<4>(launch, workspace, terms, source, stride, dim, sums)
             : sum<1>(launch, workspace, terms, source, stride, dim, sums);
}

// The ids are distinct.
CUHASH_ENTRY(rows_update, (256), Value* weights, u64 capacity, u64 dim, u64 is_aligned,
             States states, const i64* ids, const Value* gradients, u64 count, Update how) {
  is_aligned ? update<4>(weights, capacity, dim, states, ids, gradients, count, how)
             : update<1>(weights, capacity, dim, states, ids, gradients, count, how);
}

// Gives each of `count` keys its bag, and if `shares` is there, one over that bag's length. `fault`
// is set if the offsets do not rise from 0 to at most `count`, or with a closing one to just that.
CUHASH_ENTRY(bags_find, (256), const i64* offsets, u64 bag_count, u64 is_closed, u64 count,
             i64* bags, Real* shares, i64* fault) {
  const auto end_of = [&](u64 bag) { return bag + 1 < bag_count ? offsets[bag + 1] : i64(count); };
  for_each_index(bag_count, [&](u64 bag, bool in_range) {
    if (in_range && (offsets[bag] > end_of(bag) || offsets[0] != 0 ||
                     (is_closed && offsets[bag_count] != i64(count)))) {
      hardware::store(fault, 1ll);
    }
  });
  for_each_index(count, [&](u64 key, bool in_range) {
    if (!in_range) return;
    u64 bag = 0;
    for (u64 end = bag_count; end - bag > 1;) {
      const u64 middle = (bag + end) / 2;
      (offsets[middle] <= i64(key) ? bag : end) = middle;
    }
    bags[key] = bag;
    if (shares) shares[key] = 1 / Real(i64(u64(end_of(bag)) - u64(offsets[bag])));
  });
}
