// The direct path for large batches: equal keys are combined before they reach the table, where
// atomics on one address run one at a time.
//
// A warp first merges the lanes that share its first lane's key, which takes care of sorted input
// and of a single key. Then each block keeps the first keys that it meets in shared memory, and
// writes them to the table once, at the end. A hot key turns up early, so it is among them.
// After a pass that sorts rows into a bin for each block, the blocks have no key in common, and so
// together hold many more.
#pragma once

#include <kernels/table/shared_slots.cuh>
#include <kernels/table/writer.cuh>

namespace cuhash {

// With `tallying` a slot counts its key's rows, and their values are ignored.
template <bool tallying>
class Combiner {
 public:
  // Needs `buckets` buckets of SharedSlots. Keys are stored xor `salt`, so that the one which
  // looks empty, and goes past, is not zero but a random one.
  CUHASH_FN Combiner(u32 buckets, Write how, Word salt)
      : slots_(buckets * bucket_slots, how, tallying, 0),
        buckets_(buckets),
        how_(how),
        salt_(salt) {
    for (u32 index = thread_in_block(); index < buckets * bucket_slots;
         index += threads_per_block()) {
      slots_.set(index, {});
    }
    sync_block();
  }

  // Whole warps call it. Returns the rows still pending, whose values may now stand for several.
  template <u32 group>
  CUHASH_FN u32 absorb(Row (&rows)[group], u32 pending) {
    // The hardware merges a warp's increments by itself. For the rest, one look at the first row
    // says whether merging is worth trying.
    if constexpr (!tallying) {
      const Word lead = from_lane(rows[0].key, 0);
      if (lanes_where(rows[0].key == lead && (pending & 1)) >= lanes_worth_merging) {
        pending = merge(rows, pending);
      }
    }
    u32 looks_empty = 0;
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      rows[n].key ^= salt_;
      if (rows[n].key == empty_key) looks_empty |= 1u << n;
    }
    const u32 homeless = slots_.write(rows, pending & ~looks_empty, [&](Word key) {
      // A weak hash will do: a key that finds no slot only goes to the table by itself.
      u32 hash = u32(key) * 0x9e3779b1 + u32(u64(key) >> 32) * 0x85ebca6b;
      hash = (hash ^ hash >> 15) * 0xc2b2ae35;
      return CacheProbe{CacheProbe::reduce(hash, buckets_), hash, buckets_, further_tries_};
    });
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) rows[n].key ^= salt_;
    // While most rows find no slot, looking further is wasted: hot keys came first and are at home.
    further_tries_ = 2 * lanes_where(homeless & 1) > warp_size ? 0 : most_tries - 1;
    return homeless | (pending & looks_empty);
  }

  // `unit` is what each tallied row adds.
  CUHASH_FN void flush(Writer& writer, Word unit) const {
    writer.finish();
    sync_block();
    const u32 count = buckets_ * bucket_slots;
    for (u32 index = thread_in_block(); index - lane() < count; index += threads_per_block()) {
      const Row row = index < count ? slots_.get(index) : Row{};
      const Word value = tallying ? Bits<Map::Cell>(row.value * unit) : row.value;
      writer.write({Word(row.key ^ salt_), value}, row.key != empty_key);
      if (!tallying && is_float_sum(how_)) {
        const Map::Cell lost = row.key != empty_key ? slots_.rounded_away_at(index) : 0;
        writer.write({Word(row.key ^ salt_), bits_of(lost)}, lost != 0);
      }
    }
    writer.finish();
  }

 private:
  static constexpr u32 bucket_slots = SharedSlots::bucket_slots;
  static constexpr u32 most_tries = 8;
  static constexpr u32 lanes_worth_merging = 8;

  struct CacheProbe {
    u32 bucket, hash, buckets, tries_left;

    static CUHASH_FN u32 reduce(u32 hash, u32 buckets) { return u32(u64(hash) * buckets >> 32); }

    CUHASH_FN bool advance() {
      hash = hash * 0x2c1b3c6d + 1;
      bucket = reduce(hash, buckets);
      return tries_left-- > 0;
    }
  };

  // Folds into the first lane's nth row the rows from the nth on that have its key, for each n.
  template <u32 group>
  CUHASH_FN u32 merge(Row (&rows)[group], u32 pending) const {
    CUHASH_UNROLL
    for (u32 first = 0; first < group; ++first) {
      if (!(mask_of_lanes(pending >> first & 1) & 1)) continue;
      const Word lead = from_lane(rows[first].key, 0);
      u32 equal = 0;
      CUHASH_UNROLL
      for (u32 n = first; n < group; ++n) equal |= u32(rows[n].key == lead) << n;
      equal &= pending;
      with_reduction<Map::Cell>(Op(how_), [&](auto constant) {
        constexpr Op op = decltype(constant)::value;
        Map::Cell own = identity<Map::Cell>(op);
        CUHASH_UNROLL
        for (u32 n = first; n < group; ++n) {
          if (equal >> n & 1) own = combine<op>(own, Map::cell_of(rows[n].value));
        }
        const Word merged = bits_of(warp_reduce<op>(own));
        if (lane() == 0) rows[first].value = merged;
      });
      pending &= ~equal | u32(lane() == 0) << first;
    }
    return pending;
  }

  SharedSlots slots_;
  u32 buckets_;
  Write how_;
  Word salt_;
  u32 further_tries_ = most_tries - 1;
};

}  // namespace cuhash
