// Numbers the ids that are marked in some runs of 32, so that a thread can find the nth by itself.
//
// A mark is sure or tied. All sure ones count, and the first `quota` of the tied ones. Each block
// numbers one stretch of the runs, and the order does not depend on how many blocks there are.
#pragma once

#include <kernels/common/warps.cuh>

namespace cuhash {

struct Picks {
  static constexpr u32 most_blocks = 1024;

  struct alignas(8) Marks {
    u32 sure, tied;
  };

  // A tally has the sure marks in its low half, and the tied ones in its high half.
  struct alignas(16) Run {
    Marks marks;
    u64 before;  // within the stretch
  };

  struct Pick {
    u32 run, bit;
  };

  Run* runs;
  u64* totals;  // of each stretch
  u32 length, quota;

  CUHASH_FN u32 stretch() const { return length / blocks_in_grid() + 1; }
  CUHASH_FN u32 first_of_block() const { return smaller(block_in_grid() * stretch(), length); }
  CUHASH_FN u32 end_of_block() const { return smaller(first_of_block() + stretch(), length); }

  // marks_of(run) is asked once for each run of the block's stretch. Whole blocks call it.
  template <class MarksOf>
  CUHASH_FN void number(MarksOf marks_of) const {
    const u32 end = end_of_block();
    u64 total = 0;
    for (u32 run = first_of_block() + thread_in_block(); run - thread_in_block() < end;
         run += threads_per_block()) {
      const Marks marks = run < end ? marks_of(run) : Marks{};
      const u64 own = count_bits(marks.sure) | u64(count_bits(marks.tied)) << 32;
      const u64 before = sum_before_thread(own, total, for_scans());
      if (run < end) runs[run] = {marks, before};
    }
    if (thread_in_block() == 0) totals[block_in_grid()] = total;
  }

  // In a later phase, before any nth(): how many there are. Whole blocks call it.
  CUHASH_FN u32 sum_totals() const {
    u64 total = 0;
    for (u32 block = thread_in_block(); block - thread_in_block() < blocks_in_grid();
         block += threads_per_block()) {
      const bool is_block = block < blocks_in_grid();
      const u64 before = sum_before_thread(is_block ? totals[block] : 0, total, for_scans());
      if (is_block) bases()[block] = before;
    }
    sync_block();
    return counted(total);
  }

  CUHASH_FN Pick nth(u32 rank) const {
    const u32 block = last_up_to(rank, 0, blocks_in_grid(), [&](u32 n) { return bases()[n]; });
    const u64 base = bases()[block];
    const u32 first = block * stretch();
    const u32 run = last_up_to(rank, first, smaller(first + stretch(), length),
                               [&](u32 n) { return base + runs[n].before; });
    const Run found = runs[run];
    const auto before_bit = [&](u32 bit) {
      const u32 below = (1u << bit) - 1;
      return base + found.before + count_bits(found.marks.sure & below) +
             (u64(count_bits(found.marks.tied & below)) << 32);
    };
    return {run, last_up_to(rank, 0, 32, before_bit)};
  }

  static CUHASH_FN u32* free_shared_words() {
    return reinterpret_cast<u32*>(for_scans() + warp_size);
  }

 private:
  // In shared memory, after the bases of a RowTable.
  static CUHASH_FN u64* bases() { return reinterpret_cast<u64*>(shared_words()) + most_blocks; }
  static CUHASH_FN u64* for_scans() { return bases() + most_blocks; }

  CUHASH_FN u32 counted(u64 tally) const { return u32(tally) + smaller(u32(tally >> 32), quota); }

  // The last place in the range that has no more than `rank` picks before it.
  template <class TallyBefore>
  CUHASH_FN u32 last_up_to(u32 rank, u32 first, u32 end, TallyBefore tally_before) const {
    while (end - first > 1) {
      const u32 middle = first + (end - first) / 2;
      const bool is_within = counted(tally_before(middle)) <= rank;
      first = is_within ? middle : first;
      end = is_within ? end : middle;
    }
    return first;
  }
};

}  // namespace cuhash
