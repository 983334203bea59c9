// Copies between a strided array and a packed one, widening the dtype on the way in. Dtypes are
// run-time arguments, so one image serves every container.
#include <cuhash/floats.cuh>

using namespace cuhash;

namespace {

// DType.cast_code in cuhash/_core/_dtypes.py is the kind times 256 plus the width in bytes.
enum class Kind { signed_integer, unsigned_integer, ieee_float, brain_float, boolean };

CUHASH_FN Kind kind_of(u64 code) { return Kind(code / 256); }
CUHASH_FN u32 width_of(u64 code) { return code % 256; }

// A view of raw bytes need not be aligned to its dtype.
CUHASH_FN u64 read_bits(const u8* address, u32 width) {
  if (u64(address) & (width - 1)) {
    u64 bits = 0;
    for (u32 byte = 0; byte < width; ++byte) bits |= u64(address[byte]) << 8 * byte;
    return bits;
  }
  return width == 8   ? *reinterpret_cast<const u64*>(address)
         : width == 4 ? *reinterpret_cast<const u32*>(address)
         : width == 2 ? *reinterpret_cast<const u16*>(address)
                      : *address;
}

CUHASH_FN void write_bits(u8* address, u32 width, u64 bits) {
  if (width == 1 || u64(address) & (width - 1)) {
    for (u32 byte = 0; byte < width; ++byte) address[byte] = u8(bits >> 8 * byte);
  } else if (width == 8) {
    *reinterpret_cast<u64*>(address) = bits;
  } else if (width == 4) {
    *reinterpret_cast<u32*>(address) = u32(bits);
  } else {
    *reinterpret_cast<u16*>(address) = u16(bits);
  }
}

// The host asks only for casts that lose nothing, so a source is at most 4 bytes wide.
CUHASH_FN u64 widen(u64 bits, u64 from, u64 to) {
  if (kind_of(from) == Kind::boolean) {
    bits = bits != 0;
    from = 256 * u64(Kind::unsigned_integer) + 1;
  }
  const u32 unused = 64 - 8 * width_of(from);
  if (kind_of(from) == Kind::signed_integer) bits = u64(i64(bits << unused) >> unused);
  if (kind_of(to) < Kind::ieee_float) return bits;
  const f64 value = kind_of(from) < Kind::ieee_float     ? f64(i64(bits))
                    : kind_of(from) == Kind::brain_float ? to_f32(bf16{u16(bits)})
                    : width_of(from) == 2                ? to_f32(f16{u16(bits)})
                                                         : bit_cast<f32>(u32(bits));
  return kind_of(to) == Kind::brain_float ? from_f32<bf16>(f32(value)).bits
         : width_of(to) == 2              ? from_f32<f16>(f32(value)).bits
         : width_of(to) == 4              ? bits_of(f32(value))
                                          : bits_of(value);
}

// The 64-bit integer of the kind `to` that equals a number of 64 bits, or else `misfit`.
CUHASH_FN u64 equal_integer(u64 bits, Kind from, Kind to, u64 misfit) {
  if (from != Kind::ieee_float) return i64(bits) < 0 ? misfit : bits;
  const f64 value = bit_cast<f64>(bits);
  if (to == Kind::unsigned_integer) {
    return value >= 0 && value < 0x1p64 && f64(u64(value)) == value ? u64(value) : misfit;
  }
  return value >= -0x1p63 && value < 0x1p63 && f64(i64(value)) == value ? u64(i64(value)) : misfit;
}

}  // namespace

// Both dtypes have 64 bits. cuhash/_api/_jobs/_sides.py explains `misfit` and `spare`.
CUHASH_KERNEL(256)
cast_keys(const u64* source, u64 from, u64* keys, u64 to, u64 count, u64 misfit, u64 spare) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const u64 bits = source[index];
    keys[index] = from != to       ? equal_integer(bits, kind_of(from), kind_of(to), misfit)
                  : bits == misfit ? spare
                                   : bits;
  });
}

// Axis 0 varies fastest, and strides are in bytes. Unused axes have an extent of 1.
CUHASH_KERNEL(256)
convert(u8* strided, u64 strided_code, u8* packed, u64 packed_code, u64 count, u64 to_strided,
        u64 extent0, i64 stride0, u64 extent1, i64 stride1, u64 extent2, i64 stride2, u64 extent3,
        i64 stride3, u64 extent4, i64 stride4, u64 extent5, i64 stride5) {
  const u64 extents[] = {extent0, extent1, extent2, extent3, extent4, extent5};
  const i64 strides[] = {stride0, stride1, stride2, stride3, stride4, stride5};
  for_each_index(count, [&](u64 index, bool in_range) {
    if (!in_range) return;
    u8* element = strided;
    u64 rest = index;
    CUHASH_UNROLL
    for (u32 axis = 0; axis < 6; ++axis) {
      const u64 outer = rest < extents[axis] ? 0 : rest / extents[axis];
      element += i64(rest - outer * extents[axis]) * strides[axis];
      rest = outer;
    }
    u8* const cell = packed + index * width_of(packed_code);
    if (to_strided) {
      write_bits(element, width_of(strided_code), read_bits(cell, width_of(packed_code)));
    } else {
      const u64 bits = read_bits(element, width_of(strided_code));
      write_bits(cell, width_of(packed_code),
                 strided_code == packed_code ? bits : widen(bits, strided_code, packed_code));
    }
  });
}
