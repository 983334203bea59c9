// group_reduce by a partition, built for one key type. The values follow their keys' records, and
// are reduced wherever those were merged. cuhash/_ops/partition/_reducing.py launches it.
#include <kernels/common/entry.cuh>
#include <kernels/group/shared_cells.cuh>
#include <kernels/partition/first_rows.cuh>
#include <kernels/partition/key_hashes.cuh>
#include <kernels/partition/piece_table.cuh>
#include <kernels/unique/results.cuh>

using namespace cuhash;

// A cell for each record, as ordered by bin and by piece. Those that the pieces are not read from
// then have a result at the first row of each key that repeats.
struct Carried {
  u64 *by_bin, *by_piece;

  CUHASH_FN u64* of_pieces(bool is_split) const { return is_split ? by_piece : by_bin; }
  CUHASH_FN u64* by_row(bool is_split) const { return of_pieces(!is_split); }
};

namespace {

// Does to the cells of the records that a tile was `given` what the tile did to those.
CUHASH_FN void carry(const Reducer& reducer, u32 tile_bits, u64 (&own)[TileShare::size],
                     TileShare given, TileShare kept, bool has_merged, const u16* stored_places,
                     u64* carried) {
  const SharedCells shared{reducer, reinterpret_cast<u64*>(shared_words()), 1u << tile_bits};
  u32 places[TileShare::size];
  TileShare::for_all([&](u32 n) { places[n] = no_place; });
  given.for_each([&](u32 n) { places[n] = TileShare::of(stored_places, n); });
  sync_block();
  if (!has_merged) {
    TileShare::for_all([&](u32 n) {
      if (places[n] != no_place) shared.cells[places[n]] = own[n];
    });
    sync_block();
    return kept.for_each(
        [&](u32 n) { TileShare::of(carried, n) = TileShare::of(shared.cells, n); });
  }
  fill_shared(shared.cells, 2 * kept.length + 2, 0);
  if (reducer.has_remainders()) fill_shared(shared.cells + shared.count, 2 * kept.length + 2, 0);
  sync_block();
  TileShare::for_all([&](u32 n) { shared.reduce(places[n], own[n], places[n] != no_place); });
  sync_block();
  for (u32 n = thread_in_block(); n < kept.length; n += threads_per_block())
    carried[n] = shared.total(n);
}

}  // namespace

// Follows split_rows.
CUHASH_ENTRY(carry_to_bins, (tile_threads, tile_blocks), Partition partition, Reducer reducer,
             Carried carried) {
  for (u32 tile = block_in_grid(); tile < partition.row_tiles(); tile += blocks_in_grid()) {
    const u32 first = tile << partition.tile_bits;
    const TileShare given{partition.rows_in(tile)}, kept{partition.merged_lengths[tile]};
    u64 own[TileShare::size];
    TileShare::for_all([&](u32 n) {
      own[n] = reducer.load(first + smaller(TileShare::offset(n), given.length - 1));
    });
    TileShare::for_all([&](u32 n) { own[n] = pinned(reducer.to_cell(own[n])); });
    // Two rows never become two records.
    carry(reducer, partition.tile_bits, own, given, kept, kept.length < given.length,
          partition.row_places + first, carried.by_bin + first);
  }
}

// Follows split_bins.
CUHASH_ENTRY(carry_to_pieces, (tile_threads, tile_blocks), Partition partition, Reducer reducer,
             Carried carried) {
  const u32 tiles = partition.header->tiles;
  for (u32 number = block_in_grid(); number < tiles; number += blocks_in_grid()) {
    const Tile tile = partition.tiles[number];
    u64 own[TileShare::size];
    partition.by_bin.for_each_position(
        tile.begin, {tile.length}, [&](u32 n, u32 position) { own[n] = carried.by_bin[position]; });
    carry(reducer, partition.tile_bits, own, {tile.length}, {tile.merged_length}, tile.has_merged,
          partition.bin_places + tile.begin, carried.by_piece + tile.begin);
  }
}

