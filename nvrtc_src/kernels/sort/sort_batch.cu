// order="sorted" by a sort of the whole batch, built for words of 4 or 8 bytes, and with or without
// CUHASH_HAS_ROWS. cuhash/_ops/_sort.py counts the same steps.
#include <cuhash/hash.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/sort/sorter.cuh>

using namespace cuhash;

namespace {

// Of the runs that begin in some of the sorted words.
struct alignas(8) Beginnings {
  u32 count, last;

  CUHASH_FN Beginnings plus(Beginnings other) const {
    return {count + other.count, larger(last, other.last)};
  }

  // With those of the `lanes` of the warp whose own lane is at `position`.
  CUHASH_FN Beginnings plus(u32 position, u32 lanes) const {
    if (!lanes) return *this;
    return {count + count_bits(lanes), position - lane() + 31 - leading_zeros(lanes)};
  }
};

// Finds where the runs of the sorted words begin, a round at a time. The end counts as one more
// beginning.
struct RunFinder {
  static constexpr u32 round_length = 256, group = round_length / warp_size;

  Unsorted sorted;
  u32 length;

  CUHASH_FN u32 rounds() const { return length / round_length + 1; }

  // Calls visit(position, word, row, lanes at which a run begins). Whole warps call it.
  template <class Visit>
  CUHASH_FN void walk(u32 round, Visit visit) const {
    const u32 first = round * round_length, left = length - first;
    SortWord before[] = {first > 0 ? sorted.words[first - 1] : 0}, words[group];
    u32 rows[group];
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const bool is_word = n * warp_size + lane() < left;
      words[n] = is_word ? (sorted.words + first + lane())[n * warp_size] : 0;
      rows[n] = first + n * warp_size + lane();
      if (CUHASH_HAS_ROWS && sorted.payloads && is_word) rows[n] = sorted.payloads[rows[n]];
    }
    sorted.convert(before);
    sorted.convert(words);
    CUHASH_UNROLL
    for (u32 n = 0; n < group; ++n) {
      const u32 offset = n * warp_size + lane(), position = first + offset;
      const SortWord previous =
          from_lane(lane() == warp_size - 1 ? before[0] : words[n], (lane() - 1) % warp_size);
      before[0] = words[n];
      const bool begins = offset < left ? words[n] != previous || position == 0 : offset == left;
      visit(position, words[n], rows[n], mask_of_lanes(begins));
    }
  }
};

}  // namespace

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

  const RunFinder finder{sorter.current(), u32(count)};
  Beginnings* const of_warps = reinterpret_cast<Beginnings*>(buffers.progress.told);
  Beginnings* const before_rounds = reinterpret_cast<Beginnings*>(buffers.other_progress.told);
  const u32 share = finder.rounds() / warps_in_grid() + 1, first = share * warp_in_grid();
  const u32 end = smaller(first + share, finder.rounds());
  if (sorter.steps.enter()) {
    Beginnings own{};
    for (u32 round = first; round < end; ++round) {
      if (lane() == 0) before_rounds[round] = own;
      finder.walk(round,
                  [&](u32 position, SortWord, u32, u32 lanes) { own = own.plus(position, lanes); });
    }
    if (lane() == 0) of_warps[warp_in_grid()] = own;
  }
  if (sorter.steps.enter()) {
    Beginnings earlier{};
    for (u32 warp = lane(); warp < warp_in_grid(); warp += warp_size) {
      earlier = earlier.plus(of_warps[warp]);
    }
    earlier = {warp_reduce<Op::add>(earlier.count), warp_reduce<Op::max>(earlier.last)};
    if (warp_in_grid() == warps_in_grid() - 1 && lane() == 0)
      tell_host(findings, earlier.count + of_warps[warp_in_grid()].count - 1);
    for (u32 round = first + lane(); round < end; round += warp_size) {
      before_rounds[round] = earlier.plus(before_rounds[round]);
    }
  }
  if (!sorter.steps.enter()) return;
  // All warps are at nearly the same place, so if near keys have near rows, the cache gathers the
  // inverse's writes.
  for (u32 round = warp_in_grid(); round < finder.rounds(); round += warps_in_grid()) {
    Beginnings earlier = before_rounds[round];
    finder.walk(round, [&](u32 position, SortWord word, u32 row, u32 lanes) {
      const auto [id, last] = earlier.plus(position, lanes & ~(~0u << lane()));
      const bool begins = lanes >> lane() & 1;
      if (begins && position < count) values[id] = code.bits_of(word);
      if (begins && counts && id > 0) counts[id - 1] = position - last;
      if (CUHASH_HAS_ROWS && position < count) {
        // The sort is stable, so a run begins with its first row.
        if (begins && indices) indices[id] = row;
        inverse[row] = id - !begins;
      }
      earlier = earlier.plus(position, lanes);
    });
  }
}
