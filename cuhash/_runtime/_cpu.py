"""The CPU device. Work runs before the call that queues it returns, so streams have no effect."""

import contextlib
import ctypes
import functools
import math
import os
import struct
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cuhash._core._errors import Error
from cuhash._runtime._interface import (
    HOST,
    LEGACY_STREAM,
    Device,
    Grid,
    Kernel,
    Memory,
    Stream,
    UserKernel,
)

_ALIGNMENT = 256

# Fewer items than this do not repay starting a thread.
_WORK_PER_THREAD = 1 << 14


class CpuDevice(Device):
    name = "cpu"
    ordinal = HOST
    # As much as the largest cards have, so that the CPU takes the paths that they do.
    shared_memory = 227 * 1024
    cache_bytes = 32 << 20

    def __init__(self) -> None:
        self.total_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self.processors = len(os.sched_getaffinity(0))
        self.streams = _OneStream(_CpuStream(self))
        self.hold = lambda stream, held, sizes: None

    def activate(self) -> bool:
        return False

    def deactivate(self) -> None:
        pass

    def load(self, image: bytes, is_ptx: bool) -> ctypes.CDLL:
        try:
            with tempfile.TemporaryDirectory() as folder:
                library = Path(folder) / "module.so"
                library.write_bytes(image)
                return ctypes.CDLL(str(library))
        except OSError as error:
            raise Error(
                f"A kernel for the CPU could not be loaded ({error}). Set TMPDIR to a folder that "
                "has room, and from which programs may run."
            ) from None

    def entry_point(self, code: ctypes.CDLL, name: str) -> Any:
        return getattr(code, name, None)

    def kernel(self, code: ctypes.CDLL, name: str, words: list[int], shared_bytes: int) -> Kernel:
        return _CpuKernel(self, code, name, shared_bytes)

    def host_words(self, count: int) -> list[ctypes.c_int64]:
        return [ctypes.c_int64() for _ in range(count)]

    def user_kernel(self, code: ctypes.CDLL, name: str) -> UserKernel | None:
        runner = _CpuKernel(self, code, "cuhash_run_threads", 0)

        def launch(stream: Stream, grid: Grid, arguments: tuple[int, ...]) -> None:
            words = np.array([*grid.blocks, *grid.threads, *arguments], np.int64)
            runner.launch(stream, 0, struct.pack("q", words.ctypes.data), math.prod(grid.blocks))

        return launch if self.entry_point(code, name) else None

    def synchronize(self) -> None:
        pass

    def return_memory(self, stream: Stream) -> None:
        pass


class _OneStream(dict[int, Stream]):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __missing__(self, handle: int) -> Stream:
        return self._stream


class _CpuStream(Stream):
    handle = LEGACY_STREAM

    def __init__(self, device: CpuDevice) -> None:
        self._device = device

    def allocate(self, nbytes: int) -> Memory:
        if nbytes > self._device.total_memory:
            raise self._device.out_of_memory(nbytes)
        try:
            block = np.empty(nbytes + _ALIGNMENT, np.uint8)
        except MemoryError:
            raise self._device.out_of_memory(nbytes) from None
        start = block.ctypes.data
        return Memory(start + -start % _ALIGNMENT, nbytes, block)

    def release(self, memory: Memory) -> None:
        memory.owner = None

    def zero(self, address: int, nbytes: int) -> None:
        ctypes.memset(address, 0, nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def synchronize(self, until: ctypes.c_int64 | None = None) -> None:
        pass

    def is_capturing(self) -> bool:
        return False

    def wait_for_event(self, event: Any) -> None:
        pass

    def wait_for_stream(self, other: Stream) -> None:
        pass


class _CpuKernel(Kernel):
    warps_per_block = 1

    def __init__(self, device: CpuDevice, code: ctypes.CDLL, name: str, shared_bytes: int) -> None:
        self._device = device
        self._enter_block = code["cuhash_enter_block"]
        self._function = code[name]
        self.name, self.shared_bytes = name, shared_bytes

    def blocks(self, work: int) -> int:
        return max(1, min(self._device.processors, work // _WORK_PER_THREAD))

    def launch(
        self, stream: Stream, work: int, packed: bytes, blocks: int = 0, all_at_once: bool = False
    ) -> bool:
        if not all_at_once:
            self.launch_each(stream, blocks or self.blocks(work), [packed])
        return not all_at_once

    def launch_each(self, stream: Stream, blocks: int, launches: list[bytes]) -> None:
        blocks = min(blocks, self._device.processors)

        def run_block(packed: bytes, index: int) -> None:
            shared = ctypes.create_string_buffer(self.shared_bytes)
            self._enter_block(ctypes.c_int64(index), ctypes.c_int64(blocks), shared)
            self._function(packed)

        # A pool that ends with its launches leaves no thread for a fork to lose.
        with ThreadPoolExecutor(blocks) if blocks > 1 else contextlib.nullcontext() as pool:
            for packed in launches:
                run = functools.partial(run_block, packed)
                if pool is None or not _run_on_threads(pool, run, blocks):
                    for index in range(blocks):
                        run(index)


def _run_on_threads(pool: Executor, run_block: Callable[[int], None], blocks: int) -> bool:
    """Runs every block or none, even on Ctrl-C. False if the system has no room for that many
    threads. ctypes releases the GIL."""
    decided = threading.Event()
    running: list[Future[None]] = []

    def run_if_all_do(index: int) -> None:
        decided.wait()
        if len(running) == blocks:
            run_block(index)

    try:
        for index in range(blocks):
            running.append(pool.submit(run_if_all_do, index))
    except RuntimeError:
        return False
    finally:
        decided.set()
    for block in running:
        block.result()
    return True
