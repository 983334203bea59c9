// A sort as numbered steps, between two sets of buffers. A byte in which all words agree has no
// pass.
#pragma once

#include <kernels/common/phases.cuh>
#include <kernels/common/warps.cuh>
#include <kernels/sort/radix.cuh>

namespace cuhash {

// As Phases, for a launch that runs those from `first` up to `end`.
class Steps {
 public:
  CUHASH_FN Steps(u32 first, u32 end) : first_(first), end_(end) {}

  // Whether what the steps so far have written can be read. It comes before what depends on that.
  CUHASH_FN bool settle() {
    // A launch of one step may not be cooperative, and so must meet no barrier.
    if (next_ >= end_) return false;
    if (has_work_) sync_grid();
    has_work_ = false;
    return true;
  }

  // Passes one, and is true if this launch is to run it.
  CUHASH_FN bool enter(bool is_needed = true) {
    const bool runs = is_needed && next_ >= first_ && next_ < end_;
    if (runs) settle();
    has_work_ |= runs;
    ++next_;
    return runs;
  }

 private:
  const u32 first_, end_;
  u32 next_ = 0;
  bool has_work_ = false;
};

// It starts as zeros.
struct SortHeader {
  static constexpr u32 sample_bits = 1 << 16;

  // For each column: the bits that are set in some word, and those that are clear.
  u64 ones[8], zeros[8];
  u32 sample[sample_bits / 32];
  // Of the column that is being sorted.
  PassHeader passes[8];
};

struct SortBuffers {
  SortHeader* header;
  Progress progress, other_progress;
  SortWord *words, *other_words;
  u32 *payloads, *other_payloads;
};

// Every thread of the grid calls every function.
template <bool has_payloads>
struct Sorter {
  using Pass = RadixPass<has_payloads>;
  using Tile = typename Pass::Tile;

  Steps steps;
  const SortBuffers& buffers;
  const Unsorted given;
  const u32 length;
  u32 passes = 0;

  CUHASH_FN Unsorted current() const {
    if (passes == 0) return given;
    return {passes % 2 ? buffers.words : buffers.other_words,
            passes % 2 ? buffers.payloads : buffers.other_payloads, false, given.code};
  }

  CUHASH_FN SortWord* free_words() const {
    return passes % 2 ? buffers.other_words : buffers.words;
  }
  CUHASH_FN u32* free_payloads() const {
    return passes % 2 ? buffers.other_payloads : buffers.payloads;
  }
  CUHASH_FN Progress progress(u32 pass) const {
    return pass % 2 ? buffers.other_progress : buffers.progress;
  }

  // One step, which counts the digits for every pass, and calls see(word) for each.
  template <class See>
  CUHASH_FN void survey(u32 column, See see) {
    if (!steps.enter()) return;
    constexpr u32 bytes = sizeof(SortWord);
    u32* const counted = shared_words();
    fill_shared(counted, bytes * digits, 0);
    sync_block();
    SortWord ones = 0, zeros = 0;
    for (u32 number = block_in_grid(); number < Pass::tiles_of(length);
         number += blocks_in_grid()) {
      const Tile tile = Pass::tile_at(number, length);
      SortWord words[Tile::size] = {};
      tile.for_each(
          [&](u32 n) { words[n] = Tile::of(current().words + number * Pass::longest, n); });
      for (u32 digit = thread_in_block(); digit < digits; digit += Tile::threads) {
        progress(passes).reset(number, digit);
      }
      current().convert(words);
      tile.for_each([&](u32 n) {
        CUHASH_UNROLL
        for (u32 byte = 0; byte < bytes; ++byte) {
          atomics::add(counted + byte * digits + DigitOfByte{byte}.Digit(words[n]), 1u);
        }
        ones |= words[n];
        zeros |= ~words[n];
        see(words[n]);
      });
    }
    sync_block();
    for (u32 n = thread_in_block(); n < bytes * digits; n += Tile::threads) {
      if (counted[n])
        atomics::add(buffers.header->passes[n / digits].counts + n % digits, counted[n]);
    }
    ones = warp_reduce<Op::bit_or>(ones);
    zeros = warp_reduce<Op::bit_or>(zeros);
    const auto raise = [](u64* bits, u64 own) {
      if (lane() == 0 && own & ~atomics::load(bits)) atomics::or_(bits, own);
    };
    raise(buffers.header->ones + column, ones);
    raise(buffers.header->zeros + column, zeros);
  }

  // Within a step that comes before the survey of another column.
  CUHASH_FN void reset_passes() const {
    u32* const words = reinterpret_cast<u32*>(buffers.header->passes);
    for_each_index(sizeof(SortHeader::passes) / sizeof(u32), [&](u64 index, bool in_range) {
      if (in_range) words[index] = 0;
    });
  }

  // A step for each byte. current() is then sorted.
  CUHASH_FN void sort(u32 column) {
    const u64 varying =
        steps.settle() ? buffers.header->ones[column] & buffers.header->zeros[column] : 0;
    CUHASH_KEEP_LOOP
    for (u32 byte = 0; byte < sizeof(SortWord); ++byte) {
      const bool varies = u8(varying >> 8 * byte);
      const Pass pass{
          buffers.header->passes + byte, progress(passes), progress(passes + 1), length, {byte}};
      if (steps.enter(varies)) pass.run(current(), free_words(), free_payloads());
      passes += varies;
    }
  }
};

}  // namespace cuhash
