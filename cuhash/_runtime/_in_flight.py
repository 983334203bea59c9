"""Keeps arrays alive until the GPU work that uses them is done.

The calls on a stream share one event, recorded again by each, until a background thread closes
that batch a few milliseconds later. So a call costs one record and no query, and an array that
the caller has dropped is freed soon after its work ends, whether or not cuhash is called again.
"""

import atexit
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
_BATCHES_LEFT_QUEUED = 2


class _Batch:
    __slots__ = ("event", "handle", "held", "nbytes", "is_open")

    def __init__(self, event: Any) -> None:
        self.event = event
        self.handle = event.handle
        self.held: list[Any] = []
        self.nbytes = 0
        self.is_open = True


class InFlight:
    def __init__(self, context: Any, create_event: Callable[[], Any]) -> None:
        self._context = context
        self._create_event = create_event
        self._lock = threading.Lock()
        self._queues: dict[Any, deque[_Batch]] = {}
        self._nbytes = 0
        self._reaper: threading.Thread | None = None
        self._exiting = threading.Event()
        atexit.register(self._stop)

    def add(self, stream: Any, held: list[Any], nbytes: int) -> Any:
        """Returns an event that follows the work now queued on `stream`."""
        with self._lock:
            queue = self._queues.get(stream)
            if queue is None:
                queue = self._queues[stream] = deque([_Batch(self._create_event())])
                self._start_reaper()
            elif not queue[-1].is_open:
                queue.append(_Batch(self._create_event()))
            batch = queue[-1]
            # Keeping the list itself would set off Python's garbage collector every few calls.
            batch.held += held
            batch.nbytes += nbytes
            batch.is_open = batch.nbytes < _BATCH_BYTES
            self._nbytes += nbytes
            check(driver.cuEventRecord(batch.handle, stream.raw))
            if self._nbytes <= _HELD_BYTES or len(queue) <= _BATCHES_LEFT_QUEUED:
                return batch.event
            oldest = queue[0]
        check(driver.cuEventSynchronize(oldest.handle))
        self.collect()
        return batch.event

    def collect(self) -> None:
        """Lets go of what finished work was holding."""
        # Outlives the lock, because dropping an array can run any code.
        finished = []
        with self._lock:
            for stream, queue in list(self._queues.items()):
                queue[-1].is_open = False
                while queue and _has_ended(queue[0]):
                    finished.append(queue.popleft())
                    self._nbytes -= finished[-1].nbytes
                if not queue:
                    del self._queues[stream]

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
            with self._lock:
                idle_ticks = 0 if self._queues else idle_ticks + 1
                if idle_ticks == _IDLE_TICKS:
                    self._reaper = None
                    return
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
