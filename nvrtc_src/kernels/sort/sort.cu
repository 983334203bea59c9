// order="sorted", built for words of 4 or 8 bytes. cuhash/_ops/_sort.py counts the same steps.
#include <cuhash/hash.cuh>
#include <kernels/common/cells.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/sort/sorter.cuh>

using namespace cuhash;

// The distinct keys of a batch, and up to two arrays with an entry for each.
struct Results {
  void* keys;
  DType dtype;
  u64 columns;
  Cells first, second;
  // There are so many, or as many as `length` holds if that is given and fewer.
  u64 capacity;
  const i64* length;
  i64* inverse;
  u64 rows;
};

// Sorts results where they are, from the last column to the first. A payload is an entry's old
// position. Each buffer of words has room for any one column.
CUHASH_ENTRY(sort_results, (sort_threads, sort_blocks), u64 first_step, u64 end_step,
             SortBuffers buffers, Results results) {
  const u64 length =
      results.length ? smaller<u64>(*results.length, results.capacity) : results.capacity;
  const u32 columns = results.columns;
  const Cells keys{results.keys, results.dtype.width()};
  const WordCode code(results.dtype);
  Sorter<true> sorter{{u32(first_step), u32(end_step)},
                      buffers,
                      {buffers.other_words, buffers.other_payloads, false, code},
                      length};
  const auto step = [&](bool is_needed, u64 count, auto visit) {
    if (!sorter.steps.enter(is_needed)) return;
    for_each_index(count, [&](u64 index, bool in_range) {
      if (in_range) visit(index);
    });
  };
  CUHASH_KEEP_LOOP
  for (u32 column = columns; column-- > 0;) {
    step(true, length, [&](u64 index) {
      const u32 old = column == columns - 1 ? index : sorter.current.payloads[index];
      sorter.buffers.other_payloads[index] = old;
      sorter.buffers.other_words[index] = code.word_of(keys.get(u64(old) * columns + column));
    });
    sorter.survey(column, [](SortWord) {});
    sorter.sort(column);
  }

  const u32* const old_positions = sorter.current.payloads;
  u32* const new_positions = sorter.buffers.payloads;
  step(true, length, [&](u64 index) {
    keys.set(index * columns, code.bits_of(sorter.current.words[index]));
    if (results.inverse) new_positions[old_positions[index]] = index;
  });
  // The keys' other columns, and then the two arrays.
  CUHASH_KEEP_LOOP
  for (u32 column = 1; column < columns + 2; ++column) {
    const bool is_key = column < columns, is_first = column == columns;
    const Cells array{is_key     ? keys.array
                      : is_first ? results.first.array
                                 : results.second.array,
                      is_key     ? keys.width
                      : is_first ? results.first.width
                                 : results.second.width};
    const Cells spare{sorter.buffers.words, array.width};
    const auto cell = [=](u64 entry) { return is_key ? entry * columns + column : entry; };
    step(array.array, length,
         [&](u64 index) { spare.set(index, array.get(cell(old_positions[index]))); });
    step(array.array, length, [&](u64 index) { array.set(cell(index), spare.get(index)); });
  }
  step(results.inverse, results.rows, [&](u64 row) {
    const u64 id = results.inverse[row];
    if (id < length) results.inverse[row] = new_positions[id];
  });
}

namespace {

// Each warp has a stretch of the sorted words, and finds where their runs begin. The end counts as
// one more beginning.
struct RunFinder {
  Unsorted sorted;
  u64 length;

  // Calls visit(position, word, beginnings) with a mask of the lanes at which a run begins.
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
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        words[n] =
            n * warp_size + lane() < left ? (sorted.words + first + lane())[n * warp_size] : 0;
      }
      sorted.convert(words);
      CUHASH_UNROLL
      for (u32 n = 0; n < group; ++n) {
        const u32 offset = n * warp_size + lane(), position = u32(first) + offset;
        const SortWord previous =
            from_lane(lane() == warp_size - 1 ? before[0] : words[n], (lane() - 1) % warp_size);
        before[0] = words[n];
        const bool begins = offset < left ? words[n] != previous || position == 0 : offset == left;
        visit(position, words[n], mask_of_lanes(begins));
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
             u64 sample_limit, i64* findings, SortWord* values, i64* counts) {
  const WordCode code(dtype);
  Sorter<false> sorter{
      {u32(first_step), u32(end_step)}, buffers, {keys, nullptr, true, code}, count};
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

  const RunFinder finder{sorter.current, count};
  Beginnings* const of_warps = reinterpret_cast<Beginnings*>(buffers.counts);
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
    finder.walk([&](u32 position, SortWord, u32 lanes) {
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
  finder.walk([&](u32 position, SortWord word, u32 lanes) {
    if (!lanes) return;
    const u32 lower = lanes & ~(~0u << lane()), id = earlier.count + count_bits(lower);
    if (lanes >> lane() & 1) {
      if (position < count) values[id] = code.bits_of(word);
      if (counts && id > 0)
        counts[id - 1] = position - (lower ? last_of(position, lower) : earlier.last);
    }
    earlier = {earlier.count + count_bits(lanes), last_of(position, lanes)};
  });
}
