// The writes that combine equal keys, in a module of its own so that small maps never compile it.
// The first three parameters name the table. With `give_up` a launch may stop at the first refusal,
// and the caller restores the table. With `fills`, `keys` are the records of so many `bins`, and
// `count` is the capacity of one.
#include <kernels/combining.cuh>

using namespace cuhash;

namespace {

// Those that `mask` has of the rows from `first` to `end`, and this warp's place among the warps
// that share them. A mask starts at row 0.
struct Share {
  Source source;
  u64 first, end;
  RowMask mask;
  u32 warp, warps;
};

template <bool tallying>
CUHASH_FN void write_share(Share share, Combiner<tallying>& combiner, Writer& writer,
                           bool give_up) {
  constexpr u32 group = 4, round = group * warp_size;
  const bool every_row = share.mask.is_every_row();
  const u32 stretch = every_row ? round : MarkedRows::stretch;
  bool has_given_up = false;
  for (u64 first = share.first + u64(share.warp) * stretch; first < share.end && !has_given_up;
       first += u64(share.warps) * stretch) {
    const MarkedRows marked = every_row ? MarkedRows() : MarkedRows(share.mask, first, share.end);
    const u32 count = every_row ? u32(smaller<u64>(share.end - first, round)) : marked.count();
    if (count == 0) writer.idle();
    for (u32 done = 0; done < count; done += round) {
      u32 pending = (1u << group) - 1;
      Row rows[group];
      if (every_row && count == round) {
        share.source.load(rows, first + lane(), warp_size, [](u32) { return true; });
      } else {
        u32 offsets[group];
        CUHASH_UNROLL
        for (u32 n = 0; n < group; ++n) {
          const u32 rank = done + n * warp_size + lane();
          offsets[n] = every_row ? rank : marked.offset_of(rank);
          if (rank >= count) pending ^= 1u << n;
        }
        share.source.gather(
            rows, [&](u32 n) { return first + offsets[n]; },
            [&](u32 n) { return pending >> n & 1; });
      }
      pending = combiner.absorb(rows, pending);
      if (!mask_of_lanes(pending)) {
        writer.idle();
        continue;
      }
      // Each lane takes its next pending row, so that a few misses cost the warp one round.
      do {
        writer.write(first_pending(rows, pending), pending != 0);
        pending &= pending - 1;
      } while (mask_of_lanes(pending));
      has_given_up = give_up && writer.was_refused();
    }
  }
}

// The grid shares a batch, and a block has a bin to itself.
template <bool tallying>
CUHASH_FN void write_rows(Source source, u64 count, RowMask mask, const u32* fills, u64 bins,
                          Combiner<tallying>& combiner, Writer& writer, bool give_up) {
  const u32 shares = fills ? u32(bins) : blocks_in_grid();
  for (u32 bin = block_in_grid(); bin < shares; bin += blocks_in_grid()) {
    Share share{source, 0, count, mask, warp_in_grid(), warps_in_grid()};
    if (fills) {
      share.first = bin * count;
      share.end = share.first + smaller<u64>(fills[bin], count);
      share.warp = thread_in_block() / warp_size;
      share.warps = threads_per_block() / warp_size;
    }
    write_share(share, combiner, writer, give_up);
  }
}

}  // namespace

// Sets the skew to 1 if, of `samples` rows, more than `some` repeat an earlier one, and to 2 if
// more than `many` do. One block runs it, with 16 bytes of shared memory for each sample, and 16
// more.
CUHASH_KERNEL(1024)
map_sample(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 samples,
           u64 some, u64 many) {
  constexpr u32 stride = block_threads<1024>, group = 8;
  const View map = view(counters, buckets, seed);
  u32* const seen = shared_words();
  const u32 cells = 4 * u32(samples);
  for (u32 cell = thread_in_block(); cell <= cells; cell += stride) seen[cell] = 0;
  sync_block();
  // In neighbouring pairs, so that the runs of sorted input show.
  const u64 spacing = count / (samples / 2);
  u32 repeats = 0;
  for (u32 first = thread_in_block(); first < samples; first += group * stride) {
    Word words[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u32 sample = first + n * stride;
      words[n] = sample < samples ? View::key_word(keys[sample / 2 * spacing + sample % 2]) : 0;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < group && first + n * stride < samples; ++n) {
      const u64 hash = map.table.hash(words[n]);
      const u32 print = u32(hash) | 1;
      repeats += atomics::exchange(seen + (u64(u32(hash >> 32)) * cells >> 32), print) == print;
    }
  }
  repeats = warp_reduce<Op::add>(repeats);
  if (lane() == 0) atomics::fetch<Op::add>(seen + cells, repeats);
  sync_block();
  if (thread_in_block() == 0) counters->skew = (seen[cells] > some) + (seen[cells] > many);
}

// Applies the rows of the batch that the RowMask `left0` has, and then those that a partitioned
// write left over of the records of each pass.
CUHASH_KERNEL(1024)
map_write_combined(Counters* counters, u64 buckets, u64 seed, const void* keys, u64 count,
                   const Value* value_array, u64 value_step, u64 value_scalar, u64 mode, u64 limit,
                   When when, u64 shared_buckets, u64 give_up, const u32* fills, u64 bins,
                   u32* left0, const void* records1, u64 count1, u32* left1, const void* records2,
                   u64 count2, u32* left2, u64 prepare) {
  Writer writer(view(counters, buckets, seed), Write(mode), prepare != 0, limit);
  if (!is_due(when, counters) || writer.is_needless()) return;
  const u32 passes = u32(!RowMask{left0}.is_empty()) |
                     u32(records1 && !RowMask{left1}.is_empty()) << 1 |
                     u32(records2 && !RowMask{left2}.is_empty()) << 2;
  if (passes == 0) return;
  const Values<Value> values{value_array, value_step, value_scalar};
  Combiner<false> combiner(u32(shared_buckets), writer.how(), Word(seed));
  for (u32 left = passes; left != 0; left &= left - 1) {
    const auto pick = [&](auto batch, auto first, auto second) {
      return left & 1 ? batch : left & 2 ? first : second;
    };
    const Source source{pick(keys, records1, records2), values, fills || !(left & 1)};
    write_rows(source, pick(count, count1, count2), {pick(left0, left1, left2)}, fills, bins,
               combiner, writer, give_up);
  }
  combiner.flush(writer, 0);
}

// The same for counting: an integer sum of one scalar over every row of fewer than 2^32. With no
// values to carry it runs at the speed of memory.
CUHASH_KERNEL(1024)
map_tally(Counters* counters, u64 buckets, u64 seed, const void* keys, u64 count, u64 value_scalar,
          u64 limit, When when, u64 shared_buckets, u64 give_up, const u32* fills, u64 bins) {
  if (!is_due(when, counters)) return;
  const Source source{keys, {nullptr, 0, value_scalar}, fills != nullptr};
  Writer writer(view(counters, buckets, seed), Write::add, false, limit);
  Combiner<true> combiner(u32(shared_buckets), Write::add, Word(seed));
  write_rows(source, count, {nullptr}, fills, bins, combiner, writer, give_up);
  combiner.flush(writer, View::value_word(source.values.constant()));
}
