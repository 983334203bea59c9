// A BloomFilter's kernels, built for one key type, or with CUHASH_IS_HASHED for the hashes of
// strings. cuhash/_ops/_filter.py launches them.
//
// A filter much larger than the cache is visited a bin at a time. Each tile of the batch is ordered
// by bin where it lies, so no bin has a capacity that skew could pass.
#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/row_mask.cuh>
#include <kernels/common/shares.cuh>
#include <kernels/filter/teams.cuh>

using namespace cuhash;

namespace {

#if defined(CUHASH_IS_HASHED)
CUHASH_FN u64 hash_of(u64 hash) { return hash; }
// A null hashes to the seed. Parquet has no bits for it, so it has a word after the last block.
CUHASH_FN bool is_apart(u64 hash, bool) { return hash == 0; }
CUHASH_FN bool visit_apart(SplitBlocks filter, u64, bool adds) {
  u32* const has_null = filter.words + filter.blocks * filter.block_words;
  if (adds && !atomics::load(has_null)) atomics::store(has_null, 1u);
  return adds || *has_null;
}
#else
CUHASH_FN u64 hash_of(const Key& key) { return SplitBlocks::hash_of(key); }
// Such a key is not a matter of one block.
CUHASH_FN bool is_apart(const Key& key, bool adds) {
  return !adds && SplitBlocks::has_other_forms(key);
}
CUHASH_FN bool visit_apart(SplitBlocks filter, const Key& key, bool) {
  return filter.contains(key);
}
#endif

// What one row asks of the filter. With no hash to be visited, it has its answer.
struct Request {
  u64 hash;
  bool is_hashed, is_found;
};

// `key` is any key if the row is not chosen.
CUHASH_FN Request request_of(SplitBlocks filter, const Key& key, bool is_chosen, bool adds) {
  const bool is_hashed = is_chosen && !is_apart(key, adds);
  return {hash_of(key), is_hashed, is_chosen && !is_hashed && visit_apart(filter, key, adds)};
}

constexpr u32 tile_threads = 512, tile_rows = 4096, most_bins = 256, visit_threads = 256;
using Tile = Share<tile_threads, tile_rows>;

// In place of a record's place, for a row that has none.
constexpr u16 is_absent = 0xfffe, is_present = 0xffff;

}  // namespace

struct Tiles {
  u64* records;  // the hashes
  u16* starts;   // for each tile: where each bin starts in it, and where the last ends
  // These two are for lookups: each row's record in its tile, and each record's answer.
  u16* places;
  u8* answers;
  u64 count, bins;

  CUHASH_FN u64 tiles() const { return (count + tile_rows - 1) / tile_rows; }
};

CUHASH_ENTRY(filter_add, (256), SplitBlocks filter, const Key* keys, u64 count, const u8* where) {
  const Adder adder(filter);
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && (!where || where[row]);
    const Request asked =
        request_of(filter, Passed<Key>(keys[in_range ? row : 0]), is_chosen, true);
    adder.add(asked.hash, asked.is_hashed);
  });
}

// With `inverts`, it marks the chosen rows whose key is absent.
CUHASH_ENTRY(filter_find, (256), SplitBlocks filter, const Key* keys, u64 count, const u8* where,
             u64 inverts, u8* found) {
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_chosen = in_range && (!where || where[row]);
    const Request asked =
        request_of(filter, Passed<Key>(keys[in_range ? row : 0]), is_chosen, false);
    const bool is_found = has_by_pairs(filter, asked.hash, asked.is_hashed) || asked.is_found;
    if (in_range) found[row] = is_chosen && is_found != bool(inverts);
  });
}

