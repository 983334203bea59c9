"""Estimates of the number of distinct keys."""

import functools
from typing import Any, Unpack

from cuhash._api import _partitions, _tracing
from cuhash._api._codes import Placed
from cuhash._api._functions import (
    FunctionOptions,
    loader_of,
    one_side,
    run_function,
    run_on_columns,
)
from cuhash._api._hyperloglog import PRECISIONS, HyperLogLog
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, UINT64
from cuhash._interop import (
    Buffers,
    Keys,
    View,
    as_array,
    read_keys,
    refuse_unordered,
    without_skipped,
)
from cuhash._jit._modules import group_sketches_module, sparse_sketches_module
from cuhash._keys import MOST_KEY_BYTES, KeyType, container_key, key_type
from cuhash._ops import _sketch
from cuhash._ops.columns import _hashes
from cuhash._ops.partition import _sketches
from cuhash._ops.partition._geometry import MOST_ROWS
from cuhash._runtime import HOST

# More registers than fit in the cache are kept only where they are not empty, by a partition.
MOST_DENSE_BYTES = 1 << 25
# Where that has no room, so many are kept at once, and each such slab is a pass over the keys.
SLAB_BYTES = 1 << 30
_MOST_REGISTERS = 1 << 38


class _Sketch(HyperLogLog):
    def _enlist(self) -> None:
        """No graph will see it, and its handle would take as long to make as the rest."""


def approx_distinct(
    x: Any,
    precision: int = 14,
    by: Any = None,
    *,
    axis: int | None = None,
    where: Any = None,
    **options: Unpack[FunctionOptions],
) -> Any:
    """Estimate the number of distinct keys, as a HyperLogLog of them would.

    Parameters
    ----------
    x : array, column, frame or dict of columns
        The keys. All NaNs are one key, and all nulls another.
    precision : int, default 14
        From 4 to 18. The relative error is about ``1.04 / 2 ** (precision / 2)``.
    by : array_like of int, optional
        A group id for each key.
    axis : int, optional
        Each slice of an array along it is one key. Without it each element is.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

    Returns
    -------
    int or array of int64
        With `by`, one estimate for each id from 0 to the highest.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape, or an id is negative or too large.

    Examples
    --------
    >>> cuhash.approx_distinct([7, 3, 7])
    2
    >>> cuhash.approx_distinct([7, 3, 7], by=[0, 0, 1]).tolist()
    [2, 1]
    """
    if _tracing.is_on():
        name = "approx_distinct" if by is None else "approx_distinct_by"
        return _tracing.call(
            name, None, x=x, precision=precision, by=by, axis=axis, where=where, **options
        )
    precision = _arguments.integer("precision", precision, *PRECISIONS)
    side = one_side(x, axis, "x", where, MOST_KEY_BYTES)
    if not isinstance(side, Keys) and container_key(side[0]).width > MOST_KEY_BYTES:
        side = read_keys(side[1], "x", axis, side[1].where)
    if isinstance(side, Keys):
        key, like = key_type(INT64, ()), side.like
        keys = as_array(
            run_on_columns(functools.partial(_stand_ins, side), options, side), None, "x"
        )
        keys.where, keys.is_unordered = like.where, like.is_unordered
    else:
        key, keys, like = container_key(side[0]), side[1], side[1]
    if by is None:
        options["device"] = loader_of(options, (keys,)).device.name
        sketch = _Sketch(key.spelling, precision, **options)
        sketch.add(keys, stream=options.get("stream"))
        return sketch.count()

    groups = as_array(without_skipped(by, "by", keys.where), INT64, "by")
    refuse_unordered(keys, groups, "by")
    if groups.dtype.is_float:
        raise TypeError(f"by must be integer group ids, not {groups.dtype}: see unique_inverse()")
    if groups.shape != keys.row_shape:
        raise ValueError(
            f"by has shape {tuple(groups.shape)}, and needs {tuple(keys.row_shape)}: pass one "
            "group id for each key"
        )
    return run_function(_by_group, options, keys, groups, like, key, precision)


def _stand_ins(keys: Keys, buffers: Buffers) -> Any:
    """They stay on the device."""
    like, rows = keys.like, Placed(buffers, keys).rows
    integers, address = buffers.new(None if like.ordinal == HOST else like, like.row_shape, INT64)
    _hashes.stand_ins(buffers.loader, buffers.stream, rows, like.rows, address)
    return integers


def _by_group(
    buffers: Buffers, keys: View, groups: View, like: View, key: KeyType, precision: int
) -> Any:
    buffers.refuse_capture()
    module, stream = buffers.loader(group_sketches_module(key)), buffers.stream
    batch = buffers.read_batch(keys, key.dtype)
    id_dtype = UINT64 if groups.dtype is UINT64 else INT64
    ids, highest = buffers.read(groups, id_dtype), buffers.scratch(16)
    _sketch.find_highest_group(module, stream, batch, ids, highest)
    last, has_any = buffers.download(highest, 2, id_dtype.numpy).tolist()
    if not 0 <= last < _MOST_REGISTERS >> precision:
        raise ValueError(
            f"by holds the group id {last}, and at precision {precision} ids go from 0 to "
            f"{(_MOST_REGISTERS >> precision) - 1:,}: number the groups with unique_inverse()"
        )
    count = last + has_any
    estimates, address = buffers.new(like, (count,), INT64)
    if count << precision > MOST_DENSE_BYTES and batch.rows <= MOST_ROWS:
        register, job = _sketches.REGISTERS
        if partitioned := buffers.attempt(_partitions.one_batch, register, batch, job):
            sparse = buffers.loader(sparse_sketches_module(key))
            _sketches.estimate_groups(
                sparse, stream, partitioned.steps, precision, batch, ids, count, address
            )
            return estimates
    step = max(1, min(SLAB_BYTES, buffers.device.total_memory // 16) >> precision)
    workspace = buffers.scratch(min(step, count) << precision)
    for first in range(0, count, step):
        chosen = range(first, min(first + step, count))
        _sketch.estimate_groups(
            module, stream, workspace, precision, batch, ids, chosen, address + 8 * first
        )
    return estimates
