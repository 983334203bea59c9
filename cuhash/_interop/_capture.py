"""Finds a graph capture that a call's own arguments do not lead to."""

from cuhash._interop._cupy import cupy_library
from cuhash._interop._torch import torch_library
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Stream

CANNOT_BE_CAPTURED = (
    "this call cannot be captured in a graph, because it would allocate or wait. Capture only "
    "calls on GPU arrays, with out= and check=False where the call takes them"
)


def capturing_stream(device: Device) -> Stream | None:
    """This thread's current stream in torch or CuPy, if it is being captured. A wait on any other
    stream would end that capture. The device must be active."""
    if device.ordinal != HOST:
        for library in filter(None, (torch_library(), cupy_library())):
            stream = library.current_stream(device)
            if stream.handle != LEGACY_STREAM and stream.is_capturing():
                return stream
    return None
