"""One scatter from start to end: its device, the check of its indices, and the target's memory."""

from typing import Any

import numpy as np

from cuhash._api._updates import Updates, as_signed
from cuhash._core import _arguments, _forks
from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, Effect, View, device_of, on_device
from cuhash._ops import _scatter
from cuhash._ops._scatter import Indices
from cuhash._ops._workspace import Values
from cuhash._runtime import HOST, Device, shared_loader

FETCHES = ("fetch_add", "exchange", "compare_exchange")
# Two calls that each update a copy of one target must take turns.
_COPYING = _forks.process_lock()


def scatter(
    op: str,
    updates: Updates,
    out: Any,
    check: Any,
    atomics: str,
    device: Any,
    bundle: Any,
    stream: Any,
) -> Any:
    target = updates.target
    if op not in target.dtype.reductions and op not in FETCHES:
        target.dtype.check_reduction(op)
    check = check is not False and _arguments.flag("check", check)
    out = None if out is None else updates.as_output(out)
    operands = (op, updates, check, target, updates.indices, updates.where, *updates.operands, out)
    loader = shared_loader(device_of(device, *operands[3:]), atomics, bundle)
    if target.packed_on == loader.device.ordinal or _can_update_in_place(target, loader.device):
        return on_device(_update, loader, None, stream, operands)
    with _COPYING, HeldSignals():
        return on_device(_update, loader, None, stream, operands)


def _update(buffers: Buffers, op: str, updates: Updates, check: bool, *views: Any) -> Any:
    target, out, stream, dtype = updates.target, views[-1], buffers.stream, updates.dtype
    given = updates.indices
    index_dtype = INT64 if given.dtype is INT64 or not INT32.holds_all_of(given.dtype) else INT32
    if given.dtype is not index_dtype:
        given = as_signed(given)
    indices = (_read(buffers, given, index_dtype, target), index_dtype.width)
    is_checked = check and given.size
    if is_checked:
        buffers.refuse_capture()
    in_place = target.packed_on == buffers.device.ordinal or _can_update_in_place(
        target, buffers.device
    )
    address = target.address if in_place else buffers.read(target, dtype)
    columns = updates.columns
    row_stride, column_stride = columns, 1
    if in_place and target.strides:
        row_stride, column_stride = (
            target.strides[0] // dtype.width,
            target.strides[-1] // dtype.width,
        )
    chosen, where = indices, 0
    if updates.where is not None:
        where = buffers.read_mask(updates.where)
        chosen = (buffers.scratch(INT64.width * given.size), INT64.width)
    shape = (*chosen, updates.count, updates.rows, row_stride, columns, column_stride)
    is_accurate = check or buffers.device.ordinal == HOST
    has_memory = not buffers.is_capturing or buffers.has_memory
    plan, workspace = _scatter.plan(buffers.loader, dtype, op, shape, is_accurate, has_memory), 0
    if where:
        _scatter.mask(plan.module, stream, indices, given.size, where, chosen[0])
    values = [_read_values(buffers, operand, target) for operand in updates.operands]

    if is_checked:
        answer = buffers.scratch(8)
        _scatter.check(plan.module, stream, indices, given.size, where, updates.rows, answer)
    if plan.workspace_bytes:
        plan, workspace = buffers.workspace_for(plan)
    if workspace:
        _scatter.prepare(plan, stream, workspace)
    if is_checked:  # only now, so that the GPU checked while the host prepared
        _raise_if_out_of_range(buffers, updates, indices, index_dtype, answer)

    old = None
    if out is not None:
        old, old_at = buffers.result(out, target, dtype, *views[1:-1])
    elif op in FETCHES:
        old, old_at = buffers.new(target, updates.shape, dtype)
    if not updates.count:
        return old
    target.library.note_write(
        target.array, Effect.ADDS if op in ("add", "fetch_add") else Effect.OTHER
    )
    if old is not None:
        _scatter.fetch(plan, stream, address, shape, values, old_at)
    elif workspace:
        with HeldSignals():
            _scatter.run(plan, stream, workspace, address, shape, values[0])
    else:
        _scatter.run(plan, stream, 0, address, shape, values[0])
    if not in_place:
        buffers.write_back(target, address)
    buffers.publish(target)
    return old


def _can_update_in_place(target: View, device: Device) -> bool:
    steps = (target.address, *(target.strides or ()))
    return target.is_addressable_from(device) and not any(
        step % target.dtype.width for step in steps
    )


def _read(buffers: Buffers, view: View, dtype: DType, target: View) -> int:
    """Like Buffers.read, but the updates never change what it returns."""
    address = buffers.read(view, dtype)
    if address == view.address and view.may_overlap(target):
        address = buffers.scratch(view.nbytes)
        buffers.stream.copy(address, view.address, view.nbytes)
    return address


def _read_values(buffers: Buffers, values: View | int, target: View) -> Values:
    if isinstance(values, int):
        return 0, 0, values
    return _read(buffers, values, target.dtype, target), 1 if values.shape else 0, 0


def _raise_if_out_of_range(
    buffers: Buffers, updates: Updates, indices: Indices, dtype: DType, answer: int
) -> None:
    from_end = int(buffers.download(answer, 1, np.int64)[0])
    if from_end:
        position = updates.indices.size - from_end
        as_given = updates.indices.dtype if updates.indices.dtype.width == dtype.width else dtype
        index = buffers.download(indices[0] + position * dtype.width, 1, as_given.numpy)[0]
        raise IndexError(
            f"index {index}, at position {position}, is out of range for a target of length "
            f"{updates.rows}, and nothing was written. Pass check=False to skip such indices."
        )
