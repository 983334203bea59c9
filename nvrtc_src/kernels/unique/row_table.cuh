// Finds the first row of each key of a batch, and numbers the keys in that order.
//
// A slot holds a row's number below some bits of its key's hash, and equality looks at the row. So
// no key is reserved, a key of any width fits, and a slot is 4 bytes. A key of up to 4 bytes takes
// the place of those bits in a slot of 8, which spares the look. Equal keys have equal bits there,
// so an atomic minimum on the slot elects the first row.
//
// Invariants, once the rows are linked:
// - A row's bit in `ranks` is set exactly if it is its key's first. A row that takes a slot flips
//   its own bit, and that of the row that it displaces, and flips commute.
// - Every other row links to an earlier row with its key, or to `none` if it was skipped. Only one
//   thread writes a link: the row's own, or else the one that displaced it.
//
// A long batch first tries a table that fits in the cache. If a probe there grows long, all rows
// start again in one that has room for every row, or in a mere trial the host partitions them. So
// no choice rests on a part of the batch.
#pragma once

#include <kernels/common/entry.cuh>
#include <kernels/common/key.cuh>
#include <kernels/common/phases.cuh>
#include <kernels/common/warps.cuh>
#include <kernels/unique/rank.cuh>

namespace cuhash {

// cuhash/_ops/_row_table.py has the same, and the sizes here.
enum class Phase { clear, link, clear_again, link_again, rank, write, reduce, finish };

#if !defined(CUHASH_ROW)
#define CUHASH_ROW u32
#endif
using RowNumber = CUHASH_ROW;

constexpr u32 row_table_threads = 1024;
// Narrow keys are bound by latency and want every thread in flight. Wide ones want the registers.
constexpr u32 row_table_blocks = sizeof(Key) <= 16 ? resident_threads / row_table_threads : 1;

struct RowTableShape {
  u64 first_slots, slots;  // of the first try, and of the second, which a trial lacks
  u64 row_bits, seed;
  u64 links_offset, slots_offset;  // in the workspace; there are no links at offset 0
};

// The row's key, or else any.
template <class Keys>
CUHASH_FN Passed<Key> key_if(bool is_wanted, Keys keys, RowNumber row) {
  if constexpr (is_long_key<Key>) {
    return keys(is_wanted ? row : 0);
  } else {
    return is_wanted ? keys(row) : Key{};
  }
}

// Whole blocks call every function but find() and id_of().
struct RowTable {
  static constexpr RowNumber none = ~RowNumber(0);
  static constexpr u32 most_blocks = 1024;
  static constexpr u64 too_many = 1ull << 62;

  struct alignas(256) Header {
    u64 has_overflowed;
    u64 keys;      // the slots taken, if first rows are elected
    u64 first_id;  // for an index, which numbers on from its earlier keys
    // For each block's stretch of rows: its first rows, and those of the stretches before it.
    u64 totals[most_blocks], bases[most_blocks];
  };

  u8* workspace;
  RowTableShape shape;
  u64 count;

  CUHASH_FN Header* header() const { return reinterpret_cast<Header*>(workspace); }

  // The slots' memory, which is free once the rows are linked.
  CUHASH_FN u8* spare() const { return workspace + shape.slots_offset; }

  // Runs the phases up to `rank`. keys(row) is a key, and is_chosen(row) false to skip it. Without
  // `elects` a slot keeps any row of its key, and only find() may follow. With it the number of
  // keys goes to `count_to`, if given, as soon as it is known, since the host may be waiting for
  // it.
  template <bool elects, class Keys, class IsChosen>
  CUHASH_FN void build(Phases<Phase>& phases, Keys keys, IsChosen is_chosen,
                       i64* count_to = nullptr) const {
    const bool is_leader = warp_in_grid() == 0 && lane() == 0;
    CUHASH_KEEP_LOOP
    for (u32 is_second = 0; is_second < 2; ++is_second) {
      const RowNumber used = is_second ? shape.slots : shape.first_slots;
      const auto is_due = [&] { return !is_second || header()->has_overflowed; };
      if (phases.enter(is_second ? Phase::clear_again : Phase::clear) && is_due()) {
        if (is_leader && !is_second) header()->has_overflowed = 0;
        if (is_leader) header()->keys = 0;
        clear(used, elects);
      }
      if (phases.enter(is_second ? Phase::link_again : Phase::link) && is_due()) {
        link<elects>(used, keys, is_chosen);
      }
    }
    if (!elects || !phases.enter(Phase::rank)) return;
    if (is_leader && count_to) tell_host(count_to, has_given_up() ? too_many : length());
    if (!has_given_up()) rank();
  }

