"""Where a call's memory comes from, and what is tried when there is none."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from cuhash._core._errors import OutOfMemoryError
from cuhash._interop._streams import loaded_libraries
from cuhash._runtime import HOST, Device, Stream

_Allocated = TypeVar("_Allocated")


class Plan(Protocol):
    """An op's plan that can make do with less workspace."""

    @property
    def workspace_bytes(self) -> int: ...

    @property
    def is_optional(self) -> bool:
        """Whether the next smaller plan is only slower."""

    def smaller(self) -> Self | None: ...


def after_emptying_caches(
    error: OutOfMemoryError,
    device: Device,
    stream: Stream,
    allocate: Callable[..., _Allocated],
    *arguments: Any,
) -> _Allocated:
    """Tries again once every allocator in the process has given back what it keeps for reuse."""
    if device.ordinal == HOST or stream.is_capturing():
        raise error
    device.return_memory(stream)
    for library in loaded_libraries():
        library.empty_cache()
    return allocate(*arguments)
