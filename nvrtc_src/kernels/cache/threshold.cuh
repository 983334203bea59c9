// Finds the nth lowest of some 64-bit numbers, by histograms of a narrowing range.
//
// The first has bins that widen with their distance from a guess, so it is the only one if the
// guess is within 32. Each later one divides the bin before it evenly. The answer is exact for any
// guess.
#pragma once

#include <kernels/common/shares.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

struct Threshold {
  static constexpr u32 bin_bits = 11, bins = 1 << bin_bits;
  // The widest first bin has 59 bits.
  static constexpr u32 most_histograms = 7;

  // It lies from `lowest` to `highest`, or else is only guessed to be near `lowest`.
  u64 lowest, highest;
  u32 is_guess;
  // Its rank within that range, from 1.
  u32 rank;
  // The range's bin in the last histogram, and whether any more of them would tell anything.
  u32 bin, is_settled;

  static CUHASH_FN Threshold near(u64 guess, u32 rank) { return {guess, guess, true, rank}; }

  // For a number within the range.
  CUHASH_FN u32 bin_of(u64 number) const {
    if (is_guess) {
      const bool is_below = number < lowest;
      const u32 code = code_of(is_below ? ~(number - lowest) : number - lowest);
      return is_below ? bins / 2 - 1 - code : bins / 2 + code;
    }
    return u32((number - lowest) >> shift());
  }

  // Moves on to the bin that holds it. False, with no change, if the histogram has too few numbers.
  // Whole blocks call it, with 8 bytes of shared memory and 4 for each lane.
  CUHASH_FN bool narrow(const u32* histogram) {
    u32* const found = shared_words();
    u32 total = 0;
    for (u32 n = thread_in_block(); n < bins; n += threads_per_block()) {
      const u32 own = histogram[n], before = sum_before_thread(own, total, found + 2);
      if (before < rank && rank <= before + own) found[0] = n, found[1] = before;
    }
    sync_block();
    const bool has_enough = total >= rank;
    if (has_enough) {
      *this = within(found[0], rank - found[1]);
      bin = found[0];
      is_settled = lowest == highest || rank == histogram[bin];
    }
    sync_block();
    return has_enough;
  }

 private:
  static constexpr u32 codes_per_doubling = 16;

  // A distance as a small float, which is exact below two doublings.
  static CUHASH_FN u32 code_of(u64 distance) {
    const u32 dropped = 59 - leading_zeros(distance | codes_per_doubling);
    return dropped * codes_per_doubling + u32(distance >> dropped);
  }

  CUHASH_FN u32 shift() const {
    return 64 - bin_bits - leading_zeros((highest - lowest) | (bins - 1));
  }

  CUHASH_FN Threshold within(u32 chosen, u32 rank_there) const {
    if (!is_guess) {
      const u64 start = lowest + (u64(chosen) << shift());
      return {start, start + smaller((1ull << shift()) - 1, highest - start), false, rank_there};
    }
    const u32 code = chosen < bins / 2 ? bins / 2 - 1 - chosen : chosen - bins / 2;
    const u32 dropped = larger(code / codes_per_doubling, 1u) - 1;
    const u64 nearest = u64(code - dropped * codes_per_doubling) << dropped;
    const u64 span = (1ull << dropped) - 1;
    if (chosen < bins / 2) {
      const u64 end = lowest - 1 - nearest;
      return {end - smaller(span, end), end, false, rank_there};
    }
    const u64 start = lowest + nearest;
    return {start, start + smaller(span, ~start), false, rank_there};
  }
};

}  // namespace cuhash
