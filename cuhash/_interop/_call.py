"""One call on a container: its turn, its stream, and the lifetime of the memory that it uses."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._core._errors import Error, OutOfMemoryError
from cuhash._core._signals import HeldSignals
from cuhash._interop._array import Array
from cuhash._interop._capture import CANNOT_BE_CAPTURED, capturing_stream
from cuhash._interop._timeline import Timeline
from cuhash._interop._view import Library, View
from cuhash._runtime import HOST, LEGACY_STREAM, Memory, Stream

_KERNEL_AXES = 6

# The kernels' `Values`: an address, a step, and a scalar for when there is no address.
Values = tuple[int, int, int]


class Call:
    """A context manager. `views` are the call's arrays; anything else among them is passed over.

    Ctrl-C takes effect when it ends.

    A small call is mostly this class's own time, so what is usual here takes no further call.
    """

    stream: Stream
    capturing = False
    holds_signals_at_once = True
    _signals: HeldSignals | None = None
    _pushed = False
    _library: Library | None = None
    _scratch: tuple[Memory, ...] = ()
    _temporaries: tuple[Memory, ...] = ()
    # Results that something other than the call's stream will read.
    _awaited: tuple[View, ...] = ()

    def __init__(self, timeline: Timeline, stream: Any, *views: Any) -> None:
        self.timeline = timeline
        self.device = device = timeline.device
        # Kept alive until the call's work ends.
        self.held: list[Any] = []
        self._named_stream = stream is not None
        handle = None if stream is None else _handle_of(stream)
        if handle is not None and isinstance(stream, Stream):
            stream = stream.owner
        self._sizes: dict[int, int] = {}
        others: tuple[View, ...] = ()
        for view in views:
            if type(view) is not View:
                continue
            self.held.append(view.array)
            self._sizes[view.address] = view.nbytes
            if view.ordinal == HOST:
                continue
            if view.ordinal != device.ordinal:
                raise ValueError(
                    f"an array is on cuda:{view.ordinal} and the {timeline.noun} is on "
                    f"{device.name}: move the array there first"
                )
            if handle is None and view.library.has_current_stream:
                handle, stream, self._library = view.stream, view.stream_owner, view.library
            elif view.stream is None or view.stream != handle:
                others += (view,)
        self._handle, self._owner = handle, stream
        # Inputs that may have work pending on another stream.
        self._others = others

    def __enter__(self) -> Self:
        timeline, device = self.timeline, self.device
        thread = threading.get_ident()
        if timeline.holder == thread:
            raise Error(
                f"This thread is in the middle of a call on the {timeline.noun}. Have the signal's "
                "handler set a flag, and act on that once the call has returned."
            )
        if self.holds_signals_at_once:
            self.hold_signals()
        timeline.lock.acquire()
        timeline.holder = thread
        try:
            if timeline.closed:
                raise ValueError(f"the {timeline.noun} {timeline.why_closed}")
            self._pushed = device.activate()
            handle = self._handle
            if handle is None:
                stream = self._default_stream()
            else:
                stream, timeline.library = device.stream(handle, self._owner), self._library
            self.stream = stream
            if stream.handle != LEGACY_STREAM and stream.is_capturing():
                self._join_capture()
            elif stream is not timeline.stream or self._others:
                self._wait_for_earlier_work()
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            stream, timeline = self.stream, self.timeline
            for memory in self._scratch + self._temporaries:
                stream.release(memory)
            if self.capturing:
                return
            timeline.event = event = stream.finish(self.held, self._sizes)
            timeline.stream = stream
            for view in self._awaited:
                if view.stream is None:
                    view.array._ready = event
                else:
                    self.device.stream(view.stream).wait_for_event(event)
        finally:
            self._leave()

    def hold_signals(self) -> None:
        """Until the call ends, which they must not cut short."""
        self._signals = HeldSignals()

    def _default_stream(self) -> Stream:
        last, captured = self.timeline.stream, self.timeline.capture_stream
        if captured is not None and not _is_closed(captured.owner) and captured.is_capturing():
            return captured
        if capturing := capturing_stream(self.device):
            return capturing
        if self.timeline.library:
            return self.timeline.library.current_stream(self.device)
        if last is None or _is_closed(last.owner):
            return self.device.stream(LEGACY_STREAM)
        return self.device.stream(last.handle, last.owner)

    def _join_capture(self) -> None:
        if not self.timeline.capturable:
            raise ValueError(
                f"this call cannot be captured, because a graph would outlive the "
                f"{self.timeline.noun}'s memory when it grows: make it with grow=False"
            )
        self._before_capture = self.timeline.has_unseen_work, self.timeline.capture_stream
        self.capturing = self.timeline.has_unseen_work = True
        self.timeline.capture_stream = self.stream

    def _wait_for_earlier_work(self) -> None:
        stream, timeline = self.stream, self.timeline
        if stream is not timeline.stream and timeline.event is not None:
            stream.wait_for_event(timeline.event)
        for view in self._others:
            if view.event is not None:
                stream.wait_for_event(view.event)
            elif view.stream is not None and view.stream != stream.handle:
                stream.wait_for_stream(self.device.stream(view.stream))

    def _leave(self) -> None:
        if self._pushed:
            self.device.deactivate()
        self.timeline.holder = None
        self.timeline.lock.release()
        if self._signals:
            self._signals.release()

    def publish(self, view: View) -> None:
        """Orders the readers of a result after this call, unless the caller took that on by naming
        a stream."""
        if type(view.array) is Array or not (self._named_stream or view.stream is None):
            self._awaited += (view,)

    def refuse_capture(self) -> None:
        if self.capturing:
            # A call is refused before it writes, so no replay of it changes the container.
            self.timeline.has_unseen_work, self.timeline.capture_stream = self._before_capture
            raise ValueError(CANNOT_BE_CAPTURED)

    def allocate(self, nbytes: int, is_optional: bool = False) -> Memory:
        self.refuse_capture()
        memory = self.stream.allocate(nbytes, is_optional)
        self.held.append(memory)
        return memory

    def duplicate(self, memory: Memory) -> Memory:
        self.held.append(memory)
        copy = self.allocate(memory.nbytes)
        self.stream.copy(copy.address, memory.address, memory.nbytes)
        return copy

    def temporary(self, nbytes: int) -> Memory:
        """Memory that lasts as long as the call's work, unless it is released sooner."""
        self._temporaries += (self._borrow(nbytes, False),)
        return self._temporaries[-1]

    def scratch(self, nbytes: int, is_optional: bool = False) -> int:
        """The address of memory that lasts as long as the call's work, or its scratch_scope()."""
        self._scratch += (self._borrow(nbytes, is_optional),)
        return self._scratch[-1].address

    def _borrow(self, nbytes: int, is_optional: bool) -> Memory:
        if self.capturing:
            return self.stream.allocate_in_graph(nbytes)
        return self.allocate(nbytes, is_optional)

    def optional_scratch(self, nbytes: int) -> int:
        """Scratch that only makes the call faster: 0 if it cannot be had at once."""
        try:
            return self.scratch(nbytes, is_optional=True)
        except OutOfMemoryError:
            return 0

    @contextlib.contextmanager
    def scratch_scope(self) -> Iterator[None]:
        """Frees the scratch taken inside it, for the rest of the call to use."""
        earlier = len(self._scratch)
        yield
        self._scratch, inner = self._scratch[:earlier], self._scratch[earlier:]
        for memory in inner:
            self.stream.release(memory)

    def zeroed_scratch(self, nbytes: int) -> int:
        address = self.scratch(nbytes)
        self.stream.zero(address, nbytes)
        return address

    def download(self, address: int, count: int, dtype: Any) -> np.ndarray[Any, Any]:
        """Waits for the call's work so far."""
        self.wait_for_unseen_work()
        copy = np.empty(count, dtype)
        self.stream.download(copy, address)
        return copy

    def wait_for_unseen_work(self) -> None:
        self.refuse_capture()
        if self.timeline.has_unseen_work:
            self.device.synchronize()

    def read(self, view: View, dtype: DType) -> int:
        """The address of the array on the device, contiguous and in `dtype`."""
        if (view.packed_on == self.device.ordinal and view.dtype is dtype) or not view.size:
            return view.address
        is_addressable = view.is_addressable_from(self.device)
        if not is_addressable:
            self.wait_for_unseen_work()
        packed = self.scratch(view.size * dtype.width)
        if is_addressable:
            self.convert(view, packed, dtype, to_view=False)
        else:
            self.stream.upload(packed, np.ascontiguousarray(view.as_numpy(), dtype.numpy))
        return packed

    def read_values(self, values: View | int, dtype: DType) -> Values:
        if isinstance(values, int):
            return 0, 0, values
        return self.read(values, dtype), 1 if values.shape else 0, 0

    def write_back(self, view: View, packed: int) -> None:
        """The reverse of read(), with no cast."""
        if view.is_addressable_from(self.device):
            self.convert(view, packed, view.dtype, to_view=True)
        elif view.strides is None and not view.is_byte_swapped:
            self.stream.download(view.as_numpy(), packed)
        else:
            copy = self.download(packed, view.size, view.dtype.numpy)
            np.copyto(view.as_numpy(), copy.reshape(view.shape))

    def convert(self, view: View, packed: int, dtype: DType, to_view: bool) -> None:
        """Copies between an array on the device, of any layout, and packed memory."""
        kernel = self.timeline.converter().kernel("convert")
        axes = view.axes()
        inner = (axes + [(1, 0)] * _KERNEL_AXES)[:_KERNEL_AXES]
        count = math.prod(extent for extent, _ in inner)
        outer = [
            [step * stride for step in range(extent)] for extent, stride in axes[_KERNEL_AXES:]
        ]
        for index, offsets in enumerate(itertools.product(*reversed(outer))):
            strided = (view.address + sum(offsets), view.dtype.cast_code)
            plain = (packed + index * count * dtype.width, dtype.cast_code)
            layout = itertools.chain.from_iterable(inner)
            kernel.launch(self.stream, count, (*strided, *plain, count, int(to_view), *layout))


def _is_closed(stream: Any) -> bool:
    return bool(getattr(stream, "is_closed", False))


def _handle_of(stream: Any) -> int:
    if _is_closed(stream):
        raise ValueError("the stream is closed")
    if isinstance(stream, Stream):
        return stream.handle
    if hasattr(stream, "cuda_stream"):  # torch
        return int(stream.cuda_stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if type(stream).__module__.startswith("cupy.cuda.stream"):  # before CuPy 14
        return int(stream.ptr)
    raise TypeError(f"stream must be a cuda.core, CuPy or torch stream, not {stream!r}")