  // Once the rows are linked. Nothing else may then be asked of it.
  CUHASH_FN bool has_given_up() const { return !shape.slots && header()->has_overflowed; }

  // Follows `rank`. It leaves the bases in shared memory for this phase, and in the header for
  // later ones.
  CUHASH_FN void sum_totals() const {
    u64* const bases = shared_bases();
    if (thread_in_block() < warp_size) {
      u64 sum = 0;
      for (u32 block = lane(); block - lane() < blocks_in_grid(); block += warp_size) {
        bases[block] = block < blocks_in_grid() ? header()->totals[block] : 0;
      }
      for (u32 block = lane(); block - lane() < blocks_in_grid(); block += warp_size) {
        const u64 own = bases[block], through = sum_through_lane(own);
        bases[block] = sum + through - own;
        if (block_in_grid() == 0) header()->bases[block] = sum + through - own;
        sum += from_lane(through, warp_size - 1);
      }
    }
    sync_block();
  }

  static CUHASH_FN u64* shared_bases() { return reinterpret_cast<u64*>(shared_words()); }

  // The number of keys, once the rows are linked.
  CUHASH_FN u64 length() const { return header()->keys; }

  CUHASH_FN bool is_first(RowNumber row) const { return ranks()[row / run_rows].has(row); }

  // Its key's number, or `none` if the row was skipped. Links lead only to earlier rows.
  CUHASH_FN RowNumber id_of(RowNumber row, const u64* bases) const {
    for (; row != none; row = links()[row]) {
      const Rank rank = ranks()[row / run_rows];
      if (rank.has(row))
        return RowNumber(bases[row / run_rows >> stretch_bits()]) + rank.id_of(row);
    }
    return none;
  }

  // The row that holds the key's slot, or `none`.
  template <class Keys>
  CUHASH_FN RowNumber find(const Key& key, Keys keys, RowNumber used) const {
    const u64 hash = scramble_columns(key, shape.seed);
    RowNumber place = home(hash, used);
    for (RowNumber probes = 0; probes < used; ++probes, place = next(place, used)) {
      const SlotWord held = slots()[place];
      if (held == vacant) break;
      if (holds(held, tag(key, hash), key, keys)) return held & row_mask();
    }
    return none;
  }

  CUHASH_FN RowNumber used_slots() const {
    return header()->has_overflowed ? shape.slots : shape.first_slots;
  }

 private:
  static constexpr bool holds_whole_keys = sizeof(Key) <= 4 && sizeof(RowNumber) == 4;
  using SlotWord = Select<holds_whole_keys, u64, RowNumber>;
  static constexpr SlotWord vacant = ~SlotWord(0);
  static constexpr u32 run_rows = 32, rounds_per_fence = 8, rounds_per_look = 16;
  // The first try ends at the longer, which a load above about one half brings. From the shorter
  // on, a probe asks whether another has ended it.
  static constexpr u32 long_probe = 8, longest_probe = 96;

  // Each counts from the start of its block's stretch.
  CUHASH_FN Rank* ranks() const { return reinterpret_cast<Rank*>(header() + 1); }
  CUHASH_FN SlotWord* slots() const { return reinterpret_cast<SlotWord*>(spare()); }
  CUHASH_FN RowNumber* links() const {
    return reinterpret_cast<RowNumber*>(workspace + shape.links_offset);
  }

