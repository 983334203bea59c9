// The bound on every wait for room in a table.
//
// A thread waits only for one that is running and will give the room back. But a graph or a kernel
// that races with clear() can leave counters that promise room to nobody, for ever.
#pragma once

#include <cuhash/atomics.cuh>
#include <cuhash/storage.cuh>

namespace cuhash::detail {

// Pauses before a thread's next try, a little longer each time. False once the pauses add up to
// about four seconds, or another thread's have: the table is then flagged as broken.
CUHASH_FN bool back_off(Counters* counters, u32 tries) {
  constexpr u32 most_tries = 1 << 15;
  if (tries >= most_tries) atomics::store(&counters->broken, 1ull);
  if (tries >= most_tries || atomics::load(&counters->broken)) return false;
  pause(200 + 8 * tries);
  return true;
}

}  // namespace cuhash::detail
