// The partitioned path, in a module of its own so that small maps never compile it. The first three
// parameters name the table, and cuhash/_table/_bulk.py has the order of the launches.
#include <kernels/partitioning.cuh>
#include <kernels/segments.cuh>

using namespace cuhash;

// Leaves the whole batch to the direct path if, of `samples` rows, more than `most_repeats` repeat
// an earlier one. One block runs it, with 16 bytes of shared memory for each sample, and 16 more.
CUHASH_KERNEL(1024)
map_sample(Counters* counters, u64 buckets, u64 seed, const Key* keys, u64 count, u64 samples,
           u64 most_repeats, u32* verdict) {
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
  if (thread_in_block() == 0) *verdict = seen[cells] > most_repeats;
}

// A memset would run even for a batch that is called off.
CUHASH_KERNEL(1024) map_zero_scratch(const u32* verdict, u128* scratch, u64 count) {
  if (*verdict) return;
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) scratch[index] = {};
  });
}

// For lookups, and for writes of one value.
CUHASH_KERNEL(partition_threads)
map_partition_keys(Counters* counters, u64 buckets, u64 seed, const u32* verdict, const void* keys,
                   const u32* input_fills, u64 input_capacity, u64 input_bins, void* records,
                   u32* fills, u64 capacity, u64 shift, u64 fan, u64 tile_rows, u32* leftovers,
                   u16* places, Trail::Run* runs) {
  if (*verdict) return;
  const Source source{keys, {}, input_fills != nullptr};
  partition<Word>(view(counters, buckets, seed).table,
                  {source, input_fills, u32(input_capacity), u32(input_bins)},
                  {records, fills, u32(capacity)}, {u32(shift), u32(fan), u32(tile_rows)},
                  {leftovers}, {places, runs});
}

CUHASH_KERNEL(partition_threads)
map_partition_rows(Counters* counters, u64 buckets, u64 seed, const u32* verdict, const void* keys,
                   const u32* input_fills, u64 input_capacity, u64 input_bins, void* records,
                   u32* fills, u64 capacity, u64 shift, u64 fan, u64 tile_rows, u32* leftovers,
                   const Value* value_array, u64 value_step) {
  // The compiler drops the forms of Source that have no array.
  if (*verdict || !value_array) return;
  const Source source{keys, {value_array, value_step, 0}, input_fills != nullptr};
  partition<Row>(view(counters, buckets, seed).table,
                 {source, input_fills, u32(input_capacity), u32(input_bins)},
                 {records, fills, u32(capacity)}, {u32(shift), u32(fan), u32(tile_rows)},
                 {leftovers}, {});
}

// These apply bins of one segment each. Rows with values fill the registers sooner.
CUHASH_KERNEL(segment_threads, segment_blocks - 1)
map_write_segments_keys(Counters* counters, u64 buckets, u64 seed, const u32* verdict,
                        void* records, u32* fills, u64 capacity, u64 mode, u64 limit, u64 is_empty,
                        u32* leftovers, u64 value_scalar) {
  if (*verdict) return;
  write_segments<4>(view(counters, buckets, seed).table, {records, fills, u32(capacity)},
                    {nullptr, 0, value_scalar}, Write(mode), limit, is_empty, {leftovers});
}

CUHASH_KERNEL(segment_threads, segment_blocks)
map_write_segments_rows(Counters* counters, u64 buckets, u64 seed, const u32* verdict,
                        void* records, u32* fills, u64 capacity, u64 mode, u64 limit, u64 is_empty,
                        u32* leftovers, const Value* value_array) {
  if (*verdict || !value_array) return;
  write_segments<2>(view(counters, buckets, seed).table, {records, fills, u32(capacity)},
                    {value_array, 0, 0}, Write(mode), limit, is_empty, {leftovers});
}

// Replaces each record by its value, or by `default_scalar`. Blocks take the bins in order, so the
// part of the table that they probe stays in the cache.
CUHASH_KERNEL(256)
map_find_records(Counters* counters, u64 buckets, u64 seed, const u32* verdict, Word* records,
                 u32* fills, u64 capacity, u64 bin_count, u64 default_scalar, u8* found) {
  if (*verdict) return;
  constexpr u32 group = sizeof(u128) / sizeof(Word);
  const View map = view(counters, buckets, seed);
  const Bins bins{records, fills, u32(capacity)};
  const Word absent = View::value_word(Values{nullptr, 0, default_scalar}.constant());
  // The capacity is a multiple of what a warp takes at once.
  for_each_group<group>(bin_count * capacity, [&](u64 first) {
    const u32 bin = u32(first) / bins.capacity, end = bin * bins.capacity + bins.rows_in(bin);
    Word keys[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n)
      keys[n] = u32(first) + n * warp_size < end ? records[first + n * warp_size] : 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u32 record = u32(first) + n * warp_size;
      Table<Word>::Found entry{};
      if (record < end) entry = map.table.find(keys[n]);
      sync_warp();
      if (record < end) records[record] = entry.present ? entry.value : absent;
      if (record < end && found) found[record] = entry.present;
    }
  });
}

