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

// It starts as zeros. For each column: the bits that are set in some word, and those that are
// clear.
struct SortHeader {
  static constexpr u32 sample_bits = 1 << 16;

  u64 ones[8], zeros[8];
  u32 sample[sample_bits / 32];
};

struct SortBuffers {
  SortHeader* header;
  u32* counts;
  SortWord *words, *other_words;
  u32 *payloads, *other_payloads;
};

// Every thread of the grid calls every function.
template <bool has_payloads>
struct Sorter {
  Steps steps;
  SortBuffers buffers;
  Unsorted current;
  u64 length;

  // One step, which is also the first pass's count. It calls see(word) for each.
  template <class See>
  CUHASH_FN void survey(u32 column, See see) {
    if (!steps.enter()) return;
    SortWord ones = 0, zeros = 0;
    RadixPass<has_payloads>(buffers.counts, length, 0).count(current, [&](SortWord word) {
      ones |= word;
      zeros |= ~word;
      see(word);
    });
    ones = warp_reduce<Op::bit_or>(ones);
    zeros = warp_reduce<Op::bit_or>(zeros);
    const auto raise = [](u64* bits, u64 own) {
      if (lane() == 0 && own & ~atomics::load(bits)) atomics::or_(bits, own);
    };
    raise(buffers.header->ones + column, ones);
    raise(buffers.header->zeros + column, zeros);
  }

  // Three steps for each byte. `current` is then sorted, and `buffers.words` are free.
  CUHASH_FN void sort(u32 column) {
    const u64 varying =
        steps.settle() ? buffers.header->ones[column] & buffers.header->zeros[column] : 0;
    CUHASH_KEEP_LOOP
    for (u32 byte = 0; byte < sizeof(SortWord); ++byte) {
      const bool varies = u8(varying >> 8 * byte);
      const RadixPass<has_payloads> pass(buffers.counts, length, byte);
      if (steps.enter(varies && byte > 0)) pass.count(current, [](SortWord) {});
      if (steps.enter(varies && pass.is_interleaved())) pass.place();
      if (steps.enter(varies)) {
        if (!pass.is_interleaved()) pass.place();
        pass.scatter(current, buffers.words, buffers.payloads);
      }
      if (varies) turn();
    }
  }

  // Makes current what has been written to the free buffers.
  CUHASH_FN void turn() {
    current.words = buffers.words;
    current.payloads = buffers.payloads;
    current.is_raw = false;
    buffers = {buffers.header, buffers.counts,         buffers.other_words,
               buffers.words,  buffers.other_payloads, buffers.payloads};
  }
};

}  // namespace cuhash
