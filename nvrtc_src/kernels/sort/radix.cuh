// One pass of a stable radix sort, by one byte of each word.
//
// Each block has one stretch of the words. It counts their digits, and once all have, it knows
// where its own go. So no block waits for another within a step.
#pragma once

#if defined(__CUDACC__)
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_scan.cuh>
#endif

#include <cuhash/atomics.cuh>
#include <kernels/common/shares.cuh>
#include <kernels/sort/words.cuh>

namespace cuhash {

#if !defined(SORT_THREADS)
#define SORT_THREADS 512
#endif
#if !defined(SORT_SHARE)
#define SORT_SHARE (sizeof(SortWord) == 4 ? 16 : 10)
#endif
#if !defined(SORT_BLOCKS)
#define SORT_BLOCKS 2
#endif

// cuhash/_ops/_sort.py has the same numbers.
constexpr u32 sort_threads = SORT_THREADS, sort_blocks = SORT_BLOCKS, sort_share = SORT_SHARE;
constexpr u32 sort_tile = sort_threads * sort_share, digits = 256;
#if !defined(SORT_SHARED)
#define SORT_SHARED 45
#endif
constexpr u32 sort_shared_bytes = SORT_SHARED << 10;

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
class RadixPass {
 public:
  // `counts` has a word for each digit of each block.
  CUHASH_FN RadixPass(u32* counts, u64 length, u32 byte) : counts_(counts), shift_(8 * byte) {
    const u64 share = (length / blocks_in_grid() + 32) / 32 * 32;
    begin_ = smaller(share * block_in_grid(), length);
    length_ = smaller(share, length - begin_);
  }

  // Calls see(word) for each, too.
  template <class See>
  CUHASH_FN void count(Unsorted given, See see) const {
    using Tile = Share<sort_threads, sort_tile>;
    sync_block();
    fill_shared(cursors(), digits, 0);
    sync_block();
    for (u64 done = 0; done < length_; done += sort_tile) {
      const Tile tile{u32(smaller<u64>(length_ - done, sort_tile))};
      SortWord words[Tile::size] = {};
      tile.for_each([&](u32 n) { words[n] = Tile::of(given.words + begin_ + done, n); });
      given.convert(words);
      tile.for_each([&](u32 n) {
        atomics::add(cursors() + Digit(words[n]), 1u);
        see(words[n]);
      });
    }
    sync_block();
    for (u32 digit = thread_in_block(); digit < digits; digit += threads_per_block()) {
      counts_[block_in_grid() * digits + digit] = cursors()[digit];
    }
  }

  // Follows count() in all blocks.
  template <bool has_payloads>
  CUHASH_FN void scatter(Unsorted given, SortWord* words, u32* payloads) const;

  // As CUB names it.
  CUHASH_FN u32 Digit(SortWord word) const { return u32(word >> shift_) % digits; }

 private:
  static CUHASH_FN u32* cursors() { return shared_words(); }

  // How many words have the digit: in all, and in the blocks before this one.
  struct Counted {
    u32 all, before;
  };

  CUHASH_FN Counted counted(u32 digit) const {
    Counted sum{};
    for (u32 block = 0; block < blocks_in_grid(); ++block) {
      const u32 count = counts_[block * digits + digit];
      sum.all += count;
      sum.before += block < block_in_grid() ? count : 0;
    }
    return sum;
  }

  u32* counts_;
  u32 shift_, begin_, length_;
};

#if defined(__CUDACC__)

// A tile is ordered in shared memory, so that it is written in runs.
template <bool has_payloads>
CUHASH_FN void RadixPass::scatter(Unsorted given, SortWord* words, u32* payloads) const {
  using Ranking = cub::BlockRadixRankMatchEarlyCounts<sort_threads, 8, false>;
  using Scan = cub::BlockScan<u32, sort_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  constexpr u32 share =
      !has_payloads ? sort_share : sort_share * sizeof(SortWord) / (sizeof(SortWord) + 4);
  constexpr u32 longest = share * sort_threads;
  using Tile = Share<sort_threads, longest>;
  struct Staged {
    SortWord words[longest];
    u32 payloads[has_payloads ? longest : 1];
  };
  struct Shared {
    u32 starts[digits], shifts[digits];
    union {
      typename Ranking::TempStorage ranking;
      typename Scan::TempStorage scan;
      Staged staged;
    };
  };
  static_assert(sizeof(Shared) <= sort_shared_bytes);
  Shared& shared = *reinterpret_cast<Shared*>(shared_words());
  const u32 digit = thread_in_block();
  const Counted own = digit < digits ? counted(digit) : Counted{};
  u32 cursor;
  sync_block();
  Scan(shared.scan).ExclusiveSum(own.all, cursor);
  cursor += own.before;

  for (u32 done = 0; done < length_; done += longest) {
    const Tile tile{smaller(length_ - done, longest)};
    // The ranking is stable if each warp has consecutive words.
    const u32 own_first = pinned(thread_in_block() / warp_size * warp_size * share + lane());
    const auto load = [&](auto* source, auto& target) {
      source += begin_ + done + own_first;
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
    if (has_payloads && !given.payloads)
      Tile::for_all([&](u32 n) { carried[n] = begin_ + done + own_first + n * warp_size; });
    given.convert(held);
    if (tile.length < longest) {
      // These come last, and are not written.
      Tile::for_all([&](u32 n) { held[n] |= -SortWord(own_first + n * warp_size >= tile.length); });
    }
    sync_block();
    Ranking(shared.ranking).RankKeys(held, ranks, *this, start);
    if (digit < digits) shared.starts[digit] = start[0];
    sync_block();
    Tile::for_all([&](u32 n) {
      shared.staged.words[ranks[n]] = held[n];
      if (has_payloads) shared.staged.payloads[ranks[n]] = carried[n];
    });
    if (digit < digits) {
      shared.shifts[digit] = cursor - start[0];
      cursor += (digit + 1 < digits ? shared.starts[digit + 1] : tile.length) - start[0];
    }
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
CUHASH_FN void RadixPass::scatter(Unsorted given, SortWord* words, u32* payloads) const {
  for (u32 digit = 0, lower = 0; digit < digits; ++digit) {
    const Counted own = counted(digit);
    cursors()[digit] = lower + own.before;
    lower += own.all;
  }
  for (u32 n = begin_; n - begin_ < length_; ++n) {
    SortWord word[] = {given.words[n]};
    given.convert(word);
    const u32 position = cursors()[Digit(word[0])]++;
    words[position] = word[0];
    if (has_payloads) payloads[position] = given.payloads ? given.payloads[n] : n;
  }
}

#endif

}  // namespace cuhash
