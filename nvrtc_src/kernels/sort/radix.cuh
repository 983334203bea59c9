// One pass of a stable radix sort, by one byte of each word.
//
// Each block counts the digits in one stretch of tiles, which gives every tile its places, so no
// block waits for another within a step. The blocks then write neighbouring tiles, since memory is
// far slower where each has places of its own.
#pragma once

#if defined(__CUDACC__)
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <cuhash/atomics.cuh>
#include <kernels/common/shares.cuh>
#include <kernels/sort/words.cuh>

namespace cuhash {

constexpr u32 sort_threads = 512, sort_blocks = 2, sort_share = sizeof(SortWord) == 4 ? 16 : 10;

// cuhash/_ops/_sort.py has the same numbers, and the shortest tile that those above give.
constexpr u32 digits = 256, sort_shared_bytes = 45 << 10;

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

// Whole blocks call every function.
template <bool has_payloads>
class RadixPass {
 public:
  static constexpr u32 share =
      has_payloads ? sort_share * sizeof(SortWord) / (sizeof(SortWord) + 4) : sort_share;
  static constexpr u32 longest = share * sort_threads;
  using Tile = Share<sort_threads, longest>;

  // `counts` has a word for each digit: twice for each block, and once for each tile.
  CUHASH_FN RadixPass(u32* counts, u32 length, u32 byte)
      : counts_(counts), length_(length), shift_(8 * byte) {}

  // Else a block's stretch is the one tile that it writes.
  CUHASH_FN bool is_interleaved() const { return tiles() > blocks_in_grid(); }

  // Calls see(word) for each, too.
  template <class See>
  CUHASH_FN void count(Unsorted given, See see) const {
    u32* const counted = shared_words();
    const u32 first = block_in_grid() * stretch(), end = smaller(first + stretch(), tiles());
    sync_block();
    fill_shared(counted, digits, 0);
    for (u32 number = first; number < end; ++number) {
      const Tile tile = tile_at(number);
      SortWord words[Tile::size] = {};
      tile.for_each([&](u32 n) { words[n] = Tile::of(given.words + number * longest, n); });
      sync_block();
      for_each_digit([&](u32 digit) { within_stretch(number)[digit] = counted[digit]; });
      sync_block();
      given.convert(words);
      tile.for_each([&](u32 n) {
        atomics::add(counted + Digit(words[n]), 1u);
        see(words[n]);
      });
    }
    sync_block();
    for_each_digit([&](u32 digit) { totals(block_in_grid())[digit] = counted[digit]; });
  }

  // Follows count() in all blocks, and finds where the digits of this one's stretch start.
  CUHASH_FN void place() const;

  // Follows place(): in all blocks if it is interleaved, and else in this one.
  CUHASH_FN void scatter(Unsorted given, SortWord* words, u32* payloads) const;

  // As CUB names it.
  CUHASH_FN u32 Digit(SortWord word) const { return u32(word >> shift_) % digits; }

 private:
  template <class Visit>
  static CUHASH_FN void for_each_digit(Visit visit) {
    for (u32 digit = thread_in_block(); digit < digits; digit += Tile::threads) visit(digit);
  }

  CUHASH_FN u32 tiles() const { return (length_ + longest - 1) / longest; }
  CUHASH_FN u32 stretch() const { return (tiles() + blocks_in_grid() - 1) / blocks_in_grid(); }
  CUHASH_FN Tile tile_at(u32 number) const {
    return {smaller(length_ - number * longest, u32(longest))};
  }

  CUHASH_FN u32* totals(u32 block) const { return counts_ + block * digits; }
  CUHASH_FN u32* starts(u32 block) const { return totals(blocks_in_grid() + block); }
  CUHASH_FN u32* within_stretch(u32 tile) const { return starts(blocks_in_grid() + tile); }

  CUHASH_FN u32 first_place(u32 tile, u32 digit) const {
    return starts(tile / stretch())[digit] + within_stretch(tile)[digit];
  }

  // How many words have the digit: in all, and in the blocks before this one.
  struct Counted {
    u32 all, before;
  };

  CUHASH_FN Counted counted(u32 digit) const {
    Counted sum{};
    for (u32 block = 0; block < blocks_in_grid(); ++block) {
      const u32 count = totals(block)[digit];
      sum.all += count;
      sum.before += block < block_in_grid() ? count : 0;
    }
    return sum;
  }

