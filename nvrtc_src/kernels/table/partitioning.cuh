// Sorts rows into bins by the part of the table that they land in.
//
// A bin is 2^shift consecutive segments, and has a fixed capacity, so no pass has to count first.
// A row that finds its bin full stays where it is and is marked as left over: skew costs time and
// never loses a row. A block orders a tile in shared memory, so that it writes runs, not rows.
#pragma once

#include <kernels/table/rows.cuh>

namespace cuhash {

// Bin n has the records from n x capacity on. Its fill counts the rows that did not fit too.
struct Bins {
  void* records;
  u32* fills;
  u32 capacity;  // a multiple of 32

  CUHASH_FN u32 rows_in(u32 bin) const { return smaller(fills[bin], capacity); }
};

// What a pass reads: the bins of the pass before it, or the batch as one bin with no fills.
struct PassInput {
  Source source;
  const u32* fills;
  u32 capacity, bins;
};

// What a lookup keeps of each tile, to bring its answers back: every row's place in the ordered
// tile, or `nowhere`, and for every bin the run of records that those places became.
struct Trail {
  struct alignas(8) Run {
    u32 record;
    u16 place, length;
  };

  static constexpr u16 nowhere = 0xffff;

  u16* places;
  Run* runs;
};

// How one pass cuts the table and the batch.
struct PassShape {
  u32 shift;
  u32 fan;        // the bins that each input bin is split into, at most partition_threads
  u32 tile_rows;  // a multiple of 32, and at most most_tile_rows
};

constexpr u32 partition_threads = 1024;

// As many as fit in registers. Longer tiles make longer runs. cuhash/_ops/table/_paths.py has the
// same.
template <class Record>
constexpr u32 most_tile_rows = partition_threads * (is_same<Record, Word> ? 16
                                                    : sizeof(Record) == 8 ? 12
                                                                          : 8);

// Record is Word or Row. Rows that do not fit go to `leftovers`, unless there is a `trail`.
// Needs a tile of records and 16 x (fan + 1) bytes of shared memory.
template <class Record>
CUHASH_FN void partition(const BareTable& table, PassInput input, Bins output, PassShape shape,
                         RowMask leftovers, Trail trail) {
  constexpr u32 stride = block_threads<partition_threads>;
  constexpr u32 group = most_tile_rows<Record> / stride, own_bins = partition_threads / stride;
  // A ticket is a row's bin, and below that its rank in the bin, and later its place in `staged`.
  constexpr u32 place_bits = 16, place_mask = (1u << place_bits) - 1;
  const u32 fan = shape.fan, thread = thread_in_block();
  Record* const staged = reinterpret_cast<Record*>(shared_words());
  // For each bin: its rows in this tile; where they start in `staged`; what to add to a place there
  // to get the record's; and the first place that does not fit.
  u32* const counts = reinterpret_cast<u32*>(staged + shape.tile_rows);
  u32 *const starts = counts + fan, *const offsets = starts + fan, *const ends = offsets + fan;
  u32 *const cursor = ends + fan, *const has_overflowed = cursor + 1;
  for (u32 index = thread; index < 4 * fan + 2; index += stride) counts[index] = 0;
  sync_block();

  struct Tile {
    u32 first, rows, first_bin;
  };
  const u32 tiles_per_bin = (input.capacity + shape.tile_rows - 1) / shape.tile_rows;
  Row rows[group];
  const auto load_tile = [&](u32 number) {
    const u32 bin = number / tiles_per_bin, start = number % tiles_per_bin * shape.tile_rows;
    if (bin >= input.bins) return Tile{};
    const u32 filled = input.fills ? smaller(input.fills[bin], input.capacity) : input.capacity;
    const Tile tile{bin * input.capacity + start,
                    smaller(filled - smaller(start, filled), shape.tile_rows), bin * fan};
    input.source.load(rows, u64(tile.first) + thread, stride,
                      [&](u32 n) { return thread + n * stride < tile.rows; });
    return tile;
  };

  Tile next = load_tile(block_in_grid());
  for (u32 number = block_in_grid(); number < tiles_per_bin * input.bins;) {
    const Tile tile = next;
    number += blocks_in_grid();
    if (tile.rows == 0) {
      next = load_tile(number);
      continue;
    }
    const auto bin_of = [&](Word key) {
      return (table.home_segment(table.hash(key)) >> shape.shift) - tile.first_bin;
    };
    const auto has_row = [&](u32 n) { return thread + n * stride < tile.rows; };

    u32 tickets[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u32 bin = bin_of(rows[n].key);
      tickets[n] = has_row(n) ? bin << place_bits | atomics::fetch<Op::add>(counts + bin, 1u) : 0;
    }
    sync_block();

    // The answers to these global atomics are not needed until the tile is staged.
    u32 filled[own_bins];
    for (u32 own = 0, bin = thread; own < own_bins && bin - lane() < fan; ++own, bin += stride) {
      const u32 count = bin < fan ? counts[bin] : 0;
      filled[own] = count ? atomics::fetch<Op::add>(output.fills + tile.first_bin + bin, count) : 0;
      const u32 start = take_places(cursor, count);
      if (count) starts[bin] = start;
    }
    sync_block();

    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      if (!has_row(n)) continue;
      tickets[n] += starts[tickets[n] >> place_bits];
      if constexpr (is_same<Record, Word>) {
        staged[tickets[n] & place_mask] = rows[n].key;
      } else {
        staged[tickets[n] & place_mask] = rows[n];
      }
    }
    for (u32 own = 0, bin = thread; own < own_bins && bin < fan; ++own, bin += stride) {
      const u32 count = counts[bin], room = output.capacity - smaller(filled[own], output.capacity);
      counts[bin] = 0;
      offsets[bin] = (tile.first_bin + bin) * output.capacity + filled[own] - starts[bin];
      ends[bin] = starts[bin] + smaller(room, count);
      if (room < count) atomics::exchange(has_overflowed, 1u);
      if (trail.runs) {
        trail.runs[u64(tile.first / shape.tile_rows) * fan + bin] = {
            offsets[bin] + starts[bin], u16(starts[bin]), u16(smaller(room, count))};
      }
    }
    if (thread == 0) *cursor = 0;
    // Its loads are in flight while this tile is written.
    next = load_tile(number);
    sync_block();

    const bool all_fit = !*has_overflowed;
    if (trail.places || !all_fit) {
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u32 row = tile.first + thread + n * stride;
        const u32 bin = tickets[n] >> place_bits, place = tickets[n] & place_mask;
        const bool fits = all_fit || place < ends[bin];
        if (!trail.places) leftovers.mark(row, has_row(n) && !fits);
        if (trail.places && has_row(n)) trail.places[row] = fits ? place : Trail::nowhere;
      }
    }
    for (u32 place = thread; place < tile.rows; place += stride) {
      const Record record = staged[place];
      Word key;
      memcpy(&key, &record, sizeof(key));
      const u32 bin = bin_of(key);
      if (all_fit || place < ends[bin]) {
        static_cast<Record*>(output.records)[offsets[bin] + place] = record;
      }
    }
  }
}

}  // namespace cuhash
