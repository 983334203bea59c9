// order="sorted" by a sort of the distinct keys, built for words of 4 or 8 bytes.
// cuhash/_ops/_sort.py counts the same steps.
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
                      u32(length)};
  const auto step = [&](bool is_needed, u64 count, auto visit) {
    if (!sorter.steps.enter(is_needed)) return false;
    for_each_index(count, [&](u64 index, bool in_range) {
      if (in_range) visit(index);
    });
    return true;
  };
  CUHASH_KEEP_LOOP
  for (u32 column = columns; column-- > 0;) {
    const Unsorted current = sorter.current();
    const bool has_loaded = step(true, length, [&](u64 index) {
      const u32 old = column == columns - 1 ? index : current.payloads[index];
      const_cast<u32*>(current.payloads)[index] = old;
      const_cast<SortWord*>(current.words)[index] =
          code.word_of(keys.get(u64(old) * columns + column));
    });
    if (has_loaded) sorter.reset_passes();
    sorter.survey(column, [](SortWord) {});
    sorter.sort(column);
  }

  const u32* const old_positions = sorter.current().payloads;
  u32* const new_positions = sorter.free_payloads();
  step(true, length, [&](u64 index) {
    keys.set(index * columns, code.bits_of(sorter.current().words[index]));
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
    const Cells spare{sorter.free_words(), array.width};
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
