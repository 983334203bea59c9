"""The commonest small call, without the general machinery, which costs more than its launch."""

import threading
from collections.abc import Callable
from typing import Any

from cuhash._arrays._libraries import LIBRARY_OF_TYPE
from cuhash._arrays._timeline import Timeline
from cuhash._dtypes import DType
from cuhash._runtime import LEGACY_STREAM, PER_THREAD_STREAM, Stream


def launch_if_plain(
    timeline: Timeline,
    source: Any,
    source_dtype: DType,
    target: Any,
    target_dtype: DType,
    most_rows: int,
    launch: Callable[[Stream, int, int, int], Any],
) -> bool:
    """Calls launch(stream, source, rows, target), and holds what it returns, if Call would have
    nothing to do: no error to raise, nothing to convert, and no stream to wait for."""
    library = LIBRARY_OF_TYPE.get(type(source))
    if library is None or type(target) is not type(source):
        return False
    device = timeline.device
    start = library.packed_address(source, source_dtype, device.ordinal)
    end = start and library.packed_address(target, target_dtype, device.ordinal)
    if not end or source.shape != target.shape:
        return False
    nbytes = source.nbytes
    rows = nbytes // source_dtype.width
    if not 0 < rows < most_rows or start - rows * target_dtype.width < end < start + nbytes:
        return False
    handle, thread = library.current_handle(device.ordinal), threading.get_ident()
    if timeline.holder == thread:
        return False
    with timeline.lock:
        timeline.holder, pushed = thread, False
        try:
            stream = timeline.stream
            if timeline.closed or stream is None or stream.handle != handle:
                return False
            pushed = device.activate()
            if handle != LEGACY_STREAM and (handle == PER_THREAD_STREAM or stream.is_capturing()):
                return False
            held = [source, target]
            try:
                held.append(launch(stream, start, rows, end))
            finally:  # signals are not held, since the launch changes nothing but `target`
                timeline.event = stream.finish(held, {start: nbytes})
        finally:
            try:
                if pushed:
                    device.deactivate()
            finally:
                timeline.holder = None
    return True
