// Builds the index of one bin's runs, and decides how the bin is cut. A block takes a bin.
#pragma once

#include <kernels/partition/partition.cuh>

namespace cuhash {

constexpr u32 index_threads = 1024;

// Sums over a block, through a word of shared memory for each warp. Whole blocks call it.
struct BlockSum {
  u32 before_warp, total;

  CUHASH_FN explicit BlockSum(u32 own) {
    u32* const of_warps = shared_words();
    const u32 warp = thread_in_block() / warp_size;
    own = warp_reduce<Op::add>(own);
    sync_block();
    if (lane() == 0) of_warps[warp] = own;
    sync_block();
    const u32 theirs = lane() < threads_per_block() / warp_size ? of_warps[lane()] : 0;
    before_warp = warp_reduce<Op::add>(lane() < warp ? theirs : 0);
    total = warp_reduce<Op::add>(theirs);
  }
};

// Numbers the records of `count` runs from `first_run` on, starting at `begin`, which is a multiple
// of 32. It calls note(n, begin, end, run) with the numbers of the nth, and its place in the index.
template <class Note>
CUHASH_FN void index_runs(const RunIndex& index, const Run* all_runs, u32 first_run, u32 count,
                          u32 begin, Note note) {
  constexpr u32 warps = block_threads<index_threads> / warp_size;
  const Run* const runs = all_runs + first_run;
  const u32 share = (count + warps - 1) / warps;
  const u32 first = smaller(thread_in_block() / warp_size * share, count);
  const u32 end = smaller(first + share, count);
  u32 records = 0, filled = 0;
  for (u32 n = first + lane(); n < end; n += warp_size) {
    records += runs[n].length;
    filled += runs[n].length != 0;
  }
  const BlockSum of_records(records);
  for (u32 n = thread_in_block(); n * 32 < of_records.total; n += threads_per_block()) {
    index.groups[begin / 32 + n] = {};
  }
  u32 number = begin + of_records.before_warp, next_run = first_run + BlockSum(filled).before_warp;
  Run upcoming = first + lane() < end ? runs[first + lane()] : Run{};
  for (u32 n = first + lane(); n - lane() < end; n += warp_size) {
    const Run run = upcoming;
    upcoming = n + warp_size < end ? runs[n + warp_size] : Run{};
    const u32 through = sum_through_lane(run.length), from = number + through - run.length;
    const u32 own_run = next_run + lower_lanes_where(run.length != 0);
    number += from_lane(through, warp_size - 1);
    next_run += lanes_where(run.length != 0);
    if (n < end) note(n, from, from + run.length, own_run);
    if (run.length == 0) continue;
    index.shifts[own_run] = run.start - from;
    if (from % 32) atomics::or_(&index.groups[from / 32].beginnings, 1u << from % 32);
    for (u32 group = (from + 31) / 32; group * 32 < from + run.length; ++group) {
      index.groups[group].run = own_run;
    }
  }
}

CUHASH_FN u32 sampled_bits(const Partition& partition) {
  u32 bits = 0;
  for (u32 n = thread_in_block(); n < sample_bits / 32; n += threads_per_block()) {
    bits += count_bits(partition.header->sample[n]);
  }
  return BlockSum(bits).total;
}

CUHASH_FN bool wants_split(const Partition& partition, u32 sampled) {
  u32 long_bins = 0;
  for (u32 bin = thread_in_block(); bin < partition.bin_count(); bin += threads_per_block()) {
    long_bins += partition.header->bin_lengths[bin] > partition.longest_whole_bin;
  }
  return BlockSum(long_bins).total > 0 || sampled > partition.few_sampled;
}

// Where a bin lies. It has enough pieces for its own records and for the partner's.
CUHASH_FN Bin lay_out_bin(const Partition& partition, const Partition& partner, bool splits,
                          u32 number, u32& first_tile) {
  const auto sized = [&](u32 bin) {
    const u32 length = partition.header->bin_lengths[bin];
    if (!splits) return Bin{0, length, 1, 0};
    const u32 longer = larger(length, partner.header->bin_lengths[bin]);
    const u32 pieces =
        smaller(longer / u32(partition.piece_length) + 1, u32(partition.most_pieces));
    return Bin{0, length, pieces, partition.tiles_of(length)};
  };
  u32 numbers = 0, tiles = 0, runs = 0, pieces = 0;
  for (u32 earlier = thread_in_block(); earlier < number; earlier += threads_per_block()) {
    const Bin bin = sized(earlier);
    numbers += (bin.length + 31) / 32 * 32;
    tiles += bin.tiles;
    runs += bin.tiles * bin.pieces;
    pieces += bin.pieces;
  }
  Bin bin = sized(number);
  bin.begin = BlockSum(numbers).total;
  bin.first_run = BlockSum(runs).total;
  bin.first_piece = BlockSum(pieces).total;
  first_tile = BlockSum(tiles).total;
  return bin;
}

// Neighbouring bins' runs share sectors of memory. So where answers will be written to them, the
// bins' nth tiles are numbered in a row, as far as every bin has one, and the cache joins the
// writes. `first_tile` is the number of tiles in the bins before this.
CUHASH_FN void cut_into_tiles(const Partition& partition, const Bin& bin, u32 number,
                              u32 first_tile) {
  const u32 bins = partition.bin_count();
  u32 shortest = ~0u;
  for (u32 n = lane(); n < bins; n += warp_size) {
    shortest = smaller(shortest, partition.header->bin_lengths[n]);
  }
  shortest = warp_reduce<Op::min>(shortest);
  const u32 common = partition.bin_places ? partition.tiles_of(shortest) : 0;
  for (u32 n = thread_in_block(); n < bin.tiles; n += threads_per_block()) {
    const u32 tile = n < common ? n * bins + number : first_tile + n + common * (bins - 1 - number);
    const u32 start = n << partition.tile_bits;
    const u32 length = smaller(bin.length - start, 1u << partition.tile_bits);
    partition.tiles[tile] = {bin.begin + start, length, bin.pieces, bin.first_run + n, bin.tiles};
  }
}

}  // namespace cuhash
