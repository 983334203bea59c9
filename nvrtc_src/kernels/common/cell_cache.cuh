// Reduces a block's updates in shared memory, because atomics on one address of global memory run
// one at a time.
//
// A target of up to `slots` adjacent cells is held whole, in as many copies as fit, so that warps
// seldom meet in one slot. In a larger one a cell has one slot, and the first cell to ask for a
// slot keeps it, so the hot cells, which turn up early, get a place.
#pragma once

#include <kernels/common/float_sums.cuh>
#include <kernels/common/warps.cuh>

namespace cuhash {

// The offset of an update that goes to no cell.
constexpr i64 nowhere = i64(sign_bit<i64>);

// T is 4 or 8 bytes wide. In the block's shared memory each slot has a tag of 4 bytes and a
// Partial, and for a sum of float64 a remainder too: see float_sums.cuh.
template <Op op, class T, bool is_whole>
class CellCache {
  static constexpr bool has_remainders = op == Op::add && is_same<T, f64>;

 public:
  using Partial = Select<op == Op::add && is_float<T>, f64, T>;

  // cuhash/_ops/_cells.py has the same numbers, which fit every card's shared memory.
  static constexpr u32 slot_bits = has_remainders ? 11 : 12, slots = 1 << slot_bits;

  // The cells are `span` from the offset `lowest` on.
  CUHASH_FN CellCache(i64 lowest, u64 span)
      : tags_(reinterpret_cast<i32*>(shared_words())),
        partials_(reinterpret_cast<Partial*>(tags_ + slots)),
        lowest_(i32(lowest)),
        span_(u32(span)),
        copies_(is_whole ? smaller(slots / span_, threads_per_block() / warp_size) : 1),
        own_copy_(thread_in_block() / warp_size % copies_ * span_) {
    for (u32 slot = thread_in_block(); slot < slots; slot += threads_per_block()) {
      if (!is_whole) tags_[slot] = vacant;
      partials_[slot] = identity<Partial>(op);
      if (has_remainders) remainders()[slot] = identity<Partial>(op);
    }
    sync_block();
  }

  // Calls spill(offset, value) if the cell has no slot. Whole warps call it.
  template <class Spill>
  CUHASH_FN void absorb(i64 offset, T value, Spill spill) const {
    const bool is_as_first = offset == from_lane(offset, 0);
    if (lanes_where(is_as_first) >= lanes_worth_merging) {
      const T merged = warp_reduce<op>(is_as_first ? value : identity<T>(op));
      if (lane() == 0) {
        value = merged;
      } else if (is_as_first) {
        offset = nowhere;
      }
    }
    if (offset == nowhere) return;
    if (is_whole) return apply(own_copy_ + u32(i32(offset) - lowest_), value);
    const i32 tag = i32(offset >> slot_bits);
    const u32 slot = shuffled(u32(offset), tag);
    // It races with the CAS on purpose: a tag is set once, and the CAS decides a vacant one.
    i32 owner = atomics::load(tags_ + slot);
    if (owner == vacant) owner = atomics::compare_exchange(tags_ + slot, vacant, tag);
    if (owner == vacant || owner == tag) {
      apply(slot, value);
    } else {
      spill(offset, value);
    }
  }

  // Leaves alone a cell that got nothing, which may not be the target's.
  template <class Spill>
  CUHASH_FN void flush(Spill spill) const {
    sync_block();
    for (u32 slot = thread_in_block(); slot < (is_whole ? span_ : slots);
         slot += threads_per_block()) {
      Partial partial = total(slot);
      for (u32 copy = 1; copy < copies_; ++copy) {
        partial = combine<op>(partial, total(copy * span_ + slot));
      }
      if (bits_of(partial) == bits_of(identity<Partial>(op))) continue;
      const i32 tag = is_whole ? 0 : tags_[slot];
      spill(is_whole ? lowest_ + i32(slot) : i64(tag) * slots + shuffled(slot, tag), partial);
    }
  }

 private:
  // A tag is the rest of the offset, and no array has the 2^43 elements that would reach this one.
  static constexpr i32 vacant = i32(sign_bit<i32>);
  static constexpr u32 lanes_worth_merging = 8;

  // Its own inverse. Without the tag, the rows of a wide target would all want the same slots.
  static CUHASH_FN u32 shuffled(u32 low_bits, i32 tag) {
    return (low_bits ^ u32(tag) * 0x9e3779b1 >> (32 - slot_bits)) % slots;
  }

  CUHASH_FN Partial* remainders() const { return partials_ + slots; }

  CUHASH_FN void apply(u32 slot, T value) const {
    if constexpr (has_remainders) {
      add_in_two_parts(partials_ + slot, value,
                       [&](f64 part) { atomics::add(remainders() + slot, part); });
    } else {
      atomics::fetch<op>(partials_ + slot, value);
    }
  }

  CUHASH_FN Partial total(u32 slot) const {
    return has_remainders ? partials_[slot] + remainders()[slot] : partials_[slot];
  }

  i32* tags_;
  Partial* partials_;
  // These serve only if it is whole.
  i32 lowest_;
  u32 span_, copies_, own_copy_;
};

}  // namespace cuhash
