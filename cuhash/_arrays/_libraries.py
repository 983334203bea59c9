"""One adapter for each kind of array. torch and CuPy are reached only once the caller has imported
them, and are read directly, which is several times quicker than DLPack."""

import contextlib
import math
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from cuhash import _dtypes
from cuhash._arrays._array import OWN, Array, OwnLibrary
from cuhash._arrays._view import Library, Shape, View, unless_c_order
from cuhash._dtypes import DType
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Stream, get_device, ordinal_of_address

_DLPACK_ON_GPU = (2, 13)  # CUDA, and CUDA managed


class _NumPy(Library):
    def view(self, array: Any) -> View:
        # NumPy imports np.ma when it is first named, which a first call would wait 13 ms for.
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise TypeError("a masked array is ambiguous: pass its .compressed() or .filled()")
        dtype = _dtypes.OF_ARRAY[array.dtype]
        writable = array.flags.writeable and array.dtype.isnative
        if not array.dtype.isnative:
            array = array.astype(dtype.numpy)
        strides = None if array.flags.c_contiguous else array.strides
        view = View(self, array, array.ctypes.data, array.shape, strides, dtype, HOST)
        view.writable = writable
        return view

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        try:
            return np.empty(shape, dtype.numpy)
        except MemoryError:
            raise get_device("cpu").out_of_memory(math.prod(shape) * dtype.width) from None


class _Torch(Library):
    has_current_stream = True

    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._dtypes = {dtype: getattr(self._torch, dtype.name) for dtype in _dtypes.ARRAY_DTYPES}
        self._dense = self._torch.strided
        # torch.cuda.current_stream() costs as much as a launch. A CPU build has neither.
        self._raw_stream: Any = getattr(self._torch._C, "_cuda_getCurrentRawStream", None)

    def packed_address(self, array: Any, dtype: DType, ordinal: int) -> int:
        if (
            array.dtype is self._dtypes[dtype]
            and array.is_cuda
            and array.get_device() == ordinal
            and array.layout is self._dense
            and array.is_contiguous()
            and not array.is_neg()
        ):
            address: int = array.data_ptr()
            return 0 if address % dtype.width else address
        return 0

    def ordinal_of(self, array: Any) -> int:
        ordinal: int = array.get_device() if array.is_cuda else HOST
        return ordinal

    def current_handle(self, ordinal: int) -> int:
        return self._raw_stream(ordinal) or LEGACY_STREAM

    def view(self, array: Any) -> View:
        on_gpu = array.is_cuda
        if not (on_gpu or array.is_cpu) or array.layout is not self._dense:
            raise TypeError(
                f"a {array.layout} tensor on {array.device} cannot be read: pass a dense one on a "
                "CUDA device or the CPU"
            )
        if array.is_neg():  # its memory holds the values that it negates
            view = self.view(array.resolve_neg())
            view.writable = False
            return view
        dtype, ordinal = _dtypes.OF_ARRAY[array.dtype], array.get_device()
        strides = None if array.is_contiguous() else _in_bytes(array.stride(), dtype)
        view = View(self, array, array.data_ptr(), array.shape, strides, dtype, ordinal)
        if view.size and not view.address:
            raise TypeError("a tensor with no memory of its own cannot be read: pass its .clone()")
        if on_gpu:
            view.stream = self.current_handle(ordinal)
        return view

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        torch = self._torch
        scalar_type = self._dtypes[dtype]
        if on_host:
            try:
                return torch.empty(shape, dtype=scalar_type, device="cpu")
            except RuntimeError as error:  # torch has no class for the host's running out
                raise get_device("cpu").out_of_memory(math.prod(shape) * dtype.width) from error
        try:
            if self.current_handle(device.ordinal) == stream.handle:
                return torch.empty(shape, dtype=scalar_type, device=device.ordinal)
            with torch.cuda.stream(self.wrap(stream, device)):
                return torch.empty(shape, dtype=scalar_type, device=device.ordinal)
        except torch.cuda.OutOfMemoryError as error:
            raise device.out_of_memory(math.prod(shape) * dtype.width) from error

    def wrap(self, stream: Stream, device: Device) -> Any:
        if stream.handle == LEGACY_STREAM:
            return self._torch.cuda.default_stream(device.ordinal)
        return self._torch.cuda.ExternalStream(stream.handle, device.ordinal)


