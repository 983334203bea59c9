// The direct path for large batches, in a module of its own so that small maps never compile it.
// The first three parameters name the table. With `give_up` a launch may stop at the first refusal,
// and the caller restores the table.
#include <kernels/combining.cuh>

using namespace cuhash;

namespace {

// With `tallying`, every row adds the scalar of `source` to an integer.
template <bool tallying>
CUHASH_FN void write_combined(Writer writer, Source source, u64 count, Leftovers leftovers,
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
      write_group(first + (31 - leading_zeros(groups & -groups)) * group_rows + lane());
    }
  }
  combiner.flush(writer, View::value_word(source.values.constant()));
}

}  // namespace

// Applies the rows that `leftover_words` names: see Source, Leftovers and Writer.
CUHASH_KERNEL(1024)
map_write_combined(Counters* counters, u64 buckets, u64 seed, const void* keys, u64 count,
                   const Value* value_array, u64 value_step, u64 value_scalar, u64 mode, u64 limit,
                   u64 shared_buckets, u64 give_up, const u32* verdict, u32* leftover_words,
                   u64 is_records, u64 prepare) {
  // Leftovers come from the partitioned side, which has not even zeroed them if it was called off.
  if (leftover_words ? *verdict : !is_direct_wanted(verdict)) return;
  write_combined<false>({view(counters, buckets, seed), Write(mode), prepare != 0, limit},
                        {keys, {value_array, value_step, value_scalar}, is_records != 0}, count,
                        {leftover_words}, u32(shared_buckets), Word(seed), give_up);
}

// The same for counting: an integer sum of one scalar over every row of fewer than 2^32. With no
// values to carry it runs at the speed of memory.
CUHASH_KERNEL(1024)
map_tally(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 value_scalar,
          u64 limit, u64 shared_buckets, u64 give_up, const u32* verdict) {
  if (!is_direct_wanted(verdict)) return;
  write_combined<true>({view(counters, buckets, seed), Write::add, false, limit},
                       {keys, {nullptr, 0, value_scalar}, false}, count, {nullptr},
                       u32(shared_buckets), Word(seed), give_up);
}
