"""Large copies between pageable host memory and a GPU. The driver passes those through pinned
memory on one thread, at a fraction of the link's speed, so here several threads share that work."""

import collections
import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda.bindings import driver

from cuhash._core._signals import HeldSignals
from cuhash._runtime._driver import check

# A shorter copy does not repay waking the threads.
FEWEST_BYTES = 1 << 24
_PIECE_BYTES, _MOST_THREADS = 1 << 22, 12

# The target, the source and the number of bytes.
Copy = tuple[int, int, int]


def _new_event() -> Any:
    return check(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))


class _Lane:
    """What one thread copies with: a stream, and two buffers, so that it fills one while the card
    reads the other. A buffer's event follows the card's last use of it."""

    def __init__(self, pinned: int) -> None:
        self.is_in_use = threading.Lock()
        self.stream = check(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._buffers = collections.deque((pinned + n * _PIECE_BYTES, _new_event()) for n in (0, 1))

    @property
    def last_event(self) -> Any:
        return self._buffers[-1][1]

    def upload(self, target: int, source: int, nbytes: int) -> None:
        pinned, event = self._buffers[0]
        check(driver.cuEventSynchronize(event))
        ctypes.memmove(pinned, source, nbytes)
        check(driver.cuMemcpyHtoDAsync(target, pinned, nbytes, self.stream))
        check(driver.cuEventRecord(event, self.stream))
        self._buffers.rotate()

    def download(self, target: int, source: int, nbytes: int) -> None:
        pinned, _ = self._buffers[0]
        check(driver.cuMemcpyDtoHAsync(pinned, source, nbytes, self.stream))
        check(driver.cuStreamSynchronize(self.stream))
        ctypes.memmove(target, pinned, nbytes)


class Staging:
    """Its pinned memory and its threads are taken when first needed, and last as long as the
    device. New threads for each call would halve its speed."""

    def __init__(self, context: Any) -> None:
        self._lock = threading.Lock()
        self._lanes: list[_Lane] = []
        enter = functools.partial(driver.cuCtxSetCurrent, context)
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "cuhash-copier", enter)

    def run(self, stream: Any, copies: list[Copy], is_upload: bool) -> bool:
        """In the order of the stream. The host's side of the copies is done when it returns. False,
        with nothing copied, if another call has the buffers or there are none to be had."""
        with HeldSignals():
            if not self._lock.acquire(blocking=False):
                return False
            try:
                if not self._lanes:
                    self._open()
                if self._lanes:
                    self._share_out(stream, copies, is_upload)
                return bool(self._lanes)
            finally:
                self._lock.release()

    def _open(self) -> None:
        count = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        failure, start = driver.cuMemAllocHost(count * 2 * _PIECE_BYTES)
        if not failure:
            self._start = _new_event()
            self._lanes = [_Lane(int(start) + n * 2 * _PIECE_BYTES) for n in range(count)]

    def _share_out(self, stream: Any, copies: list[Copy], is_upload: bool) -> None:
        pieces = collections.deque(
            (target + first, source + first, min(_PIECE_BYTES, nbytes - first))
            for target, source, nbytes in copies
            for first in range(0, nbytes, _PIECE_BYTES)
        )
        lanes = self._lanes[: len(pieces)]
        failures: list[Exception] = []

        def work(lane: _Lane) -> None:
            with lane.is_in_use:
                try:
                    for piece in _taken_from(pieces):
                        (lane.upload if is_upload else lane.download)(*piece)
                except Exception as error:
                    failures.append(error)
                    pieces.clear()

        check(driver.cuEventRecord(self._start, stream))
        for lane in lanes:
            check(driver.cuStreamWaitEvent(lane.stream, self._start, 0))
        # The system may have no room for a thread, and the others then do its part.
        with contextlib.suppress(RuntimeError):
            for lane in lanes[1:]:
                self._pool.submit(work, lane)
        work(lanes[0])
        # No piece is left, so a thread that has not started by now will do nothing.
        for lane in lanes:
            with lane.is_in_use:
                check(driver.cuStreamWaitEvent(stream, lane.last_event, 0))
        if failures:
            raise failures[0]


def _taken_from(pieces: collections.deque[Copy]) -> Iterator[Copy]:
    with contextlib.suppress(IndexError):
        while True:
            yield pieces.popleft()
