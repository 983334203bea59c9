"""A call's arrays as memory on one device and stream: arguments in, workspace, and results out."""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from cuhash._core._dtypes import BOOL, UINT8, DType
from cuhash._core._errors import OutOfMemoryError
from cuhash._interop._allocation import Loan, Plan, after_emptying_caches, allocate_or_borrow
from cuhash._interop._array import OWN, Array
from cuhash._interop._order import StreamOrder
from cuhash._interop._streams import CANNOT_BE_CAPTURED, capturing_stream, named_stream
from cuhash._interop._view import SCRATCH, Effect, Shape, View, view_of
from cuhash._interop._words import take_word, wait_for_word
from cuhash._ops import _convert
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import Values
from cuhash._runtime import HOST, LEGACY_STREAM, Loader, Memory, Stream

_Result = TypeVar("_Result")
_Plan = TypeVar("_Plan", bound=Plan)
# A stream queues only some thousand launches, which cannot hold much in arrays smaller than this.
_LARGE_BYTES = 1 << 16
_REPLACES = Effect.REPLACES


def on_device(
    work: Callable[..., _Result],
    loader: Loader,
    order: StreamOrder | None,
    stream: Any,
    operands: tuple[Any, ...],
) -> _Result:
    """Returns work(buffers, *operands), with the device current and the results delivered.

    It is no context manager, because a signal could come between that and its exit.
    """
    pushed = loader.device.activate()
    try:
        buffers = Buffers(loader, order, stream, operands)
        try:
            result = work(buffers, *operands)
            if buffers.deliveries:
                buffers.deliver()
            buffers.finish()
        except BaseException:
            buffers.finish()
            raise
        return result
    finally:
        if pushed:
            loader.device.deactivate()


