// Copies between a strided array and a packed one, widening the dtype on the way in. Dtypes are
// run-time arguments, so one image serves every container.
#include <kernels/common/entry.cuh>
#include <kernels/common/numbers.cuh>

using namespace cuhash;

namespace {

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

// The host asks only for casts that lose nothing.
CUHASH_FN u64 widen(u64 bits, DType from, DType to) {
  return to.is_float() ? to.from_float(from.to_float(bits)) : from.to_integer(bits);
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

// Both dtypes have 64 bits. cuhash/_api/_sides.py explains `misfit` and `spare`.
CUHASH_ENTRY(cast_keys, (256), const u64* source, DType given, u64* keys, DType wanted, u64 count,
             u64 misfit, u64 spare) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (!in_range) return;
    const u64 bits = source[index];
    keys[index] = given.code != wanted.code
                      ? equal_integer(bits, given.kind(), wanted.kind(), misfit)
                  : bits == misfit ? spare
                                   : bits;
  });
}

struct Axes {
  i64 of[6];
};

// Axis 0 varies fastest, and strides are in bytes. Unused axes have an extent of 1.
CUHASH_ENTRY(convert, (256), u8* strided, DType strided_dtype, u8* packed, DType packed_dtype,
             u64 count, u64 to_strided, Axes extents, Axes strides) {
  for_each_index(count, [&](u64 index, bool in_range) {
    if (!in_range) return;
    u8* element = strided;
    u64 rest = index;
    CUHASH_UNROLL
    for (u32 axis = 0; axis < 6; ++axis) {
      const u64 outer = rest < u64(extents.of[axis]) ? 0 : rest / u64(extents.of[axis]);
      element += i64(rest - outer * extents.of[axis]) * strides.of[axis];
      rest = outer;
    }
    u8* const cell = packed + index * packed_dtype.width();
    if (to_strided) {
      write_bits(element, strided_dtype.width(), read_bits(cell, packed_dtype.width()));
    } else {
      const u64 bits = read_bits(element, strided_dtype.width());
      write_bits(cell, packed_dtype.width(),
                 strided_dtype.code == packed_dtype.code
                     ? bits
                     : widen(bits, strided_dtype, packed_dtype));
    }
  });
}
