// How a block goes through its pieces of a partition, and through their records.
#pragma once

#include <kernels/partition/partition.cuh>
#include <kernels/partition/records.cuh>

namespace cuhash {

constexpr u32 piece_threads = 512, piece_blocks = 2, round_length = 2048;
using RoundShare = Share<piece_threads, round_length>;

// The keys that have these bits.
struct Part {
  Record mask, bits;

  CUHASH_FN bool has(Record record) const { return (record & mask) == bits; }
};

// Reads a block's pieces a round at a time, and loads the round that is likely to come next while
// this one is in use. Whole blocks call every function.
class PieceReader {
 public:
  struct Round {
    Record records[RoundShare::size];
    u32 positions[RoundShare::size], rows[RoundShare::size];
  };

  CUHASH_FN PieceReader(const Partition& partition, bool has_rows)
      : partition_(partition), has_rows_(has_rows), is_split_(partition.header->splits_bins) {}

  CUHASH_FN bool is_split() const { return is_split_; }
  CUHASH_FN u32* answers() const {
    return is_split_ ? partition_.piece_rows : partition_.bin_answers();
  }

  // Calls visit(round) while that returns true. Where a thread has no record, or its key is of
  // another part, the record is 0. `after` will be read next.
  template <class Visit>
  CUHASH_FN void read(Piece piece, Part part, Piece after, Visit visit) {
    for (u32 first = piece.begin; first < piece.end; first += round_length) {
      if (first != upcoming_first_) load(first, piece.end);
      Round round = upcoming_;
      const bool is_last = piece.end - first <= round_length;
      if (!is_last || after.begin < after.end)
        load(is_last ? after.begin : first + round_length, is_last ? after.end : piece.end);
      if (piece.end - first < round_length || part.mask) {
        RoundShare::for_all([&](u32 n) {
          if (first + RoundShare::offset(n) >= piece.end || !part.has(round.records[n]))
            round.records[n] = 0;
        });
      }
      if (!visit(round)) return;
    }
  }

  CUHASH_FN u32 row(const Round& round, u32 n) const {
    const u32 tile_mask = is_split_ ? 0 : ~0u << partition_.tile_bits;
    return (round.positions[n] & tile_mask) | round.rows[n];
  }

 private:
  CUHASH_FN void load(u32 first, u32 end) {
    const RunIndex index = is_split_ ? partition_.by_piece : partition_.by_bin;
    const void* const records = is_split_ ? partition_.piece_records : partition_.bin_records;
    upcoming_first_ = first;
    RoundShare::for_all([&](u32 n) {
      const u32 number = smaller(first + RoundShare::offset(n), end - 1),
                run = index.run_of(number);
      upcoming_.positions[n] = number + index.shifts[run];
      // Else each round would wait for device memory three times over.
      if (n == 0 && !is_split_ && thread_in_block() < round_length / 128) {
        prefetch(index.groups + (first + 2 * round_length) / 32 + 4 * thread_in_block());
        prefetch(index.shifts + run + round_length / 16 + 8 * thread_in_block());
      }
    });
    RoundShare::for_all([&](u32 n) {
      upcoming_.records[n] =
          load_once(static_cast<const Record*>(records) + upcoming_.positions[n]);
    });
    if (!has_rows_) return;
    // Nothing may use what is loaded here, or it would be waited for.
    if (is_split_) {
      RoundShare::for_all([&](u32 n) {
        upcoming_.rows[n] = load_once(partition_.piece_rows + upcoming_.positions[n]);
      });
    } else {
      RoundShare::for_all(
          [&](u32 n) { upcoming_.rows[n] = partition_.bin_rows[upcoming_.positions[n]]; });
    }
  }

  const Partition& partition_;
  const bool has_rows_, is_split_;
  Round upcoming_;
  u32 upcoming_first_ = ~0u;
};

// Calls visit(number, piece, next piece) for those of this block's share that have records.
template <class Visit>
CUHASH_FN void for_each_piece(const Partition& partition, Visit visit) {
  const u32 pieces = partition.header->pieces, step = blocks_in_grid();
  const auto numbered = [&](u32 number) {
    return number < pieces ? partition.pieces[number] : Piece{};
  };
  Piece next = numbered(block_in_grid()), later = numbered(block_in_grid() + step);
  for (u32 number = block_in_grid(); number < pieces; number += step) {
    const Piece piece = next;
    next = later;
    later = numbered(number + 2 * step);
    if (next.first_run && thread_in_block() < warp_size) {
      prefetch(partition.by_piece.groups + next.begin / 32 + 4 * lane());
      if (lane() < 8) prefetch(partition.by_piece.shifts + next.first_run + 8 * lane());
    }
    if (piece.begin < piece.end) visit(number, piece, next);
  }
}

}  // namespace cuhash
