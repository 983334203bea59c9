// The kernels of a partition that are the same for every key: its indices, and the way back from
// the records to the rows.
#include <kernels/common/entry.cuh>
#include <kernels/partition/first_rows.cuh>
#include <kernels/partition/indexing.cuh>

using namespace cuhash;

// Follows split_rows. Two batches that are to be matched are each other's `partner`, and get the
// same pieces. A batch on its own is its own. `findings`, if given, gets twice the bits in its
// sample, and one more if the bins are split.
CUHASH_ENTRY(index_bins, (index_threads, resident_threads / index_threads), Partition partition,
             Partition partner, i64* findings) {
  const u32 sampled = sampled_bits(partition);
  const bool splits =
      wants_split(partition, sampled) ||
      (partner.header != partition.header && wants_split(partner, sampled_bits(partner)));
  if (findings && block_in_grid() == 0 && thread_in_block() == 0)
    tell_host(findings, 2 * sampled + splits);
  for (u32 number = block_in_grid(); number < partition.bin_count(); number += blocks_in_grid()) {
    u32 first_tile;
    const Bin bin = lay_out_bin(partition, partner, splits, number, first_tile);
    if (thread_in_block() == 0) {
      partition.bins[number] = bin;
      if (!splits) partition.pieces[number] = {bin.begin, bin.begin + bin.length, number};
    }
    if (thread_in_block() == 0 && number == partition.bin_count() - 1) {
      partition.header->splits_bins = splits;
      partition.header->tiles = first_tile + bin.tiles;
      partition.header->pieces = bin.first_piece + bin.pieces;
    }
    cut_into_tiles(partition, bin, number, first_tile);
    const u32 tiles = partition.row_tiles();
    index_runs(partition.by_bin, partition.runs, number * tiles, tiles, bin.begin,
               [](u32, u32, u32, u32) {});
  }
}

// Follows split_bins.
CUHASH_ENTRY(index_pieces, (index_threads, resident_threads / index_threads), Partition partition) {
  if (!partition.header->splits_bins) return;
  for (u32 number = block_in_grid(); number < partition.bin_count(); number += blocks_in_grid()) {
    const Bin bin = partition.bins[number];
    Piece* const pieces = partition.pieces + bin.first_piece;
    for (u32 n = thread_in_block(); n < bin.pieces; n += threads_per_block()) {
      pieces[n] = {0, 0, number};
    }
    index_runs(partition.by_piece, partition.runs, bin.first_run, bin.tiles * bin.pieces, bin.begin,
               [&](u32 run, u32 begin, u32 end, u32 indexed) {
                 if (run % bin.tiles == 0) {
                   pieces[run / bin.tiles].begin = begin;
                   pieces[run / bin.tiles].first_run = indexed;
                 }
                 if (run % bin.tiles == bin.tiles - 1) pieces[run / bin.tiles].end = end;
               });
  }
}

namespace {

// Turns the answers of a tile's `kept` records into those of the records that it was `given`.
CUHASH_FN void unsort(u32 (&answers)[TileShare::size], TileShare kept, TileShare given,
                      const u16* stored_places) {
  u32* const sorted = shared_words();
  u32 places[TileShare::size];
  TileShare::for_all([&](u32 n) { places[n] = no_place; });
  given.for_each([&](u32 n) { places[n] = TileShare::of(stored_places, n); });
  sync_block();
  kept.for_each([&](u32 n) { TileShare::of(sorted, n) = answers[n]; });
  sync_block();
  TileShare::for_all(
      [&](u32 n) { answers[n] = places[n] == no_place ? no_row : sorted[places[n]]; });
}

}  // namespace

// Undoes split_bins for the answers.
CUHASH_ENTRY(answer_bins, (tile_threads, tile_blocks), Partition partition) {
  const u32 tiles = partition.header->tiles;
  for (u32 number = block_in_grid(); number < tiles; number += blocks_in_grid()) {
    const Tile tile = partition.tiles[number];
    const TileShare given{tile.length}, kept{tile.merged_length};
    u32 own[TileShare::size] = {}, positions[TileShare::size];
    kept.for_each([&](u32 n) { own[n] = TileShare::of(partition.piece_rows + tile.begin, n); });
    partition.by_bin.for_each_position(tile.begin, given,
                                       [&](u32 n, u32 position) { positions[n] = position; });
    unsort(own, kept, given, partition.bin_places + tile.begin);
    given.for_each([&](u32 n) { partition.bin_answers()[positions[n]] = own[n]; });
  }
}

// Undoes split_rows for the answers. They go to `found` as whether they are a row, or else to `ids`
// with -1 for none. With `ranks` each is a first row, and becomes that row's id.
CUHASH_ENTRY(answer_rows, (tile_threads, tile_blocks), Partition partition, u8* found, i64* ids,
             const Rank* ranks) {
  for (u32 tile = block_in_grid(); tile < partition.row_tiles(); tile += blocks_in_grid()) {
    const u32 first = tile << partition.tile_bits;
    const TileShare given{partition.rows_in(tile)}, kept{partition.merged_lengths[tile]};
    u32 own[TileShare::size] = {};
    kept.for_each([&](u32 n) { own[n] = TileShare::of(partition.bin_answers() + first, n); });
    if (ranks) TileShare::for_all([&](u32 n) { own[n] = ranks[own[n] / 32].id_of(own[n]); });
    unsort(own, kept, given, partition.row_places + first);
    if (found) {
      given.for_each([&](u32 n) { TileShare::of(found + first, n) = own[n] != no_row; });
    } else {
      given.for_each(
          [&](u32 n) { TileShare::of(ids + first, n) = own[n] == no_row ? -1 : i64(own[n]); });
    }
  }
}

// Follows elect_rows, and runs twice on one grid: to count each block's first rows, and then to
// rank them. The second time their number goes to `length`, if given.
CUHASH_ENTRY(rank_rows, (index_threads, resident_threads / index_threads), FirstRows firsts,
             u64 count, u64 has_counts, u64 is_second, i64* length) {
  const u32 words = (count + 31) / 32, share = words / warps_in_grid() + 1;
  const u32 first = smaller(warp_in_grid() * share, words), end = smaller(first + share, words);
  u32 own = 0, earlier = 0;
  for (u32 n = first + lane(); n < end; n += warp_size) {
    if (has_counts && !is_second) firsts.settle(n);
    own += count_bits(firsts.marks[n]);
  }
  const BlockSum of_block(own);
  if (!is_second) {
    if (thread_in_block() == 0) firsts.header->of_blocks[block_in_grid()] = of_block.total;
    return;
  }
  for (u32 n = thread_in_block(); n < block_in_grid(); n += threads_per_block()) {
    earlier += firsts.header->of_blocks[n];
  }
  earlier = BlockSum(earlier).total;
  if (thread_in_block() == 0 && block_in_grid() == blocks_in_grid() - 1) {
    firsts.header->length = earlier + of_block.total;
    if (length) tell_host(length, earlier + of_block.total);
  }
  earlier += of_block.before_warp;
  for (u32 n = first + lane(); n - lane() < end; n += warp_size) {
    const u32 marks = n < end ? firsts.marks[n] : 0, through = sum_through_lane(count_bits(marks));
    if (n < end) firsts.ranks[n] = {marks, earlier + through - count_bits(marks)};
    earlier += from_lane(through, warp_size - 1);
  }
}
