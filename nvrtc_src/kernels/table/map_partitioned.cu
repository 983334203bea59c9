// The partitioned path, in a module of its own so that small maps never compile it.
// cuhash/_ops/table/ has the order of the launches. All but the rehash end at once if map_sample
// has found any skew.
#include <kernels/table/partitioning.cuh>
#include <kernels/table/segments.cuh>

using namespace cuhash;

// A memset would run even for a batch that is called off.
CUHASH_ENTRY(map_zero_scratch, (1024), Map map, u128* scratch, u64 count) {
  if (map.table.counters->skew) return;
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) scratch[index] = {};
  });
}

// For lookups, and for writes of one value.
CUHASH_ENTRY(map_partition_keys, (partition_threads), Map map, const void* keys,
             const u32* input_fills, u64 input_capacity, u64 input_bins, Bins bins, u64 shift,
             u64 fan, u64 tile_rows, RowMask leftovers, u16* places, Trail::Run* runs) {
  if (map.table.counters->skew) return;
  const Source source{keys, {}, input_fills != nullptr};
  partition<Word>(map.table, {source, input_fills, u32(input_capacity), u32(input_bins)}, bins,
                  {u32(shift), u32(fan), u32(tile_rows)}, leftovers, {places, runs});
}

CUHASH_ENTRY(map_partition_rows, (partition_threads), Map map, const void* keys,
             const u32* input_fills, u64 input_capacity, u64 input_bins, Bins bins, u64 shift,
             u64 fan, u64 tile_rows, RowMask leftovers, const Value* value_array, u64 value_step) {
  // The compiler drops the forms of Source that have no array.
  if (!has_values || map.table.counters->skew || !value_array) return;
  const Source source{keys, {value_array, value_step, 0}, input_fills != nullptr};
  partition<Row>(map.table, {source, input_fills, u32(input_capacity), u32(input_bins)}, bins,
                 {u32(shift), u32(fan), u32(tile_rows)}, leftovers, {});
}

// These apply bins of one segment each. Rows with values fill the registers sooner.
CUHASH_ENTRY(map_write_segments_keys, (segment_threads, segment_blocks - 1), Map map, Bins bins,
             u64 how, u64 limit, u64 is_empty, RowMask leftovers, u64 value_scalar) {
  if (map.table.counters->skew) return;
  write_segments<4>(map.table, bins, {nullptr, 0, value_scalar}, write_of(how), limit, is_empty,
                    leftovers);
}

CUHASH_ENTRY(map_write_segments_rows, (segment_threads, segment_blocks), Map map, Bins bins,
             u64 how, u64 limit, u64 is_empty, RowMask leftovers, const Value* value_array) {
  if (!has_values || map.table.counters->skew || !value_array) return;
  write_segments<2>(map.table, bins, {value_array, 0, 0}, write_of(how), limit, is_empty,
                    leftovers);
}

// Replaces each record by its value, or by `default_scalar`. Blocks take stretches of records in
// order, from a counter after the bins' fills, so the part of the table that they probe stays in
// the cache; with a fixed stride they would drift apart. Needs 8 bytes of shared memory.
CUHASH_ENTRY(map_find_records, (256, resident_threads / 256), Map map, Word* records, u32* fills,
             u64 capacity, u64 bin_count, u64 default_scalar, u8* found) {
  if (map.table.counters->skew) return;
  constexpr u32 group = sizeof(u128) / sizeof(Word), stretch = group * block_threads<256>;
  const Bins bins{records, fills, u32(capacity)};
  const Word absent = Map::value_word(Values<Value>{nullptr, 0, default_scalar}.constant());
  const u32 stretches = u32((bin_count * capacity + stretch - 1) / stretch);
  // Two cells by turns, so that one barrier a round is enough.
  u32* const taken = shared_words();
  for (u32 number = block_in_grid(), turn = 0; number < stretches; turn ^= 1) {
    const u32 next = thread_in_block() == 0 ? atomics::fetch<Op::add>(fills + bin_count, 1u) : 0;
    // The capacity is a multiple of what a warp takes.
    const u32 first = number * stretch + (thread_in_block() - lane()) * group + lane();
    const u32 bin = first / bins.capacity;
    const u32 end = bin < bin_count ? bin * bins.capacity + bins.rows_in(bin) : 0;
    Word keys[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      keys[n] = first + n * warp_size < end ? records[first + n * warp_size] : 0;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u32 record = first + n * warp_size;
      BareTable::Found entry{};
      if (record < end) entry = map.find(keys[n]);
      sync_warp();
      if (has_values && record < end) records[record] = entry.present ? entry.value : absent;
      if (record < end && found) found[record] = entry.present;
    }
    if (thread_in_block() == 0) taken[turn] = next;
    sync_block();
    number = blocks_in_grid() + taken[turn];
  }
}

// Brings the answers back into the batch's order, and looks up the rows that have no record. Needs
// a tile of records in shared memory, and a byte more for each with `records_found`.
CUHASH_ENTRY(map_gather, (1024, resident_threads / 1024), Map map, const Key* keys, u64 count,
             u64 fan, u64 tile_rows, const u16* places, const Trail::Run* runs, const Word* records,
             const u8* records_found, Values<Value> defaults, Value* values, u8* found) {
  if (map.table.counters->skew) return;
  constexpr u32 stride = block_threads<1024>, group = 4;
  const Answers answers{defaults, values, found};
  Word* const staged = reinterpret_cast<Word*>(shared_words());
  u8* const staged_found = reinterpret_cast<u8*>(staged + tile_rows);
  for (u64 tile = block_in_grid(); tile * tile_rows < count; tile += blocks_in_grid()) {
    // A team of lanes copies a run, and is about as wide as runs are long.
    const u32 team = smaller(warp_size, tile_rows >= 32 * fan ? 32u : 8u);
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
      if (has_values && values) copy(staged, records);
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
      answers.write(first + at, map.find(Map::key_word(keys[first + at])));
    }
    sync_block();
  }
}

// Fills every segment of a new table from the old segments that cover the same hashes, and marks
// the old slots that it could not move.
CUHASH_ENTRY(map_rehash_segments, (segment_threads), Map map, Map old_map, RowMask leftovers) {
  constexpr u32 stride = block_threads<segment_threads>, group = 4;
  const BareTable table = map.table;
  const BareTable old = old_map.table;

  for (u64 number = block_in_grid(); number < table.segments(); number += blocks_in_grid()) {
    const u64 first = number * old.segments() / table.segments();
    const u64 last = ((number + 1) * old.segments() - 1) / table.segments();
    Segment segment(table, u32(number), Write::insert);
    segment.load(true);
    for (u64 at = first * Segment::slots + thread_in_block(); at < (last + 1) * Segment::slots;
         at += group * stride) {
      Row rows[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) rows[n] = *old.slot(at + n * stride);
      u32 away = 0, ours = 0;
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u64 hash = table.hash(rows[n].key);
        const u32 live = u32(rows[n].key >= stand_in_key) << n;
        away |= old.home_segment(hash) != u32(at / Segment::slots) ? live : 0;
        ours |= table.home_segment(hash) == u32(number) ? live : 0;
      }
      const u32 left = segment.write(rows, ours & ~away) | away;
      if (!mask_of_lanes(left)) continue;
      for (u32 n = 0; n < group; ++n) leftovers.mark(at + n * stride, left >> n & 1);
    }
    segment.store(Reservation::unlimited);
  }
}
