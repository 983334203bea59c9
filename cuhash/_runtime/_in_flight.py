"""Keeps arrays alive until the GPU work that uses them is done.

The calls on a stream share one event, recorded again by each, until a background thread closes
that batch a few milliseconds later. So a call costs one record and no query, and an array that
the caller has dropped is freed soon after its work ends, whether or not cuhash is called again.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from cuhash._runtime._driver import check

_TICK_SECONDS = 0.01
_IDLE_TICKS = 100

# A host that makes arrays faster than the GPU consumes them would fill the card with held ones.
# Past _HELD_BYTES a call waits for the oldest batch, but leaves the newest queued, so the GPU
# never idles for it.
_BATCH_BYTES = 1 << 28
_HELD_BYTES = 1 << 30


class _Batch:
    __slots__ = ("event", "handle", "held", "sizes", "nbytes", "is_open")

    def __init__(self, event: Any) -> None:
        self.event = event
        self.handle = event.handle
        self.held: list[Any] = []
        self.sizes: dict[int, int] = {}
        self.nbytes = 0
        self.is_open = True

    def hold(self, held: list[Any], stream: Any) -> None:
        # Keeping the list itself would set off the garbage collector every few calls.
        self.held += held
        if (returned := driver.cuEventRecord(self.handle, stream.raw))[0]:
            check(returned)


class InFlight:
    def __init__(
        self, context: Any, create_event: Callable[[], Any], on_idle: Callable[[], None]
    ) -> None:
        self._context = context
        self._create_event = create_event
        self._on_idle = on_idle
        # The garbage collector can run a finaliser that closes a container while this is held.
        self._lock = threading.RLock()
        self._is_changing = self._was_used = False
        self._queues: dict[Any, deque[_Batch]] = {}
        self._reaper: threading.Thread | None = None
        self._exiting = threading.Event()
        atexit.register(self._stop)
        # A child has no reaper, and perhaps a lock that the parent's was holding.
        os.register_at_fork(after_in_child=lambda: atexit.unregister(self._stop))

    def add(self, stream: Any, held: list[Any], sizes: dict[int, int]) -> Any:
        """Returns an event that follows the work now queued on `stream`, or None if it is done."""
        try:
            batch = self._queues[stream][-1]
        except LookupError:
            return self._add_with_lock(stream, held, sizes)
        if batch.is_open and (not sizes or sizes.items() <= batch.sizes.items()):
            batch.held += held  # as hold() does, since a small call would feel one more
            if (returned := driver.cuEventRecord(batch.handle, stream.raw))[0]:
                check(returned)
            # collect() closes a batch before it asks whether that has ended, so it will see this.
            if batch.is_open:
                return batch.event
        return self._add_with_lock(stream, held, sizes)

    def _add_with_lock(self, stream: Any, held: list[Any], sizes: dict[int, int]) -> Any:
        oldest = None
        with self._lock:
            if self._is_changing:
                check(driver.cuStreamSynchronize(stream.raw))
                return None
            try:
                self._is_changing = True
                queue = self._queues.get(stream)
                if queue is None or not queue[-1].is_open:
                    oldest = self._open_batch(stream)
                    queue = self._queues[stream]
                batch = queue[-1]
                if not sizes.items() <= batch.sizes.items():
                    batch.sizes |= sizes
                    batch.nbytes += sum(sizes.values())
                    batch.is_open = batch.nbytes < _BATCH_BYTES
                batch.hold(held, stream)
            finally:
                self._is_changing = False
        if oldest is not None:
            check(driver.cuEventSynchronize(oldest.handle))
            self.collect()
        return batch.event

    def _open_batch(self, stream: Any) -> _Batch | None:
        """Returns a batch to wait for, if too much is held."""
        batch = _Batch(self._create_event())
        queue = self._queues.setdefault(stream, deque())
        queue.append(batch)
        self._was_used = True
        self._start_reaper()
        sizes = {address: nbytes for held in queue for address, nbytes in held.sizes.items()}
        # The newest arrays are most likely the caller's still, so holding them costs nothing.
        excess = sum(sizes.values()) - (queue[-2].nbytes if len(queue) > 1 else 0)
        return queue[0] if excess > _HELD_BYTES else None

    def collect(self) -> None:
        """Lets go of what finished work was holding."""
        # Outlives the lock, because dropping an array can run any code.
        finished = []
        with self._lock:
            if self._is_changing:
                return
            try:
                self._is_changing = True
                for stream, queue in list(self._queues.items()):
                    queue[-1].is_open = False
                    while queue and _has_ended(queue[0]):
                        finished.append(queue.popleft())
                    if not queue:
                        del self._queues[stream]
            finally:
                self._is_changing = False

    def _start_reaper(self) -> None:
        if self._reaper is None and not self._exiting.is_set():
            self._reaper = threading.Thread(target=self._reap, name="cuhash-reaper", daemon=True)
            self._reaper.start()

    def _reap(self) -> None:
        driver.cuCtxSetCurrent(self._context)
        # Otherwise a query from here would break a graph capture in any other thread.
        driver.cuThreadExchangeStreamCaptureMode(
            driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        )
        idle_ticks = 0
        while not self._exiting.wait(_TICK_SECONDS):
            if idle_ticks == _IDLE_TICKS - 1:
                self._on_idle()
            with self._lock:
                idle_ticks = 0 if self._queues or self._was_used else idle_ticks + 1
                self._was_used = False
                if idle_ticks == _IDLE_TICKS:
                    self._reaper = None
                    break
            self.collect()

    def _stop(self) -> None:
        # A daemon thread still inside the driver can abort the interpreter's shutdown.
        self._exiting.set()
        reaper = self._reaper
        if reaper is not None:
            reaper.join()


def _has_ended(batch: _Batch) -> bool:
    # Any error means that the context is dead, and its work with it.
    return bool(driver.cuEventQuery(batch.handle)[0] != driver.CUresult.CUDA_ERROR_NOT_READY)
