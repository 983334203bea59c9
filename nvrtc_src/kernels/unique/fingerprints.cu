// Lets a function number wide keys on the paths that words take. It numbers a 64-bit hash of each
// key instead, and then compares every key with the first one that has its id. If two differ, the
// host starts again with a table of whole keys.
#include <kernels/common/key.cuh>

using namespace cuhash;

CUHASH_KERNEL(256) fingerprint(const Key* keys, u64 count, u64 seed, u64* prints) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (in_range) prints[row] = scramble_columns(keys[row], seed);
  });
}

CUHASH_KERNEL(256)
take_firsts(const Key* keys, const u64* first_rows, u64 count, Bits<ColumnOf<Key>>* unique) {
  for_each_index(count * column_count<Key>, [&](u64 cell, bool in_range) {
    if (!in_range) return;
    const u64 id = cell / column_count<Key>;
    unique[cell] = canonical_column(keys[first_rows[id]], cell % column_count<Key>);
  });
}

// Counts on *differs being zero.
CUHASH_KERNEL(256)
compare_with_firsts(const Key* keys, const u64* ids, u64 count, const Bits<ColumnOf<Key>>* unique,
                    u32* differs) {
  for_each_index(count * column_count<Key>, [&](u64 cell, bool in_range) {
    if (!in_range) return;
    const u64 row = cell / column_count<Key>;
    const u32 column = cell % column_count<Key>;
    if (canonical_column(keys[row], column) != unique[ids[row] * column_count<Key> + column]) {
      hardware::store(differs, 1u);
    }
  });
}
