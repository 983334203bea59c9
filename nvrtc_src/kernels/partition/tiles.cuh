// Orders one tile's records by bin in shared memory, and merges equal ones if there are many.
//
// Repeats show as bins that are more uneven than chance would make them. Merging need not be
// complete: a key has one slot to try, which the hot keys get since they turn up early.
#pragma once

#include <kernels/partition/partition.cuh>
#include <kernels/partition/records.cuh>

namespace cuhash {

// Whole blocks call every function. Unless they `may_be_merged` already, records are of one row.
template <bool may_be_merged>
class TileSorter {
 public:
  CUHASH_FN TileSorter(const Partition& partition, u32 most_ways)
      : partition_(partition), most_ways_(most_ways) {
    for (u32 n = thread_in_block(); n < most_ways + warp_size; n += threads_per_block())
      lengths()[n] = 0;
    if (thread_in_block() == 0) *sums() = {};
    sync_block();
  }

  // The bin for no record. It spares every step a branch, and each lane has
  // its own, since atomics on one word queue up.
  CUHASH_FN u32 no_bin() const { return most_ways_ + lane(); }

  CUHASH_FN Record* sorted() const { return reinterpret_cast<Record*>(sums() + 1); }
  CUHASH_FN bool expects_repeats() const { return expects_repeats_; }
  CUHASH_FN bool has_merged() const { return has_merged_; }
  CUHASH_FN Run run_of(u32 bin) const { return runs()[bin]; }

  // Leaves the records in sorted(), and returns how many they have become. `places` come in as the
  // records' bins, and may go out above `no_place`.
  CUHASH_FN u32 sort(const Record (&records)[TileShare::size], u32 (&places)[TileShare::size],
                     u32 ways, u32 salt) {
    u32 length = 0;
    if (!expects_repeats_) {
      TileShare::for_all([&](u32 n) { atomics::add(lengths() + places[n], 1u); });
      const Sums found = allot(ways);
      length = found.length;
      // The excess is the records times how often a typical record's key occurs.
      expects_repeats_ = found.squares > length * length / ways + repeats_worth_merging * length;
    }
    has_merged_ = expects_repeats_;
    if (has_merged_) {
      length = merge(records, places, ways, salt);
    } else {
      TileShare::for_all([&](u32 n) { places[n] = atomics::fetch_add(cursors() + places[n], 1u); });
      TileShare::for_all([&](u32 n) {
        if (places[n] < no_place) sorted()[places[n]] = records[n];
      });
    }
    sync_block();
    return length;
  }

  // Follows sort(), and takes over its memory. It returns the row of each sorted record, which is
  // the earliest of those merged into it.
  template <class RowOf>
  CUHASH_FN const u32* sort_rows(RowOf row_of, u32 unknown, u32 length,
                                 const u32 (&places)[TileShare::size]) const {
    u32* const rows = reinterpret_cast<u32*>(sorted());
    sync_block();
    if (!has_merged_) {
      TileShare::for_all([&](u32 n) {
        if (places[n] < no_place) rows[places[n]] = row_of(n);
      });
      sync_block();
      return rows;
    }
    // A count's further records keep this, which is no earlier than their key's first row.
    fill_shared(rows, length + 3, unknown);
    sync_block();
    TileShare::for_all([&](u32 n) {
      const u32 earliest = places[n] < no_place ? atomics::load(rows + places[n]) : 0;
      if (row_of(n) < earliest) atomics::min(rows + places[n], row_of(n));
    });
    sync_block();
    return rows;
  }

 private:
  static constexpr u32 repeats_worth_merging = 3;

  // They only grow, and wrap around, so that no barrier is needed to reset them.
  struct alignas(16) Sums {
    u32 length, squares;
  };

  CUHASH_FN Sums* sums() const { return reinterpret_cast<Sums*>(shared_words()); }
  CUHASH_FN u32 slots() const { return 1u << partition_.merging_bits; }
  CUHASH_FN Record* slot_keys() const { return sorted() + (1u << partition_.tile_bits); }
  // A slot's count, and then the place of one of its records.
  CUHASH_FN u32* slot_tallies() const { return reinterpret_cast<u32*>(slot_keys() + slots()); }
  // Zeros between tiles.
  CUHASH_FN u32* lengths() const { return slot_tallies() + slots(); }
  CUHASH_FN u32* cursors() const { return lengths() + most_ways_ + warp_size; }
  CUHASH_FN Run* runs() const { return reinterpret_cast<Run*>(cursors() + most_ways_ + warp_size); }

