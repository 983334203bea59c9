"""Launches one of cuhash's own kernels. It goes to the driver, because cuda.core passes no structs
and checks a cooperative launch anew each time."""

import ctypes
import itertools
from typing import Any, NamedTuple

from cuda.bindings import driver

from cuhash._runtime._driver import Result, check
from cuhash._runtime._interface import Kernel

_WARP_SIZE = 32


class _Parameters(NamedTuple):
    """Room for a launch's arguments, and the address of a list of pointers to each."""

    packed: memoryview
    address: int
    pointers: Any


class CudaKernel(Kernel):
    def __init__(self, gpu: Any, kernel: Any, words: list[int], shared_bytes: int) -> None:
        self._kernel, self._words = kernel, words
        function = check(driver.cuKernelGetFunction(kernel.handle))
        most_threads = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self._threads: int = check(driver.cuFuncGetAttribute(most_threads, function))
        self.warps_per_block = self._threads // _WARP_SIZE
        resident = check(
            driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                function, self._threads, shared_bytes
            )
        )
        self._most_blocks: int = max(resident, 1) * gpu.properties.multiprocessor_count
        self._configuration = (function, self._threads, shared_bytes)
        self._can_cooperate = gpu.properties.cooperative_launch
        # A launch takes one out, since other threads run while the driver reads it.
        self._unused: list[_Parameters] = []

    def blocks(self, work: int) -> int:
        blocks = work // self._threads + 1
        return blocks if blocks < self._most_blocks else self._most_blocks

    def launch(self, stream: Any, blocks: int, packed: bytes) -> None:
        try:
            room = self._unused.pop()
        except IndexError:
            room = self._new_room()
        room[0][:] = packed
        function, threads, shared = self._configuration
        returned = driver.cuLaunchKernel(
            function, blocks, 1, 1, threads, 1, 1, shared, stream.raw, room[1], 0
        )
        self._unused.append(room)
        if returned[0]:
            check(returned)

    def launch_cooperatively(self, stream: Any, blocks: int, packed: bytes) -> bool:
        if not self._can_cooperate:
            return False
        try:
            room = self._unused.pop()
        except IndexError:
            room = self._new_room()
        room[0][:] = packed
        function, threads, shared = self._configuration
        returned = driver.cuLaunchCooperativeKernel(
            function, blocks, 1, 1, threads, 1, 1, shared, stream.raw, room[1]
        )
        self._unused.append(room)
        if not returned[0]:
            return True
        # As under MPS, where a process may have only some of the multiprocessors.
        if returned[0] != Result.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
            check(returned)
        return False

    def _new_room(self) -> _Parameters:
        *offsets, length = itertools.accumulate(self._words, initial=0)
        words = (ctypes.c_int64 * length)()
        start = ctypes.addressof(words)
        pointers = (ctypes.c_void_p * len(offsets))(*(start + 8 * offset for offset in offsets))
        return _Parameters(memoryview(words).cast("B"), ctypes.addressof(pointers), pointers)
