"""Which adapter reads an array, and the adapters for NumPy and the interchange protocols."""

import math
import sys
from typing import Any

import numpy as np

from cuhash._core import _dtypes
from cuhash._core._dtypes import DType
from cuhash._interop import _frames
from cuhash._interop._array import OWN, Array, OwnLibrary
from cuhash._interop._cupy import cupy_library
from cuhash._interop._refusals import Refusal, reading
from cuhash._interop._torch import torch_library
from cuhash._interop._view import Library, Shape, View, in_bytes, unless_c_order, view_of
from cuhash._jit._packages import require_cuda_packages
from cuhash._runtime import (
    HOST,
    LEGACY_STREAM,
    Device,
    Stream,
    get_device,
    ordinal_of_address,
)

# DLPack's kinds of device.
_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13
_ARROW_TENSOR = "arrow.fixed_shape_tensor"


def refuse_mask(array: np.ndarray[Any, Any], role: str) -> None:
    # NumPy imports np.ma when it is first named, which a first call would wait 13 ms for.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(
            f"{role} has a mask, and a masked array is ambiguous: pass its .compressed() or "
            ".filled()"
        )


class _NumPy(Library):
    def view(self, array: Any, role: str = "a result") -> View:
        refuse_mask(array, role)
        dtype = _dtypes.OF_ARRAY[array.dtype]
        strides = None if array.flags.c_contiguous else array.strides
        view = view_of(self, array, array.ctypes.data, array.shape, strides, dtype, HOST)
        view.writable = array.flags.writeable
        if not array.dtype.isnative:
            view.is_byte_swapped, view.packed_on = True, None
        return view

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> Any:
        try:
            return np.empty(shape, dtype.numpy)
        except MemoryError:
            raise get_device("cpu").out_of_memory(math.prod(shape) * dtype.width) from None


class _DLPack(OwnLibrary):
    def __init__(self, is_mutable: bool) -> None:
        self._is_mutable = is_mutable

    def view(self, array: Any, role: str = "a result") -> View:
        require_cuda_packages()
        from cuda.core.utils import StridedMemoryView

        with reading(array, role):
            kind, ordinal = array.__dlpack_device__()
            if kind not in (_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED):
                raise Refusal(
                    f"{role} is on a device of DLPack's kind {kind!r}: copy it to the host"
                )
            on_gpu = kind in (_CUDA, _CUDA_MANAGED)
            # The producer makes the default stream wait for it, and the call then waits for that.
            lent = StridedMemoryView.from_dlpack(array, LEGACY_STREAM if on_gpu else -1)
            lent_dtype = lent.dtype
        if kind == _CUDA_MANAGED:  # whose device_id is 0 by definition
            ordinal = ordinal_of_address(lent.ptr)
        dtype = _dtypes.OF_ARRAY[lent_dtype]
        strides = lent.strides and in_bytes(lent.strides, dtype)
        strides = unless_c_order(lent.shape, strides, dtype.width)
        view = view_of(
            self, lent, lent.ptr, lent.shape, strides, dtype, ordinal if on_gpu else HOST
        )
        view.writable = self._is_mutable and not lent.readonly
        view.stream = LEGACY_STREAM if on_gpu else None
        return view


class ArrowArray(OwnLibrary):
    """One that has DLPack too, and so gets results as every DLPack array does. That protocol has no
    nulls, booleans or encodings."""

    def view(self, array: Any, role: str = "a result", chosen: Any = None) -> View:
        if getattr(getattr(array, "type", None), "extension_name", "") == _ARROW_TENSOR:
            # Only DLPack has its axes, and only its flat storage shows its nulls.
            _frames.to_numpy(array.storage, role)
            return _DLPack(is_mutable=False).view(array, role)
        numbers, units = _frames.to_numpy(array, role, chosen)
        view = NUMPY.view(numbers, role)
        view.library, view.writable, view.units = self, False, units
        return view


class _CudaArrayInterface(OwnLibrary):
    """Read here because StridedMemoryView refuses version 2."""

    def view(self, array: Any, role: str = "a result") -> View:
        with reading(array, role):
            interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(
                f"{role} has a mask or nulls, and a masked array is ambiguous: drop or fill those "
                "elements first"
            )
        if not np.dtype(interface["typestr"]).isnative:
            raise TypeError(f"{role} is a GPU array, so it must be little-endian")
        address, is_read_only = interface["data"]
        shape, dtype = tuple(interface["shape"]), _dtypes.OF_ARRAY[interface["typestr"]]
        strides = unless_c_order(shape, interface.get("strides"), dtype.width)
        ordinal = ordinal_of_address(address)
        view = view_of(self, array, address or 0, shape, strides, dtype, ordinal)
        view.writable = not is_read_only
        # Numba names no stream for work on the default one.
        view.stream = interface.get("stream") or LEGACY_STREAM
        return view


class _Viewed(OwnLibrary):
    """A View stands for its array, so that an argument need be read only once, as a stream must,
    and a compiler's buffers need be no arrays."""

    def view(self, array: Any, role: str = "a result") -> View:
        view: View = array
        return view


NUMPY = _NumPy()

# The types that settle the matter. The protocols can differ between objects of one type.
LIBRARY_OF_TYPE: dict[type, Library] = {np.ndarray: NUMPY, Array: OWN, View: _Viewed()}
library_of_type = LIBRARY_OF_TYPE.get


def library_of(array: Any) -> Library | None:
    """None for what is not an array: a Python value, or something that converts to NumPy."""
    library = library_of_type(type(array)) or _identify(array)
    if library and library.has_current_stream:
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
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        return torch_library()
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return cupy_library()
    if _offers(array, "__dlpack__") and _offers(array, "__dlpack_device__"):
        if _frames.has_arrow_interface(array):
            return ArrowArray()
        # JAX does not mark its buffers read-only.
        return _DLPack(is_mutable=not type(array).__module__.startswith("jax"))
    if _offers(array, "__cuda_array_interface__"):
        return _CudaArrayInterface()
    return None


def _offers(array: Any, protocol: str) -> bool:
    try:
        return hasattr(array, protocol)
    except Exception:  # it has one that fails, which its adapter will report
        return True
