// The writes that combine equal keys, in a module of its own so that small maps never compile it.
// With `give_up` a launch may stop at the first refusal, and the caller restores the table
// unless that changes nothing. With
// `fills`, `keys` are the records of so many `bins`, and `count` is the capacity of one.
#include <kernels/table/combining.cuh>

using namespace cuhash;

namespace {

constexpr u32 group = 4, round_rows = group * warp_size;

template <bool tallying>
struct Sink {
  Combiner<tallying>& combiner;
  Writer& writer;
  bool may_give_up, has_given_up = false;

  CUHASH_FN void take(Row (&rows)[group], u32 pending) {
    pending = combiner.absorb(rows, pending);
    if (!mask_of_lanes(pending)) return writer.idle();
    // Each lane takes its next pending row, so that a few misses cost the warp one round.
    do {
      Row row = first_pending(rows, pending);
      const u32 lowest = pending & -pending;
      CUHASH_UNROLL
      for (u32 n = 1; n < group; ++n) {
        if (!writer.is_reduction() || !((pending ^ lowest) >> n & 1) || rows[n].key != row.key)
          continue;
        row.value = writer.combined(row.value, rows[n].value);
        pending ^= 1u << n;
      }
      // A key that turns hot late finds the block's slots taken.
      const bool is_due = writer.merge_lanes(row, pending != 0);
      writer.write(row, is_due);
      pending &= pending - 1;
    } while (mask_of_lanes(pending));
    has_given_up = may_give_up && writer.was_refused();
  }
};

// The bits of this lane's rows in a round, if `count` rows remain.
CUHASH_FN u32 pending_of(u32 count) {
  u32 pending = 0;
  CUHASH_UNROLL
  for (u32 n = 0; n < group; ++n) pending |= u32(n * warp_size + lane() < count) << n;
  return pending;
}

// The grid shares a batch, and a block has a bin to itself.
template <bool tallying>
CUHASH_FN void write_all(Source source, u64 count, const u32* fills, u64 bins,
                         Sink<tallying>& sink) {
  const u32 shares = fills ? u32(bins) : blocks_in_grid();
  const u32 warp = fills ? thread_in_block() / warp_size : warp_in_grid();
  const u32 warps = fills ? threads_per_block() / warp_size : warps_in_grid();
  for (u32 bin = block_in_grid(); bin < shares; bin += blocks_in_grid()) {
    const u64 start = fills ? bin * count : 0;
    const u64 end = fills ? start + smaller<u64>(fills[bin], count) : count;
    for (u64 first = start + u64(warp) * round_rows; first < end && !sink.has_given_up;
         first += u64(warps) * round_rows) {
      u32 pending = (1u << group) - 1;
      Row rows[group];
      if (first + round_rows <= end) {
        source.load(rows, first + lane(), warp_size, [](u32) { return true; });
      } else {
        pending = pending_of(u32(end - first));
        source.load(rows, first + lane(), warp_size, [&](u32 n) { return pending >> n & 1; });
      }
      sink.take(rows, pending);
    }
  }
}

// Apart from write_all, which would be a quarter slower for the registers that a mask takes.
CUHASH_FN void write_marked(Source source, u64 count, RowMask mask, Sink<false>& sink) {
  for (u64 first = u64(warp_in_grid()) * MarkedRows::stretch; first < count && !sink.has_given_up;
       first += u64(warps_in_grid()) * MarkedRows::stretch) {
    const MarkedRows marked(mask, first, count);
    const u32 marks = marked.count();
    if (marks == 0) sink.writer.idle();
    for (u32 done = 0; done < marks; done += round_rows) {
      const u32 pending = pending_of(marks - done);
      u32 offsets[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) offsets[n] = marked.offset_of(done + n * warp_size + lane());
      Row rows[group];
      source.gather(
          rows, [&](u32 n) { return first + offsets[n]; }, [&](u32 n) { return pending >> n & 1; });
      sink.take(rows, pending);
    }
  }
}

}  // namespace

// The records of a partitioning pass, if there was one, and those that it left over.
struct Leftovers {
  const void* records;
  u64 count;
  RowMask mask;