  // A key's slot is this, xor its bin, so the slot tells the bin. The salt keeps two hot keys from
  // meeting in every tile.
  CUHASH_FN u32 salted(Record identity, u32 salt) const {
    return top_word(identity) * ((2 * salt + 1) * 0x9e3779b1) >>
           (32 - u32(partition_.merging_bits));
  }

  // Gives each bin a run of its length. The warps take theirs in any order.
  CUHASH_FN Sums allot(u32 ways) {
    sync_block();
    for (u32 bin = thread_in_block(); bin - lane() < ways; bin += threads_per_block()) {
      const u32 length = bin < ways ? lengths()[bin] : 0;
      const u32 start = take_places(&sums()->length, length) - before_.length;
      const u32 squares = warp_reduce<Op::add>(length * length);
      if (lane() == 0) atomics::add(&sums()->squares, squares);
      if (bin >= ways) continue;
      lengths()[bin] = 0;
      cursors()[bin] = start;
      runs()[bin] = {start, length};
    }
    if (thread_in_block() < warp_size) cursors()[no_bin()] = no_place;
    sync_block();
    const Sums before = before_;
    before_ = *sums();
    return {before_.length - before.length, before_.squares - before.squares};
  }

  // Calls visit(slot, bin, record) for each record that the slots become.
  template <class Visit>
  CUHASH_FN void for_each_merged(u32 salt, Visit visit) const {
    CUHASH_KEEP_LOOP
    for (u32 slot = thread_in_block(); slot < slots(); slot += threads_per_block()) {
      const Record identity = slot_keys()[slot];
      const u32 count = !identity ? 0 : partition_.has_counts ? slot_tallies()[slot] : 1;
      for_each_part_of(count, identity,
                       [&](Record record) { visit(slot, slot ^ salted(identity, salt), record); });
      sync_warp();
    }
  }

  CUHASH_FN u32 merge(const Record (&records)[TileShare::size], u32 (&places)[TileShare::size],
                      u32 ways, u32 salt) {
    fill_shared(slot_keys(), slots() * (sizeof(Record) / 4 + 1), 0);
    sync_block();
    // A record that gets a slot has a negative bin, whose length is that slot's tally.
    TileShare::for_all([&](u32 n) {
      const Record identity = identity_of(records[n]);
      const u32 slot = salted(identity, salt) ^ places[n];
      // It races with the CAS on purpose: a key is set once, and the CAS decides a vacant slot.
      Record held = places[n] < ways ? atomics::load(slot_keys() + slot) : 1;
      if (!held) held = atomics::compare_exchange(slot_keys() + slot, 0, identity);
      const bool has_slot = !held || held == identity;
      if (has_slot) places[n] = slot - slots();
      add_count(lengths() + i32(places[n]), may_be_merged && has_slot ? records[n] : 1);
    });
    sync_block();
    for_each_merged(salt, [&](u32, u32 bin, Record) { atomics::add(lengths() + bin, 1u); });
    const u32 length = allot(ways).length;
    for_each_merged(salt, [&](u32 slot, u32 bin, Record record) {
      sorted()[slot_tallies()[slot] = atomics::fetch_add(cursors() + bin, 1u)] = record;
    });
    sync_block();
    TileShare::for_all([&](u32 n) {
      if (places[n] < ways) {
        places[n] = atomics::fetch_add(cursors() + places[n], 1u);
        sorted()[places[n]] = records[n];
      } else if (partition_.has_rows || partition_.row_places) {
        places[n] = i32(places[n]) < 0 ? lengths()[i32(places[n])] : no_place;
      }
    });
    // The next tile is likely to be much the same, which spares it the first count.
    expects_repeats_ = length < 3u << partition_.tile_bits >> 2;
    return length;
  }

  const Partition& partition_;
  const u32 most_ways_;
  Sums before_{};
  bool has_merged_ = false, expects_repeats_ = false;
};

}  // namespace cuhash
