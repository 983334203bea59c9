// One pass of a stable radix sort, by one byte of each word. It reads and writes each word once.
#pragma once

#if defined(__CUDACC__)
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <kernels/common/shares.cuh>
#include <kernels/sort/progress.cuh>
#include <kernels/sort/words.cuh>

namespace cuhash {

constexpr u32 sort_threads = 512, sort_blocks = 2, sort_share = sizeof(SortWord) == 4 ? 16 : 10;

// cuhash/_ops/_sort.py has the same numbers.
constexpr u32 sort_shared_bytes = 45 << 10, shortest_sort_tile = 2048;

// The words, or with `is_raw` the keys that they are made from, and each one's payload, which is
// by default its position.
struct Unsorted {
  const SortWord* words;
  const u32* payloads;
  bool is_raw;
  WordCode code;

  // Takes what was loaded, so that no load has to be waited for before the next is issued.
  template <u32 count>
  CUHASH_FN void convert(SortWord (&loaded)[count]) const {
    if (!is_raw) return;
    CUHASH_UNROLL
    for (u32 n = 0; n < count; ++n) loaded[n] = code.word_of(loaded[n]);
  }
};

// It starts as zeros, and a survey of the words fills in the counts.
struct PassHeader {
  u32 counts[digits];
  u32 taken_tiles;
};

// As CUB names it.
struct DigitOfByte {
  u32 byte;

  CUHASH_FN u32 Digit(SortWord word) const { return u32(word >> 8 * byte) % digits; }
};

// Whole blocks call run().
template <bool has_payloads>
struct RadixPass {
  static constexpr u32 share =
      has_payloads ? sort_share * sizeof(SortWord) / (sizeof(SortWord) + 4) : sort_share;
  static constexpr u32 longest = share * sort_threads;
  static_assert(shortest_sort_tile <= longest && longest + 1 < Progress::settled);
  using Tile = Share<sort_threads, longest>;

  PassHeader* header;
  // The first has been reset, and the second is reset for the next pass.
  Progress progress, next_progress;
  u32 length;
  DigitOfByte chosen;

  static CUHASH_FN u32 tiles_of(u32 length) { return (length + longest - 1) / longest; }

  static CUHASH_FN Tile tile_at(u32 number, u32 length) {
    return {smaller(length - number * longest, u32(longest))};
  }

  CUHASH_FN u32 take_tile() const { return atomics::fetch_add(&header->taken_tiles, 1u); }

  CUHASH_FN void run(Unsorted given, SortWord* words, u32* payloads) const;
};

#if defined(__CUDACC__)

// Consecutive keys get ranks a power of two apart, which would all lie in one bank of shared
// memory.
constexpr CUHASH_FN u32 spread(u32 rank) { return rank + rank / warp_size; }

// A tile is ordered in shared memory, so that it is written in runs.
template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::run(Unsorted given, SortWord* words, u32* payloads) const {
  using Ranking =
      cub::BlockRadixRankMatchEarlyCounts<sort_threads, 8, false, cub::BLOCK_SCAN_WARP_SCANS,
                                          cub::WARP_MATCH_ANY>;
  using Scan = cub::BlockScan<u32, sort_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  struct Staged {
    SortWord words[spread(longest)];
    u32 payloads[has_payloads ? spread(longest) : 1];
  };
  struct Shared {
    u32 next_tile, shifts[digits];
    union {
      typename Scan::TempStorage scan;
      typename Ranking::TempStorage ranking;
      Staged staged;
    };
  };
  static_assert(sizeof(Shared) <= sort_shared_bytes);
  Shared& shared = *reinterpret_cast<Shared*>(shared_words());
  const u32 digit = thread_in_block(), tiles = tiles_of(length);
  const bool takes_tiles = thread_in_block() == sort_threads - 1;

  SortWord held[share];
  u32 carried[share];
  // The ranking is stable if each warp has consecutive words.
  const auto own_first = [] {
    return pinned(thread_in_block()) / warp_size * warp_size * share + lane();
  };
  const auto load = [&](u32 number) {
    const u32 first = number * longest + own_first();
    const i32 left = number < tiles ? tile_at(number, length).length - own_first() : 0;
    const auto load_from = [&](auto* source, auto& target) {
      Tile::for_all([&](u32 n) {
        target[n] = i32(n * warp_size) < left ? (source + first)[n * warp_size] : 0;
      });
    };
    load_from(given.words, held);
    if (has_payloads && given.payloads) load_from(given.payloads, carried);
    if (has_payloads && !given.payloads)
      Tile::for_all([&](u32 n) { carried[n] = first + n * warp_size; });
  };

  if (takes_tiles) shared.next_tile = take_tile();
  sync_block();
  u32 number = shared.next_tile;
  if (number == 0) {
    u32 start;
    Scan(shared.scan).ExclusiveSum(digit < digits ? header->counts[digit] : 0, start);
    if (digit < digits) progress.tell_start(digit, start);
  }
  load(number);
  while (number < tiles) {
    const Tile tile = tile_at(number, length);
    given.convert(held);
    if (tile.length < longest) {
      // These come last, and are not written.
      const u32 first = own_first();
      Tile::for_all([&](u32 n) { held[n] |= -SortWord(first + n * warp_size >= tile.length); });
    }
    int ranks[share], start[1];
    u32 count;
    sync_block();
    Ranking(shared.ranking).RankKeys(held, ranks, chosen, start, [&](int (&counts)[1]) {
      count = counts[0];
      if (digit < digits) progress.tell_count(number, digit, count);
    });
    sync_block();
    Tile::for_all([&](u32 n) {
      shared.staged.words[spread(ranks[n])] = held[n];
      if (has_payloads) shared.staged.payloads[spread(ranks[n])] = carried[n];
    });
    if (digit < digits) {
      shared.shifts[digit] = progress.settle(number, digit, count) - start[0];
      next_progress.reset(number, digit);
    }
    if (takes_tiles) shared.next_tile = take_tile();
    sync_block();
    number = shared.next_tile;
    // Its loads are in flight while this tile is written.
    load(number);
    const u32 thread = pinned(thread_in_block());
    tile.for_each([&](u32 n) {
      const u32 staged = spread(thread) + n * spread(sort_threads);
      const SortWord word = shared.staged.words[staged];
      const u32 position = shared.shifts[chosen.Digit(word)] + thread + n * sort_threads;
      words[position] = word;
      if (has_payloads) payloads[position] = shared.staged.payloads[staged];
    });
  }
}

#else

template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::run(Unsorted given, SortWord* words, u32* payloads) const {
  for (u32 number = take_tile(); number < tiles_of(length); number = take_tile()) {
    const Tile tile = tile_at(number, length);
    const u32 first = number * longest;
    SortWord held[longest] = {};
    u32 counts[digits] = {}, places[digits];
    tile.for_each([&](u32 n) { held[n] = given.words[first + n]; });
    given.convert(held);
    tile.for_each([&](u32 n) { ++counts[chosen.Digit(held[n])]; });
    for (u32 digit = 0, start = 0; digit < digits; start += header->counts[digit++]) {
      if (number == 0) progress.tell_start(digit, start);
      progress.tell_count(number, digit, counts[digit]);
    }
    for (u32 digit = 0; digit < digits; ++digit) {
      places[digit] = progress.settle(number, digit, counts[digit]);
      next_progress.reset(number, digit);
    }
    tile.for_each([&](u32 n) {
      const u32 position = places[chosen.Digit(held[n])]++;
      words[position] = held[n];
      if (has_payloads) payloads[position] = given.payloads ? given.payloads[first + n] : first + n;
    });
  }
}

#endif

}  // namespace cuhash