  CUHASH_FN bool has_any() const { return records && !mask.is_empty(); }
};

// Sets the skew to 1 if, of `samples` rows, more than `some` repeat an earlier one, and to 2 if
// more than `many` do. One block runs it, with 16 bytes of shared memory for each sample, and 16
// more.
CUHASH_ENTRY(map_sample, (1024), Map map, const Key* keys, u64 count, u64 samples, u64 some,
             u64 many) {
  constexpr u32 stride = block_threads<1024>, loads = 8;
  u32* const seen = shared_words();
  const u32 cells = 4 * u32(samples);
  for (u32 cell = thread_in_block(); cell <= cells; cell += stride) seen[cell] = 0;
  sync_block();
  // In neighbouring pairs, so that the runs of sorted input show.
  const u64 spacing = count / (samples / 2);
  u32 repeats = 0;
  for (u32 first = thread_in_block(); first < samples; first += loads * stride) {
    Word words[loads];
    CUHASH_UNROLL
    for (u32 n = 0; n < loads; ++n) {
      const u32 sample = first + n * stride;
      words[n] = sample < samples ? Map::key_word(keys[sample / 2 * spacing + sample % 2]) : 0;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < loads && first + n * stride < samples; ++n) {
      const u64 hash = map.table.hash(words[n]);
      const u32 print = u32(hash) | 1;
      repeats += atomics::exchange(seen + (u64(u32(hash >> 32)) * cells >> 32), print) == print;
    }
  }
  repeats = warp_reduce<Op::add>(repeats);
  if (lane() == 0) atomics::fetch<Op::add>(seen + cells, repeats);
  sync_block();
  if (thread_in_block() == 0)
    map.table.counters->skew = (seen[cells] > some) + (seen[cells] > many);
}

// Applies every row, or those that `only` names and then those that a partitioned or
// binned write left over of the records of each pass.
CUHASH_ENTRY(map_write_combined, (1024), Map map, const void* keys, u64 count, Values<Value> values,
             u64 how, u64 limit, When when, u64 shared_buckets, u64 give_up, const u32* fills,
             u64 bins, RowMask only, Leftovers first_pass, Leftovers second_pass,
             Remainders remainders, u64 prepare) {
  Writer writer(map, write_of(how), prepare != 0, limit, remainders);
  if (!is_due(when, map) || writer.is_needless()) return;
  const u32 passes =
      u32(!only.is_empty()) | u32(first_pass.has_any()) << 1 | u32(second_pass.has_any()) << 2;
  if (passes == 0) return;

  Combiner<false> combiner(u32(shared_buckets), writer.how(), Word(map.table.seed));
  Sink<false> sink{combiner, writer, give_up != 0};
  if (only.is_every_row()) {
    write_all({keys, values, fills != nullptr}, count, fills, bins, sink);
  } else {
    for (u32 left = passes; left != 0; left &= left - 1) {
      const auto pick = [&](auto batch, auto first, auto second) {
        return left & 1 ? batch : left & 2 ? first : second;
      };
      const Source source{pick(keys, first_pass.records, second_pass.records), values, !(left & 1)};
      write_marked(source, pick(count, first_pass.count, second_pass.count),
                   {pick(only.words, first_pass.mask.words, second_pass.mask.words)}, sink);
    }
  }
  combiner.flush(writer, 0);
}

// The same for counting: an integer sum of one scalar over every row of fewer than 2^32. With no
// values to carry it runs at the speed of memory.
CUHASH_ENTRY(map_tally, (1024), Map map, const void* keys, u64 count, u64 value_scalar, u64 limit,
             When when, u64 shared_buckets, u64 give_up, const u32* fills, u64 bins) {
  if (!has_values || !is_due(when, map)) return;
  const Source source{keys, {nullptr, 0, value_scalar}, fills != nullptr};
  Writer writer(map, Write::add, false, limit);
  Combiner<true> combiner(u32(shared_buckets), Write::add, Word(map.table.seed));
  Sink<true> sink{combiner, writer, give_up != 0};
  write_all(source, count, fills, bins, sink);
  combiner.flush(writer, Map::value_word(source.values.constant()));
}
