"""The commonest small call, without the general machinery, which costs more than its launch."""

from threading import get_ident
from typing import Any

from cuhash._api._table._slots import ALWAYS
from cuhash._api._table._table import Table
from cuhash._core._dtypes import DType
from cuhash._interop import LIBRARY_OF_TYPE, Timeline
from cuhash._runtime import LEGACY_STREAM, PER_THREAD_STREAM


def get_if_plain(
    timeline: Timeline,
    table: Table,
    keys: Any,
    key_dtype: DType,
    default: int,
    out: Any,
    out_dtype: DType,
) -> bool:
    """Looks the keys up if they are for the direct path and Call would have nothing to do: no error
    to raise, nothing to convert, and no stream to wait for."""
    library = LIBRARY_OF_TYPE.get(type(keys))
    if library is None or type(out) is not type(keys):
        return False
    device = timeline.device
    source = library.packed_address(keys, key_dtype, device.ordinal)
    target = source and library.packed_address(out, out_dtype, device.ordinal)
    if not target or keys.shape != out.shape:
        return False
    nbytes = keys.nbytes
    rows = nbytes // key_dtype.width
    if not rows or source - rows * out_dtype.width < target < source + nbytes:
        return False
    handle, thread = library.current_handle(device.ordinal), get_ident()
    if timeline.holder == thread:
        return False
    with timeline.lock:
        timeline.holder, pushed = thread, False
        try:
            stream, slots = timeline.stream, table.slots
            if timeline.closed or stream is None or stream.handle != handle:
                return False
            if rows >= slots.fewest_lookups:
                return False
            pushed = device.activate()
            if handle != LEGACY_STREAM and (handle == PER_THREAD_STREAM or stream.is_capturing()):
                return False
            if not library.note_plain_write(out):
                return False
            timeline.library = library
            try:
                batch = (source, rows, 0, 0, default, target, 0, ALWAYS)
                slots.finder.launch(stream, rows, slots.table + batch)
            finally:  # signals are not held, since the launch changes nothing but `out`
                timeline.event = stream.finish([keys, out, slots.memory], {source: nbytes})
        finally:
            try:
                if pushed:
                    device.deactivate()
            finally:
                timeline.holder = None
    return True