  CUHASH_FN RowNumber runs() const { return (count + run_rows - 1) / run_rows; }

  // A stretch is a power of two of runs, so that finding a row's takes no division.
  CUHASH_FN u32 stretch_bits() const {
    return larger(i32(shape.row_bits) - 5 - i32(31 - leading_zeros(blocks_in_grid())), 0);
  }

  CUHASH_FN SlotWord row_mask() const {
    return holds_whole_keys ? none : SlotWord((1ull << shape.row_bits) - 1);
  }

  // No row has the highest number, and part of a hash has a clear top bit, so no word is `vacant`.
  CUHASH_FN SlotWord tag(const Key& key, u64 hash) const {
    if constexpr (holds_whole_keys) {
      u32 bits = 0;
      CUHASH_UNROLL
      for (u32 column = 0; column < column_count<Key>; ++column) {
        bits |= u32(canonical_column(key, column)) << 8 * sizeof(ColumnOf<Key>) * column;
      }
      return u64(bits) << 32;
    } else {
      return SlotWord(hash) & ~row_mask() & vacant >> 1;
    }
  }

  static CUHASH_FN RowNumber home(u64 hash, RowNumber used) {
    return sizeof(RowNumber) == 4 ? (hash >> 32) * used >> 32
                                  : multiply_high(rotate_left(hash, 24), used);
  }

  static CUHASH_FN RowNumber next(RowNumber place, RowNumber used) {
    return place + 1 == used ? 0 : place + 1;
  }

  template <class Keys>
  CUHASH_FN bool holds(SlotWord held, SlotWord tagged, const Key& key, Keys keys) const {
    return (held ^ tagged) <= row_mask() &&
           (holds_whole_keys || are_equal(key, keys(held & row_mask())));
  }

  CUHASH_FN void clear(RowNumber used, bool has_ranks) const {
    for_each_index(used / (sizeof(u128) / sizeof(SlotWord)), [&](u64 index, bool in_range) {
      if (in_range) reinterpret_cast<u128*>(slots())[index] = {~0ull, ~0ull};
    });
    for_each_index(has_ranks ? runs() : 0, [&](u64 run, bool in_range) {
      if (in_range) ranks()[run] = {};
    });
  }

  template <bool elects, class Keys, class IsChosen>
  CUHASH_FN void link(RowNumber used, Keys keys, IsChosen is_chosen) const {
    bool has_failed = false, looks_first = false;
    u32 round = 0;
    RowNumber taken = 0;
    for_each_index(count, [&](u64 index, bool in_range) {
      if (has_failed) return;
      // A fence empties the nearest cache, where a hot slot would stay as it first was, and so
      // leave every later row at the far end of a chain of links. The warps take turns at it.
      if (on_gpu && elects && round % rounds_per_fence == 2 &&
          round / rounds_per_fence % warp_size == thread_in_block() / warp_size)
        fence();
      const RowNumber row = index;
      bool is_pending = in_range && is_chosen(row);
      const Passed<Key> key = key_if(is_pending, keys, row);
      const u64 hash = scramble_columns(key, shape.seed);
      // A look that leaves some lane unsettled only adds to the wait, so the next is put off.
      looks_first |= ++round % rounds_per_look == 4;
      RowNumber earlier =
          is_pending && looks_first ? earlier_at_home(row, key, hash, keys, used) : none;
      is_pending &= earlier == none;
      // In a long run of one key, the warps in flight would otherwise displace each other, and
      // leave a long chain of links.
      if (const RowNumber head = row - thread_in_block();
          is_pending && head != row && are_equal(key, keys(head)) && is_chosen(head)) {
        earlier = head;
        is_pending = false;
      }
      if (mask_of_lanes(is_pending)) {
        looks_first = false;
        // One lane asks for all that share its key, since atomics on one address queue up.
        const u32 leader = lowest_lane_with(is_pending ? u32(hash >> 32) | 1 : 0);
        const bool follows =
            is_pending && leader != lane() && are_equal(key, keys(row - lane() + leader));
        if (is_pending && !follows) earlier = claim<elects>(row, key, hash, keys, used, taken);
        has_failed = mask_of_lanes(is_pending && !follows && earlier == none);
        if (!elects) return;
        const RowNumber leaders = from_lane(earlier, leader);
        if (follows) earlier = leaders;
        const u32 firsts = mask_of_lanes(in_range && earlier == row);
        if (firsts && lane() == 0) flip(row, firsts);
      }
      if (elects && shape.links_offset && in_range && earlier != row) links()[row] = earlier;
    });
    if (!elects) return;
    const u64 of_block = block_sum_of_warps(warp_reduce<Op::add>(taken));
    if (thread_in_block() == 0 && of_block > 0) atomics::add(&header()->keys, of_block);
  }

