"""A container as a kernel's argument. nvrtc_src/cuhash/descriptor.cuh is the other side."""

import weakref
from typing import Any

import numpy as np

from cuhash._core._dtypes import VALUE_DTYPES, DType
from cuhash._interop import Buffers
from cuhash._keys import STRING, KeyType

LAYOUT_VERSION = 1

# Numbered from 1, as `Holder`.
_REF_TYPES = ("MapRef", "SetRef", "IndexRef", "HyperLogLogRef", "BloomFilterRef")
# A set's code for its value. The headers of a release whose sets had values give zero.
_SET, _NO_VALUES = 2, 0xFFFF
_FIELDS, _STRANGER, _MEMORY = 7, 1, 2
_NAME_OF_CODE = {dtype.code: dtype.name for dtype in VALUE_DTYPES}


# CuPy passes no subclass of a number to a kernel, so a ref cannot carry its container. These are by
# the identity of the ref, since another container may come to have its address.
_CONTAINERS: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

Ref = np.uint64


def container_of(ref: Any) -> Any:
    """None if it is no ref, or its container is gone."""
    return _CONTAINERS.get(id(ref))


def signature(ref_type: str, key: KeyType, value: DType | None = None) -> int:
    if key is STRING:
        raise TypeError("a kernel cannot take a container of strings: give it their ids")
    holder = _REF_TYPES.index(ref_type) + 1
    high, low = divmod(key.columns, 256)
    types = (
        low << 32 | key.dtype.code << 16 | (value.code if value else _NO_VALUES * (holder == _SET))
    )
    return LAYOUT_VERSION << 48 | high << 44 | holder << 40 | types


def spelled(signature: int) -> str:
    holder, columns = (
        signature >> 40 & 0xF,
        (signature >> 44 & 0xF) * 256 + (signature >> 32 & 0xFF),
    )
    if signature >> 48 != LAYOUT_VERSION or (holder == _SET and not signature & _NO_VALUES):
        return "ref from another release's headers"
    key, value = (_NAME_OF_CODE.get(signature >> shift & 0xFFFF) for shift in (16, 0))
    types = filter(None, [key if columns == 1 else f"Columns<{key}, {columns}>", value])
    return f"{_REF_TYPES[holder - 1]}<{', '.join(types)}>"


def mismatch(wanted: int, given: int) -> str:
    return (
        f"takes a {spelled(wanted)}, and was given a {spelled(given)}: give the kernel the "
        "container's types, and compile it with this release's headers"
    )


class Descriptor:
    """What a container's refs point to. It outlives the container's memory, so that a kernel that
    comes after close() is turned away."""

    def __init__(self, buffers: Buffers, container: Any, signature: int) -> None:
        self.signature = signature
        self._memory = buffers.allocate(8 * _FIELDS)
        buffers.stream.zero(self._memory.address, self._memory.nbytes)
        buffers.stream.upload(self._memory.address, np.array([signature], np.int64))
        self.ref = Ref(self._memory.address)
        _CONTAINERS[id(self.ref)] = container

    def describe(self, buffers: Buffers, fields: tuple[int, ...]) -> None:
        """`fields` start at `memory`. It waits, so that a kernel on any stream may follow."""
        buffers.stream.upload(self._memory.address + 8 * _MEMORY, np.array(fields, np.int64))
        buffers.device.synchronize()

    def revoke(self, buffers: Buffers) -> None:
        buffers.stream.zero(self._memory.address, 8)

    def raise_for_strangers(self, buffers: Buffers) -> None:
        address = self._memory.address + 8 * _STRANGER
        stranger = int(buffers.download(address, 1, np.uint64)[0])
        if stranger:
            buffers.stream.zero(address, 8)
            buffers.device.synchronize()
            raise TypeError(
                f"a kernel did nothing, because it {mismatch(stranger, self.signature)}"
            )
