// Merges a whole stretch of tiles at once, where its keys fit in one table in shared memory. Few
// keys then cost little more than reading the rows. A stretch whose keys do not fit is soon given
// up, and left to split_rows. A merged one has no rows and no places.
#pragma once

#include <kernels/partition/key_hashes.cuh>
#include <kernels/partition/split.cuh>

namespace cuhash {

constexpr u32 stretch_threads = 1024;

// Each bin has `depth` slots of its own, which become its run. That is a prime, so that a probe of
// any stride reaches them all. Whole blocks call every function.
class StretchTable {
 public:
  CUHASH_FN StretchTable(const Partition& partition, u32 depth)
      : partition_(partition), depth_(depth) {
    sync_block();
    fill_shared(header(), sizeof(Header) / 4 + (sizeof(Record) / 4 + 1) * slots(), 0);
    sync_block();
  }

  // Whether it has counted them all.
  CUHASH_FN bool count(KeyHashes hashes, const u8* where, u32 begin, u32 end) const {
    using Rows = Share<stretch_threads, longest_tile>;
    bool has_room = true;
    for (u32 first = begin; first < end && has_room; first += longest_tile) {
      const Rows given{smaller(end - first, longest_tile)};
      const u32 failed =
          thread_in_block() == 0 ? atomics::load(&partition_.header->failed_stretches) : 0;
      Record own[Rows::size];
      hashes.load(first, given, own);
      if (first + longest_tile < end) {
        hashes.prefetch(first + longest_tile, smaller(end - first - longest_tile, longest_tile));
      }
      const bool has_all = !where && given.length == longest_tile;
      Rows::for_all([&](u32 n) {
        const u32 row = first + Rows::offset(n);
        has_room = has_room && add(own[n], has_all || (row < end && (!where || where[row])));
      });
      // One stretch takes as long as all of them, which fewer than half would not repay.
      if (lane() == 0 && (!has_room || 2 * failed > blocks_in_grid()))
        atomics::or_(&header()->has_overflowed, 1u);
      has_room = !mask_of_lanes(atomics::load(&header()->has_overflowed));
    }
    sync_block();
    return !header()->has_overflowed;
  }

  // As the runs of that tile. They are never more records than the stretch has rows.
  CUHASH_FN void write(u32 tile) const {
    Record* const records = static_cast<Record*>(partition_.bin_records);
    const u32 bins = partition_.bin_count();
    for (u32 bin = thread_in_block(); bin < bins; bin += threads_per_block()) {
      u32 length = 0;
      for_each_record(bin, [&](Record) { ++length; });
      const u32 start = (tile << partition_.tile_bits) + take_places(&header()->records, length);
      Record* next = records + start;
      for_each_record(bin, [&](Record record) { *next++ = record; });
      partition_.run_of(tile, bin) = {start, length};
      atomics::add(partition_.header->bin_lengths + bin, length);
    }
    sync_block();
    const Run sampled = partition_.run_of(tile, 0);
    sample_keys(partition_, records + sampled.start, sampled.length);
  }

 private:
  static constexpr u32 longest_probe = 40;

  struct alignas(16) Header {
    u32 has_overflowed, records;
  };

  CUHASH_FN u32 slots() const { return depth_ << u32(partition_.bin_bits); }
  CUHASH_FN Header* header() const { return reinterpret_cast<Header*>(shared_words()); }
  CUHASH_FN Record* keys() const { return reinterpret_cast<Record*>(header() + 1); }
  CUHASH_FN u32* counts() const { return reinterpret_cast<u32*>(keys() + slots()); }

  // False, for the whole warp, if some lane finds no slot.
  CUHASH_FN bool add(Record hash, bool is_row) const {
    const Record identity = identity_of(hash << u32(partition_.bin_bits));
    u32 slot = scaled(top_word(hash), slots());
    // It races with the CAS on purpose: a key is set once, and the CAS decides a vacant slot.
    Record held = is_row ? atomics::load(keys() + slot) : identity;
    CUHASH_KEEP_LOOP
    for (u32 step = 1; mask_of_lanes(held != identity); ++step) {
      if (step > longest_probe) return false;
      if (!held) held = atomics::compare_exchange(keys() + slot, 0, identity);
      if (!held) held = identity;
      if (held == identity) continue;
      slot += scaled(top_word(identity) * 0x9e3779b1, depth_ - 1) + 1;
      if (slot >= (scaled(top_word(hash), partition_.bin_count()) + 1) * depth_) slot -= depth_;
      held = atomics::load(keys() + slot);
    }
    if (is_row) atomics::add(counts() + slot, 1u);
    return true;
  }

  template <class Visit>
  CUHASH_FN void for_each_record(u32 bin, Visit visit) const {
    CUHASH_KEEP_LOOP
    for (u32 n = 0; n < depth_; ++n) {
      const u32 slot = bin * depth_ + n, rows = counts()[slot];
      for_each_part_of(partition_.has_counts ? rows : rows > 0, keys()[slot], visit);
    }
  }

  const Partition& partition_;
  const u32 depth_;
};

CUHASH_FN void merge_stretches_of_rows(const Partition& partition, KeyHashes hashes,
                                       const u8* where, u32 depth) {
  const u32 tiles = partition.row_tiles(), share = tiles / blocks_in_grid() + 1;
  const u32 first = block_in_grid() * share, end = smaller(first + share, tiles);
  if (first >= end) return;
  const StretchTable table(partition, depth);
  const bool fits = table.count(hashes, where, first << partition.tile_bits,
                                smaller<u64>(end << partition.tile_bits, partition.count));
  for (u32 tile = first + thread_in_block(); tile < end; tile += threads_per_block()) {
    partition.in_stretches[tile] = fits;
  }
  if (thread_in_block() == 0 && !fits) atomics::add(&partition.header->failed_stretches, 1u);
  if (!fits) return;
  if (thread_in_block() == 0) atomics::store(&partition.header->has_stretches, 1u);
  table.write(first);
  for (u32 bin = thread_in_block() / warp_size; bin < partition.bin_count();
       bin += threads_per_block() / warp_size) {
    for (u32 tile = first + 1 + lane(); tile < end; tile += warp_size) {
      partition.run_of(tile, bin) = {};
    }
  }
}

}  // namespace cuhash
