// How a tile of a radix pass learns where its words go, from what the tiles before it have told.
//
// Tiles are handed out in order, to blocks that are running, and each tells its counts before it
// asks for any. So a block waits only for one that is at work on an earlier tile.
#pragma once

#include <cuhash/atomics.cuh>

namespace cuhash {

constexpr u32 digits = 256;

// A row of words for the start, and one for each tile. Each starts as 0, becomes 1 more than the
// tile's count of a digit, and ends as `settled` more than the place after those words.
struct Progress {
  static constexpr u32 settled = 1 << 14;

  u32* told;

  CUHASH_FN void tell_start(u32 digit, u32 place) const {
    atomics::store(told + digit, settled + place);
  }

  CUHASH_FN void tell_count(u32 tile, u32 digit, u32 count) const {
    atomics::store(told + (tile + 1) * digits + digit, 1 + count);
  }

  // Follows tell_count(), and gives the place of the tile's first word with that digit.
  CUHASH_FN u32 settle(u32 tile, u32 digit, u32 count) const {
    // A look takes as long as it takes several more tiles to start.
    constexpr u32 looked = on_gpu ? 4 : 1;
    u32 place = 0, last = 0;
    for (u32 row = tile, tries = 0; last < settled;) {
      u32 words[looked];
      CUHASH_UNROLL
      for (u32 n = 0; n < looked; ++n) {
        words[n] = atomics::load(told + (row - smaller(n, row)) * digits + digit);
      }
      bool goes_on = true;
      CUHASH_UNROLL
      for (u32 n = 0; n < looked; ++n) {
        goes_on &= words[n] != 0 && last < settled;
        if (!goes_on) continue;
        last = words[n];
        place += last - 1;
        --row;
      }
      if (words[0] == 0) keep_waiting(tries);
    }
    place -= settled - 1;
    atomics::store(told + (tile + 1) * digits + digit, settled + place + count);
    return place;
  }

  CUHASH_FN void reset(u32 tile, u32 digit) const {
    told[(tile + 1) * digits + digit] = 0;
    if (tile == 0) told[digit] = 0;
  }

 private:
  // The bound is many minutes.
  static CUHASH_FN void keep_waiting(u32& tries) {
    if (!on_gpu) pause(0);
    if (++tries == 0) trap();
  }
};

}  // namespace cuhash
