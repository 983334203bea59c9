#pragma once

#include <kernels/common/key.cuh>

namespace cuhash {

// Where the keys go. There is room for `capacity`, and with `pads` the rest of it gets `fill`.
struct Distinct {
  using Column = Bits<ColumnOf<Key>>;

  Column* keys;
  u64 capacity, pads, fill;
  i64* length;  // may be absent

  CUHASH_FN void store(u64 id, const Key& key) const {
    CUHASH_UNROLL
    for (u32 column = 0; column < column_count<Key>; ++column) {
      keys[id * column_count<Key> + column] = canonical_column(key, column);
    }
  }

  // Calls pad(id) too for each id that it pads. The whole grid calls it.
  template <class Pad>
  CUHASH_FN void pad_from(u64 first, Pad pad) const {
    for_each_index(pads ? capacity - smaller(first, capacity) : 0, [&](u64 offset, bool in_range) {
      if (!in_range) return;
      for (u32 column = 0; column < column_count<Key>; ++column) {
        keys[(first + offset) * column_count<Key> + column] = Column(fill);
      }
      pad(first + offset);
    });
  }
};

}  // namespace cuhash
