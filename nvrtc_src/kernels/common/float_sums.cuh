// Float sums whose error does not grow with the number of terms.
//
// Adding to a cell rounds once for each term, and a float32 stops counting at 2^24. So a sum is
// kept in two parts, the cell and a float64 remainder, and they are added once, when all terms are
// in. A narrower cell leaves each whole term to its remainder. A float64 cell takes the term, and
// leaves what that addition rounded away, which is known exactly from what the cell held.
//
// A remainder starts as -0.0, which changes no sum, not even the sign of a zero.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/hash.cuh>
#include <kernels/common/numbers.cuh>

namespace cuhash {

// a + b less its rounded value, by Knuth's TwoSum. It is 0 if the sum is not finite.
CUHASH_FN f64 rounded_away(f64 a, f64 b) {
  const f64 sum = ieee_sum(a, b), from_b = ieee_sum(sum, -a);
  const f64 lost = ieee_sum(ieee_sum(a, -ieee_sum(sum, -from_b)), ieee_sum(b, -from_b));
  return is_nan(lost) ? 0 : lost;
}

// Calls keep(part) with the part of the term, if any, that goes to the cell's remainder.
template <class T, class Keep>
CUHASH_FN void add_in_two_parts(T* cell, f64 term, Keep keep) {
  if constexpr (is_same<T, f64>) {
    const f64 lost = rounded_away(atomics::fetch_add(cell, term), term);
    if (lost != 0) keep(lost);
  } else {
    keep(term);
  }
}

// The cell with its remainder added.
template <class T>
CUHASH_FN T rounded_total(T cell, f64 remainder) {
  return converted<T>(ieee_sum(converted<f64>(cell), remainder));
}

// Rounds, where there is no remainder to add to.
template <class T, class Term>
CUHASH_FN void add_rounding(T* cell, Term term) {
  if constexpr (is_half<T>) {
    atomics::update(cell, [=](T held) { return rounded_total(held, term); });
  } else {
    atomics::add(cell, T(term));
  }
}

// The remainders of numbered cells, in global memory. cuhash/_ops/_remainders.py sizes them.
// Where the cells far outnumber the terms they are hashed, and `count` numbers follow them, each of
// which says whose a remainder is. Every word starts with the bits of -0.0. With no memory there
// are none.
struct Remainders {
  f64* sums;
  u64 count;
  bool is_hashed;

  template <class T, class Term>
  CUHASH_FN void add(T* cell, u64 number, Term term) const {
    if (!sums) return add_rounding(cell, term);
    add_in_two_parts(cell, term, [&](f64 part) {
      const u64 place = is_hashed ? place_of(number) : number;
      place < count ? atomics::add(sums + place, part) : add_rounding(cell, part);
    });
  }

  // In a later launch, adds each remainder to cell_of(number). Other cells are not touched.
  template <class CellOf>
  CUHASH_FN void fold(CellOf cell_of) const {
    for_each_index(count, [&](u64 place, bool in_range) {
      if (!in_range || bits_of(sums[place]) == vacant) return;
      const f64 remainder = sums[place];
      // By compare-and-swap, since another call may be adding to a user's array too.
      atomics::update(cell_of(is_hashed ? numbers()[place] : place),
                      [=](auto held) { return rounded_total(held, remainder); });
    });
  }

 private:
  static constexpr u64 vacant = sign_bit<u64>;
  // Neighbouring cells get neighbouring places, so that a row's updates stay one transaction.
  static constexpr u32 run = 32;
  // A third of the places stays vacant, so that all of these fail for one cell in 10^11.
  static constexpr u32 most_tries = 64;

  CUHASH_FN u64* numbers() const { return reinterpret_cast<u64*>(sums + count); }

  CUHASH_FN u64 place_of(u64 number) const {
    for (u32 tried = 0; tried < most_tries; ++tried) {
      const u64 hash = scramble(number / run * most_tries + tried);
      const u64 place = multiply_high(hash, count - run) + number % run;
      // It races with the CAS on purpose: a number is set once, and the CAS decides a vacant one.
      u64 owner = atomics::load(numbers() + place);
      if (owner == vacant) owner = atomics::compare_exchange(numbers() + place, vacant, number);
      if (owner == vacant || owner == number) return place;
    }
    return count;
  }
};

}  // namespace cuhash
