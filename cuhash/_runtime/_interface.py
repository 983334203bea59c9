"""What the containers need of a device. Addresses are Python ints."""

import contextlib
import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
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

    __slots__ = ("address", "nbytes", "owner", "give_back")

    def __init__(
        self, address: int, nbytes: int, owner: Any, give_back: Callable[[int], None] | None = None
    ) -> None:
        self.address = address
        self.nbytes = nbytes
        self.owner = owner
        # Set while another library has lent it, which frees it in the order of the stream that took
        # it.
        self.give_back = give_back


class Stream(ABC):
    """A queue of work on a device. synchronize() and download() wait for it, and so may upload()
    where memory calls for it."""

    handle: int
    # The caller's stream object, which keeps the handle valid.
    owner: Any = None

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory: ...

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

    def upload_all(self, arrays: Sequence[tuple[int, np.ndarray[Any, Any]]]) -> None:
        """The same for each target and array."""
        for target, source in arrays:
            self.upload(target, source)

    def download(self, target: np.ndarray[Any, Any], source: int) -> None:
        """Fills a contiguous host array."""
        self.copy(target.ctypes.data, source, target.nbytes)

    @abstractmethod
    def synchronize(self, until: ctypes.c_int64 | None = None) -> None:
        """It may end sooner, once the host word `until` is no longer negative."""

    @abstractmethod
    def is_capturing(self) -> bool: ...

    @abstractmethod
    def wait_for_event(self, event: Any) -> None: ...

    @abstractmethod
    def wait_for_stream(self, other: "Stream") -> None: ...


class Kernel(ABC):
    """`packed` is what its declaration in _signatures.py made of the arguments."""

    name: str
    shared_bytes: int
    warps_per_block: int
    # Whether its blocks can be launched to run all at once, with barriers between them.
    can_cooperate = False

    @abstractmethod
    def blocks(self, work: int) -> int:
        """Enough for `work` items, and no more than run at once."""

    def warps(self, work: int) -> int:
        return self.blocks(work) * self.warps_per_block

    @abstractmethod
    def launch(
        self, stream: Stream, work: int, packed: bytes, blocks: int = 0, all_at_once: bool = False
    ) -> bool:
        """Starts blocks(work), or else so many `blocks`, in order, or fewer where each must loop
        over several. False, with none started, if they must run `all_at_once` and cannot."""

    def launch_each(self, stream: Stream, blocks: int, launches: list[bytes]) -> None:
        for packed in launches:
            self.launch(stream, 0, packed, blocks)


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
    # Whether a captured graph can have memory of its own.
    has_pool = True
    # By handle, and the same object for the same stream. 0 is LEGACY_STREAM.
    streams: Mapping[int, Stream]
    # hold(stream, held, sizes) keeps `held` alive until the work queued so far is done, and returns
    # an event for that. `sizes` has the bytes of the caller's large arrays among them, by address.
    # It waits if too much is held.
    hold: Callable[[Stream, list[Any], dict[int, int]], Any]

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

    def stream(self, handle: int, owner: Any = None) -> Stream:
        stream = self.streams[handle]
        if owner is not None and self.ordinal != HOST:
            stream.owner = owner
        return stream

    @abstractmethod
    def load(self, image: bytes, is_ptx: bool) -> Any: ...

    @abstractmethod
    def entry_point(self, code: Any, name: str) -> Any:
        """The device's own object for a function of what load() returned, or None."""

    @abstractmethod
    def kernel(self, code: Any, name: str, words: list[int], shared_bytes: int) -> Kernel:
        """One of cuhash's own entry points, whose parameters have so many words each."""

    @abstractmethod
    def host_words(self, count: int) -> list[ctypes.c_int64]:
        """Host memory that kernels can write, which lasts as long as the device."""

    def host_memory(self, nbytes: int) -> Any:
        """The same as a writable buffer of any size, which is freed when it is dropped."""
        return bytearray(nbytes)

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
