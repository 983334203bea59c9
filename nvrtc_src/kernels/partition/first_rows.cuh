// The first rows of a batch's keys, and their counts, by row. They are written at random, so they
// are as dense as can be, to stay in the cache.
#pragma once

#include <kernels/partition/partition.cuh>
#include <kernels/unique/rank.cuh>

namespace cuhash {

// A key's repeats are its rows after the first. They are kept in the first of three ever sparser
// places that can hold them, and those before it are full.
struct FirstRows {
  static constexpr u32 most_blocks = 1024, full_nibble = 15, full_byte = 255;

  struct Header {
    u32 length, frequent;
    u32 is_split;  // for a reduction, since the partition's own header is freed before its end
    u32 of_blocks[most_blocks];
  };

  struct alignas(8) Frequent {
    u32 row, repeats;
  };

  // These three start as zeros.
  Header* header;
  u32* marks;
  u32* nibbles;
  u8* bytes;
  Frequent* frequent;
  Rank* ranks;

  // A key that repeats gets its mark from mark_repeated(), which spares it an atomic.
  CUHASH_FN void note(u32 row, u32 repeats) const {
    atomics::or_(repeats ? nibbles + row / 8 : marks + row / 32,
                 repeats ? smaller(repeats, full_nibble) << row % 8 * 4 : 1u << row % 32);
    if (repeats >= full_nibble) bytes[row] = u8(smaller(repeats, full_byte));
    if (repeats >= full_byte) frequent[atomics::fetch_add(&header->frequent, 1u)] = {row, repeats};
  }

  // For the rows of one word of marks.
  CUHASH_FN void mark_repeated(u32 word) const {
    const u128 all = reinterpret_cast<const u128*>(nibbles)[word];
    const auto filled = [](u64 bits) {
      bits |= bits >> 1;
      bits = (bits | bits >> 2) & 0x1111111111111111;
      bits = (bits | bits >> 3) & 0x0303030303030303;
      bits = (bits | bits >> 6) & 0x000f000f000f000f;
      bits |= bits >> 12;
      return u32(bits & 0xff | bits >> 24 & 0xff00);
    };
    marks[word] |= filled(all.low) | filled(all.high) << 16;
  }

  // Once they are ranked. It is `no_row` unless that is a first row, among `count`, with room.
  CUHASH_FN u32 id_within(u32 row, u32 count, u64 capacity) const {
    const Rank rank = ranks[smaller(row, count - 1) / 32];
    return row < count && rank.has(row) && rank.id_of(row) < capacity ? rank.id_of(row) : no_row;
  }

  CUHASH_FN u32 nibble_of(u32 row) const { return nibbles[row / 8] >> row % 8 * 4 & full_nibble; }
};

}  // namespace cuhash
