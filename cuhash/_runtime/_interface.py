"""What the containers need of a device. Addresses and kernel arguments are Python ints."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuhash._core._errors import OutOfMemoryError
from cuhash._jit._resolver import Card

# The ordinal of host memory, and so of the CPU device.
HOST = -1

# CUDA's handles for the default streams. The second means another stream in each thread.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


class Memory:
    """An allocation aligned to 256 bytes. Dropping it frees it, so work in flight must hold it."""

    __slots__ = ("address", "nbytes", "owner")

    def __init__(self, address: int, nbytes: int, owner: Any) -> None:
        self.address = address
        self.nbytes = nbytes
        self.owner = owner


class Stream(ABC):
    """A queue of work on a device. download() waits for it, and so may allocate(), upload() and
    finish() where memory calls for it."""

    handle: int
    # The caller's stream object, which keeps the handle valid.
    owner: Any = None

    @abstractmethod
    def allocate(self, nbytes: int, is_optional: bool = False) -> Memory:
        """Unless it `is_optional`, it waits for memory that finished work may free."""

    def allocate_in_graph(self, nbytes: int) -> Memory:
        """While capturing: memory that each replay takes. release() must be captured too."""
        return self.allocate(nbytes)

    @abstractmethod
    def release(self, memory: Memory) -> None:
        """Frees it once the work queued so far is done, unless it has been released before."""

    @abstractmethod
    def zero(self, address: int, nbytes: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    def upload(self, target: int, source: np.ndarray[Any, Any]) -> None:
        """Copies a contiguous host array, which the caller may change as soon as this returns."""
        self.copy(target, source.ctypes.data, source.nbytes)

    def download(self, target: np.ndarray[Any, Any], source: int) -> None:
        """Fills a contiguous host array."""
        self.copy(target.ctypes.data, source, target.nbytes)

    @abstractmethod
    def is_capturing(self) -> bool: ...

    @abstractmethod
    def wait_for_event(self, event: Any) -> None: ...

    @abstractmethod
    def wait_for_stream(self, other: "Stream") -> None: ...

    @abstractmethod
    def finish(self, held: list[Any], sizes: dict[int, int]) -> Any:
        """Keeps `held` alive until the work queued so far is done. Returns an event for that.

        `sizes` has the bytes of the caller's arrays among them, by address.
        """


class Kernel(ABC):
    @abstractmethod
    def warps(self, work: int) -> int:
        """How many warps launch() starts for `work` items."""

    @abstractmethod
    def launch(self, stream: Stream, work: int, arguments: tuple[int, ...]) -> None:
        """Starts no more blocks than run at once. Each argument is a signed 64-bit integer."""

    @abstractmethod
    def launch_blocks(self, stream: Stream, blocks: int, arguments: tuple[int, ...]) -> None:
        """Starts that many blocks, in order, or fewer where each must loop over several."""


class Grid(NamedTuple):
    blocks: tuple[int, ...]
    threads: tuple[int, ...]
    shared_bytes: int


# Takes each argument's bits as a signed 64-bit integer.
UserKernel = Callable[[Stream, Grid, tuple[int, ...]], None]


class Device(ABC):
    name: str
    ordinal: int
    total_memory: int
    # The most that one block can have, in bytes.
    shared_memory: int
    # The last-level cache, in bytes.
    cache_bytes: int
    # Multiprocessors, or threads.
    processors: int
    # None for the CPU.
    card: Card | None = None

    @abstractmethod
    def activate(self) -> bool:
        """Makes the device current. If that returns True, deactivate() must follow."""

    @abstractmethod
    def deactivate(self) -> None: ...

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        pushed = self.activate()
        try:
            yield
        finally:
            if pushed:
                self.deactivate()

    @abstractmethod
    def stream(self, handle: int, owner: Any = None) -> Stream:
        """The same object for the same stream."""

    @abstractmethod
    def load(self, image: bytes, is_ptx: bool) -> Any: ...

    @abstractmethod
    def entry_point(self, code: Any, name: str) -> Any:
        """The device's own object for a function of what load() returned, or None."""

    @abstractmethod
    def kernel(self, code: Any, name: str, shared_bytes: int) -> Kernel:
        """One of cuhash's own entry points."""

    @abstractmethod
    def user_kernel(self, code: Any, name: str) -> UserKernel | None:
        """None if `code`, which includes kernels/user/user_kernel.cuh, has no such entry point."""

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for every stream."""

    @abstractmethod
    def return_memory(self, stream: Stream) -> None:
        """Waits for `stream`, and gives back to the system what has been freed."""

    def out_of_memory(self, nbytes: int) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"{self.name} has no room for {nbytes:,} more bytes, of {self.total_memory:,} in all. "
            "Free other arrays and their library's cache, use smaller batches, or raise max_load."
        )
