// The first rows of a batch's keys, and their counts, by row. They are written at random, so they
// are as dense as can be, to stay in the cache.
#pragma once

#include <kernels/partition/partition.cuh>
#include <kernels/unique/rank.cuh>

namespace cuhash {

// A key's count of rows is kept in the first of four ever sparser places that can hold it. Those
// before it are full, except for the dibits, which settle() copies into the nibbles.
struct FirstRows {
  static constexpr u32 most_blocks = 1024, full_dibit = 3, full_nibble = 15, full_byte = 255;

  struct Header {
    u32 length, frequent;
    u32 is_split;  // for a reduction, since the partition's own header is freed before its end
    u32 of_blocks[most_blocks];
  };

  struct alignas(8) Frequent {
    u32 row, rows;
  };

  // These four start as zeros.
  Header* header;
  u32* marks;
  u32* dibits;
  u32* nibbles;
  u8* bytes;
  Frequent* frequent;
  Rank* ranks;

  // Without counts.
  CUHASH_FN void mark(u32 row) const { atomics::or_(marks + row / 32, 1u << row % 32); }

  // With counts. It gets its mark from settle(), which spares it an atomic.
  CUHASH_FN void note(u32 row, u32 rows) const {
    const bool are_few = rows <= full_dibit;
    atomics::or_(are_few ? dibits + row / 16 : nibbles + row / 8,
                 are_few ? rows << row % 16 * 2 : smaller(rows, full_nibble) << row % 8 * 4);
    if (rows >= full_nibble) bytes[row] = u8(smaller(rows, full_byte));
    if (rows >= full_byte) frequent[atomics::fetch_add(&header->frequent, 1u)] = {row, rows};
  }

  // Follows note(), for the rows of one word of marks.
  CUHASH_FN void settle(u32 word) const {
    const auto widened = [](u64 bits) {
      bits = (bits | bits << 16) & 0x0000ffff0000ffff;
      bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
      bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
      return (bits | bits << 2) & 0x3333333333333333;
    };
    const auto filled = [](u64 bits) {
      bits |= bits >> 1;
      bits = (bits | bits >> 2) & 0x1111111111111111;
      bits = (bits | bits >> 3) & 0x0303030303030303;
      bits = (bits | bits >> 6) & 0x000f000f000f000f;
      bits |= bits >> 12;
      return u32(bits & 0xff | bits >> 24 & 0xff00);
    };
    u128* const stored = reinterpret_cast<u128*>(nibbles) + word;
    const u128 many = *stored;
    const u64 few = reinterpret_cast<const u64*>(dibits)[word];
    const u128 all{many.low | widened(u32(few)), many.high | widened(few >> 32)};
    if (few) *stored = all;
    marks[word] = filled(all.low) | filled(all.high) << 16;
  }

  // Once they are ranked. It is `no_row` unless that is a first row, among `count`, with room.
  CUHASH_FN u32 id_within(u32 row, u32 count, u64 capacity) const {
    const Rank rank = ranks[smaller(row, count - 1) / 32];
    return row < count && rank.has(row) && rank.id_of(row) < capacity ? rank.id_of(row) : no_row;
  }

  CUHASH_FN u32 nibble_of(u32 row) const { return nibbles[row / 8] >> row % 8 * 4 & full_nibble; }
};

}  // namespace cuhash
