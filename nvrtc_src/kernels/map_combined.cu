// The direct path for large batches, in a module of its own so that small maps never compile it.
// The first three parameters name the table. With `give_up` a launch may stop at the first refusal,
// and the caller restores the table.
#include <kernels/combining.cuh>

using namespace cuhash;

namespace {

// With `tallying`, every row adds the scalar of `source` to an integer.
template <bool tallying>
CUHASH_FN void write_combined(Writer writer, Source source, u64 count, RowMask leftovers,
                              u32 shared_buckets, Word salt, bool give_up) {
  constexpr u32 group = 4;
  const bool every_row = leftovers.is_every_row();
  if (leftovers.is_empty() || writer.is_needless()) return;
  Combiner<tallying> combiner(shared_buckets, writer.how(), salt);
  bool has_given_up = false;
  const auto write_group = [&](u64 first) {
    u32 pending = (1u << group) - 1;
    Row rows[group];
    if (every_row && first - lane() + group * warp_size <= count) {
      source.load(rows, first, warp_size, [](u32) { return true; });
    } else {
      for (u32 n = 0; n < group; ++n) {
        const u64 row = first + n * warp_size;
        if (row >= count || (!every_row && !leftovers.has(row))) pending ^= 1u << n;
      }
      source.load(rows, first, warp_size, [&](u32 n) { return pending >> n & 1; });
    }
    pending = combiner.absorb(rows, pending);
    if (!mask_of_lanes(pending)) return writer.idle();
    // Each lane takes its next pending row, so that a few misses cost the warp one round.
    do {
      writer.write(first_pending(rows, pending), pending != 0);
      pending &= pending - 1;
    } while (mask_of_lanes(pending));
    has_given_up = give_up && writer.was_refused();
  };
  // Marked rows are usually few, so each lane checks a group, and the warp takes those with any.
  constexpr u32 group_rows = group * warp_size;
  const u32 checked_rows = group_rows * (every_row ? 1 : warp_size);
  for (u64 first = u64(warp_in_grid()) * checked_rows; first < count && !has_given_up;
       first += u64(warps_in_grid()) * checked_rows) {
    u32 groups = 1;
    if (!every_row) {
      const u64 own = first + lane() * group_rows;
      groups = mask_of_lanes(own < count && leftovers.may_have_any(own, group_rows));
      if (groups == 0) writer.idle();
    }
    for (; groups != 0; groups &= groups - 1) {
      write_group(first + lowest_bit(groups) * group_rows + lane());
    }
  }
  combiner.flush(writer, View::value_word(source.values.constant()));
}

}  // namespace

// Calls the batch skewed if, of `samples` rows, more than `most_repeats` repeat an earlier one. One
// block runs it, with 16 bytes of shared memory for each sample, and 16 more.
CUHASH_KERNEL(1024)
map_sample(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 samples,
           u64 most_repeats) {
  const View map = view(counters, buckets, seed);
  u32* const seen = shared_words();
  const u32 cells = 4 * u32(samples);
  for (u32 cell = thread_in_block(); cell <= cells; cell += threads_per_block()) seen[cell] = 0;
  sync_block();
  u32 repeats = 0;
  for (u32 sample = thread_in_block(); sample < samples; sample += threads_per_block()) {
    // In neighbouring pairs, so that the runs of sorted input show.
    const u64 row = sample / 2 * (count / (samples / 2)) + sample % 2;
    const u64 hash = map.table.hash(View::key_word(keys[row]));
    const u32 print = u32(hash) | 1;
    repeats += atomics::exchange(seen + (u64(u32(hash >> 32)) * cells >> 32), print) == print;
  }
  repeats = warp_reduce<Op::add>(repeats);
  if (lane() == 0) atomics::fetch<Op::add>(seen + cells, repeats);
  sync_block();
  if (thread_in_block() == 0) counters->is_skewed = seen[cells] > most_repeats;
}

// Applies the rows of the batch that the RowMask `left0` has, and then those that a partitioned
// write left over of the records of each pass.
CUHASH_KERNEL(1024)
map_write_combined(Counters* counters, u64 buckets, u64 seed, const void* keys, u64 count,
                   const Value* value_array, u64 value_step, u64 value_scalar, u64 mode, u64 limit,
                   When when, u64 shared_buckets, u64 give_up, u32* left0, const void* records1,
                   u64 count1, u32* left1, const void* records2, u64 count2, u32* left2,
                   u64 prepare) {
  if (!is_due(when, counters)) return;
  const Values<Value> values{value_array, value_step, value_scalar};
  for (u32 pass = 0; pass < 1 + (records1 != nullptr) + (records2 != nullptr); ++pass) {
    const auto pick = [&](auto batch, auto first, auto second) {
      return pass == 0 ? batch : pass == 1 ? first : second;
    };
    write_combined<false>({view(counters, buckets, seed), Write(mode), prepare != 0, limit},
                          {pick(keys, records1, records2), values, pass > 0},
                          pick(count, count1, count2), {pick(left0, left1, left2)},
                          u32(shared_buckets), Word(seed), give_up);
  }
}

// The same for counting: an integer sum of one scalar over every row of fewer than 2^32. With no
// values to carry it runs at the speed of memory.
CUHASH_KERNEL(1024)
map_tally(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 value_scalar,
          u64 limit, When when, u64 shared_buckets, u64 give_up) {
  if (!is_due(when, counters)) return;
  write_combined<true>({view(counters, buckets, seed), Write::add, false, limit},
                       {keys, {nullptr, 0, value_scalar}, false}, count, {nullptr},
                       u32(shared_buckets), Word(seed), give_up);
}