// In place of list_keys, or if the partition has rows, of elect_rows. It then needs counts too.
CUHASH_ENTRY(reduce_pieces, (piece_threads, piece_blocks), Partition partition, Reducer reducer,
             Carried carried, FirstRows firsts, Distinct distinct, void* reduced) {
  PieceReader reader(partition, partition.has_rows);
  const u64* const source = carried.of_pieces(reader.is_split());
  if (partition.has_rows && block_in_grid() == 0 && thread_in_block() == 0)
    firsts.header->is_split = reader.is_split();
  for_each_piece(partition, [&](u32, const Piece& piece, const Piece& next) {
    const PieceTable table(partition, piece.end - piece.begin);
    const SharedCells shared{reducer, reinterpret_cast<u64*>(table.column(0)), table.slots()};
    u32* const tallies = table.column(shared.words_per_cell());
    // The last column has the complements of the first rows, or else the list.
    const u32 last = shared.words_per_cell() + partition.has_counts;
    const SlotList list(table, last);
    const auto fill = [&](Part part) {
      reader.read(piece, part, next, [&](const PieceReader::Round& round) {
        u32 slots[RoundShare::size], taken[RoundShare::size];
        RoundShare::for_all([&](u32 n) {
          prefetch(source + round.positions[n]);
          slots[n] = taken[n] = no_slot;
        });
        table.claim(round.records, !reader.is_split(), [&](u32 n, u32 slot, bool is_new) {
          slots[n] = slot;
          if (is_new) taken[n] = slot;
          if (partition.has_counts) add_count(tallies + slot, round.records[n]);
          if (partition.has_rows) atomics::max(table.column(last) + slot, ~reader.row(round, n));
        });
        // There are no registers to load them any sooner.
        u64 values[RoundShare::size];
        RoundShare::for_all(
            [&](u32 n) { values[n] = load_once(source + pinned(round.positions[n])); });
        if (!partition.has_rows) list.add(taken);
        RoundShare::for_all(
            [&](u32 n) { shared.reduce(slots[n], values[n], slots[n] != no_slot); });
        return table.has_room();
      });
    };
    table.for_each_part(last + partition.has_rows, fill, [&](Part) {
      const auto result_in = [&](u32 slot) {
        return reducer.finished(shared.total(slot), reducer.is_mean ? tallies[slot] : 0);
      };
      if (!partition.has_rows) {
        return list.number(partition, distinct.capacity, [&](u32 id, u32 slot) {
          store_key_of(table.hash_in(slot, piece.bin), partition.seed, distinct.keys, id);
          Cells{reduced, reducer.result.width()}.set(id, result_in(slot));
        });
      }
      const Cells by_row{carried.by_row(reader.is_split()), reducer.result.width()};
      for (u32 slot = thread_in_block(); slot < table.slots(); slot += threads_per_block()) {
        const u32 row = ~table.column(last)[slot];
        if (row != no_row) firsts.note(row, smaller(tallies[slot], 2u));
        if (row != no_row && tallies[slot] > 1) by_row.set(row, result_in(slot));
        sync_warp();
      }
    });
  });
}

// Follows rank_rows. A key that has one row takes its result from that.
CUHASH_ENTRY(write_first_results, (256), FirstRows firsts, Reducer reducer, Carried carried,
             u64 count, u64 capacity, void* reduced) {
  constexpr u32 share = 4;
  const Cells by_row{carried.by_row(firsts.header->is_split), reducer.result.width()};
  for_each_group<share>(count, [&](u64 first) {
    u32 ids[share];
    u64 loaded[share];
    bool repeats[share];
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      const u32 row = u32(first) + n * warp_size;
      ids[n] = firsts.id_within(row, count, capacity);
      repeats[n] = ids[n] != no_row && firsts.nibble_of(row) > 1;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      const u32 row = u32(first) + n * warp_size;
      loaded[n] = ids[n] == no_row ? 0 : repeats[n] ? by_row.get(row) : reducer.load(row);
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      if (ids[n] == no_row) continue;
      Cells{reduced, by_row.width}.set(
          ids[n], repeats[n] ? loaded[n] : reducer.finished(reducer.to_cell(loaded[n]), 1));
    }
  });
}
