"""Which stream a call runs on where its arrays do not say. docs/streams.md has the rules."""

from typing import Any

from cuhash._interop._cupy import cupy_library
from cuhash._interop._torch import torch_library
from cuhash._interop._view import Library
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Stream

CANNOT_BE_CAPTURED = (
    "this call cannot be captured in a graph, because it would allocate or wait. Capture only "
    "calls on GPU arrays, with size=, out= and check=False where the call takes them"
)


def loaded_libraries() -> list[Library]:
    """Those with streams and an allocator of their own that the caller has started."""
    return [one for one in (torch_library(), cupy_library()) if one and one.has_started()]


def capturing_stream(device: Device) -> Stream | None:
    """This thread's current stream in torch or CuPy, if it is being captured. A wait on any other
    stream would end that capture. The device must be active."""
    for library in loaded_libraries() if device.ordinal != HOST else ():
        stream = library.current_stream(device)
        if stream.handle != LEGACY_STREAM and stream.is_capturing():
            return stream
    return None


def is_closed(stream: Any) -> bool:
    return bool(getattr(stream, "is_closed", False))


def named_stream(device: Device, stream: Any) -> Stream:
    """For a `stream=`."""
    if is_closed(stream):
        raise ValueError("the stream is closed")
    if isinstance(stream, Stream):
        return stream
    if hasattr(stream, "cuda_stream"):  # torch
        handle = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif type(stream).__module__.startswith("cupy.cuda.stream"):  # before CuPy 14
        handle = stream.ptr
    else:
        raise TypeError(f"stream must be a cuda.core, CuPy or torch stream, not {stream!r}")
    return device.stream(int(handle), stream)