class Buffers:
    """Those of `operands` that are Views choose the stream, and are held until the work ends.
    `order` is that of the container that the call is on, if any.

    A small call is mostly this class's own time, so what is usual here takes no further call.
    """

    is_capturing = False
    # Kept alive until the call's work ends, as its operands are.
    held: tuple[Any, ...] = ()
    _is_finished = _is_stream_named = False
    # Results that were written elsewhere, each with that address.
    deliveries: tuple[tuple[View, int], ...] = ()
    _scratch: tuple[Memory, ...] = ()
    _temporaries: tuple[Memory, ...] = ()
    # Results that something other than the call's stream will read.
    _published: tuple[View, ...] = ()

    def __init__(
        self, loader: Loader, order: StreamOrder | None, stream: Any, operands: tuple[Any, ...]
    ) -> None:
        self.loader = loader
        self.order = order
        self.device = device = loader.device
        self._views: list[View] = []
        library, ordinal, is_mixed = None, device.ordinal, False
        for view in operands:
            if type(view) is View:
                self._views.append(view)
                if view.where:
                    self._views.append(view.where)
                    is_mixed = True
                if view.ordinal != ordinal:
                    is_mixed = True
                elif view.library is not library:
                    if library is None and view.library.has_current_stream and ordinal != HOST:
                        library = view.library
                    else:
                        is_mixed = True
        # The library that lends the call's workspace, and the one whose current stream it is on.
        self._allocator = self._leader = library
        if stream is not None:
            self._leader, self._is_stream_named, is_mixed = None, True, True
        others = self._other_arrays() if is_mixed else None

        if stream is not None:
            stream = named_stream(device, stream)
            if order:
                order.library = None
        elif library:
            stream = library.current_stream(device)
            if order:
                order.library = library
        elif order:
            stream = order.default_stream(device)
        else:
            stream = capturing_stream(device) or device.stream(LEGACY_STREAM)
        self.stream: Stream = stream

        if stream.handle != LEGACY_STREAM and stream.is_capturing():
            if order:
                order.join_capture(stream)
            self.is_capturing = True
            return
        if order and stream is not order.stream and order.event is not None:
            stream.wait_for_event(order.event)
        if others:
            self._follow(others)

    def _follow(self, views: list[View]) -> None:
        for view in views:
            if view.event is not None:
                self.stream.wait_for_event(view.event)
            elif (handle := view.pending_stream()) not in (None, self.stream.handle):
                self.stream.wait_for_stream(self.device.stream(handle))

    def _other_arrays(self) -> list[View]:
        """Those on the GPU that may have work pending on another stream."""
        views = [view for view in self._views if view.ordinal != HOST]
        for view in views:
            if view.ordinal != self.device.ordinal:
                raise ValueError(
                    f"an array is on cuda:{view.ordinal} and the "
                    f"{self.order.noun if self.order else 'call'} is on {self.device.name}: move "
                    "the array there first"
                )
        return [view for view in views if view.library is not self._leader]

    def finish(self) -> None:
        """Frees the scratch, and orders what follows after the call. A repeat does no harm."""
        if self._is_finished:
            return
        if self._scratch or self._temporaries:
            for memory in self._scratch + self._temporaries:
                self.release(memory)
        if self.is_capturing:
            return
        order = self.order
        held, sizes = [order, *self.held], {}
        for view in self._views:
            held.append(view.array)
            if view.nbytes >= _LARGE_BYTES and view.array is not None:
                sizes[view.address] = view.nbytes
        event = self.device.hold(self.stream, held, sizes)
        if order:
            order.event, order.stream = event, self.stream
        if self._published:
            self._order_readers(event)
        self._is_finished = True

    def _order_readers(self, event: Any) -> None:
        for view in self._published:
            handle = view.pending_stream()
            if handle is None:
                view.array._ready = event
            elif handle != self.stream.handle and event is not None:
                self.device.stream(handle).wait_for_event(event)

    # Arguments

    def read(self, view: View, dtype: DType, apart_from: View | None = None) -> int:
        """The address of the array on the device, contiguous and in `dtype`. Writes to `apart_from`
        will not change what is there."""
        if (
            view.packed_on == self.device.ordinal
            and view.dtype is dtype
            and (apart_from is None or not view.may_overlap(apart_from))
        ):
            return view.address
        if not view.size:
            return view.address
        is_addressable = view.is_addressable_from(self.device)
        if not is_addressable:
            self.wait_for_unseen_work()
        packed = self.scratch(view.size * dtype.width)
        if is_addressable:
            _convert.run(
                self.loader, self.stream, view.address, view.dtype, view.axes(), packed, dtype
            )
        else:
            self.stream.upload(packed, np.ascontiguousarray(view.as_numpy(), dtype.numpy))
        return packed

    def read_values(
        self, values: View | int, dtype: DType, apart_from: View | None = None
    ) -> Values:
        if isinstance(values, View):
            return self.read(values, dtype, apart_from), 1 if values.shape else 0, 0
        return 0, 0, values

    def read_batch(self, keys: View, dtype: DType) -> Batch:
        # A bool may be any byte, and the cast makes it 0 or 1.
        address = self.read(keys, UINT8 if dtype is BOOL else dtype)
        return Batch(address, keys.rows, 0 if keys.where is None else self.read_mask(keys))

    def read_mask(self, rows: View) -> int:
        return 0 if rows.where is None else self.read(rows.where, BOOL)

    # Memory

    def allocate(self, nbytes: int) -> Memory:
        """For a container to keep."""
        self.refuse_capture()
        try:
            memory = self.stream.allocate(nbytes)
        except OutOfMemoryError as error:
            request = (self.device, self.stream, self._allocator, nbytes)
            memory = after_emptying_caches(
                error, self.device, self.stream, allocate_or_borrow, *request
            )
        self.held += (memory,)
        return memory

    def duplicate(self, memory: Memory) -> Memory:
        self.held += (memory,)
        copy = self.allocate(memory.nbytes)
        self.stream.copy(copy.address, memory.address, memory.nbytes)
        return copy

    def release(self, memory: Memory) -> None:
        """Frees it once the work queued so far is done."""
        give_back = memory.give_back
        if give_back:
            memory.give_back = memory.owner = None
            give_back(memory.address)
        elif type(memory.owner) is Loan:
            self.held, memory.owner = (*self.held, memory.owner), None
        else:
            self.stream.release(memory)

    @property
    def has_memory(self) -> bool:
        """False in a graph, on a card with no memory pools."""
        return not self.is_capturing or self.device.has_pool

    def temporary(self, nbytes: int, is_optional: bool = False) -> Memory:
        """Memory that lasts as long as the call's work, unless it is released sooner."""
        self.scratch(nbytes, is_optional)
        self._scratch, memory = self._scratch[:-1], self._scratch[-1]
        self._temporaries += (memory,)
        return memory

    def scratch(self, nbytes: int, is_optional: bool = False) -> int:
        """The address of memory that lasts as long as the call's work, or its scratch_scope()."""
        try:
            if self.is_capturing and not (self._allocator and self._allocator.lends_to_graphs):
                memory = self.stream.allocate_in_graph(nbytes)
            elif self._allocator is not None:
                memory = self._allocator.lend(nbytes, self.device, self.stream)
            else:
                memory = self.stream.allocate(nbytes)
        except OutOfMemoryError as error:
            if is_optional:
                raise
            return after_emptying_caches(
                error, self.device, self.stream, self.scratch, nbytes, True
            )
        self._scratch += (memory,)
        return memory.address

    def scratch_array(self, shape: Shape, dtype: DType) -> View:
        """A temporary. Results that are like it are such arrays too."""
        address = self.temporary(math.prod(shape) * dtype.width).address
        return view_of(SCRATCH, None, address, shape, None, dtype, self.device.ordinal)

    def workspace_for(self, plan: _Plan) -> tuple[_Plan, int]:
        """That plan, or the first smaller one for which there is room, and its workspace."""
        while plan.workspace_bytes:
            try:
                return plan, self.scratch(plan.workspace_bytes, plan.is_optional)
            except OutOfMemoryError:
                if (smaller := plan.smaller()) is None:
                    raise
                plan = smaller
        return plan, 0

    @contextlib.contextmanager
    def scratch_scope(self) -> Iterator[None]:
        """Frees the scratch taken inside it, for the rest of the call to use."""
        earlier = len(self._scratch)
        yield
        self._scratch, inner = self._scratch[:earlier], self._scratch[earlier:]
        for memory in inner:
            self.release(memory)

    def attempt(self, work: Callable[..., _Result], *arguments: Any) -> _Result | None:
        """work(self, *arguments), or None if that finds no memory. What it took is then free again,
        for a way that needs less."""
        scratch, temporaries, deliveries = self._scratch, self._temporaries, self.deliveries
        try:
            return work(self, *arguments)
        except OutOfMemoryError:
            for memory in self._scratch[len(scratch) :] + self._temporaries[len(temporaries) :]:
                self.release(memory)
            self._scratch, self._temporaries, self.deliveries = scratch, temporaries, deliveries
            return None

    # Results

    def new(self, like: View | None, shape: Shape, dtype: DType) -> tuple[Any, int]:
        """An array in the library of `like`, and the address at which to write it."""
        if like is not None and like.library is self._leader and like.ordinal != HOST:
            allocate = like.library.empty_on_current_stream
            try:
                return allocate(shape, dtype, self.device)
            except OutOfMemoryError as error:
                return after_emptying_caches(
                    error, self.device, self.stream, allocate, shape, dtype, self.device
                )

        if like is not None and like.library is SCRATCH:
            view = self.scratch_array(shape, dtype)
            return view, view.address
        library, on_host = (OWN, False) if like is None else (like.library, like.ordinal == HOST)
        if on_host or not library.has_current_stream:
            self.refuse_capture()
        arguments = (shape, dtype, on_host, self.device, self.stream)
        try:
            array = library.empty(*arguments)
        except OutOfMemoryError as error:
            array = after_emptying_caches(
                error, self.device, self.stream, library.empty, *arguments
            )
        # Any other library's allocator knows the stream, so its arrays need not be held.
        if type(array) is Array:
            self.held += (array,)
        return array, self._place(OWN.view(array) if type(array) is Array else library.view(array))

    def copy_of(self, view: View, like: View | None) -> Any:
        """Of packed memory on the device, in the library of `like`."""
        array, address = self.new(like, view.shape, view.dtype)
        self.stream.copy(address, view.address, view.nbytes)
        return array

    def result(
        self, out: View | None, like: View, dtype: DType, in_one_pass: bool = True
    ) -> tuple[Any, int]:
        """One for each row of `like`: in `out`, or else in a new array.

        With `in_one_pass`, a row of an operand is not read again once its result is written.
        """
        if out is None:
            return self.new(like, like.row_shape, dtype)
        address, is_clear = out.address, True
        for source in self._views:
            if source is not out and -out.nbytes < address - source.address < source.nbytes:
                # Each row may overwrite itself, but no row that is yet to be read.
                is_clear &= in_one_pass and out.is_same_memory(source)
        if not is_clear or out.packed_on != self.device.ordinal or out.library is not self._leader:
            address = self._place(out, is_clear)
        out.library.note_write(out.array, _REPLACES)
        return out.given, address

    def _place(self, view: View, may_be_in_place: bool = True) -> int:
        if view.ordinal == HOST:
            self.refuse_capture()
        self.publish(view)
        if (may_be_in_place and view.packed_on == self.device.ordinal) or not view.size:
            return view.address
        address = self.temporary(view.nbytes).address
        self.deliveries += ((view, address),)
        return address

    def publish(self, view: View) -> None:
        """Orders the readers of a result after this call, unless the caller took that on by naming
        a stream."""
        if view.library is self._leader or (view.ordinal == HOST and type(view.array) is not Array):
            return
        if type(view.array) is Array or not (
            self._is_stream_named or view.pending_stream() is None
        ):
            self._published += (view,)

    def deliver(self) -> None:
        deliveries, self.deliveries = self.deliveries, ()
        for view, packed in deliveries:
            self.write_back(view, packed)

    def write_back(self, view: View, packed: int) -> None:
        """The reverse of read(), with no cast."""
        if view.is_addressable_from(self.device):
            _convert.run(
                self.loader,
                self.stream,
                view.address,
                view.dtype,
                view.axes(),
                packed,
                view.dtype,
                to_strided=True,
            )
        elif view.strides is None and not view.is_byte_swapped:
            self.stream.download(view.as_numpy(), packed)
        else:
            copy = self.download(packed, view.size, view.dtype.numpy)
            np.copyto(view.as_numpy(), copy.reshape(view.shape))

    # Waiting

    def refuse_capture(self) -> None:
        if self.is_capturing:
            if self.order is not None:
                self.order.leave_capture()
            raise ValueError(CANNOT_BE_CAPTURED)

    def wait_for_unseen_work(self) -> None:
        self.refuse_capture()
        if self.order is not None and self.order.has_unseen_work:
            self.device.synchronize()

    def download(self, address: int, count: int, dtype: Any) -> np.ndarray[Any, Any]:
        """Waits for the call's work so far."""
        self.wait_for_unseen_work()
        copy = np.empty(count, dtype)
        self.stream.download(copy, address)
        return copy

    def new_word(self) -> tuple[ctypes.c_int64, int]:
        """Host memory, with its address, where the device is to write a count as an int64."""
        if self.is_capturing:
            self.refuse_capture()
        return take_word(self.device)

    def wait_for(self, word: ctypes.c_int64) -> int:
        return wait_for_word(self.device, self.stream, word)