// Needs shared memory for a tile of records, and a word for each bin and each lane.
CUHASH_ENTRY(filter_order, (tile_threads, resident_threads / 1024 + 1), SplitBlocks filter,
             const Key* keys, const u8* where, Tiles tiles) {
  u64* const staged = reinterpret_cast<u64*>(shared_words());
  u32* const starts = reinterpret_cast<u32*>(staged + tile_rows);
  const u32 bins = u32(tiles.bins);
  const auto bin_of = [&](u64 hash) { return u32((hash >> 32) * bins >> 32); };
  for (u64 number = block_in_grid(); number < tiles.tiles(); number += blocks_in_grid()) {
    const u64 first = number * tile_rows;
    const Tile tile{u32(smaller<u64>(tiles.count - first, tile_rows))};
    for (u32 bin = thread_in_block(); bin < bins; bin += Tile::threads) starts[bin] = 0;
    u64 hashes[Tile::size];
    u32 places[Tile::size];
    tile.for_each([&](u32 n) {
      const bool is_chosen = !where || Tile::of(where + first, n);
      const Request asked =
          request_of(filter, Passed<Key>(Tile::of(keys + first, n)), is_chosen, !tiles.places);
      hashes[n] = asked.hash;
      places[n] = asked.is_hashed ? 0 : asked.is_found ? is_present : is_absent;
    });
    sync_block();
    tile.for_each([&](u32 n) {
      if (places[n] == 0) places[n] = atomics::fetch_add(starts + bin_of(hashes[n]), 1u);
    });
    sync_block();
    u32 total = 0;
    for (u32 bin = thread_in_block(); bin - thread_in_block() <= bins; bin += Tile::threads) {
      const u32 start = sum_before_thread(bin < bins ? starts[bin] : 0, total, starts + most_bins);
      if (bin < bins) starts[bin] = start;
      if (bin <= bins) tiles.starts[number * (bins + 1) + bin] = u16(start);
    }
    sync_block();
    tile.for_each([&](u32 n) {
      if (places[n] < is_absent) staged[places[n] += starts[bin_of(hashes[n])]] = hashes[n];
      if (tiles.places) Tile::of(tiles.places + first, n) = u16(places[n]);
    });
    sync_block();
    Tile{total}.for_each([&](u32 n) { Tile::of(tiles.records + first, n) = Tile::of(staged, n); });
  }
}

// Adds the records, or if there are places answers them. A warp takes one bin of one tile, and the
// blocks, which start in order, go through a bin before the next.
CUHASH_ENTRY(filter_visit, (visit_threads), SplitBlocks filter, Tiles tiles) {
  constexpr u32 warps = block_threads<visit_threads> / warp_size, group = on_gpu ? 2 : 1;
  const Adder adder(filter);
  const u32 shares = u32((tiles.tiles() + warps - 1) / warps);
  for (u32 item = block_in_grid(); item < shares * tiles.bins; item += blocks_in_grid()) {
    const u64 number = u64(item % shares) * warps + thread_in_block() / warp_size;
    if (number >= tiles.tiles()) continue;
    const u16* const bounds = tiles.starts + number * (tiles.bins + 1) + item / shares;
    const u32 end = bounds[1];
    for (u32 place = bounds[0] + lane(); place - lane() < end; place += group * warp_size) {
      const u64 record = number * tile_rows + place;
      u64 hashes[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        hashes[n] =
            place + n * warp_size < end ? load_once(tiles.records + record + n * warp_size) : 0;
      }
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const bool is_record = place + n * warp_size < end;
        if (!tiles.places) {
          adder.add(hashes[n], is_record);
        } else if (const bool is_found = has_by_pairs(filter, hashes[n], is_record); is_record) {
          tiles.answers[record + n * warp_size] = is_found;
        }
      }
    }
  }
}

// Brings the answers back into the batch's order, as filter_find gives them.
CUHASH_ENTRY(filter_answer, (256), Tiles tiles, const u8* where, u64 inverts, u8* found) {
  constexpr u32 group = 8;
  for_each_group<group>(tiles.count, [&](u64 first) {
    u32 places[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n)
      places[n] = tiles.places[smaller(first + n * warp_size, tiles.count - 1)];
    bool are_found[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      are_found[n] = places[n] < is_absent
                         ? tiles.answers[first / tile_rows * tile_rows + places[n]]
                         : places[n] == is_present;
    }
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u64 row = first + n * warp_size;
      if (row < tiles.count)
        found[row] = inverts ? !are_found[n] && (!where || where[row]) : are_found[n];
    }
  });
}

CUHASH_ENTRY(filter_flag_rows, (256), RowMask rows, u64 count, u8* flags) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) flags[row] = rows.has(row);
  });
}

CUHASH_ENTRY(filter_merge, (256), u32* words, const u32* others, u64 count) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (in_range) words[index] |= others[index];
  });
}

CUHASH_ENTRY(filter_count_bits, (256), SplitBlocks filter, u64* total) {
  u64 bits = 0;
  for_each_index(filter.blocks * filter.block_words, [&](u64 index, bool in_range) {
    if (in_range) bits += count_bits(filter.words[index]);
  });
  bits = warp_reduce<Op::add>(bits);
  if (lane() == 0 && bits > 0) atomics::add(total, bits);
}
