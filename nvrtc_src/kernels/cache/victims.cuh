// Chooses the ids for an add's new keys: the lowest vacant ones, and then those least worth
// keeping.
//
// Victims are exactly the least of a window of runs, with ties going to the earlier. The window is
// the whole cache, unless that is far larger than the need. It is then the next stretch of a round
// of all runs, `run_stride` apart, so that it is a fair sample and each id has its turn as often. A
// window with too few unprotected ids gives way to the whole.
#pragma once

#include <kernels/cache/cache.cuh>
#include <kernels/cache/picks.cuh>
#include <kernels/cache/threshold.cuh>

namespace cuhash {

// A round surveys a window or marks it. One survey may be of a window that is then given up.
constexpr u32 choosing_rounds = Threshold::most_histograms + 2;

struct Choice {
  Threshold threshold;
  u32 window_runs, is_marked;
};

// In the workspace. Each round has its own part, so none is read and written in one phase.
struct alignas(256) Choosing {
  Standing before;
  Choice choices[choosing_rounds], outcome;
  u64 totals[Picks::most_blocks];
  u32 histograms[choosing_rounds - 1][Threshold::bins];

  // For each id of the window: one more than its bin in the last survey, or one of these two. So
  // only the first survey reads every entry.
  static constexpr u16 goes = 0, stays = 0xffff;
  CUHASH_FN u16* grades() { return reinterpret_cast<u16*>(this + 1); }

  CUHASH_FN Picks::Run* runs(u32 cache_runs) {
    return reinterpret_cast<Picks::Run*>(grades() + u64(cache_runs) * run_ids);
  }

  // The whole grid calls it, in a phase before the first round.
  CUHASH_FN void clear() {
    for_each_index((choosing_rounds - 1) * Threshold::bins, [&](u64 index, bool in_range) {
      if (in_range) histograms[index / Threshold::bins][index % Threshold::bins] = 0;
    });
  }
};

class Victims {
 public:
  // The ids with a stamp up to `last_unprotected` may be evicted.
  CUHASH_FN Victims(const Cache& cache, Choosing* work, u64 new_keys, u64 last_unprotected)
      : cache_(cache),
        work_(work),
        last_unprotected_(last_unprotected),
        vacancies_(u32(smaller(new_keys, cache.capacity - work->before.size))),
        wanted_(u32(smaller(new_keys, cache.capacity)) - vacancies_),
        first_vacant_run_(u32(work->before.first_vacant / run_ids)),
        // So many vacant ids must lie below the number of keys that there will then be.
        vacant_runs_(vacancies_ ? u32((work->before.size + vacancies_ - 1) / run_ids) + 1 -
                                      first_vacant_run_
                                : 0) {}

  // The picks that are vacant come first.
  CUHASH_FN u32 vacancies() const { return vacancies_; }

  // Each round is a phase. True once the picks are marked, and later rounds may then be left out.
  CUHASH_FN bool choose(u32 round, u64 least_window) const {
    Choice choice = round == 0 ? first_choice(least_window) : work_->choices[round - 1];
    if (!choice.is_marked) {
      if (round > 0 && !choice.threshold.narrow(work_->histograms[round - 1])) widen(choice);
      choice.is_marked = choice.threshold.is_settled || round == choosing_rounds - 1;
      choice.is_marked ? mark(choice) : survey(choice, work_->histograms[round]);
    }
    if (warp_in_grid() == 0 && lane() == 0) work_->outcome = work_->choices[round] = choice;
    return choice.is_marked;
  }

  CUHASH_FN Picks picks(const Choice& choice) const {
    return {work_->runs(cache_.runs()), work_->totals, vacant_runs_ + choice.window_runs,
            choice.threshold.rank};
  }

  CUHASH_FN u32 id_of(Picks::Pick pick, const Choice& choice) const {
    const u32 run = pick.run < vacant_runs_ ? first_vacant_run_ + pick.run
                                            : run_of_window(pick.run - vacant_runs_, choice);
    return run * run_ids + pick.bit;
  }

 private:
  static constexpr u32 ids_per_victim = 16;
  static constexpr u32 stamp_bits = 40;

  CUHASH_FN Choice first_choice(u64 least_window) const {
    if (wanted_ == 0 || last_unprotected_ == 0) return {{0, 0, false, 0, 0, true}};
    const u64 ids = larger(least_window, u64(wanted_) * ids_per_victim);
    return {Threshold::near(work_->before.last_threshold, wanted_),
            u32(smaller<u64>(ids / run_ids + 1, cache_.runs()))};
  }

