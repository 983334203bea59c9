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

  CUHASH_FN void note(u32 row, u32 repeats) const {
    atomics::or_(marks + row / 32, 1u << row % 32);
    if (repeats) atomics::or_(nibbles + row / 8, smaller(repeats, full_nibble) << row % 8 * 4);
    if (repeats >= full_nibble) bytes[row] = u8(smaller(repeats, full_byte));
    if (repeats >= full_byte) frequent[atomics::fetch_add(&header->frequent, 1u)] = {row, repeats};
  }

  // Once they are ranked. It is `no_row` unless that is a first row, among `count`, with room.
  CUHASH_FN u32 id_within(u32 row, u32 count, u64 capacity) const {
    const Rank rank = ranks[smaller(row, count - 1) / 32];
    return row < count && rank.has(row) && rank.id_of(row) < capacity ? rank.id_of(row) : no_row;
  }

  CUHASH_FN u32 nibble_of(u32 row) const { return nibbles[row / 8] >> row % 8 * 4 & full_nibble; }
};

}  // namespace cuhash
