"""What cuhash knows about an array, whichever library it came from."""

import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from types import SimpleNamespace
from typing import Any

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Stream

Shape = tuple[int, ...]


class Effect(Enum):
    """How what a write leaves in an array depends on what it held, which gradients must follow."""

    REPLACES = auto()
    ADDS = auto()
    OTHER = auto()


class Library(ABC):
    # Whether its views carry a "current stream", which calls then run on by default.
    has_current_stream = False

    def packed_address(self, array: Any, dtype: DType, ordinal: int) -> int:
        """The address of a writable array that kernels on that GPU can use as it is, else 0. It is
        also 0 in a library with no current stream."""
        return 0

    def note_plain_write(self, array: Any) -> bool:
        """Does check_write() and note_write() if neither has more to do than count the write."""
        return True

    def check_write(self, array: Any) -> None:  # noqa: B027
        """Raises what the library would, if it may not be changed in place now."""

    def note_write(self, array: Any, effect: Effect) -> None:  # noqa: B027
        """Tells the library that a write is about to be queued."""

    def ordinal_of(self, array: Any) -> int:
        """The GPU to ask packed_address() about, or HOST."""
        return HOST

    def current_handle(self, ordinal: int) -> int:
        return LEGACY_STREAM

    def current_stream(self, device: Device) -> Stream:
        return device.stream(self.current_handle(device.ordinal))

    @abstractmethod
    def view(self, array: Any, role: str = "a result") -> "View":
        """`role` names the argument in a refusal."""

    @abstractmethod
    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        """A new array for a result. `on_host` says where the array that it answers lives."""


class View:
    writable = True
    # Only on the host. Kernels never see such memory.
    is_byte_swapped = False
    # It was a set.
    is_unordered = False
    # For each column whose numbers stand for something else, such as days: its position, and what.
    units: tuple[tuple[int, str], ...] = ()
    # Work that may still be using the array: a stream's handle, or an event.
    stream: int | None = None
    stream_owner: Any = None
    event: Any = None

    def __init__(
        self,
        library: Library,
        array: Any,
        address: int,
        shape: Shape,
        strides: Shape | None,
        dtype: DType,
        ordinal: int,
    ) -> None:
        self.library = library
        # Keeps the memory alive.
        self.array = array
        self.address = address
        self.shape = shape
        self.size = size = shape[0] if len(shape) == 1 else math.prod(shape)
        self.nbytes = size * dtype.width
        # In bytes, and None for C order.
        self.strides = strides
        self.dtype = dtype
        self.ordinal = ordinal
        # The device whose kernels can use the memory as it is, if there is one.
        self.packed_on = ordinal if strides is None and not address % dtype.width else None

    def axes(self) -> list[tuple[int, int]]:
        """(extent, stride) for as few axes as describe the array, the fastest first."""
        if self.strides is None:
            return [(self.size, self.dtype.width)]
        return merged_axes(self.shape, self.strides)

    def bounds(self) -> tuple[int, int]:
        """The address of its lowest byte, and of the byte after its highest."""
        if self.strides is None or not self.size:
            return self.address, self.address + self.nbytes
        reaches = [(extent - 1) * stride for extent, stride in self.axes()]
        lowest = self.address + sum(reach for reach in reaches if reach < 0)
        return lowest, lowest + sum(map(abs, reaches)) + self.dtype.width

    def may_overlap(self, other: "View") -> bool:
        if self.strides is other.strides is None and self.size and other.size:
            return -self.nbytes < self.address - other.address < other.nbytes
        (start, end), (other_start, other_end) = self.bounds(), other.bounds()
        return max(start, other_start) < min(end, other_end)

    def overlaps(self, other: "View") -> bool:
        """Exact, so two columns of one array do not."""
        return self.may_overlap(other) and np.shares_memory(self.as_numpy(), other.as_numpy())

    def as_numpy(self) -> np.ndarray[Any, Any]:
        """The same memory. Only the host's can be read."""
        interface = {
            "version": 3,
            "data": (self.address, not self.writable),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"<u{self.dtype.width}",
        }
        holder = SimpleNamespace(__array_interface__=interface, array=self.array)
        dtype = self.dtype.numpy
        return np.asarray(holder).view(dtype.newbyteorder() if self.is_byte_swapped else dtype)

    def is_addressable_from(self, device: Device) -> bool:
        return self.ordinal == device.ordinal and not self.is_byte_swapped

    def note_write(self, effect: Effect) -> None:
        self.library.note_write(self.array, effect)


def in_bytes(strides: Shape, dtype: DType) -> Shape:
    return tuple(stride * dtype.width for stride in strides)


def merged_axes(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    axes: list[tuple[int, int]] = []
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * extent, axes[-1][1])
        elif extent != 1:
            axes.append((extent, stride))
    return axes


def unless_c_order(shape: Shape, strides: Shape | None, width: int) -> Shape | None:
    if strides is None or merged_axes(shape, strides) in ([], [(math.prod(shape), width)]):
        return None
    return strides
