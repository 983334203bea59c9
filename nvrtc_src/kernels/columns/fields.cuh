// One column of a key, described at run time, so that one image serves every kind of key.
//
// A row's field is a run of bytes, read as a sequence of 64-bit words. Whatever the bounds hold, a
// field lies inside its column's `nbytes`, and nothing outside those is read.
#pragma once

#include <kernels/common/cells.cuh>
#include <kernels/common/numbers.cuh>

namespace cuhash {

// cuhash/_ops/columns/_fields.py has the same names.
enum class Reading : u64 { text, numbers, long_integer };
// What a mask of nulls holds. A column of Python strings may have NaN too.
enum class Absence : u32 { none, null, nan };
// A pair of bounds that starts with one of these, or with minus an Absence, has no bytes.
constexpr i64 bad_bounds = -3, bad_index = -4;
constexpr i64 longest_field = 0x7fffffff;

struct Field {
  const u8* start;
  u32 length;
  Absence absence;

  CUHASH_FN Field of_lane(u32 source) const {
    return {reinterpret_cast<const u8*>(from_lane(u64(start), source)), from_lane(length, source)};
  }
};

struct Bounds {
  i64 begin, end;
};

// Without `bounds` each row has `step` bytes. With them, row n goes from bound n times `step` to
// the next, so Arrow's offsets have a step of 1, and pairs one of 2.
struct KeyColumn {
  const u8* data;
  u64 nbytes;
  void* bounds;
  u64 bound_width, step;
  const u8* nulls;
  Reading reading;
  DType dtype;

  CUHASH_FN Bounds bounds_of(u64 row) const {
    if (bound_width == 4) {
      const i32* const own = static_cast<i32*>(bounds) + row * step;
      return {own[0], own[1]};
    }
    const i64* const own = static_cast<i64*>(bounds) + row * step;
    return {own[0], own[1]};
  }

  CUHASH_FN bool holds(Bounds own) const {
    return own.begin >= 0 && own.begin <= own.end && u64(own.end) <= nbytes &&
           own.end - own.begin <= longest_field;
  }

  CUHASH_FN Field field(u64 row) const {
    if (nulls && nulls[row]) return {data, 0, Absence::null};
    if (!bounds) return {data + row * step, u32(step)};
    const Bounds own = bounds_of(row);
    if (holds(own)) return {data + own.begin, u32(own.end - own.begin)};
    const bool is_absent = step == 2 && own.begin > bad_bounds && own.begin < 0;
    return {data, 0, is_absent ? Absence(-own.begin) : Absence::none};
  }

  // The nth eight bytes, little-endian and padded with zeros.
  CUHASH_FN u64 bytes_at(Field field, u32 n) const {
    const u8* const first = field.start + 8ull * n;
    const u32 count = smaller(field.length - 8 * n, 8u), skipped = u64(first) % 8;
    const u8* const aligned = first - skipped;
    const bool spans_two = skipped + count > 8;
    u64 word = 0;
    if (on_gpu && aligned >= data && aligned + (spans_two ? 16 : 8) <= data + nbytes) {
      word = reinterpret_cast<const u64*>(aligned)[0] >> 8 * skipped;
      if (spans_two) word |= reinterpret_cast<const u64*>(aligned)[1] << (64 - 8 * skipped);
      return word & ~0ull >> (64 - 8 * count);
    }
    if (!on_gpu && count == 8) return inner_bytes_at(field, n);
    CUHASH_KEEP_LOOP
    for (u32 byte = 0; byte < count; ++byte) word |= u64(first[byte]) << 8 * byte;
    return word;
  }

  // The same with no branch, so that several loads overlap, for any but the first and the last two.
  static CUHASH_FN u64 inner_bytes_at(Field field, u32 n) {
    const u32 skipped = u64(field.start) % 8;
    u64 word;
    if constexpr (on_gpu) {
      const u64* const aligned = reinterpret_cast<const u64*>(field.start - skipped) + n;
      word = aligned[0] >> 8 * skipped | aligned[1] << 1 << (63 - 8 * skipped);
    } else {
      memcpy(&word, field.start + 8ull * n, 8);
    }
    return word;
  }

  // Whether its words are its bytes. Equal integers have equal bytes, but do not sort by them.
  template <bool for_order>
  CUHASH_FN bool is_read_as_bytes() const {
    return reading == Reading::text || (!for_order && !dtype.is_float());
  }

  template <bool for_order>
  CUHASH_FN u32 words_in(Field field) const {
    if (is_read_as_bytes<for_order>()) return (field.length + 7) / 8;
    return field.length >> (31 - leading_zeros(dtype.width()));
  }

  // Equal keys have equal words. Those `for_order`, once passed through sortable(), sort as the
  // keys do.
  template <bool for_order>
  CUHASH_FN u64 word(Field field, u32 n) const {
    if (is_read_as_bytes<for_order>()) return bytes_at(field, n);
    const Cells numbers{const_cast<u8*>(field.start), dtype.width()};
    if (reading == Reading::long_integer) {
      return numbers.get(field.length / 8 - 1 - n) ^ (n == 0 ? sign_bit<u64> : 0);
    }
    if (dtype.is_float())
      return sort_order(bit_cast<f64>(canonical_bits(dtype.to_float(numbers.get(n)))));
    return dtype.to_integer(numbers.get(n)) ^
           (dtype.kind() == Kind::signed_integer ? sign_bit<u64> : 0);
  }

  CUHASH_FN u64 sortable(u64 word) const {
    if (reading != Reading::text) return word;
    word = (word & 0x00ff00ff00ff00ff) << 8 | (word >> 8 & 0x00ff00ff00ff00ff);
    word = (word & 0x0000ffff0000ffff) << 16 | (word >> 16 & 0x0000ffff0000ffff);
    return word << 32 | word >> 32;
  }

  CUHASH_FN bool has_nan(Field field) const {
    for (u32 n = 0; dtype.is_float() && n < words_in<false>(field); ++n) {
      if (word<false>(field, n) == sort_order(bit_cast<f64>(quiet_nan_bits<f64>))) return true;
    }
    return field.absence == Absence::nan;
  }
};

}  // namespace cuhash
