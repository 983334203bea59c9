// The order in which a key visits buckets.
//
// Its home is chosen by multiply-high, so hash order is memory order: a rehash sweeps both tables
// once, and a batch sorted by hash touches one segment at a time. Each bucket is followed by the
// other half of its 64 bytes, which memory has already delivered. The key then jumps within its
// segment, by a step of its own, which keeps misses short at high load.
//
// A segment can fill while the table has room. After `home_probes` buckets the key therefore
// starts again anywhere in the table and walks on from there, until it has seen every bucket.
#pragma once

#include <cuhash/hash.cuh>
#include <cuhash/storage.cuh>

namespace cuhash {

class Probe {
 public:
  static constexpr u32 home_probes = 64;

  CUHASH_FN Probe(u64 hash, u64 first_bucket) : hash_(hash), bucket_(first_bucket) {}

  CUHASH_FN u64 bucket() const { return bucket_; }

  // Where in its segment a key goes from `offset`, having visited so many buckets.
  static CUHASH_FN u32 next_in_segment(u32 offset, u32 visited, u64 hash) {
    // A jump is an odd number of pairs, so no pair comes twice.
    return visited % 2 == 1 ? offset ^ 1 : (offset + (u32(hash) << 2 | 2)) % segment_buckets;
  }

  // Moves to the next bucket. False once there is none left, which bounds every probe loop.
  CUHASH_FN bool advance(u64 buckets) {
    if (advance_at_home()) return true;
    if (visited_ + 1 == home_probes) {
      ++visited_;
      bucket_ = multiply_high(scramble(hash_), buckets);
    } else {
      walk_on(buckets);
    }
    return visited_ < home_probes + u32(smaller(buckets, longest_walk));
  }

  // The same steps for a loop that must be tight. This one stops short of leaving the segment.
  CUHASH_FN bool advance_at_home() {
    if (visited_ + 1 >= home_probes) return false;
    const u32 offset = bucket_ % segment_buckets;
    bucket_ ^= offset ^ next_in_segment(offset, ++visited_, hash_);
    return true;
  }

  // For a probe that has left it. It stops short of each milestone, of which the last is the end.
  CUHASH_FN bool advance_away(u64 buckets) {
    if (visited_ % segment_buckets == home_probes - 1) return false;
    walk_on(buckets);
    return true;
  }

  // True once for each segment's worth of buckets that it walks away from home.
  CUHASH_FN bool is_at_milestone() const {
    return visited_ > home_probes && visited_ % segment_buckets == home_probes;
  }

 private:
  // So that the count takes one register. No table has so many full buckets in a row.
  static constexpr u64 longest_walk = 1u << 31;

  CUHASH_FN void walk_on(u64 buckets) {
    const u64 next_pair = bucket_ + 2 < buckets ? bucket_ + 2 : bucket_ % 2;
    bucket_ = ++visited_ % 2 == 1 ? bucket_ ^ 1 : next_pair;
  }

  u64 hash_;
  u64 bucket_;
  u32 visited_ = 0;
};

}  // namespace cuhash
