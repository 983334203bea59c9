"""The commonest scatter, without the general machinery, which costs more than its launch."""

from typing import Any

from cuhash._arrays._libraries import LIBRARY_OF_TYPE
from cuhash._dtypes import INT32, INT64
from cuhash._runtime import device_at
from cuhash._scatter._launches import WORD, launch_reduce
from cuhash._scatter._modules import modules_for


def reduce_if_plain(op: str, target: Any, indices: Any, values: Any, atomics: str) -> bool:
    """Reduces without checking the indices, if these are three separate packed GPU arrays of one
    library, so that there is no error to raise, nothing to convert and no stream to wait for."""
    library = LIBRARY_OF_TYPE.get(type(target))
    if not (
        library and library.has_current_stream and type(target) is type(indices) is type(values)
    ):
        return False
    cells = library.view(target)
    dtype, ordinal = cells.dtype, cells.ordinal
    source = library.packed_address(values, dtype, ordinal)
    if not (source and cells.packed_on == ordinal and cells.writable and len(cells.shape) == 1):
        return False
    index_dtype = INT64 if indices.itemsize == INT64.width else INT32
    chosen = library.packed_address(indices, index_dtype, ordinal)
    if (
        not chosen
        or indices.shape != values.shape
        or dtype.width < WORD
        or op not in dtype.reductions
    ):
        return False
    count = values.nbytes // dtype.width
    inputs = ((chosen, count * index_dtype.width), (source, count * dtype.width))
    for address, nbytes in inputs:
        if not nbytes or address - cells.nbytes < cells.address < address + nbytes:
            return False
    device = device_at(ordinal)
    module = modules_for(device, dtype, atomics, None).scatter
    arguments = (cells.address, cells.size, 1, 1, 1, chosen, index_dtype.width, count, source, 1, 0)
    pushed = device.activate()
    try:
        stream = device.stream(cells.stream or 0, cells.stream_owner)
        launch_reduce(module, stream, dtype, op, count, arguments, 0)
        if not stream.is_capturing():
            stream.finish([target, indices, values], dict(inputs) | {cells.address: cells.nbytes})
    finally:
        if pushed:
            device.deactivate()
    return True