class _CuPy(Library):
    has_current_stream = True

    def __init__(self) -> None:
        self._cupy: Any = sys.modules["cupy"]

    def packed_address(self, array: Any, dtype: DType, ordinal: int) -> int:
        data = array.data
        if array.dtype == dtype.numpy and data.device_id == ordinal and array.flags.c_contiguous:
            address: int = data.ptr
            return 0 if address % dtype.width else address
        return 0

    def ordinal_of(self, array: Any) -> int:
        ordinal: int = array.data.device_id
        return ordinal

    def current_handle(self, ordinal: int) -> int:
        return self._cupy.cuda.get_current_stream(ordinal).ptr or LEGACY_STREAM

    def view(self, array: Any) -> View:
        data = array.data
        strides = None if array.flags.c_contiguous else array.strides
        dtype = _dtypes.OF_ARRAY[array.dtype]
        view = View(self, array, data.ptr, array.shape, strides, dtype, data.device_id)
        view.stream_owner = self._cupy.cuda.get_current_stream(view.ordinal)
        view.stream = view.stream_owner.ptr or LEGACY_STREAM
        return view

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        cuda = self._cupy.cuda
        scope: Any = contextlib.nullcontext()
        if self.current_handle(device.ordinal) != stream.handle:
            scope = self._wrap(stream)
        try:
            with scope:
                return self._cupy.empty(shape, dtype.numpy)
        except cuda.memory.OutOfMemoryError as error:
            raise device.out_of_memory(math.prod(shape) * dtype.width) from error

    def _wrap(self, stream: Stream) -> Any:
        cuda = self._cupy.cuda
        if stream.handle == LEGACY_STREAM:
            return cuda.Stream.null
        if not hasattr(cuda.Stream, "from_external"):  # before CuPy 14
            return cuda.ExternalStream(stream.handle)
        return cuda.Stream.from_external(
            SimpleNamespace(__cuda_stream__=lambda: (0, stream.handle))
        )


class _DLPack(OwnLibrary):
    def __init__(self, is_mutable: bool) -> None:
        self._is_mutable = is_mutable

    def view(self, array: Any) -> View:
        from cuda.core.utils import StridedMemoryView

        kind, ordinal = array.__dlpack_device__()
        on_gpu = kind in _DLPACK_ON_GPU
        try:
            # The producer makes the default stream wait for it, and the call then waits for that.
            lent = StridedMemoryView.from_dlpack(array, LEGACY_STREAM if on_gpu else -1)
        except BufferError as error:
            raise TypeError(f"a {type(array).__name__} could not be read: {error}") from error
        dtype = _dtypes.OF_ARRAY[lent.dtype]
        strides = lent.strides and _in_bytes(lent.strides, dtype)
        strides = unless_c_order(lent.shape, strides, dtype.width)
        view = View(self, lent, lent.ptr, lent.shape, strides, dtype, ordinal if on_gpu else HOST)
        view.writable = self._is_mutable and not lent.readonly
        view.stream = LEGACY_STREAM if on_gpu else None
        return view


class _CudaArrayInterface(OwnLibrary):
    """Read here because StridedMemoryView refuses version 2."""

    def view(self, array: Any) -> View:
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError("a masked array is ambiguous: drop or fill the masked elements first")
        if not np.dtype(interface["typestr"]).isnative:
            raise TypeError("a GPU array must be little-endian")
        address, is_read_only = interface["data"]
        shape, dtype = tuple(interface["shape"]), _dtypes.OF_ARRAY[interface["typestr"]]
        strides = unless_c_order(shape, interface.get("strides"), dtype.width)
        ordinal = ordinal_of_address(address)
        view = View(self, array, address or 0, shape, strides, dtype, ordinal)
        view.writable = not is_read_only
        # Numba names no stream for work on the default one.
        view.stream = interface.get("stream") or LEGACY_STREAM
        return view


def _in_bytes(strides: Shape, dtype: DType) -> Shape:
    return tuple(stride * dtype.width for stride in strides)


NUMPY = _NumPy()

# The types that settle the matter. The protocols can differ between objects of one type.
LIBRARY_OF_TYPE: dict[type, Library] = {np.ndarray: NUMPY, Array: OWN}


def library_of(array: Any) -> Library | None:
    """None for what is not an array: a Python value, or something that converts to NumPy."""
    library = LIBRARY_OF_TYPE.get(type(array)) or _identify(array)
    if isinstance(library, _Torch | _CuPy):
        LIBRARY_OF_TYPE[type(array)] = library
    return library


def example_from(module: Any, device: Device) -> Any:
    """An array that stands for a library, on the container's device if it can be."""
    if module.__name__ == "torch":
        has_gpu = device.ordinal != HOST and module.cuda.is_available()
        return module.empty(0, device=device.ordinal if has_gpu else "cpu")
    if module.__name__ == "cupy":
        if device.ordinal == HOST:
            raise ValueError("a container on the CPU cannot make CuPy arrays: pass another like=")
        with module.cuda.Device(device.ordinal):
            return module.empty(1)
    return module.empty(0) if module is np else None


def _identify(array: Any) -> Library | None:
    if isinstance(array, np.ndarray):
        return NUMPY
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        return _Torch()
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return _CuPy()
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        # JAX does not mark its buffers read-only.
        return _DLPack(is_mutable=not type(array).__module__.startswith("jax"))
    if hasattr(array, "__cuda_array_interface__"):
        return _CudaArrayInterface()
    return None
