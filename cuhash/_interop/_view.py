"""What cuhash knows about an array, whichever library it came from."""

import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from types import SimpleNamespace
from typing import Any

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._runtime import HOST, Device, Memory, Stream

Shape = tuple[int, ...]


class Effect(Enum):
    """How what a write leaves in an array depends on what it held, which gradients must follow."""

    REPLACES = auto()
    ADDS = auto()
    OTHER = auto()


class Library(ABC):
    # Whether it has a "current stream", which calls on its arrays then run on by default, and an
    # allocator that follows streams. The methods from has_started() on are only for such a one.
    has_current_stream = False
    # A library keeps memory for a graph only if it began the capture, and mostly does not say.
    lends_to_graphs = False

    def check_write(self, array: Any) -> None:  # noqa: B027
        """Raises what the library would, if it may not be changed in place now."""

    def note_write(self, array: Any, effect: Effect) -> None:  # noqa: B027
        """Tells the library that a write is about to be queued."""

    @abstractmethod
    def view(self, array: Any, role: str = "a result") -> "View":
        """`role` names the argument in a refusal."""

    @abstractmethod
    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        """A new array for a result. `on_host` says where the array that it answers lives."""

    def has_started(self) -> bool:
        return True

    def current_handle(self, ordinal: int) -> int:
        raise NotImplementedError

    def current_stream(self, device: Device) -> Stream:
        raise NotImplementedError

    def empty_on_current_stream(
        self, shape: Shape, dtype: DType, device: Device
    ) -> tuple[Any, int]:
        """A new array on a GPU, and its address."""
        raise NotImplementedError

    def shortened(self, arrays: list[Any], length: int) -> list[Any]:
        """The first rows, in the same memory, of arrays of one or two axes that empty() made."""
        raise NotImplementedError

    def lend(self, nbytes: int, device: Device, stream: Stream) -> Memory:
        raise NotImplementedError

    def empty_cache(self) -> None:
        raise NotImplementedError


class _Scratch(Library):
    """Of arrays that last as long as one call, so that one job's results can be the next one's
    input. They are Views, and only Buffers makes them."""

    def view(self, array: Any, role: str = "a result") -> "View":
        raise NotImplementedError

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        raise NotImplementedError


SCRATCH = _Scratch()


class View:
    """Made by view_of(). A small call is mostly the host's time, so the fields that it reads are
    the instance's own, which is the kind that Python finds quickest."""

    library: Library
    # Keeps the memory alive. It is None for a compiler's buffer, which the compiler does.
    array: Any
    address: int
    shape: Shape
    size: int
    nbytes: int
    # These two count keys, so keys_in() leaves out the axis of a key's columns.
    row_shape: Shape
    rows: int
    dtype: DType
    ordinal: int
    # The device whose kernels can use the memory as it is, if there is one.
    packed_on: int | None
    # Of a call's rows: a boolean for each, which is false for those to skip.
    where: "View | None"
    # Of an `out=`: the caller's own object.
    given: Any

    # In bytes, and None for C order.
    strides: Shape | None = None
    writable = True
    # Only on the host. Kernels never see such memory.
    is_byte_swapped = False
    # It was a set.
    is_unordered = False
    # For each column whose numbers stand for something else, such as days: its position, and what.
    units: tuple[tuple[int, str], ...] = ()
    # Work that may still be using the array: a stream's handle, or an event.
    stream: int | None = None
    event: Any = None

    def pending_stream(self) -> int | None:
        """The handle of the stream whose work may still be using it."""
        if self.library.has_current_stream and self.ordinal != HOST:
            return self.library.current_handle(self.ordinal)
        return self.stream

    def is_same_memory(self, other: "View") -> bool:
        return (self.address, self.nbytes, self.size) == (other.address, other.nbytes, other.size)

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
        if self.strides is None and other.strides is None:
            if -self.nbytes < self.address - other.address < other.nbytes:
                return self.size > 0 < other.size
            return False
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


def view_of(
    library: Library,
    array: Any,
    address: int,
    shape: Shape,
    strides: Shape | None,
    dtype: DType,
    ordinal: int,
) -> View:
    view = View()
    view.library = library
    view.array = array
    view.address = address
    view.shape = view.row_shape = shape
    view.size = view.rows = size = math.prod(shape)
    view.nbytes = size * dtype.width
    view.dtype = dtype
    view.ordinal = view.packed_on = ordinal
    view.where = None
    if strides is not None or address % dtype.width:
        view.strides, view.packed_on = strides, None
    return view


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
