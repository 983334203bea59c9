"""One scatter from start to end: its device, the check of its indices, and the target's memory."""

from typing import Any

import numpy as np

from cuhash._api import _tracing
from cuhash._api._updates import as_indices, as_old_values, as_signed, as_target
from cuhash._core import _arguments, _forks
from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, Effect, View, as_values, loader_for, on_device
from cuhash._ops import _scatter
from cuhash._ops._scatter import Indices, Scatter
from cuhash._runtime import Device

FETCHES = ("fetch_add", "exchange", "compare_exchange")
_ADDS = Effect.ADDS
_EACH = "element that the indices choose"
# Two calls that each update a copy of one target must take turns.
_COPYING = _forks.process_lock()


def scatter(
    op: str,
    target: Any,
    indices: Any,
    values: Any,
    where: Any,
    check: Any,
    atomics: str = "auto",
    device: Any = None,
    bundle: Any = None,
    stream: Any = None,
    out: Any = None,
    desired: Any = 0,
) -> Any:
    """There is one update for each index, or in a target of two axes for each column of its row.
    For "compare_exchange", `values` are the expected ones."""
    if _tracing.is_on():
        return _tracing.call(
            "atomics_" + op,
            None,
            target=target,
            indices=indices,
            values=values,
            where=where,
            check=check,
            atomics=atomics,
            device=device,
            bundle=bundle,
            stream=stream,
            out=out,
            desired=desired,
        )
    target = as_target(target)
    indices, dtype = as_indices(indices, target, where), target.dtype
    shape = indices.shape if len(target.shape) == 1 else (*indices.shape, target.shape[1])
    role = "expected" if op == "compare_exchange" else "values"
    values = as_values(values, dtype, indices, role, _EACH, shape)
    operands: tuple[Any, ...]
    operands = (target, indices, values, op, check is not False and _arguments.flag("check", check))
    if op not in dtype.reductions:
        if op not in FETCHES:
            dtype.check_reduction(op)
        if op == "compare_exchange":
            desired = as_values(desired, dtype, indices, "desired", _EACH, shape)
        operands += (desired, as_old_values(out, target, shape))

    loader = loader_for(operands, atomics, device, bundle)
    if target.packed_on == loader.device.ordinal or _can_update_in_place(target, loader.device):
        return on_device(_update, loader, None, stream, operands)
    with _COPYING, HeldSignals():
        return on_device(_update, loader, None, stream, operands)


def _update(
    buffers: Buffers,
    target: View,
    given: View,
    values: View | int,
    op: str,
    check: bool,
    desired: View | int | None = None,
    out: View | None = None,
) -> Any:
    """Only an operation that returns what it found has a `desired`."""
    dtype, count, index_dtype = target.dtype, given.size, given.dtype
    view = given
    if index_dtype is not INT64 and index_dtype is not INT32:
        view, index_dtype = as_signed(given)
    chosen = indices = (buffers.read(view, index_dtype, target), index_dtype.width)
    if check and count:
        buffers.refuse_capture()
    mask = 0
    if given.where:
        mask, chosen = buffers.read_mask(given), (buffers.scratch(INT64.width * count), INT64.width)
    if target.packed_on == buffers.device.ordinal and len(target.shape) == 1:
        address, shape = target.address, (*chosen, count, target.size, 1, 1, 1)
    else:
        address, shape = _in_cells(buffers, target, chosen, count)
    plan, workspace = _scatter.plan(buffers.loader, dtype, op, shape, check), 0
    if mask:
        _scatter.mask(plan.module, buffers.stream, indices, count, mask, chosen[0])
    operand = buffers.read_values(values, dtype, target)

    if check and count:
        answer = buffers.scratch(8)
        _scatter.check(plan.module, buffers.stream, indices, count, mask, shape[3], answer)
    if plan.workspace_bytes and buffers.has_memory:
        plan, workspace = buffers.workspace_for(plan)
        if workspace:
            _scatter.prepare(plan, buffers.stream, workspace)
    if check and count:  # only now, so that the GPU checked while the host prepared
        _raise_if_out_of_range(buffers, given, indices, index_dtype, shape[3], answer)

    old = None
    if out is not None:
        old, old_at = buffers.result(out, target, dtype)
    elif desired is not None:
        old, old_at = buffers.new(target, (*given.shape, *target.shape[1:]), dtype)
    if not shape[2]:
        return old
    target.library.note_write(target.array, _ADDS if op in ("add", "fetch_add") else Effect.OTHER)
    if desired is None:
        _scatter.run(plan, buffers.stream, workspace, address, shape, operand)
    else:
        wanted = buffers.read_values(desired, dtype, target)
        _scatter.fetch(plan, buffers.stream, address, shape, operand, wanted, old_at)
    if address != target.address:
        buffers.write_back(target, address)
    buffers.publish(target)
    return old


def _in_cells(buffers: Buffers, target: View, indices: Indices, count: int) -> tuple[int, Scatter]:
    """The address at which to update the target, and how the updates fall there."""
    rows, columns = (*target.shape, 1)[:2]
    address, row_stride, column_stride = target.address, columns, 1
    if not _can_update_in_place(target, buffers.device):
        address = buffers.read(target, target.dtype)
    elif target.strides:
        row_stride, column_stride = (target.strides[axis] // target.dtype.width for axis in (0, -1))
    return address, (*indices, count * columns, rows, row_stride, columns, column_stride)


def _can_update_in_place(target: View, device: Device) -> bool:
    steps = (target.address, *(target.strides or ()))
    return target.is_addressable_from(device) and not any(
        step % target.dtype.width for step in steps
    )


def _raise_if_out_of_range(
    buffers: Buffers, given: View, indices: Indices, dtype: DType, rows: int, answer: int
) -> None:
    from_end = int(buffers.download(answer, 1, np.int64)[0])
    if from_end:
        position = given.size - from_end
        as_given = given.dtype if given.dtype.width == dtype.width else dtype
        index = buffers.download(indices[0] + position * dtype.width, 1, as_given.numpy)[0]
        raise IndexError(
            f"index {index}, at position {position}, is out of range for a target of length "
            f"{rows}, and nothing was written. Pass check=False to skip such indices."
        )
