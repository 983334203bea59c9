// A kernel made of phases, each of which needs all of the one before it to be done.
//
// The host names the phases that a launch runs. It names several only if all blocks run at once,
// in a cooperative launch or because there is one, and a barrier then parts them. Otherwise it
// launches the same kernel once for each.
#pragma once

#include <cuhash/atomics.cuh>

namespace cuhash {

#if defined(__CUDACC__) && CUHASH_ARCH >= 700
CUHASH_FN u32 add_releasing(u32* word, u32 value) {
  asm volatile("atom.add.release.gpu.u32 %0, [%1], %0;" : "+r"(value) : "l"(word) : "memory");
  return value;
}

CUHASH_FN u32 load_acquiring(const u32* word) {
  u32 value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}
#else
CUHASH_FN u32 add_releasing(u32* word, u32 value) {
  fence();
  return hardware::fetch<Op::add>(word, value);
}

CUHASH_FN u32 load_acquiring(const u32* word) {
  const u32 value = hardware::load(word);
  fence();
  return value;
}
#endif

CUHASH_FN void sync_grid() {
  sync_block();
#if defined(__CUDACC__) && CUHASH_ARCH >= 600
  constexpr u32 acquiring_polls = 16;
  if (blocks_in_grid() == 1) return;
  if (thread_in_block() == 0) {
    // The driver gives each cooperative launch two words, whose address is in these registers, and
    // the second is for its barriers. Cooperative groups would add a second to every compilation.
    u32 high, low;
    asm("mov.u32 %0, %%envreg1;" : "=r"(high));
    asm("mov.u32 %0, %%envreg2;" : "=r"(low));
    u32* const arrivals = reinterpret_cast<u32*>(u64(high) << 32 | low) + 1;
    // The blocks' shares add up to the top bit, which so flips when the last one arrives.
    const u32 share = block_in_grid() == 0 ? sign_bit<u32> - (blocks_in_grid() - 1) : 1;
    const u32 before = add_releasing(arrivals, share);
    const auto is_over = [=](u32 seen) { return (seen ^ before) & sign_bit<u32>; };
    for (u32 polls = 0; !is_over(load_acquiring(arrivals)); ++polls) {
      // Each acquiring load empties the cache that this block shares with one still at work. The
      // bound is many minutes, which only a block that never started could take.
      while (polls >= acquiring_polls && !is_over(hardware::load(arrivals))) {
        if (++polls == 0) trap();
      }
    }
  }
  sync_block();
#endif
}

// Every thread of the grid asks about the same phases in the same order.
template <class Phase>
struct Phases {
  u32 chosen;  // a bit for each
  bool has_begun = false;

  CUHASH_FN bool has(Phase phase) const { return chosen >> u32(phase) & 1; }

  // True, once the earlier phases are done, if this launch runs that one.
  CUHASH_FN bool enter(Phase phase) {
    if (!has(phase)) return false;
    if (has_begun) sync_grid();
    return has_begun = true;
  }
};

}  // namespace cuhash
