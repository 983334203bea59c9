"""Large copies between pageable host memory and a GPU. The driver passes those through pinned
memory on one thread, at a fraction of the link's speed, so here several threads share that work."""

import collections
import contextlib
import ctypes
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda.bindings import driver

from cuhash._core._signals import HeldSignals
from cuhash._runtime._driver import check

# A shorter copy does not repay starting the threads.
FEWEST_BYTES = 1 << 25
_PIECE_BYTES, _MOST_THREADS = 1 << 22, 8
# A thread fills one of its buffers while the card reads the other.
_BUFFERS_EACH = 2

# The target, the source and the number of bytes.
Copy = tuple[int, int, int]
# Pinned memory, and an event that follows the card's last use of it.
_Buffer = tuple[int, Any]


class Staging:
    """Its pinned memory is taken when first needed, and lasts as long as the device."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._shares: list[list[_Buffer]] = []

    def run(self, stream: Any, copies: list[Copy], is_upload: bool) -> bool:
        """The host's side of the copies is done when it returns. False, with nothing copied, if
        another call has the buffers or there are none to be had."""
        with HeldSignals():
            if not self._lock.acquire(blocking=False):
                return False
            try:
                return self._has_buffers() and self._share_out(stream, copies, is_upload)
            finally:
                self._lock.release()

    def _has_buffers(self) -> bool:
        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        if not self._shares:
            failure, start = driver.cuMemAllocHost(threads * _BUFFERS_EACH * _PIECE_BYTES)
            flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
            buffers = [
                (int(start) + number * _PIECE_BYTES, check(driver.cuEventCreate(flags)))
                for number in range(0 if failure else threads * _BUFFERS_EACH)
            ]
            self._shares = [buffers[thread::threads] for thread in range(threads) if buffers]
        return bool(self._shares)

    def _share_out(self, stream: Any, copies: list[Copy], is_upload: bool) -> bool:
        pieces = collections.deque(
            (target + first, source + first, min(_PIECE_BYTES, nbytes - first))
            for target, source, nbytes in copies
            for first in range(0, nbytes, _PIECE_BYTES)
        )

        def work(buffers: list[_Buffer]) -> None:
            check(driver.cuCtxSetCurrent(self._context))
            (_upload if is_upload else _download)(stream, buffers, _taken_from(pieces))

        workers = []
        with ThreadPoolExecutor(len(self._shares)) as pool:
            # The system may have no room for a thread, and the others then do its part.
            with contextlib.suppress(RuntimeError):
                for share in self._shares[1:]:
                    workers.append(pool.submit(work, share))
            work(self._shares[0])
        for worker in workers:
            worker.result()
        return True


def _taken_from(pieces: collections.deque[Copy]) -> Iterator[Copy]:
    with contextlib.suppress(IndexError):
        while True:
            yield pieces.popleft()


def _upload(stream: Any, buffers: list[_Buffer], pieces: Iterable[Copy]) -> None:
    for number, (target, source, nbytes) in enumerate(pieces):
        pinned, event = buffers[number % _BUFFERS_EACH]
        check(driver.cuEventSynchronize(event))
        ctypes.memmove(pinned, source, nbytes)
        check(driver.cuMemcpyHtoDAsync(target, pinned, nbytes, stream))
        check(driver.cuEventRecord(event, stream))


def _download(stream: Any, buffers: list[_Buffer], pieces: Iterable[Copy]) -> None:
    pinned, event = buffers[0]
    for target, source, nbytes in pieces:
        # The last upload may have been on another stream.
        check(driver.cuEventSynchronize(event))
        check(driver.cuMemcpyDtoHAsync(pinned, source, nbytes, stream))
        check(driver.cuEventRecord(event, stream))
        check(driver.cuEventSynchronize(event))
        ctypes.memmove(target, pinned, nbytes)
