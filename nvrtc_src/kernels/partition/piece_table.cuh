// The keys of one piece, in a table in shared memory.
//
// A piece may have any number of records. If its keys do not fit after all, it is taken in parts,
// by more and more bits of the hash. Those lie above the bits of a key's home, so that in the end
// no two keys of a part share one.
#pragma once

#include <kernels/partition/piece_reader.cuh>

namespace cuhash {

constexpr u32 no_slot = ~0u;

// Each slot has a key, and a word in each of some columns. Whole blocks call for_each_part().
class PieceTable {
 public:
  struct alignas(16) Header {
    u32 has_overflowed, keys, first_id;
  };

  // For at most so many keys.
  CUHASH_FN PieceTable(const Partition& partition, u32 records)
      : bin_bits_(partition.bin_bits),
        slots_(
            smaller(4u << (31 - leading_zeros(larger(records, 8u))), 1u << partition.slot_bits)) {}

  CUHASH_FN Header* header() const { return reinterpret_cast<Header*>(shared_words()); }
  CUHASH_FN Record* keys() const { return reinterpret_cast<Record*>(header() + 1); }
  CUHASH_FN u32* column(u32 n) const {
    return reinterpret_cast<u32*>(keys() + slots_) + n * slots_;
  }

  // Zeros the keys and so many columns, and calls fill(part), and then use(part) if the keys
  // fitted.
  template <class Fill, class Use>
  CUHASH_FN void for_each_part(u32 columns, Fill fill, Use use) const {
    const Record lowest = Record(slots_) << bin_bits_;
    for (Part part{};;) {
      sync_block();
      fill_shared(header(), sizeof(Header) / 4 + slots_ * (sizeof(Record) / 4 + columns), 0);
      sync_block();
      fill(part);
      sync_block();
      if (header()->has_overflowed) {
        part.mask = part.mask << 1 | lowest;
        continue;
      }
      use(part);
      // On to the other half of the smallest part that has one left.
      const auto newest = [&] { return part.mask & ~(part.mask >> 1); };
      while (part.bits & newest()) part = {part.mask ^ newest(), part.bits ^ newest()};
      if (!part.mask) return;
      part.bits |= newest();
    }
  }

  // Whether to go on filling. Whole warps call it.
  CUHASH_FN bool has_room() const {
    return !mask_of_lanes(atomics::load(&header()->has_overflowed));
  }

  // Finds or takes a slot for each record's key, and calls use(n, slot, is_new). If there is none
  // it gives any, and has_room() ends. Where keys are likely to be there already, it `looks_first`.
  // That races with the CAS on purpose: a key is set once. Whole warps call it.
  template <class Use>
  CUHASH_FN void claim(const Record (&records)[RoundShare::size], bool looks_first, Use use) const {
    const auto take = [&](u32 slot, Record identity) {
      return atomics::compare_exchange(keys() + slot, 0, identity);
    };
    // The first probes come together, so that they overlap.
    Record held[RoundShare::size] = {};
    if (looks_first) {
      RoundShare::for_all([&](u32 n) {
        if (u32(records[n])) held[n] = atomics::load(keys() + home(records[n]));
      });
    }
    RoundShare::for_all([&](u32 n) {
      if (!held[n] && u32(records[n])) held[n] = take(home(records[n]), identity_of(records[n]));
    });
    RoundShare::for_all([&](u32 n) {
      u32 slot = home(records[n]);
      if (!probe_on(identity_of(records[n]), slot, held[n], take)) {
        atomics::or_(&header()->has_overflowed, 1u);
      }
      if (u32(records[n])) use(n, slot, !held[n]);
    });
  }

  // Calls use(n, slot) for each record, with `no_slot` if its key is absent. Whole warps call it.
  template <class Use>
  CUHASH_FN void find(const Record (&records)[RoundShare::size], Use use) const {
    Record held[RoundShare::size];
    RoundShare::for_all([&](u32 n) { held[n] = u32(records[n]) ? keys()[home(records[n])] : 0; });
    RoundShare::for_all([&](u32 n) {
      const Record identity = identity_of(records[n]);
      u32 slot = home(records[n]);
      probe_on(identity, slot, held[n], [&](u32 next, Record) { return keys()[next]; });
      if (u32(records[n])) use(n, held[n] == identity ? slot : no_slot);
    });
  }

  CUHASH_FN u32 slots() const { return slots_; }

  CUHASH_FN Record hash_in(u32 slot, u32 bin) const {
    return Record(bin) << (record_bits - bin_bits_) | keys()[slot] >> bin_bits_;
  }

 private:
  static constexpr u32 longest_probe = 64;

  // Moves on while the slot `held` another key, and is false if it may have given up. The warp
  // votes on each step, which takes half the time of letting its lanes leave the loop one by one.
  template <class Probe>
  CUHASH_FN bool probe_on(Record identity, u32& slot, Record& held, Probe probe) const {
    u32 step = 0;
    CUHASH_KEEP_LOOP
    for (; step < longest_probe && mask_of_lanes(held && held != identity); ++step) {
      if (held && held != identity) held = probe(slot = (slot + step + 1) & (slots_ - 1), identity);
    }
    return step < longest_probe;
  }

  CUHASH_FN u32 home(Record identity) const { return u32(identity) >> bin_bits_ & (slots_ - 1); }

  const u32 bin_bits_, slots_;
};

// The slots that a table's keys have taken, in a column of half the width, for results in any
// order.
class SlotList {
 public:
  CUHASH_FN SlotList(const PieceTable& table, u32 column)
      : header_(table.header()), slots_(reinterpret_cast<u16*>(table.column(column))) {}

  // Skips `no_slot`. Whole warps call it.
  CUHASH_FN void add(const u32 (&taken)[RoundShare::size]) const {
    u32 keys = 0;
    RoundShare::for_all([&](u32 n) { keys += taken[n] != no_slot; });
    if (!mask_of_lanes(keys)) return;
    u32 listed = take_places(&header_->keys, keys);
    RoundShare::for_all([&](u32 n) {
      if (taken[n] != no_slot) slots_[listed++] = u16(taken[n]);
    });
  }

  // Counts the keys into the partition's, and calls write(id, slot) for those whose id is below
  // `capacity`. Whole blocks call it.
  template <class Write>
  CUHASH_FN void number(const Partition& partition, u64 capacity, Write write) const {
    const u32 keys = header_->keys;
    if (thread_in_block() == 0)
      header_->first_id = atomics::fetch_add(&partition.header->keys, keys);
    sync_block();
    const u32 first_id = header_->first_id;
    const u32 room = smaller<u64>(first_id + keys, larger<u64>(capacity, first_id)) - first_id;
    for (u32 n = thread_in_block(); n < room; n += threads_per_block())
      write(first_id + n, slots_[n]);
  }

 private:
  PieceTable::Header* header_;
  u16* slots_;
};

}  // namespace cuhash
