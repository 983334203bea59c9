// A sketch for each of so many groups that most registers stay empty. Only the others ever exist:
// each is a key of a partition, and adds its highest rank to its group's summary.
#include <cuhash/sketch.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/partition/piece_table.cuh>
#include <kernels/partition/split.cuh>
#include <kernels/sketch/estimate.cuh>

using namespace cuhash;

namespace {

// A register's number is its group and then its index, in at most 38 bits. The top 44 bits of its
// hash are a bijection of that. The rank lies below those that choose its piece, and above those
// that choose its slot.
constexpr u32 number_shift = 20, rank_shift = 14, rank_mask = 63;
constexpr u64 mixer = 0xd6e8feb86659fd93;

CUHASH_FN u64 folded(u64 top_bits) { return top_bits ^ top_bits >> 42 << number_shift; }

CUHASH_FN u64 hash_of(u64 number, u32 rank, u64 seed) {
  const u64 mixed = folded(((number ^ seed) << number_shift) * mixer) * mixer;
  return mixed | rank << rank_shift | mixed * mixer >> (64 - rank_shift);
}

CUHASH_FN u64 number_of(u64 hash, u64 seed) {
  constexpr u64 unmixer = inverse_of<u64, mixer>;
  const u64 mixed = hash >> number_shift << number_shift;
  return (folded(mixed * unmixer) * unmixer ^ seed << number_shift) >> number_shift;
}

struct RegisterHashes {
  const Key* keys;
  const u64* groups;
  u32 precision;
  u64 seed;

  CUHASH_FN void load(u32 first, TileShare share, Record (&hashes)[TileShare::size]) const {
    TileShare::for_all([&](u32 n) { hashes[n] = 0; });
    share.for_each([&](u32 n) {
      const Observation seen = Sketch{nullptr, precision}.observe(TileShare::of(keys + first, n));
      hashes[n] =
          hash_of(TileShare::of(groups + first, n) << precision | seen.index, seen.rank, seed);
    });
  }

  CUHASH_FN void prefetch(u32, u32) const {}
};

// A summary is one word, so that it takes one atomic: the registers in use, above their sum.
CUHASH_FN u32 sum_bits(u32 precision) { return 63 - precision; }
CUHASH_FN u32 unit_rank(u32 precision) { return sum_bits(precision) - precision; }

}  // namespace

// In place of split_rows.
CUHASH_ENTRY(split_registers, (tile_threads, tile_blocks), Partition partition, const Key* keys,
             const u64* groups, const u8* where, u64 precision) {
  split_tiles_of_rows(partition, RegisterHashes{keys, groups, u32(precision), partition.seed},
                      where);
}

// The summaries start as zeros.
CUHASH_ENTRY(summarise_registers, (piece_threads, piece_blocks), Partition partition, u64 precision,
             u64* summaries) {
  const u32 shift = partition.bin_bits + rank_shift;
  PieceReader reader(partition, false);
  for_each_piece(partition, [&](u32, const Piece& piece, const Piece& next) {
    const PieceTable table(partition, piece.end - piece.begin);
    u32* const ranks = table.column(0);
    const auto fill = [&](Part part) {
      reader.read(piece, {}, next, [&](const PieceReader::Round& round) {
        Record registers[RoundShare::size];
        RoundShare::for_all([&](u32 n) {
          registers[n] = round.records[n] & ~(u64(rank_mask) << shift);
          if (!part.has(registers[n])) registers[n] = 0;
        });
        table.claim(registers, !reader.is_split(), [&](u32 n, u32 slot, bool) {
          atomics::max(ranks + slot, round.records[n] >> shift & rank_mask);
        });
        return table.has_room();
      });
    };
    table.for_each_part(1, fill, [&](Part) {
      for (u32 slot = thread_in_block(); slot < table.slots(); slot += threads_per_block()) {
        if (!ranks[slot]) continue;
        const u64 number = number_of(table.hash_in(slot, piece.bin), partition.seed);
        atomics::add(summaries + (number >> precision),
                     1ull << sum_bits(precision) | 1ull << unit_rank(precision) >> ranks[slot]);
      }
    });
  });
}

// Replaces each summary by its estimate.
CUHASH_ENTRY(estimate_summaries, (256), u64* summaries, u64 count, u64 precision) {
  for_each_index(count, [&](u64 group, bool in_range) {
    if (!in_range) return;
    const u64 used = summaries[group] >> sum_bits(precision);
    const u64 sum = summaries[group] - (used << sum_bits(precision));
    summaries[group] =
        estimate_from(precision, (1u << precision) - used, sum, unit_rank(precision));
  });
}