// Brings the answers back into the batch's order, and looks up the rows that have no record. Needs
// a tile of records in shared memory, and a byte more for each with `records_found`.
CUHASH_KERNEL(1024, resident_threads / 1024)
map_gather(Counters* counters, u64 buckets, u64 seed, const u32* verdict, const Key* keys,
           u64 count, u64 fan, u64 tile_rows, const u16* places, const Trail::Run* runs,
           const Word* records, const u8* records_found, const Value* default_array,
           u64 default_step, u64 default_scalar, Value* values, u8* found) {
  if (*verdict) return;
  constexpr u32 stride = block_threads<1024>, group = 4;
  const View map = view(counters, buckets, seed);
  const Answers answers{{default_array, default_step, default_scalar}, values, found};
  Word* const staged = reinterpret_cast<Word*>(shared_words());
  u8* const staged_found = reinterpret_cast<u8*>(staged + tile_rows);
  for (u64 tile = block_in_grid(); tile * tile_rows < count; tile += blocks_in_grid()) {
    // A team of lanes copies a run, and is about as wide as runs are long.
    const u32 team = !on_gpu ? 1 : tile_rows >= 32 * fan ? 32 : 8;
    for (u32 bin = thread_in_block() / team; bin < fan; bin += stride / team) {
      const Trail::Run run = runs[tile * fan + bin];
      const auto copy = [&](auto* target, const auto* source) {
        for (u32 at = thread_in_block() % team; at < run.length; at += group * team) {
          Word loaded[group];
          CUHASH_UNROLL
          for (u32 n = 0; n < group; ++n) {
            loaded[n] = at + n * team < run.length ? source[run.record + at + n * team] : 0;
          }
          CUHASH_UNROLL
          for (u32 n = 0; n < group; ++n) {
            if (at + n * team < run.length) target[run.place + at + n * team] = loaded[n];
          }
        }
      };
      if (values) copy(staged, records);
      if (records_found) copy(staged_found, records_found);
    }
    sync_block();
    const u64 first = tile * tile_rows;
    const u32 rows = u32(smaller(count - first, tile_rows));
    bool has_strays = false;
    for (u32 at = thread_in_block(); at < rows; at += group * stride) {
      u32 own[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        own[n] = at + n * stride < rows ? places[first + at + n * stride] : ~0u;
      }
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        has_strays |= own[n] == Trail::nowhere;
        if (own[n] >= Trail::nowhere) continue;
        answers.write(first + at + n * stride,
                      {!records_found || staged_found[own[n]], values ? staged[own[n]] : 0});
      }
    }
    for (u32 at = thread_in_block(); has_strays && at < rows; at += stride) {
      if (places[first + at] != Trail::nowhere) continue;
      answers.write(first + at, map.table.find(View::key_word(keys[first + at])));
    }
    sync_block();
  }
}

// Fills every segment of a new table from the old segments that cover the same hashes, and marks
// the old slots that it could not move.
CUHASH_KERNEL(512)
map_rehash_segments(Counters* counters, u64 buckets, u64 seed, Counters* old_counters,
                    u64 old_buckets, u32* leftover_words) {
  const Table<Word> table = view(counters, buckets, seed).table;
  const Table<Word> old = view(old_counters, old_buckets, seed).table;
  const Leftovers leftovers{leftover_words};
  for (u64 number = block_in_grid(); number < table.segments(); number += blocks_in_grid()) {
    const u64 first = number * old.segments() / table.segments();
    const u64 last = ((number + 1) * old.segments() - 1) / table.segments();
    Segment segment(table, u32(number), Write::insert);
    segment.load(true);
    for (u64 index = first * Segment::slots + thread_in_block();
         index < (last + 1) * Segment::slots; index += threads_per_block()) {
      const Row row[] = {*old.slot(index)};
      const u64 hash = table.hash(row[0].key);
      const bool is_live = row[0].key >= stand_in_key;
      const bool is_away = is_live && old.home_segment(hash) != index / Segment::slots;
      const bool is_ours = is_live && !is_away && table.home_segment(hash) == number;
      leftovers.mark(index, segment.write(row, is_ours) || is_away);
    }
    segment.store(Allowance::unlimited);
  }
}
