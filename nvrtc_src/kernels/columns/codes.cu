// Gives keys of any columns exact integer codes, on which the kernels for numbers can then work.
#include <kernels/columns/key_table.cuh>
#include <kernels/common/entry.cuh>

using namespace cuhash;

// A launch, since a graph cannot capture a copy from the host's memory.
CUHASH_ENTRY(describe_column, (32), KeyColumn column, KeyColumn* description) {
  if (warp_in_grid() == 0 && lane() == 0) *description = column;
}

// Adds `count` rows from `first` on. It writes whichever is given of each row's code, which is -1
// if it is skipped, and a mask of one row for each new key.
CUHASH_ENTRY(add_keys, (256), KeyTable table, KeyRows rows, u64 first, u64 count, const u8* where,
             Cells codes, u8* is_new) {
  for_each_index(count, [&](u64 index, bool in_range) {
    const auto found =
        table.seek<true>(rows, rows, first + index, in_range && (!where || where[index]));
    if (in_range && codes.array) codes.set(index, found.code);
    if (in_range && is_new) is_new[index] = found.is_new;
  });
}

// Writes whichever is given of `answers` and `found`. An answer is the key's code, or with
// `gives_rows` its first row, or else `absent`. `inverts` flips `found` for the rows that are not
// skipped.
CUHASH_ENTRY(find_keys, (256), KeyTable table, KeyRows known, KeyRows asked, u64 count,
             const u8* where, Cells answers, u64 gives_rows, i64 absent, u8* found, u64 inverts) {
  for_each_index(count, [&](u64 row, bool in_range) {
    const bool is_asked = in_range && (!where || where[row]);
    const auto match = table.seek<false>(known, asked, row, is_asked);
    const bool is_found = match.code != no_code;
    if (in_range && answers.array)
      answers.set(row, !is_found ? absent : gives_rows ? match.row : match.code);
    if (in_range && found) found[row] = is_asked && is_found != bool(inverts);
  });
}

// Each of `count` codes becomes the row in that slot. A negative one becomes -1.
CUHASH_ENTRY(follow_codes, (256), const u64* slots, Cells codes, u64 count, Cells rows) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const i64 code = code_at(codes, index);
    rows.set(index, code < 0 ? no_code : slots[code] & row_of_slot);
  });
}

// Chooses those of the rows that `where` does which have no null, and with `drops_nan` no NaN.
CUHASH_ENTRY(mark_complete, (256), KeyRows rows, u64 count, const u8* where, u64 drops_nan,
             u8* chosen) {
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range) return;
    bool is_chosen = !where || where[row];
    for (u32 n = 0; is_chosen && n < rows.column_count; ++n) {
      const Field field = rows.columns[n].field(row);
      is_chosen = field.absence != Absence::null && !(drops_nan && rows.columns[n].has_nan(field));
    }
    chosen[row] = is_chosen;
  });
}

// Writes the canonical numbers of `count` chosen rows, or `fill` for a negative one. The rows' axis
// goes back among the others, with `inner` elements after it.
CUHASH_ENTRY(take_keys, (256), KeyColumn column, const i64* chosen, u64 count, u64 inner, u64 fill,
             void* target) {
  const DType dtype = column.dtype;
  const u64 per_row = column.step / dtype.width();
  for_each_index(count * per_row, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const u64 place = index / per_row, element = index % per_row;
    u64 bits = fill;
    if (chosen[place] >= 0) {
      bits =
          Cells{const_cast<u8*>(column.data), dtype.width()}.get(chosen[place] * per_row + element);
      if (dtype.is_float())
        bits = dtype.from_float(bit_cast<f64>(canonical_bits(dtype.to_float(bits))));
    }
    Cells{target, dtype.width()}.set((element / inner * count + place) * inner + element % inner,
                                     bits);
  });
}