  CUHASH_FN void flip(RowNumber row, u32 rows) const {
    atomics::xor_(&ranks()[row / run_rows].firsts, rows << row % run_rows);
  }

  // An earlier row with this key, if one is in the first slot of its probe. Where keys repeat, that
  // settles most warps with no atomic and no matching of lanes.
  template <class Keys>
  CUHASH_FN RowNumber earlier_at_home(RowNumber row, const Key& key, u64 hash, Keys keys,
                                      RowNumber used) const {
    const SlotWord word = tag(key, hash) | row, held = load_cached(slots() + home(hash, used));
    return held < word && holds(held, word, key, keys) ? RowNumber(held & row_mask()) : none;
  }

  // The row that now holds the key's slot, which may be this one, or `none` if the try has failed.
  // It counts a vacant slot in `taken`.
  template <bool elects, class Keys>
  CUHASH_FN RowNumber claim(RowNumber row, const Key& key, u64 hash, Keys keys, RowNumber used,
                            RowNumber& taken) const {
    const SlotWord word = tag(key, hash) | row;
    const bool may_fail = used != shape.slots;
    RowNumber place = home(hash, used);
    for (RowNumber probes = 0; probes < (may_fail ? longest_probe : used); ++probes) {
      // It races with the atomics on purpose: a slot keeps its key, and they decide the rest.
      // So a hot key's slot can come from the nearest cache, though an earlier row has taken it
      // since.
      SlotWord held = load_cached(slots() + place);
      if (held == vacant) held = atomics::compare_exchange(slots() + place, vacant, word);
      taken += held == vacant;
      if (held == vacant) return row;
      if (holds(held, word, key, keys)) {
        if (elects && word < held) held = atomics::fetch<Op::min>(slots() + place, word);
        if (!elects || held < word) return held & row_mask();
        flip(held & row_mask(), 1);
        if (shape.links_offset) links()[held & row_mask()] = row;
        return row;
      }
      if (probes == long_probe && may_fail && atomics::load(&header()->has_overflowed)) return none;
      place = next(place, used);
    }
    atomics::store(&header()->has_overflowed, 1ull);
    return none;
  }

  CUHASH_FN void rank() const {
    constexpr u32 threads = block_threads<row_table_threads>;
    const u64 first = u64(block_in_grid()) << stretch_bits();
    const u64 end = smaller<u64>(first + (1ull << stretch_bits()), runs());
    u32 total = 0;
    for (u64 run = first + thread_in_block(); run - thread_in_block() < end; run += threads) {
      const u32 own = run < end ? count_bits(ranks()[run].firsts) : 0;
      const u32 before = sum_before_thread(own, total, shared_words());
      if (run < end) ranks()[run].before = before;
    }
    if (thread_in_block() == 0) header()->totals[block_in_grid()] = total;
  }
};

CUHASH_FN auto rows_of(const Key* keys) {
  return [=](RowNumber row) -> Passed<Key> { return keys[row]; };
}

// With no mask, every row.
CUHASH_FN auto chosen_by(const u8* where) {
  return [=](u64 row) { return !where || where[row]; };
}

}  // namespace cuhash
