"""The bytes of Apache DataSketches' HLL sketch, serial version 1. All fields are little-endian."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from cuhash._core._errors import FormatError

HIGHEST_RANK = 63

_SERIAL_VERSION, _FAMILY = 1, 7
_PRECISIONS = range(4, 22)
_EMPTY, _COMPACT, _OUT_OF_ORDER = 4, 8, 16
# A coupon, and an entry among HLL_4's exceptions, is a rank above so many bits of an index.
_INDEX_BITS = 26
# In HLL_4 it says that the register is among the exceptions.
_EXCEPTION = 15

_PREAMBLE = struct.Struct("<8B")
# A running estimate, two sums of 2**-rank, the registers at the lowest rank, and the exceptions.
_DENSE_FIELDS = struct.Struct("<3d2I")

Registers = np.ndarray[Any, np.dtype[np.uint8]]


class _Mode(IntEnum):
    LIST = 0
    SET = 1
    DENSE = 2


_PREAMBLE_WORDS = {_Mode.LIST: 2, _Mode.SET: 3, _Mode.DENSE: 10}
_REGISTER_BITS = (4, 6, 8)


class _Preamble(NamedTuple):
    words: int
    version: int
    family: int
    precision: int
    table_bits: int
    flags: int
    # A list's length, or the rank that HLL_4's registers are relative to.
    count_or_base: int
    kinds: int


def to_bytes(registers: Registers) -> bytes:
    """As HLL_8."""
    precision, zeros = len(registers).bit_length() - 1, int((registers == 0).sum())

    def preamble(mode: _Mode, table_bits: int, flags: int) -> bytes:
        kinds = _REGISTER_BITS.index(8) << 2 | mode
        opening = (_PREAMBLE_WORDS[mode], _SERIAL_VERSION, _FAMILY, precision)
        return _PREAMBLE.pack(*opening, table_bits, _COMPACT | flags, 0, kinds)

    if zeros == len(registers):
        return preamble(_Mode.LIST, 3, _EMPTY)
    terms = 0.5 ** registers.astype(np.float64)
    sums = terms[registers < 32].sum(), terms[registers >= 32].sum()
    # Out of order tells a reader that there is no running estimate, which it would report as 0.
    fields = _DENSE_FIELDS.pack(0, *sums, zeros, 0)
    return preamble(_Mode.DENSE, 0, _OUT_OF_ORDER) + fields + registers.tobytes()


def registers_of(blob: Any, highest_precision: int) -> Registers:
    """Folded down to that precision, if the sketch has a higher one."""
    try:
        data = np.frombuffer(memoryview(blob).tobytes(), np.uint8)
    except TypeError:
        raise TypeError(
            f"blob must be bytes, not a {type(blob).__name__}: pass serialize_compact()'s result"
        ) from None
    header = _Preamble(*_part(data, 0, _PREAMBLE.size).tolist())
    mode, kind = header.kinds & 3, header.kinds >> 2
    if header.family != _FAMILY:
        raise _refusal(f"its family is {header.family}, where an HLL sketch's is {_FAMILY}")
    if header.version != _SERIAL_VERSION:
        raise _refusal(f"its serial version is {header.version}, and only 1 is known")
    if (mode, header.words) not in _PREAMBLE_WORDS.items() or kind >= len(_REGISTER_BITS):
        raise _refusal("its mode and the size of its preamble do not agree")
    if header.precision not in _PRECISIONS:
        raise _refusal(f"its precision is {header.precision}, which is not from 4 to 21")
    if mode == _Mode.DENSE:
        registers = _dense(data, header, _REGISTER_BITS[kind])
    else:
        count = header.count_or_base if mode == _Mode.LIST else _words(data, 8, 1)[0]
        registers = np.zeros(1 << header.precision, np.uint8)
        if count or not header.flags & _EMPTY:
            np.maximum.at(registers, *_coupons(data, 4 * header.words, int(count), header))
    if registers.max() > HIGHEST_RANK:
        raise _refusal(f"a register is above {HIGHEST_RANK}")
    # The low bits of a hash pick the register, and its rank does not depend on them.
    folded: Registers = registers.reshape(-1, 1 << min(header.precision, highest_precision)).max(0)
    return folded


def _dense(data: Registers, header: _Preamble, bits: int) -> Registers:
    start, size = 4 * header.words, 1 << header.precision
    packed = _part(data, start, size * bits // 8)
    fields = np.unpackbits(packed, bitorder="little").reshape(size, bits)
    registers = np.packbits(fields, axis=1, bitorder="little").ravel()
    if bits != 4:
        return registers
    if header.count_or_base > HIGHEST_RANK:
        raise _refusal(f"its lowest rank is above {HIGHEST_RANK}")
    exceptions = np.flatnonzero(registers == _EXCEPTION)
    registers += np.uint8(header.count_or_base)
    if count := int(_words(data, start - 4, 1)[0]) or len(exceptions):
        indices, ranks = _coupons(data, start + len(packed), count, header)
        if not np.array_equal(np.sort(indices), exceptions):
            raise _refusal("its exceptions are not those that its registers name")
        registers[indices] = ranks
    return registers


def _coupons(data: Registers, start: int, count: int, header: _Preamble) -> tuple[Any, Any]:
    """Indices and ranks. An updatable sketch stores a whole hash table of them, zeros included."""
    coupons = _words(data, start, count if header.flags & _COMPACT else 1 << header.table_bits)
    coupons = coupons[coupons != 0]
    if len(coupons) != count:
        raise _refusal(f"it has {len(coupons)} entries, and claims {count}")
    return coupons % (1 << header.precision), (coupons >> _INDEX_BITS).astype(np.uint8)


def _words(data: Registers, start: int, count: int) -> np.ndarray[Any, Any]:
    return _part(data, start, 4 * count).view("<u4")


def _part(data: Registers, start: int, nbytes: int) -> Registers:
    if start + nbytes > len(data):
        raise _refusal(f"it ends early, after {len(data):,} bytes")
    return data[start : start + nbytes]


def _refusal(cause: str) -> FormatError:
    return FormatError(
        f"This is not a whole DataSketches HLL sketch: {cause}. Pass the bytes of an hll_sketch's "
        "serialize_compact() or serialize_updatable()."
    )
