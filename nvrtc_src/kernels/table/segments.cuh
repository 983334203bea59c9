// Writes rows into one segment of the table, in shared memory.
//
// Keys follow the table's own probe sequence, so the result is a table like any other. A row that
// would leave its segment, or that belongs in a side bucket, is left for the direct path, which
// runs once every segment is back in place.
#pragma once

#include <kernels/table/partitioning.cuh>
#include <kernels/table/reservation.cuh>
#include <kernels/table/shared_slots.cuh>

namespace cuhash {

// Needs a segment's worth of SharedSlots, with a gap of 16 bytes. Whole blocks call load() and
// store(). The table has fewer than 2^32 buckets.
class Segment {
 public:
  static constexpr u32 slots = BareTable::segment_slots;

  CUHASH_FN Segment(const BareTable& table, u32 number, Write how)
      : table_(table),
        shared_(slots, how, false, 16),
        units_(reinterpret_cast<u128*>(table.slot(u64(number) * slots))) {}

  // The table's memory is not read if it is known to be empty.
  CUHASH_FN void load(bool is_empty) {
    for (u32 unit = thread_in_block(); unit < slots / unit_slots; unit += threads_per_block()) {
      const Unit loaded = is_empty ? Unit{} : bit_cast<Unit>(units_[unit]);
      CUHASH_UNROLL
      for (u32 n = 0; n < unit_slots; ++n) {
        shared_.set(unit * unit_slots + n, loaded.rows[n]);
        old_keys_ += loaded.rows[n].key >= stand_in_key;
      }
    }
    if (thread_in_block() == 0) *new_keys() = 0;
    sync_block();
  }

  // Applies the rows whose bit is set in `pending`, and returns the bits of those left over.
  template <u32 group>
  CUHASH_FN u32 write(const Row (&rows)[group], u32 pending) {
    u32 markers = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) markers |= u32(rows[n].key < stand_in_key) << n;
    return (pending & markers) | shared_.write(rows, pending & ~markers, [&](Word key) {
      const u64 hash = table_.hash(key);
      return HomeProbe{u32(multiply_high(hash, u32(table_.buckets))) % segment_buckets, u32(hash)};
    });
  }

  // Puts it back, unless its new keys would take the table past `limit`, or it far past its share
  // of that. Then nothing has changed, and all its rows are left over.
  CUHASH_FN bool store(u64 limit) const {
    const u32 by_warp = warp_reduce<Op::add>(shared_.inserted() | old_keys_ << 16);
    if (lane() == 0) atomics::fetch<Op::add>(new_keys(), by_warp);
    sync_block();
    u32* const fits = new_keys() + 1;
    if (thread_in_block() == 0) *fits = count_in(*new_keys() & 0xffff, *new_keys() >> 16, limit);
    if (limit != Reservation::unlimited) {
      sync_block();
      if (!*fits) return false;
    }
    for (u32 unit = thread_in_block(); unit < slots / unit_slots; unit += threads_per_block()) {
      Unit stored;
      CUHASH_UNROLL
      for (u32 n = 0; n < unit_slots; ++n)
        stored.rows[n] = BareTable::stored(shared_.get(unit * unit_slots + n));
      units_[unit] = bit_cast<u128>(stored);
    }
    // No barrier: load() gives each thread the same slots as this loop.
    return true;
  }

 private:
  static constexpr u32 unit_slots = sizeof(u128) / sizeof(BareTable::Stored);

  // The part of Probe that stays in the segment.
  struct HomeProbe {
    u32 bucket, hash, visited = 0;

    CUHASH_FN bool advance() {
      bucket = Probe::next_in_segment(bucket, ++visited, hash);
      return visited < Probe::home_probes;
    }
  };

  struct Unit {
    BareTable::Stored rows[unit_slots];
  };

  static CUHASH_FN u32* new_keys() {
    return shared_words() + slots * sizeof(BareTable::Stored) / sizeof(u32);
  }

  // A batch with too many keys would otherwise fill the first segments completely, and every later
  // probe would walk through them all. It is halfway from the limit's share to full.
  CUHASH_FN bool is_crowded(u64 keys, u64 limit) const {
    return 2 * keys * table_.segments() > limit + table_.main_slots();
  }

  CUHASH_FN bool count_in(u64 keys, u64 old_keys, u64 limit) const {
    if (keys == 0) return true;
    if (limit != Reservation::unlimited && is_crowded(old_keys + keys, limit)) return false;
    Counters* const counters = table_.counters;
    if (limit == Reservation::unlimited) {
      atomics::fetch<Op::add>(&counters->promised, keys);
    } else if (atomics::fetch<Op::add>(&counters->promised, keys) + keys > limit) {
      atomics::fetch<Op::add>(&counters->promised, -keys);
      return false;
    }
    atomics::fetch<Op::add>(&counters->size, keys);
    return true;
  }

  BareTable table_;
  SharedSlots shared_;
  u128* units_;
  u32 old_keys_ = 0;
};

constexpr u32 segment_threads = 256;
// As many blocks as shared memory allows on the largest cards.
constexpr u32 segment_blocks = resident_threads >= 1536 ? 6 : 4;

// Applies each bin to the segment of the same number, with `group` rows at a time in each thread.
template <u32 group>
CUHASH_FN void write_segments(const BareTable& table, Bins bins, Values<Value> values, Write how,
                              u64 limit, bool is_empty, RowMask leftovers) {
  constexpr u32 stride = block_threads<segment_threads>;
  const Source source{bins.records, values, true};
  for (u32 number = block_in_grid(); number < table.segments(); number += blocks_in_grid()) {
    const u32 count = bins.rows_in(number), first = number * bins.capacity;
    if (count == 0) continue;
    Row rows[group];
    const auto load_rows = [&](u32 at) {
      source.load(rows, u64(first) + at, stride, [&](u32 n) { return at + n * stride < count; });
    };
    // In flight while the segment loads.
    load_rows(thread_in_block());
    Segment segment(table, number, how);
    segment.load(is_empty);
    for (u32 at = thread_in_block(); at - lane() < count;) {
      u32 pending = 0;
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) pending |= u32(at + n * stride < count) << n;
      const u32 left = segment.write(rows, pending);
      if (mask_of_lanes(left)) {
        for (u32 n = 0; n < group; ++n) leftovers.mark(first + at + n * stride, left >> n & 1);
      }
      at += group * stride;
      load_rows(at);
    }
    if (segment.store(limit)) continue;
    for (u32 at = thread_in_block(); at - lane() < count; at += stride) {
      leftovers.mark(first + at, at < count);
    }
  }
}

}  // namespace cuhash
