"""The commonest scatter, without the general machinery, which costs more than its launch."""

import functools
from typing import Any, NamedTuple

from cuhash._api._loading import deciding_settings, shared_loader
from cuhash._api._scatter._launches import WORD, is_crowded, reduce_kernel
from cuhash._core._dtypes import INT32, INT64, OF_ARRAY, DType
from cuhash._interop import LIBRARY_OF_TYPE
from cuhash._jit._modules import scatter_module
from cuhash._runtime import HOST, Device, Kernel, device_at


class _Plan(NamedTuple):
    device: Device
    dtype: DType
    index_dtype: DType
    kernel: Kernel
    last_arguments: tuple[int, ...]


def reduce_if_plain(op: str, target: Any, indices: Any, values: Any, atomics: str) -> bool:
    """Reduces without checking the indices, if these are three separate packed GPU arrays of one
    library, so that there is no error to raise, nothing to convert and no stream to wait for."""
    kind = type(target)
    library = LIBRARY_OF_TYPE.get(kind)
    if library is None or not kind is type(indices) is type(values) or type(atomics) is not str:
        return False
    ordinal = library.ordinal_of(target)
    plan = ordinal != HOST and _plan(
        op, target.dtype, indices.dtype, ordinal, atomics, deciding_settings()
    )
    if not plan:
        return False
    device, dtype, index_dtype, kernel, last_arguments = plan
    cells = library.packed_address(target, dtype, ordinal)
    source = library.packed_address(values, dtype, ordinal)
    chosen = library.packed_address(indices, index_dtype, ordinal)
    if not (cells and source and chosen and target.ndim == 1 and indices.shape == values.shape):
        return False
    cell_bytes, value_bytes = target.nbytes, values.nbytes
    count = value_bytes // dtype.width
    index_bytes = count * index_dtype.width
    if (
        not (count and cell_bytes)
        or chosen - cell_bytes < cells < chosen + index_bytes
        or source - cell_bytes < cells < source + value_bytes
    ):
        return False
    rows, width = cell_bytes // dtype.width, index_dtype.width
    if (
        op == "add" and dtype.is_float and is_crowded(dtype, rows, count)
    ) or not library.note_plain_write(target):
        return False
    pushed = device.activate()
    try:
        stream = device.stream(library.current_handle(ordinal))
        kernel.launch(
            stream,
            count,
            (cells, rows, 1, 1, 1, chosen, width, count, source, 1, 0, *last_arguments),
        )
        if not stream.is_capturing():
            sizes = {chosen: index_bytes, source: value_bytes, cells: cell_bytes}
            stream.finish([target, indices, values], sizes)
    finally:
        if pushed:
            device.deactivate()
    return True


@functools.lru_cache(maxsize=256)
def _plan(
    op: str, library_dtype: Any, index_type: Any, ordinal: int, atomics: str, _settings: Any
) -> _Plan | None:
    dtype, index_dtype = OF_ARRAY[library_dtype], OF_ARRAY[index_type]
    if dtype.width < WORD or op not in dtype.reductions or index_dtype not in (INT32, INT64):
        return None
    device = device_at(ordinal)
    module = shared_loader(device, atomics, None)(scatter_module(dtype))
    with device.active():
        return _Plan(device, dtype, index_dtype, *reduce_kernel(module, op, dtype))
