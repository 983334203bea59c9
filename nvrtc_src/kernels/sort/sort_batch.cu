// order="sorted" by a sort of the whole batch, built for words of 4 or 8 bytes, and with or without
// CUHASH_HAS_ROWS. cuhash/_ops/_sort.py counts the same steps.
#include <cuhash/hash.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/sort/sorter.cuh>

using namespace cuhash;

namespace {

// Each warp has a stretch of the sorted words, and finds where their runs begin. The end counts as
// one more beginning.
struct RunFinder {
  Unsorted sorted;
  u64 length;

  // Calls visit(position, word, row, beginnings) with a mask of the lanes at which a run begins.
  template <class Visit>
  CUHASH_FN void walk(Visit visit) const {
    constexpr u32 group = 8, round = group * warp_size;
    const u64 share = (length / warps_in_grid() + round) / round * round;
    const u64 begin = share * warp_in_grid(), end = smaller(begin + share, length + 1);
    SortWord before[] = {begin > 0 && begin < end ? sorted.words[begin - 1] : 0};
    sorted.convert(before);
    for (u64 first = begin; first < end; first += round) {
      const u32 left = smaller<u64>(length - first, round + 1);
      SortWord words[group];
      u32 rows[group];
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        words[n] =
            n * warp_size + lane() < left ? (sorted.words + first + lane())[n * warp_size] : 0;
        rows[n] = u32(first) + n * warp_size + lane();
        if (CUHASH_HAS_ROWS && sorted.payloads && n * warp_size + lane() < left)
          rows[n] = sorted.payloads[rows[n]];
      }
      sorted.convert(words);
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u32 offset = n * warp_size + lane(), position = u32(first) + offset;
        const SortWord previous =
            from_lane(lane() == warp_size - 1 ? before[0] : words[n], (lane() - 1) % warp_size);
        before[0] = words[n];
        const bool begins = offset < left ? words[n] != previous || position == 0 : offset == left;
        visit(position, words[n], rows[n], mask_of_lanes(begins));
      }
    }
  }
};

}  // namespace

// What a warp of a RunFinder has found.
struct Beginnings {
  u32 count, last;
};

// Sorts a whole batch, and lists its runs. After two steps `findings` has the bits that a sample of
// the keys has set: those whose hash is below `sample_limit`. Before the last it has the runs.
CUHASH_ENTRY(sort_batch, (sort_threads, sort_blocks), u64 first_step, u64 end_step,
             SortBuffers buffers, const SortWord* keys, u64 count, DType dtype, u64 seed,
             u64 sample_limit, i64* findings, SortWord* values, i64* counts, i64* indices,
             i64* inverse) {
  const WordCode code(dtype);
  Sorter<CUHASH_HAS_ROWS> sorter{
      {u32(first_step), u32(end_step)}, buffers, {keys, nullptr, true, code}, u32(count)};
  u32* const sample = buffers.header->sample;
  sorter.survey(0, [&](SortWord word) {
    const u64 mixed = (word ^ seed) * 0x9e3779b97f4a7c15;
    if (u32(mixed >> 32 ^ mixed) * 0x85ebca6b >= u32(sample_limit)) return;
    const u32 bit = scramble(mixed) % SortHeader::sample_bits;
    if (!(load_cached(sample + bit / 32) >> bit % 32 & 1))
      atomics::or_(sample + bit / 32, 1u << bit % 32);
  });
  if (sorter.steps.enter() && warp_in_grid() == 0) {
    u32 bits = 0;
    for (u32 n = lane(); n < SortHeader::sample_bits / 32; n += warp_size)
      bits += count_bits(sample[n]);
    bits = warp_reduce<Op::add>(bits);
    if (lane() == 0) tell_host(findings, bits);
  }
  sorter.sort(0);

  const RunFinder finder{sorter.current(), count};
  Beginnings* const of_warps = reinterpret_cast<Beginnings*>(buffers.progress.told);
  const auto last_of = [](u32 position, u32 lanes) {
    return position - lane() + 31 - leading_zeros(lanes);
  };
  const auto before_warp = [&](u32 end) {
    Beginnings sum{};
    for (u32 warp = lane(); warp < end; warp += warp_size) {
      sum = {sum.count + of_warps[warp].count, larger(sum.last, of_warps[warp].last)};
    }
    return Beginnings{warp_reduce<Op::add>(sum.count), warp_reduce<Op::max>(sum.last)};
  };
  if (sorter.steps.enter()) {
    Beginnings own{};
    finder.walk([&](u32 position, SortWord, u32, u32 lanes) {
      if (lanes) own = {own.count + count_bits(lanes), last_of(position, lanes)};
    });
    if (lane() == 0) of_warps[warp_in_grid()] = own;
  }
  if (sorter.steps.enter() && warp_in_grid() == 0) {
    const u32 runs = before_warp(warps_in_grid()).count - 1;
    if (lane() == 0) tell_host(findings, runs);
  }
  if (!sorter.steps.enter()) return;
  Beginnings earlier = before_warp(warp_in_grid());
  finder.walk([&](u32 position, SortWord word, u32 row, u32 lanes) {
    const u32 lower = lanes & ~(~0u << lane()), id = earlier.count + count_bits(lower);
    const bool begins = lanes >> lane() & 1;
    if (begins && position < count) values[id] = code.bits_of(word);
    if (begins && counts && id > 0)
      counts[id - 1] = position - (lower ? last_of(position, lower) : earlier.last);
    if (CUHASH_HAS_ROWS && position < count) {
      // The sort is stable, so a run begins with its first row.
      if (begins && indices) indices[id] = row;
      inverse[row] = id - !begins;
    }
    if (lanes) earlier = {earlier.count + count_bits(lanes), last_of(position, lanes)};
  });
}
