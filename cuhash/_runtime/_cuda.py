"""A CUDA device, on its primary context, which is the one that every array library uses."""

import ctypes
import math
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver

from cuhash._core._errors import Error, OutOfMemoryError, UnsupportedError
from cuhash._runtime._cuda_kernel import CudaKernel
from cuhash._runtime._driver import (
    FORKED,
    Result,
    card,
    check,
    is_pinned,
    require_driver_for,
    translated,
)
from cuhash._runtime._in_flight import InFlight
from cuhash._runtime._interface import (
    LEGACY_STREAM,
    PER_THREAD_STREAM,
    Device,
    Grid,
    Kernel,
    Memory,
    Stream,
    UserKernel,
)
from cuhash._runtime._staging import FEWEST_BYTES, Copy, Staging

# These take about 10 ms. After a longer wait an idle GPU for a moment is no loss.
_QUERIES = 5000
_REMEMBERED_STREAMS = 256
_CACHE_LINE = 64


class CudaDevice(Device):
    def __init__(self, ordinal: int) -> None:
        self.name = f"cuda:{ordinal}"
        self.ordinal = ordinal
        self.card = card(ordinal)
        require_driver_for(self.card)
        previous = check(driver.cuCtxGetCurrent())
        # Otherwise making the pool would end a graph capture in which cuhash is first used.
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = check(driver.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            self._start(core.Device(ordinal))
        except Exception as error:  # cuda.core's CUDAError is private
            raise Error(
                f"{self.name} failed to start ({error}). Check it with nvidia-smi, or pass "
                'device="cpu".'
            ) from error
        finally:
            driver.cuThreadExchangeStreamCaptureMode(mode)
            driver.cuCtxSetCurrent(previous)
        self._is_inherited = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_inherited", True))

    def _start(self, gpu: Any) -> None:
        gpu.set_current()
        self.gpu = gpu
        self._context = check(driver.cuCtxGetCurrent())
        self._context_id = int(self._context)
        self.total_memory = check(driver.cuDeviceTotalMem(self.ordinal))
        self.shared_memory = max(
            gpu.properties.max_shared_memory_per_block,
            gpu.properties.max_shared_memory_per_block_optin,
        )
        self.cache_bytes = gpu.properties.l2_cache_size
        self.processors = gpu.properties.multiprocessor_count
        self.in_flight = InFlight(self._context, gpu.create_event, on_idle=self._trim_pool)
        self.staging = Staging(self._context)
        self.hold = self.in_flight.add
        # Memory that is simply dropped is freed here: the stream that allocated it may be gone.
        self.freeing_stream = gpu.create_stream()
        self.streams = _Streams(self)
        self.has_pool = gpu.properties.memory_pools_supported
        if not self.has_pool:
            self.allocator = gpu.memory_resource
            return
        self.allocator = core.DeviceMemoryResource(gpu, core.DeviceMemoryResourceOptions())
        # Mapping memory anew takes longer than a large call, so the pool keeps it until idle.
        check(
            driver.cuMemPoolSetAttribute(
                self.allocator.handle,
                driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                driver.cuuint64_t(self.total_memory),
            )
        )

    def activate(self) -> bool:
        if self._is_inherited:
            raise Error(FORKED)
        if int(driver.cuCtxGetCurrent()[1] or 0) == self._context_id:
            return False
        check(driver.cuCtxPushCurrent(self._context))
        return True

    def deactivate(self) -> None:
        driver.cuCtxPopCurrent()

    def load(self, image: bytes, is_ptx: bool) -> Any:
        return core.ObjectCode.from_ptx(image) if is_ptx else core.ObjectCode.from_cubin(image)

    def entry_point(self, code: Any, name: str) -> Any:
        try:
            result, _ = driver.cuLibraryGetKernel(code.handle, name.encode())
            return None if result == Result.CUDA_ERROR_NOT_FOUND else code.get_kernel(name)
        except Exception as error:  # its code takes memory too
            raise translated(error) from None

    def kernel(self, code: Any, name: str, words: list[int], shared_bytes: int) -> Kernel:
        kernel = self.entry_point(code, name)
        if shared_bytes > self.gpu.properties.max_shared_memory_per_block:
            # Always the most, since other launches of this kernel share the setting.
            self._allow_shared_memory(kernel, self.shared_memory)
        return CudaKernel(self.gpu, kernel, name, words, shared_bytes)

    def host_words(self, count: int) -> list[ctypes.c_int64]:
        start = int(check(driver.cuMemAllocHost(count * _CACHE_LINE)))
        return [ctypes.c_int64.from_address(start + n * _CACHE_LINE) for n in range(count)]

    def host_memory(self, nbytes: int) -> Any:
        failure, start = driver.cuMemHostAlloc(nbytes, driver.CU_MEMHOSTALLOC_PORTABLE)
        if failure == Result.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfMemoryError(f"The host cannot pin {nbytes:,} more bytes of memory.")
        memory = (ctypes.c_uint8 * nbytes).from_address(int(check((failure, start))))
        weakref.finalize(memory, self._free_host_memory, start).atexit = False
        return memory

    def _free_host_memory(self, start: Any) -> None:
        if not self._is_inherited:
            with self.active():
                self.synchronize()
                driver.cuMemFreeHost(start)

    def user_kernel(self, code: Any, name: str) -> UserKernel | None:
        kernel = self.entry_point(code, name)
        if kernel is None:
            return None
        most_threads = kernel.attributes.max_threads_per_block
        most_bytes = self.shared_memory - kernel.attributes.shared_size_bytes
        self._allow_shared_memory(kernel, most_bytes)

        def launch(stream: Any, grid: Grid, arguments: tuple[int, ...]) -> None:
            if math.prod(grid.threads) > most_threads or grid.shared_bytes > most_bytes:
                raise ValueError(
                    f"a block of {name} on {self.name} has at most {most_threads} threads and "
                    f"{most_bytes:,} bytes of dynamic shared memory"
                )
            config = core.LaunchConfig(
                grid=grid.blocks, block=grid.threads, shmem_size=grid.shared_bytes
            )
            try:  # the driver copies as many of each integer's low bytes as its parameter has
                core.launch(stream.core, config, kernel, *arguments)
            except Exception as error:
                raise translated(error) from None

        return launch

    def _allow_shared_memory(self, kernel: Any, nbytes: int) -> None:
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        check(driver.cuKernelSetAttribute(limit, nbytes, kernel.handle, self.ordinal))

    def synchronize(self) -> None:
        check(driver.cuCtxSynchronize())

    def return_memory(self, stream: Stream) -> None:
        check(driver.cuStreamSynchronize(stream.handle))
        self.in_flight.collect()
        self._trim_pool()

    def _trim_pool(self) -> None:
        self.freeing_stream.sync()
        if self.has_pool:
            check(driver.cuMemPoolTrimTo(self.allocator.handle, 0))


class _Streams(dict[Any, Stream]):
    def __init__(self, device: CudaDevice) -> None:
        self._device = device

    def __missing__(self, handle: int) -> Stream:
        key = (handle, threading.current_thread()) if handle == PER_THREAD_STREAM else handle
        if (stream := self.get(key)) is None:
            stream = self[key] = self._open(handle) if handle else self[LEGACY_STREAM]
        return stream

    def _open(self, handle: int) -> Stream:
        if int(check(driver.cuStreamGetCtx(handle))) != self._device._context_id:
            raise ValueError(f"the stream is not on {self._device.name}: pass one that is")
        if len(self) >= _REMEMBERED_STREAMS:
            self.clear()
        return _CudaStream(self._device, handle)


class _CudaStream(Stream):
    def __init__(self, device: CudaDevice, handle: int) -> None:
        self._device = device
        self.handle = handle
        self.raw = driver.CUstream(handle)
        self.core = core.Stream.from_handle(handle)

    def allocate(self, nbytes: int) -> Memory:
        device = self._device
        if nbytes > device.total_memory:
            raise device.out_of_memory(nbytes)
        buffer = self._try_allocate(device.allocator, nbytes)
        if buffer is None:
            raise device.out_of_memory(nbytes)
        buffer.set_deallocation_stream(device.freeing_stream)
        if nbytes % 4:  # or an atomic on the last bytes would read what nothing has written
            self.zero(int(buffer.handle) + nbytes, -nbytes % 4)
        return Memory(int(buffer.handle), nbytes, buffer)

    def allocate_in_graph(self, nbytes: int) -> Memory:
        device = self._device
        if not device.has_pool:
            raise UnsupportedError(
                f"This call needs scratch memory, which a graph cannot have on {device.name}. Make "
                "it outside the capture."
            )
        buffer = self._try_allocate(core.GraphMemoryResource(device.gpu), nbytes)
        if buffer is None:
            raise device.out_of_memory(nbytes)
        return Memory(int(buffer.handle), nbytes, buffer)

    def _try_allocate(self, allocator: Any, nbytes: int) -> Any:
        # Whole words, since an atomic on the last byte takes the word that it is in.
        rounded = max(nbytes + -nbytes % 4, 4)
        try:
            return allocator.allocate(rounded, stream=self.core)
        except Exception as error:  # cuda.core's CUDAError is private
            if Result.CUDA_ERROR_OUT_OF_MEMORY.name not in str(error):
                raise translated(error) from None
            return None

    def release(self, memory: Memory) -> None:
        if memory.owner is not None:
            memory.owner.close(self.core)

    def zero(self, address: int, nbytes: int) -> None:
        if nbytes:
            check(driver.cuMemsetD8Async(address, 0, nbytes, self.raw))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            check(driver.cuMemcpyAsync(target, source, nbytes, self.raw))

    def upload(self, target: int, source: np.ndarray[Any, Any]) -> None:
        if source.nbytes >= FEWEST_BYTES and self._stages(
            [(target, source.ctypes.data, source.nbytes)], True
        ):
            return
        super().upload(target, source)
        # The driver has read pageable memory by now, but reads pinned memory later.
        if is_pinned(source.ctypes.data):
            check(driver.cuStreamSynchronize(self.raw))

    def upload_all(self, arrays: Sequence[tuple[int, np.ndarray[Any, Any]]]) -> None:
        copies = [(target, source.ctypes.data, source.nbytes) for target, source in arrays]
        if sum(nbytes for *_, nbytes in copies) < FEWEST_BYTES or not self._stages(copies, True):
            super().upload_all(arrays)

    def download(self, target: np.ndarray[Any, Any], source: int) -> None:
        if target.nbytes < FEWEST_BYTES or not self._stages(
            [(target.ctypes.data, source, target.nbytes)], False
        ):
            super().download(target, source)
        self.synchronize()
        self._device.in_flight.collect()

    def _stages(self, copies: list[Copy], is_upload: bool) -> bool:
        """False if they are left to the driver."""
        on_host = copies[0][1 if is_upload else 0]
        if is_pinned(on_host) or self.is_capturing():
            return False
        return self._device.staging.run(self.raw, copies, is_upload)

    def synchronize(self, until: ctypes.c_int64 | None = None) -> None:
        if until is not None:
            for _ in range(_QUERIES):
                if driver.cuStreamQuery(self.raw)[0] != Result.CUDA_ERROR_NOT_READY:
                    break
                if until.value >= 0:
                    return
        check(driver.cuStreamSynchronize(self.raw))

    def is_capturing(self) -> bool:
        return bool(check(driver.cuStreamIsCapturing(self.raw)))

    def wait_for_event(self, event: Any) -> None:
        check(driver.cuStreamWaitEvent(self.raw, event.handle, 0))

    def wait_for_stream(self, other: Stream) -> None:
        event = self._device.gpu.create_event()
        check(driver.cuEventRecord(event.handle, other.handle))
        self.wait_for_event(event)
