// A table of rows of any columns. A slot holds a row's number below a fingerprint of its key, and
// equality looks at the row.
//
// A slot keeps its key for good, so its number is an exact code for that key. Equal keys have equal
// fingerprints, so an atomic minimum leaves the first row there. The table always has a vacant
// slot.
#pragma once

#include <kernels/columns/rows.cuh>

namespace cuhash {

// cuhash/_ops/columns/_table.py has the same.
constexpr u64 vacant_slot = ~0ull, row_of_slot = (1ull << 40) - 1;
constexpr i64 no_code = -1;

struct KeyTable {
  u64* slots;
  u64 slot_count, seed;
  u64 hash_mask;  // all ones, except in tests of equality

  struct Found {
    i64 code;
    u64 row;  // that the slot was seen to hold
    bool is_new;
  };

  // Seeks row `row` of `asked` among the rows of `known`, and if it `claims`, which needs the two
  // to be the same, adds it. Whole warps call it.
  template <bool claims>
  CUHASH_FN Found seek(KeyRows known, KeyRows asked, u64 row, bool is_pending) const {
    const u64 hash = asked.hash(row, is_pending, seed) & hash_mask;
    const u64 word = hash << 40 | row;
    Found found{no_code};
    u64 place = multiply_high(hash, slot_count), probes = 0;
    const auto advance = [&] {
      place = place + 1 == slot_count ? 0 : place + 1;
      is_pending = ++probes < slot_count;
    };
    while (mask_of_lanes(is_pending)) {
      u64 held = vacant_slot;
      while (is_pending) {
        // It races with the atomics on purpose: a slot keeps its key, and they decide the rest.
        held = load_cached(slots + place);
        if (claims && held == vacant_slot)
          held = atomics::compare_exchange(slots + place, vacant_slot, word);
        if (held == vacant_slot) {
          if (claims) found = {i64(place), row, true};
          is_pending = false;
        } else if ((held ^ word) <= row_of_slot) {
          break;
        } else {
          advance();
        }
      }
      sync_warp();
      const bool differs = asked.compare<false>(row, known, held & row_of_slot, is_pending);
      if (is_pending && differs) {
        advance();
      } else if (is_pending) {
        if (claims && word < held) atomics::fetch<Op::min>(slots + place, word);
        found = {i64(place), held & row_of_slot};
        is_pending = false;
      }
    }
    return found;
  }
};

CUHASH_FN i64 code_at(Cells codes, u64 index) {
  return codes.width == 4 ? i32(codes.get(index)) : i64(codes.get(index));
}

}  // namespace cuhash
