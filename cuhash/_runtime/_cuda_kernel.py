"""Launches one of cuhash's own kernels. It goes to the driver, because cuda.core passes no structs
and checks a cooperative launch anew each time."""

import ctypes
import itertools
from typing import Any

from cuda.bindings import driver

from cuhash._runtime._driver import Result, check
from cuhash._runtime._interface import Kernel

_WARP_SIZE = 32
# As under MPS, where a process may have only some of the multiprocessors.
_TOO_MANY_BLOCKS = Result.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE

# Room for a launch's arguments, the address of a list of pointers to each, and that list.
_Room = tuple[memoryview, int, Any]


class CudaKernel(Kernel):
    def __init__(
        self, gpu: Any, kernel: Any, name: str, words: list[int], shared_bytes: int
    ) -> None:
        self.name, self.shared_bytes = name, shared_bytes
        self._kernel, self._words = kernel, words
        self._function = function = check(driver.cuKernelGetFunction(kernel.handle))
        most_threads = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self._threads: int = check(driver.cuFuncGetAttribute(most_threads, function))
        self.warps_per_block = self._threads // _WARP_SIZE
        resident = check(
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                function, self._threads, shared_bytes
            )
        )
        self._most_blocks: int = max(resident, 1) * gpu.properties.multiprocessor_count
        self.can_cooperate = gpu.properties.cooperative_launch
        # A launch takes one out, since other threads run while the driver reads it.
        self._unused: list[_Room] = []

    def blocks(self, work: int) -> int:
        return min(work // self._threads + 1, self._most_blocks)

    def launch(
        self, stream: Any, work: int, packed: bytes, blocks: int = 0, all_at_once: bool = False
    ) -> bool:
        try:
            room = self._unused.pop()
        except IndexError:
            room = self._new_room()
        room[0][:] = packed
        threads, shared = self._threads, self.shared_bytes
        if not blocks:  # as blocks() says, since a small call would feel one more
            blocks = work // threads + 1
            if blocks > self._most_blocks:
                blocks = self._most_blocks
        if not all_at_once:
            (failure,) = driver.cuLaunchKernel(
                self._function, blocks, 1, 1, threads, 1, 1, shared, stream.raw, room[1], 0
            )
        elif self.can_cooperate:
            (failure,) = driver.cuLaunchCooperativeKernel(
                self._function, blocks, 1, 1, threads, 1, 1, shared, stream.raw, room[1]
            )
        else:
            failure = _TOO_MANY_BLOCKS
        self._unused.append(room)
        if not failure:
            return True
        if failure != _TOO_MANY_BLOCKS:
            check((failure,))
        return False

    def _new_room(self) -> _Room:
        *offsets, length = itertools.accumulate(self._words, initial=0)
        words = (ctypes.c_int64 * length)()
        start = ctypes.addressof(words)
        pointers = (ctypes.c_void_p * len(offsets))(*(start + 8 * offset for offset in offsets))
        return memoryview(words).cast("B"), ctypes.addressof(pointers), pointers