  CUHASH_FN void widen(Choice& choice) const {
    // If the whole has too few, they all lie below a bin past the last.
    if (choice.window_runs == cache_.runs())
      choice.threshold = {0, 0, false, 0, Threshold::bins, true};
    choice.window_runs = cache_.runs();
  }

  CUHASH_FN u32 run_of_window(u32 place, const Choice& choice) const {
    if (choice.window_runs == cache_.runs()) return place;
    return u32((work_->before.hand + place) * cache_.run_stride % cache_.runs());
  }

  // The lower goes first. For lfu, equal counts go by their stamps.
  CUHASH_FN u64 worth(u64 stamp, i64 score) const {
    if (cache_.policy == Policy::lru) return stamp;
    if (cache_.policy == Policy::score) return u64(score) ^ sign_bit<u64>;
    return smaller(u64(score), ~0ull >> stamp_bits) << stamp_bits |
           (stamp & ~(~0ull << stamp_bits));
  }

  // Grades the ids of the window that are in the block's stretch, and counts those in range.
  CUHASH_FN void survey(const Choice& choice, u32* histogram) const {
    // So many runs are loaded at once.
    constexpr u32 group = on_gpu ? 4 : 1;
    const Threshold& range = choice.threshold;
    const Picks all = picks(choice);
    const u32 end = larger(all.end_of_block(), vacant_runs_) - vacant_runs_;
    const u32 start = larger(all.first_of_block(), vacant_runs_) - vacant_runs_;
    u32* const counted = shared_words();
    fill_shared(counted, Threshold::bins, 0);
    sync_block();
    for (u32 first = start + thread_in_block() / warp_size * group; first < end;
         first += threads_per_block() / warp_size * group) {
      const u32 own_run = run_of_window(smaller(first + lane() % group, end - 1), choice);
      for (u32 offset = lane(); offset < run_ids; offset += warp_size) {
        u16* const grades = work_->grades() + u64(first) * run_ids + offset;
        u32 earlier[group];
        u64 stamps[group];
        i64 scores[group];
        CUHASH_UNROLL
        for (u32 n = 0; n < group; ++n) {
          const u32 id = from_lane(own_run, n) * run_ids + offset;
          earlier[n] = first + n >= end ? Choosing::stays
                       : range.is_guess ? range.bin + 1
                                        : grades[n * run_ids];
          const bool is_in_range = earlier[n] == range.bin + 1;
          stamps[n] = is_in_range ? cache_.entries[id].stamp : 0;
          scores[n] = is_in_range && cache_.scores ? cache_.scores[id] : 0;
        }
        CUHASH_UNROLL
        for (u32 n = 0; n < group; ++n) {
          // A stamp of zero wraps round.
          const bool counts = stamps[n] - 1 < last_unprotected_;
          const u32 bin = range.bin_of(worth(stamps[n], scores[n]));
          if (counts) atomics::add(counted + bin, 1u);
          if (first + n >= end) continue;
          grades[n * run_ids] = counts                    ? bin + 1
                                : earlier[n] <= range.bin ? Choosing::goes
                                                          : Choosing::stays;
        }
      }
    }
    sync_block();
    for (u32 bin = thread_in_block(); bin < Threshold::bins; bin += threads_per_block()) {
      if (counted[bin]) atomics::add(histogram + bin, counted[bin]);
    }
  }

  CUHASH_FN void mark(const Choice& choice) const {
    picks(choice).number([&](u32 place) -> Picks::Marks {
      if (place < vacant_runs_) {
        const u32 run = first_vacant_run_ + place;
        const u64 ids = smaller<u64>(cache_.capacity - u64(run) * run_ids, run_ids);
        return {~cache_.taken[run] & u32((1ull << ids) - 1), 0};
      }
      struct alignas(16) Grades {
        u32 pairs[run_ids / 2];
      };
      const Grades grades = reinterpret_cast<const Grades*>(work_->grades())[place - vacant_runs_];
      Picks::Marks marks{};
      CUHASH_UNROLL
      for (u32 n = 0; n < run_ids; ++n) {
        const u32 grade = u16(grades.pairs[n / 2] >> n % 2 * 16);
        marks.sure |= u32(grade <= choice.threshold.bin) << n;
        marks.tied |= u32(grade == choice.threshold.bin + 1) << n;
      }
      return marks;
    });
  }

  const Cache& cache_;
  Choosing* const work_;
  const u64 last_unprotected_;
  const u32 vacancies_, wanted_, first_vacant_run_, vacant_runs_;
};

}  // namespace cuhash