  u32* counts_;
  u32 length_, shift_;
};

#if defined(__CUDACC__)

template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::place() const {
  using Scan = cub::BlockScan<u32, sort_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  const u32 digit = thread_in_block();
  const Counted own = digit < digits ? counted(digit) : Counted{};
  u32 lower;
  sync_block();
  Scan(*reinterpret_cast<typename Scan::TempStorage*>(shared_words())).ExclusiveSum(own.all, lower);
  if (digit < digits) starts(block_in_grid())[digit] = lower + own.before;
}

// A tile is ordered in shared memory, so that it is written in runs.
template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::scatter(Unsorted given, SortWord* words,
                                                u32* payloads) const {
  using Ranking = cub::BlockRadixRankMatchEarlyCounts<sort_threads, 8, false>;
  struct Staged {
    SortWord words[longest];
    u32 payloads[has_payloads ? longest : 1];
  };
  struct Shared {
    u32 shifts[digits];
    union {
      typename Ranking::TempStorage ranking;
      Staged staged;
    };
  };
  static_assert(sizeof(Shared) <= sort_shared_bytes);
  Shared& shared = *reinterpret_cast<Shared*>(shared_words());
  const u32 digit = thread_in_block();
  for (u32 number = block_in_grid(); number < tiles(); number += blocks_in_grid()) {
    const Tile tile = tile_at(number);
    // The ranking is stable if each warp has consecutive words.
    const u32 own_first = pinned(thread_in_block() / warp_size * warp_size * share + lane());
    const auto load = [&](auto* source, auto& target) {
      source += number * longest + own_first;
      if (tile.length == longest)
        return Tile::for_all([&](u32 n) { target[n] = source[n * warp_size]; });
      Tile::for_all([&](u32 n) {
        target[n] = own_first + n * warp_size < tile.length ? source[n * warp_size] : 0;
      });
    };
    SortWord held[share];
    u32 carried[share];
    int ranks[share], start[1];
    load(given.words, held);
    if (has_payloads && given.payloads) load(given.payloads, carried);
    if (has_payloads && !given.payloads) {
      Tile::for_all([&](u32 n) { carried[n] = number * longest + own_first + n * warp_size; });
    }
    const u32 place = digit < digits ? first_place(number, digit) : 0;
    given.convert(held);
    if (tile.length < longest) {
      // These come last, and are not written.
      Tile::for_all([&](u32 n) { held[n] |= -SortWord(own_first + n * warp_size >= tile.length); });
    }
    sync_block();
    Ranking(shared.ranking).RankKeys(held, ranks, *this, start);
    if (digit < digits) shared.shifts[digit] = place - start[0];
    sync_block();
    Tile::for_all([&](u32 n) {
      shared.staged.words[ranks[n]] = held[n];
      if (has_payloads) shared.staged.payloads[ranks[n]] = carried[n];
    });
    sync_block();
    const u32 thread = pinned(thread_in_block());
    tile.for_each([&](u32 n) {
      const SortWord word = Tile::of(shared.staged.words, n);
      const u32 position = shared.shifts[Digit(word)] + thread + n * sort_threads;
      words[position] = word;
      if (has_payloads) payloads[position] = Tile::of(shared.staged.payloads, n);
    });
  }
}

#else

template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::place() const {
  for (u32 digit = 0, lower = 0; digit < digits; ++digit) {
    const Counted own = counted(digit);
    starts(block_in_grid())[digit] = lower + own.before;
    lower += own.all;
  }
}

template <bool has_payloads>
CUHASH_FN void RadixPass<has_payloads>::scatter(Unsorted given, SortWord* words,
                                                u32* payloads) const {
  for (u32 number = block_in_grid(); number < tiles(); number += blocks_in_grid()) {
    u32 places[digits];
    for_each_digit([&](u32 digit) { places[digit] = first_place(number, digit); });
    tile_at(number).for_each([&](u32 n) {
      const u32 old = number * longest + n;
      SortWord word[] = {given.words[old]};
      given.convert(word);
      const u32 position = places[Digit(word[0])]++;
      words[position] = word[0];
      if (has_payloads) payloads[position] = given.payloads ? given.payloads[old] : old;
    });
  }
}

#endif

}  // namespace cuhash
