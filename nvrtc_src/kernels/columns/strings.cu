// Finds the strings of each layout, checks them, and packs chosen ones.
//
// Each `locate_` kernel writes a pair of bounds for every row of a piece of a column, counted from
// the start of the column's data. What is wrong with a row is left in its pair for find_fault.
#include <kernels/columns/fields.cuh>
#include <kernels/common/entry.cuh>
#include <kernels/common/warps.cuh>

using namespace cuhash;

// `absences` may be missing.
struct Located {
  Bounds* bounds;
  u64 count;
  const u8* absences;

  template <class BoundsOf>
  CUHASH_FN void fill(BoundsOf bounds_of) const {
    for_each_index(count, [&](u64 row, bool in_range) {
      if (in_range)
        bounds[row] = absences && absences[row] ? Bounds{-i64(absences[row])} : bounds_of(row);
    });
  }
};

// The bytes from offset `first` to `last` lie at `place`.
CUHASH_ENTRY(locate_by_offsets, (256), Located located, void* offsets, u64 width, i64 first,
             i64 last, i64 place) {
  located.fill([&](u64 row) {
    const Bounds own = KeyColumn{nullptr, 0, offsets, width, 1}.bounds_of(row);
    if (own.begin < first || own.end < own.begin || own.end > last) return Bounds{bad_bounds};
    return Bounds{own.begin - first + place, own.end - first + place};
  });
}

// Arrow's views, which lie at `place` in `data`. A short string is inside its view.
CUHASH_ENTRY(locate_by_views, (256), Located located, const u8* data, i64 place,
             const Bounds* buffers, u64 buffer_count) {
  struct View {
    i32 length, prefix, buffer, offset;
  };
  located.fill([&](u64 row) {
    const View view = reinterpret_cast<const View*>(data + place)[row];
    if (view.length < 0) return Bounds{bad_bounds};
    i64 begin = place + row * sizeof(View) + sizeof(view.length);
    if (view.length > 12) {
      if (u32(view.buffer) >= buffer_count || view.offset < 0) return Bounds{bad_bounds};
      begin = buffers[view.buffer].begin + view.offset;
      if (begin + view.length > buffers[view.buffer].end) return Bounds{bad_bounds};
    }
    return Bounds{begin, begin + view.length};
  });
}

CUHASH_ENTRY(locate_by_indices, (256), Located located, void* indices, DType dtype,
             const Bounds* values, u64 value_count) {
  located.fill([&](u64 row) {
    const u64 index = dtype.to_integer(Cells{indices, dtype.width()}.get(row));
    return index < value_count ? values[index] : Bounds{bad_index};
  });
}

// NumPy's, each of which has `width` bytes at `place` and ends before its last zeros. One that
// `is_utf32` is rewritten as UTF-8, which is never longer.
CUHASH_ENTRY(locate_in_cells, (256), Located located, u8* data, i64 place, u64 width,
             u64 is_utf32) {
  located.fill([&](u64 row) {
    const i64 begin = place + row * width;
    u8* const cell = data + begin;
    u64 length = is_utf32 ? 0 : width;
    for (u64 n = 0; is_utf32 && n < width / 4; ++n) {
      const u32 point = reinterpret_cast<const u32*>(cell)[n];
      const u32 more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
      cell[length++] = u8((more ? 0xff80 >> more : 0) | point >> 6 * more);
      for (u32 left = more; left > 0; --left)
        cell[length++] = 0x80 | (point >> 6 * (left - 1) & 0x3f);
    }
    while (length > 0 && cell[length - 1] == 0) --length;
    return Bounds{begin, begin + i64(length)};
  });
}

// Lowers *fault to four times each chosen row that is wrong, plus 0 for its bounds, 1 for its index
// or 2 for its length.
CUHASH_ENTRY(find_fault, (256), KeyColumn column, u64 count, const u8* where, u64* fault) {
  u64 lowest = ~0ull;
  for_each_index(count, [&](u64 row, bool in_range) {
    if (!in_range || (where && !where[row]) || column.field(row).absence != Absence::none) return;
    const Bounds own = column.bounds_of(row);
    if (column.holds(own)) return;
    const bool is_inside = own.begin >= 0 && own.begin <= own.end && u64(own.end) <= column.nbytes;
    lowest =
        smaller(lowest, 4 * row + (is_inside ? 2 : column.step == 2 && own.begin == bad_index));
  });
  lowest = warp_reduce<Op::min>(lowest);
  if (lane() == 0 && lowest != ~0ull) atomics::min(fault, lowest);
}

// With no `rows` it is every row in turn. A negative one stands for a null.
struct Chosen {
  const i64* rows;
  u64 count;

  CUHASH_FN Field field(const KeyColumn& column, u64 index) const {
    const i64 row = rows ? rows[index] : i64(index);
    return row < 0 ? Field{nullptr, 0, Absence::null} : column.field(row);
  }
};

CUHASH_ENTRY(measure_strings, (256), KeyColumn column, Chosen chosen, u64* lengths) {
  for_each_index(chosen.count, [&](u64 index, bool in_range) {
    if (in_range) lengths[index] = chosen.field(column, index).length;
  });
}

// `starts` are the sums of those lengths. The strings go to `data` from `base` on, as far as it has
// `room`. Threads share out the bytes and not the strings, which may be of any lengths.
CUHASH_ENTRY(pack_strings, (256), KeyColumn column, Chosen chosen, const u64* starts, u64 base,
             u64 room, u64* offsets, u8* data, u8* nulls) {
  for_each_index(chosen.count + 1, [&](u64 index, bool in_range) {
    if (in_range) offsets[index] = base + smaller(starts[index], room);
    if (nulls && index < chosen.count)
      nulls[index] = chosen.field(column, index).absence != Absence::none;
  });
  constexpr u64 share = on_gpu ? 32 : 4096;
  const u64 total = smaller(starts[chosen.count], room);
  for_each_index((total + share - 1) / share, [&](u64 part, bool in_range) {
    const u64 end = in_range ? smaller(part * share + share, total) : 0;
    for (u64 byte = part * share, index = 0; byte < end; ++index) {
      // The string that has this byte is mostly the next, but any number of empty ones may come
      // first.
      for (u64 beyond = chosen.count; starts[index + 1] <= byte;) {
        const u64 middle = (index + beyond) / 2;
        (starts[middle] <= byte ? index : beyond) = middle;
      }
      const Field field = chosen.field(column, index);
      const u64 start = starts[index], stop = smaller(end, starts[index + 1]);
      while (byte < stop) {
        u8* const target = data + base + byte;
        const u64 within = byte - start;
        if (u64(target) % 8 == 0 && byte + 8 <= stop && within + 8 <= field.length) {
          *reinterpret_cast<u64*>(target) = column.bytes_at({field.start + within, 8}, 0);
          byte += 8;
        } else {
          *target = within < field.length ? field.start[within] : 0;
          ++byte;
        }
      }
    }
  });
}
