"""Tensors, read directly, which is several times quicker than DLPack. torch is reached only once
the caller has imported it."""

import functools
import math
import sys
from typing import Any

from cuhash import _dtypes
from cuhash._arrays._view import Effect, Library, Shape, View, in_bytes
from cuhash._dtypes import DType
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Stream, get_device


class TorchLibrary(Library):
    has_current_stream = True

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._dtypes = {dtype: getattr(torch, dtype.name) for dtype in _dtypes.ARRAY_DTYPES}
        self._dense, self._plain = torch.strided, (torch.Tensor, torch.nn.Parameter)
        # torch.cuda.current_stream() costs as much as a launch. A CPU build has neither.
        self._raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self._increment_version = torch.autograd.graph.increment_version
        self._jit_trace, self._modes = (
            torch._C._get_tracing_state,
            torch._C._len_torch_dispatch_stack,
        )

    def packed_address(self, array: Any, dtype: DType, ordinal: int) -> int:
        try:
            if (
                array.dtype is self._dtypes[dtype]
                and array.is_cuda
                and array.get_device() == ordinal
                and type(array) in self._plain
                and array.is_contiguous()
                and not (array.is_neg() or array.is_nested)
            ):
                address: int = array.data_ptr()
                is_unusable = (
                    address % dtype.width or address == array.storage_offset() * dtype.width
                )
                return 0 if is_unusable else address
        except RuntimeError:  # it has no strides or no storage, which view() will say
            pass
        return 0

    def note_plain_write(self, array: Any) -> bool:
        if self._modes() or self._jit_trace():
            return False
        if array.is_inference():
            return bool(self._torch.is_inference_mode_enabled())
        if array.requires_grad and self._torch.is_grad_enabled():
            return False
        self._increment_version(array)
        return True

    def ordinal_of(self, array: Any) -> int:
        ordinal: int = array.get_device() if array.is_cuda else HOST
        return ordinal

    def current_handle(self, ordinal: int) -> int:
        return self._raw_stream(ordinal) or LEGACY_STREAM

    def current_stream(self, device: Device) -> Stream:
        is_started = self._torch.cuda.is_initialized()
        return device.stream(self.current_handle(device.ordinal) if is_started else LEGACY_STREAM)

    def view(self, array: Any, role: str = "a result") -> View:
        address, on_gpu = self._address_of(array, role), array.is_cuda
        if array.is_neg():  # its memory holds the values that it negates
            view = self.view(array.resolve_neg(), role)
            view.writable = False
            return view
        dtype, ordinal = _dtypes.OF_ARRAY[array.dtype], array.get_device()
        strides = None if array.is_contiguous() else in_bytes(array.stride(), dtype)
        view = View(self, array, address, array.shape, strides, dtype, ordinal)
        # With no memory behind it, a slice's address is its offset.
        if view.size and address in (0, array.storage_offset() * dtype.width):
            raise _has_no_memory(array, role)
        if on_gpu:
            view.stream = self.current_handle(ordinal)
        return view

    def _address_of(self, array: Any, role: str) -> int:
        if self._jit_trace() or (self._modes() and self._is_in_make_fx()):
            raise TypeError(
                f"{role} is being traced, and the trace would lack cuhash's work: call it outside"
            )
        if array.is_nested:
            raise TypeError(f"{role} is a nested tensor: pass its .values(), or pad it")
        if not (array.is_cuda or array.is_cpu) or array.layout is not self._dense:
            raise TypeError(
                f"{role} is a {array.layout} tensor on {array.device}, which cannot be read: pass "
                "a dense one on a CUDA device or the CPU"
            )
        try:
            # A FakeTensor names a device that its storage is not on, and warns of data_ptr().
            if type(array) in self._plain or array.untyped_storage().device.type != "meta":
                address: int = array.data_ptr()
                return address
        except (RuntimeError, ValueError) as error:
            raise _has_no_memory(array, role) from error
        raise _has_no_memory(array, role)

    def _is_in_make_fx(self) -> bool:
        internals = self._torch._C
        return internals._get_dispatch_mode(internals._TorchDispatchModeKey.PROXY) is not None

    def check_write(self, array: Any) -> None:
        if array.is_inference():
            is_refused = not self._torch.is_inference_mode_enabled()
        else:
            is_refused = self._is_recorded(array) and any(
                tensor is not None and tensor.is_leaf for tensor in (array, array._base)
            )
        if is_refused:
            array.copy_(array)  # changes nothing, and raises as every in-place call would

    def note_write(self, array: Any, effect: Effect) -> None:
        if effect is not Effect.ADDS and self._is_recorded(array):
            _recorded_write(self._torch).apply(array, effect)
        elif not array.is_inference():
            self._increment_version(array)

    def _is_recorded(self, array: Any) -> bool:
        return bool(array.requires_grad and self._torch.is_grad_enabled())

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


def _has_no_memory(array: Any, role: str) -> TypeError:
    return TypeError(
        f"{role} is a tensor ({type(array).__name__}) with no memory of its own, which cannot be "
        "read. Pass the .clone() of one that wraps another, and call cuhash outside vmap, grad "
        "and tracing"
    )


@functools.cache
def _recorded_write(torch: Any) -> Any:
    """Puts a write into the history of a tensor that has one."""

    class CuhashWrite(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tensor: Any, effect: Effect) -> Any:
            context.mark_dirty(tensor)
            context.effect = effect
            return tensor

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[Any, None]:
            if context.effect is not Effect.REPLACES:
                raise RuntimeError(
                    "a tensor needed for gradient computation has been modified by an inplace "
                    "operation of cuhash's that has no derivative: write to a .detach().clone()"
                )
            return torch.zeros_like(gradient), None

    return CuhashWrite


_library_of = functools.cache(TorchLibrary)


def torch_library() -> TorchLibrary | None:
    """None until torch has been imported."""
    torch = sys.modules.get("torch")
    return _library_of(torch) if hasattr(torch, "autograd") and hasattr(torch, "nn") else None
