// The two passes that order tiles: of rows by bin, and of a bin's records by piece.
#pragma once

#include <cuhash/hash.cuh>
#include <kernels/partition/tiles.cuh>

namespace cuhash {

CUHASH_FN void sample_keys(const Partition& partition, const Record* records, u32 length) {
  for (u32 n = thread_in_block(); n < length; n += threads_per_block()) {
    // Atomics on one word queue up, and this spares a hot key most of its own.
    if (top_word(identity_of(records[n])) > partition.sample_limit) continue;
    if (n > 0 && records[n] == records[n - 1]) continue;
    const u32 bit = scramble(identity_of(records[n])) % sample_bits;
    atomics::or_(partition.header->sample + bit / 32, 1u << bit % 32);
  }
}

CUHASH_FN void store_places(const u32 (&places)[TileShare::size], TileShare share, u16* stored) {
  share.for_each([&](u32 n) { TileShare::of(stored, n) = u16(smaller(places[n], no_place)); });
}

// hashes.load(first row, share, records) gives the hashes of a tile, and hashes.prefetch(first
// row, rows) may start on another.
template <class Hashes>
CUHASH_FN void split_tiles_of_rows(const Partition& partition, Hashes hashes, const u8* where) {
  using BinShare = Share<tile_threads, most_bins>;
  const BinShare bins{partition.bin_count()};
  const u32 tiles = partition.row_tiles();
  TileSorter<false> sorter(partition, bins.length);
  u32 bin_lengths[BinShare::size] = {};
  const bool has_stretches = partition.header->has_stretches;
  for (u32 tile = block_in_grid(); tile < tiles; tile += blocks_in_grid()) {
    if (has_stretches && partition.in_stretches[tile]) continue;
    const u32 first = tile << partition.tile_bits;
    const TileShare given{partition.rows_in(tile)};
    Record words[TileShare::size];
    u32 places[TileShare::size];
    hashes.load(first, given, words);
    TileShare::for_all([&](u32 n) {
      const Record hash = words[n];
      words[n] = pinned(hash << u32(partition.bin_bits) | 1);
      places[n] = pinned(top_word(hash) >> (32 - u32(partition.bin_bits)));
    });
    if (where || given.length < longest_tile) {
      const u32 thread = pinned(thread_in_block());
      TileShare::for_all([&](u32 n) {
        const u32 offset = thread + n * TileShare::threads;
        if (offset >= given.length || (where && !where[first + offset]))
          places[n] = sorter.no_bin();
      });
    }
    // Merging reads more than it writes, so it waits on these loads alone.
    if (const u32 next = tile + blocks_in_grid();
        on_gpu && sorter.expects_repeats() && next < tiles) {
      hashes.prefetch(next << partition.tile_bits, partition.rows_in(next));
    }
    const TileShare kept{sorter.sort(words, places, bins.length, tile)};

    Record* const records = static_cast<Record*>(partition.bin_records) + first;
    kept.for_each([&](u32 n) { TileShare::of(records, n) = TileShare::of(sorter.sorted(), n); });
    bins.for_each([&](u32 n) {
      const Run run = sorter.run_of(BinShare::offset(n));
      partition.run_of(tile, BinShare::offset(n)) = {first + run.start, run.length};
      bin_lengths[n] += run.length;
    });
    sample_keys(partition, sorter.sorted() + sorter.run_of(0).start, sorter.run_of(0).length);
    if (partition.has_rows) {
      const u32 own_first = pinned(thread_in_block());
      const auto row_of = [=](u32 n) { return own_first + n * TileShare::threads; };
      const u32* const rows = sorter.sort_rows(row_of, given.length - 1, kept.length, places);
      kept.for_each([&](u32 n) {
        TileShare::of(partition.bin_rows + first, n) = u16(TileShare::of(rows, n));
      });
    }
    if (!partition.row_places) continue;
    if (thread_in_block() == 0) partition.merged_lengths[tile] = kept.length;
    store_places(places, given, partition.row_places + first);
  }
  bins.for_each([&](u32 n) {
    atomics::add(&BinShare::of(partition.header->bin_lengths, n), bin_lengths[n]);
  });
}

CUHASH_FN void split_tiles_of_bins(const Partition& partition) {
  const u32 tiles = partition.header->tiles;
  if (block_in_grid() >= tiles) return;
  TileSorter<true> sorter(partition, partition.most_pieces);
  for (u32 number = block_in_grid(); number < tiles; number += blocks_in_grid()) {
    const Tile tile = partition.tiles[number];
    const TileShare given{tile.length};
    Record words[TileShare::size];
    u32 places[TileShare::size];
    partition.by_bin.for_each_position(tile.begin, given, [&](u32 n, u32 position) {
      words[n] = static_cast<const Record*>(partition.bin_records)[position];
    });
    // The last warp sends for the next tile's part of the index.
    if (number + blocks_in_grid() < tiles && thread_in_block() >= tile_threads - warp_size) {
      const u32 next = partition.tiles[number + blocks_in_grid()].begin;
      prefetch(partition.by_bin.groups + next / 32 + lane() * 8);
      if (lane() < 12)
        prefetch(partition.by_bin.shifts + partition.by_bin.groups[next / 32].run + lane() * 32);
    }
    TileShare::for_all([&](u32 n) { places[n] = sorter.no_bin(); });
    given.for_each(
        [&](u32 n) { places[n] = pinned(scaled(top_word(identity_of(words[n])), tile.pieces)); });
    const TileShare kept{sorter.sort(words, places, tile.pieces, number)};

    Record* const records = static_cast<Record*>(partition.piece_records) + tile.begin;
    kept.for_each([&](u32 n) { TileShare::of(records, n) = TileShare::of(sorter.sorted(), n); });
    for (u32 piece = thread_in_block(); piece < tile.pieces; piece += threads_per_block()) {
      const Run run = sorter.run_of(piece);
      partition.runs[tile.first_run + piece * tile.run_step] = {tile.begin + run.start, run.length};
    }
    if (partition.has_rows) {
      // Finding them again is cheaper than the registers that would keep them.
      u32 own_rows[TileShare::size];
      partition.by_bin.for_each_position(tile.begin, given, [&](u32 n, u32 position) {
        own_rows[n] = partition.row_at(position);
      });
      const u32* const rows =
          sorter.sort_rows([&](u32 n) { return own_rows[n]; }, no_row, kept.length, places);
      kept.for_each([&](u32 n) {
        TileShare::of(partition.piece_rows + tile.begin, n) = TileShare::of(rows, n);
      });
    }
    if (!partition.bin_places) continue;
    if (thread_in_block() == 0) {
      partition.tiles[number].merged_length = kept.length;
      partition.tiles[number].has_merged = sorter.has_merged();
    }
    store_places(places, given, partition.bin_places + tile.begin);
  }
}

}  // namespace cuhash
