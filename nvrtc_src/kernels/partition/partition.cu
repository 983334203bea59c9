// The kernels of a partition that depend on the key type. routes.cu has the others.
#include <kernels/common/entry.cuh>
#include <kernels/partition/first_rows.cuh>
#include <kernels/partition/key_hashes.cuh>
#include <kernels/partition/piece_table.cuh>
#include <kernels/partition/stretches.cuh>
#include <kernels/unique/results.cuh>

using namespace cuhash;
using Round = PieceReader::Round;

// It may come before split_rows.
CUHASH_ENTRY(merge_stretches, (stretch_threads), Partition partition, const Key* keys,
             const u8* where, u64 depth) {
  merge_stretches_of_rows(partition, {keys, partition.seed}, where, depth);
}

CUHASH_ENTRY(split_rows, (tile_threads, tile_blocks), Partition partition, const Key* keys,
             const u8* where) {
  split_tiles_of_rows(partition, KeyHashes{keys, partition.seed}, where);
}

CUHASH_ENTRY(split_bins, (tile_threads, tile_blocks), Partition partition) {
  split_tiles_of_bins(partition);
}

// Counts the keys, and writes those that have room, in any order.
CUHASH_ENTRY(list_keys, (piece_threads, piece_blocks), Partition partition, Distinct distinct,
             i64* counts) {
  const u32 columns = partition.has_counts;
  PieceReader reader(partition, false);
  for_each_piece(partition, [&](u32, const Piece& piece, const Piece& next) {
    const PieceTable table(partition, piece.end - piece.begin);
    const SlotList list(table, columns);
    const auto fill = [&](Part part) {
      reader.read(piece, part, next, [&](const Round& round) {
        u32 taken[RoundShare::size];
        RoundShare::for_all([&](u32 n) { taken[n] = no_slot; });
        table.claim(round.records, !reader.is_split(), [&](u32 n, u32 slot, bool is_new) {
          if (columns) add_count(table.column(0) + slot, round.records[n]);
          if (is_new) taken[n] = slot;
        });
        list.add(taken);
        return table.has_room();
      });
    };
    table.for_each_part(columns, fill, [&](Part) {
      list.number(partition, distinct.capacity, [&](u32 id, u32 slot) {
        store_key_of(table.hash_in(slot, piece.bin), partition.seed, distinct.keys, id);
        if (counts) counts[id] = table.column(0)[slot];
      });
    });
  });
}

// Follows list_keys.
CUHASH_ENTRY(end_list, (256), Partition partition, Distinct distinct, i64* counts) {
  const u32 length = partition.header->keys;
  if (warp_in_grid() == 0 && lane() == 0 && distinct.length) tell_host(distinct.length, length);
  distinct.pad_from(length, [&](u64 id) {
    if (counts) counts[id] = 0;
  });
}

// Notes each key's first row in `firsts`, and answers each record with it, if there are
// answers.
CUHASH_ENTRY(elect_rows, (piece_threads, piece_blocks), Partition partition, FirstRows firsts) {
  PieceReader reader(partition, true);
  for_each_piece(partition, [&](u32, const Piece& piece, const Piece& next) {
    const PieceTable table(partition, piece.end - piece.begin);
    // It holds complements, so that it can start as zeros.
    u32* const earliest = table.column(0);
    const auto fill = [&](Part part) {
      const Piece after = partition.row_places ? Piece(piece) : Piece(next);
      reader.read(piece, part, after, [&](const Round& round) {
        table.claim(round.records, !reader.is_split(), [&](u32 n, u32 slot, bool) {
          atomics::max(earliest + slot, ~reader.row(round, n));
          if (partition.has_counts) add_count(table.column(1) + slot, round.records[n]);
        });
        return table.has_room();
      });
    };
    table.for_each_part(1 + partition.has_counts, fill, [&](Part part) {
      for (u32 slot = thread_in_block(); slot < table.slots(); slot += threads_per_block()) {
        if (!earliest[slot]) continue;
        if (partition.has_counts) {
          firsts.note(~earliest[slot], table.column(1)[slot]);
        } else {
          firsts.mark(~earliest[slot]);
        }
      }
      if (!partition.row_places) return;
      reader.read(piece, part, next, [&](const Round& round) {
        table.find(round.records, [&](u32 n, u32 slot) {
          reader.answers()[round.positions[n]] = ~earliest[slot];
        });
        return true;
      });
    });
  });
}

// Answers each asked record with its key's first row among the known ones, or with 0 if those have
// no rows, or else with `no_row`. With `inverts` it is the other way round.
CUHASH_ENTRY(match_keys, (piece_threads, piece_blocks), Partition known, Partition asked,
             u64 inverts) {
  PieceReader of_known(known, known.has_rows), of_asked(asked, false);
  for_each_piece(asked, [&](u32 number, const Piece& piece, const Piece& next) {
    const Piece theirs = known.pieces[number];
    const PieceTable table(known, theirs.end - theirs.begin);
    u32* const earliest = table.column(0);
    const auto fill = [&](Part part) {
      of_known.read(theirs, part, Piece{}, [&](const Round& round) {
        table.claim(round.records, !of_known.is_split(), [&](u32 n, u32 slot, bool) {
          if (known.has_rows) atomics::max(earliest + slot, ~of_known.row(round, n));
        });
        return table.has_room();
      });
    };
    table.for_each_part(known.has_rows, fill, [&](Part part) {
      of_asked.read(piece, part, next, [&](const Round& round) {
        table.find(round.records, [&](u32 n, u32 slot) {
          of_asked.answers()[round.positions[n]] = (slot == no_slot) != bool(inverts) ? no_row
                                                   : known.has_rows ? ~earliest[slot]
                                                                    : 0;
        });
        return true;
      });
    });
  });
}

// Follows rank_rows, and writes whichever results are given.
CUHASH_ENTRY(write_first_rows, (256), FirstRows firsts, const Key* keys, u64 count,
             Distinct distinct, i64* indices, i64* counts) {
  constexpr u32 share = 4;
  for_each_group<share>(count, [&](u64 first) {
    u32 ids[share], rows[share];
    Key own[share];
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n)
      ids[n] = firsts.id_within(first + n * warp_size, count, distinct.capacity);
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      own[n] = ids[n] != no_row ? (keys + first)[n * warp_size] : Key{};
      rows[n] = ids[n] != no_row && counts ? firsts.nibble_of(u32(first) + n * warp_size) : 0;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < share; ++n) {
      if (ids[n] == no_row) continue;
      distinct.store(ids[n], own[n]);
      if (indices) indices[ids[n]] = first + n * warp_size;
      if (rows[n] == FirstRows::full_nibble) rows[n] = (firsts.bytes + first)[n * warp_size];
      if (counts && rows[n] != FirstRows::full_byte) counts[ids[n]] = rows[n];
    }
  });
  for_each_index(counts ? firsts.header->frequent : 0, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const FirstRows::Frequent key = firsts.frequent[index];
    const u32 id = firsts.ranks[key.row / 32].id_of(key.row);
    if (id < distinct.capacity) counts[id] = key.rows;
  });
  distinct.pad_from(firsts.header->length, [&](u64 id) {
    if (indices) indices[id] = -1;
    if (counts) counts[id] = 0;
  });
}
