"""Runs a call of _api/_calls.py on XLA's buffers, stream and memory."""

import functools
import json
import math
import secrets
import weakref
from typing import Any, NamedTuple

import jax

from cuhash._api._calls import CALLS
from cuhash._api._container import Container
from cuhash._api._keyindex import KeyIndex
from cuhash._core._dtypes import OF_ARRAY, DType
from cuhash._core._errors import Error
from cuhash._interop import Shape, View
from cuhash._interop._view import Library, view_of
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Memory, Stream, device_at
from cuhash.jax._ffi import CallFrame, as_handler

TARGET = "cuhash"
_MOST_NARROW_IDS = 1 << 31
_ids: "weakref.WeakKeyDictionary[Container, str]" = weakref.WeakKeyDictionary()
_containers: "weakref.WeakValueDictionary[str, Container]" = weakref.WeakValueDictionary()
# By the handle of one of XLA's streams, which last as long as its devices do.
_ordinals: dict[int, int] = {}


class Request(NamedTuple):
    """It travels as JSON in the program, which can therefore be cached or exported."""

    name: str
    container: str | None
    options: dict[str, Any]
    # The dtype of each buffer, by its parameter.
    arrays: dict[str, str]
    # The dtype of each, and whether its buffer has each number as two 32-bit halves.
    results: list[tuple[str, bool]]


def id_of(container: Container) -> str:
    """It is random, so that no other process's program can mean this one."""
    container_id = _ids.setdefault(container, secrets.token_hex(16))
    _containers[container_id] = container
    return container_id


@functools.lru_cache(maxsize=1024)
def _parsed(text: bytes) -> Request:
    return Request(*json.loads(text))


class _Xla(Library):
    """The library of one call's buffers. A result goes straight to the buffer that has its shape
    and dtype, unless there are several such, and is otherwise copied there at the end."""

    has_current_stream = True
    _spare: tuple[Memory, ...] = ()

    def __init__(self, frame: CallFrame, is_on_gpu: bool, request: Request) -> None:
        self._frame: CallFrame | None = frame
        self._handle, ordinal = LEGACY_STREAM, HOST
        if is_on_gpu:
            self._handle = handle = frame.stream() or LEGACY_STREAM
            if handle not in _ordinals or handle == LEGACY_STREAM:
                _ordinals[handle] = frame.ordinal()
            ordinal = _ordinals[handle]
        self.device = device_at(ordinal)
        self._results: list[View] = []
        for place, (address, shape) in enumerate(frame.results()):
            dtype, is_halved = request.results[place]
            shape = shape[:-1] if is_halved else shape
            self._results.append(
                view_of(self, None, address, shape, None, OF_ARRAY[dtype], ordinal)
            )

    def view(self, array: Any, role: str = "a result") -> View:
        view: View = array
        return view

    def current_handle(self, ordinal: int) -> int:
        return self._handle

    def current_stream(self, device: Device) -> Stream:
        return device.streams[self._handle]

    def empty(
        self, shape: Shape, dtype: DType, on_host: bool, device: Device, stream: Stream
    ) -> View:
        alike = [one for one in self._results if one.shape == shape and one.dtype is dtype]
        if len(alike) == 1:
            return alike[0]
        memory = self.lend(math.prod(shape) * dtype.width, self.device, stream)
        self._spare += (memory,)
        return view_of(self, None, memory.address, shape, None, dtype, self.device.ordinal)

    def empty_on_current_stream(
        self, shape: Shape, dtype: DType, device: Device
    ) -> tuple[Any, int]:
        view = self.empty(shape, dtype, False, device, device.streams[self._handle])
        return view, view.address

    def lend(self, nbytes: int, device: Device, stream: Stream) -> Memory:
        if self.device.ordinal == HOST:
            return self.current_stream(self.device).allocate(nbytes)
        assert self._frame
        address = self._frame.allocate(nbytes or 1)
        if not address:
            raise device.out_of_memory(nbytes)
        return Memory(address, nbytes, None, functools.partial(self._frame.free, nbytes or 1))

    def deliver(self, results: Any) -> None:
        views = list(results) if isinstance(results, tuple) else [results]
        if views == self._results:
            return
        for result, target in zip(views, self._results, strict=True):
            if result is not target:
                with self.device.active():
                    stream = self.current_stream(self.device)
                    stream.copy(target.address, result.address, target.nbytes)

    def finish(self) -> None:
        """A container goes on asking it for the stream."""
        for memory in self._spare:
            if memory.give_back:
                memory.give_back(memory.address)
        self._frame, self._spare, self._results = None, (), []


def _run(is_on_gpu: bool, frame: CallFrame) -> None:
    request = _parsed(frame.text())
    call, xla = CALLS[request.name], _Xla(frame, is_on_gpu, request)
    arguments, ordinal, buffers = request.options.copy(), xla.device.ordinal, frame.arguments()
    for name, dtype in request.arrays.items():
        address, shape = buffers.pop(0)
        arguments[name] = view_of(xla, None, address, shape, None, OF_ARRAY[dtype], ordinal)
    try:
        if request.container:
            xla.deliver(call.function(_container_of(request), **arguments))
        else:
            xla.deliver(call.function(**arguments, device=xla.device.name))
    finally:
        xla.finish()


def _container_of(request: Request) -> Container:
    container = _containers.get(request.container or "")
    if container is None:
        raise Error(
            "The container that this program looks keys up in is gone, or in another process. Keep "
            "a reference to it for as long as the program runs."
        )
    is_halved = request.results[0][1]
    if is_halved and isinstance(container, KeyIndex) and container.capacity > _MOST_NARROW_IDS:
        raise Error("The index may have ids that int32 cannot hold: turn on jax_enable_x64.")
    return container


_HANDLERS = {
    platform: as_handler(functools.partial(_run, platform == "CUDA"))
    for platform in ("cpu", "CUDA")
}
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_handler), platform=_platform)
