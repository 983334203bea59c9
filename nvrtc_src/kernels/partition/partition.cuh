// A batch, split by hash into pieces whose keys fit in one block's shared memory.
//
// Each tile of rows is ordered by bin where it lies, so a bin is one run of records from every
// tile. An index numbers a bin's records consecutively. If there are few keys, and the bins are
// about even, each is a piece. Otherwise they are cut into tiles of those numbers, which are
// ordered again by piece. Nothing has a capacity that skewed keys could overflow.
// cuhash/_ops/partition/ has the order of the launches.
//
// `places` remember where each tile put each record. Through them an answer for each record finds
// its way back to the rows, and a value for each row its way to the records.
#pragma once

#include <kernels/common/shares.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

#if !defined(CUHASH_RECORD_BYTES)
#define CUHASH_RECORD_BYTES 4
#endif

// A thread's share of a tile has to fit in 64 registers, since a spill goes to device memory.
constexpr u32 tile_threads = 128 * CUHASH_RECORD_BYTES, tile_blocks = 1024 / tile_threads;

// cuhash/_ops/partition/ has the same numbers, and the sizes of the structs here.
constexpr u32 longest_tile = 8192;
constexpr u32 most_bins = 1024, sample_bits = 1 << 16;
using TileShare = Share<tile_threads, longest_tile>;

// Above every row's number, and the answer where there is none.
constexpr u32 no_row = ~0u;

// A place is an offset in a tile, which merged records share, or else this.
constexpr u32 no_place = 0xffff;

// Evenly spread bits, as a number below `end`.
CUHASH_FN u32 scaled(u32 bits, u32 end) { return u64(bits) * end >> 32; }

struct alignas(8) Run {
  u32 start, length;
};

// Turns consecutive numbers into the positions that the runs have.
struct RunIndex {
  // For 32 numbers: the run of the first, and which of the others begin one. No run is empty.
  struct alignas(8) Group {
    u32 run, beginnings;
  };

  Group* groups;
  u32* shifts;

  CUHASH_FN u32 run_of(u32 number) const {
    const Group group = groups[number / 32];
    return group.run + count_bits(group.beginnings << (31 - number % 32));
  }

  CUHASH_FN u32 position_of(u32 number) const { return number + shifts[run_of(number)]; }

  // Calls visit(n, position) for this thread's share of a tile of numbers from `begin` on, which
  // is a multiple of 32. A short tile repeats its last number, which spares the loads a branch.
  template <class Visit>
  CUHASH_FN void for_each_position(u32 begin, TileShare share, Visit visit) const {
    const u32 first = pinned(begin + thread_in_block());
    if (share.length == longest_tile && on_gpu) {
      TileShare::for_all([&](u32 n) {
        const Group group = (groups + first / 32)[n * TileShare::threads / 32];
        const u32 run = group.run + count_bits(group.beginnings << (31 - first % 32));
        visit(n, first + n * TileShare::threads + shifts[run]);
      });
    } else {
      TileShare::for_all([&](u32 n) {
        visit(n, position_of(smaller(first + n * TileShare::threads, begin + share.length - 1)));
      });
    }
  }
};

struct Bin {
  u32 begin, length, pieces, tiles, first_run, first_piece;
};

// A stretch of a bin. Its run for the nth piece is at `first_run + n * run_step`.
struct Tile {
  u32 begin, length, pieces, first_run, run_step;
  u32 merged_length, has_merged;
};

// Its numbers are those of `Partition::by_piece` if the bins are split, and else of `by_bin`.
struct alignas(16) Piece {
  u32 begin, end, bin, first_run;
};

// It starts as zeros.
struct PartitionHeader {
  u32 keys;
  u32 has_stretches, failed_stretches, splits_bins, tiles, pieces;
  u32 bin_lengths[most_bins];
  // A bit for each key whose hash is in a small range, wherever in the batch it is.
  u32 sample[sample_bits / 32];
};

struct Partition {
  PartitionHeader* header;
  // Ordered by bin, with each record's row as an offset in its tile.
  void* bin_records;
  u16* bin_rows;
  // Ordered by piece. The answers take the place of these rows, and on their way back, or at once
  // if the bins are not split, of these records.
  void* piece_records;
  u32* piece_rows;
  // Absent unless there are answers or values.
  u16 *row_places, *bin_places;
  u32* merged_lengths;
  // For each tile of rows, if the header has stretches: whether it was merged as part of one.
  u8* in_stretches;
  Bin* bins;
  Tile* tiles;
  Piece* pieces;
  Run* runs;
  RunIndex by_bin, by_piece;
  u64 count, has_counts, has_rows;
  u64 seed, tile_bits, bin_bits, merging_bits, slot_bits;
  // The sample has the records of bin 0 whose top word is no higher.
  u64 sample_limit;
  // The bins stay whole if the sample has no more bits, and none has more records, than these.
  u64 few_sampled, longest_whole_bin;
  u64 piece_length, most_pieces;

  CUHASH_FN u32* bin_answers() const { return static_cast<u32*>(piece_records); }
  CUHASH_FN u32 row_at(u32 position) const {
    return (position >> tile_bits << tile_bits) + bin_rows[position];
  }
  CUHASH_FN u32 bin_count() const { return 1u << bin_bits; }
  CUHASH_FN u32 tiles_of(u32 length) const {
    return u32(length + (1u << tile_bits) - 1) >> tile_bits;
  }
  CUHASH_FN u32 row_tiles() const { return tiles_of(count); }
  CUHASH_FN Run& run_of(u32 tile, u32 bin) const { return runs[bin * row_tiles() + tile]; }
  CUHASH_FN u32 rows_in(u32 tile) const {
    return smaller(u32(count) - (tile << tile_bits), 1u << tile_bits);
  }
};

}  // namespace cuhash
