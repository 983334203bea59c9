"""One scatter from start to end: its device, the check of its indices, and the target's memory."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from cuhash._api._loading import shared_loader
from cuhash._api._scatter._launches import Cells, Launcher
from cuhash._api._scatter._shortcut import reduce_if_plain
from cuhash._api._scatter._updates import Updates, as_signed
from cuhash._core import _arguments, _forks
from cuhash._core._dtypes import INT32, INT64, DType
from cuhash._interop import Call, Effect, Result, Timeline, Values, View, device_of
from cuhash._jit._modules import scatter_module
from cuhash._runtime import Device, Module

# Two calls that each update a copy of one target must take turns.
_COPYING = _forks.process_lock()
_IN_PLACE = contextlib.nullcontext()


class _ScatterCall(Call):
    """One launch changes the target, and no other call shares the timeline. So signals need holding
    only once that is queued, and the GPU does not wait for it."""

    holds_signals_at_once = False


class Options(NamedTuple):
    check: bool
    atomics: str
    device: Any
    bundle: Any
    stream: Any


def reduce(op: str, target: Any, indices: Any, values: Any, options: Options) -> None:
    check, atomics, device, bundle, stream = options
    is_usual = check is False and device is bundle is stream is None
    if is_usual and reduce_if_plain(op, target, indices, values, atomics):
        return
    updates = Updates(target, indices, values=values)
    updates.dtype.check_reduction(op)
    _run(op, updates, options, False, None)


def fetch(op: str, updates: Updates, options: Options, out: Any) -> Any:
    return _run(op, updates, options, True, out)


def _run(op: str, updates: Updates, options: Options, has_result: bool, out: Any) -> Any:
    check, atomics, device, bundle, stream = options
    check = _arguments.flag("check", check)
    target, out_view = updates.target, None if out is None else updates.as_output(out)
    opened = device_of(device, *updates.views, out_view)
    loader = shared_loader(opened, atomics, bundle)
    module = loader(scatter_module(target.dtype))
    in_place = _can_update_in_place(target, opened)
    timeline = Timeline(opened, "call", True, loader.converter)
    turn = _IN_PLACE if in_place else _COPYING
    with turn, _ScatterCall(timeline, stream, *updates.views, out_view) as call:
        index_dtype = INT32 if INT32.holds_all_of(updates.indices.dtype) else INT64
        indices = _read(call, as_signed(updates.indices), index_dtype, target)
        is_checked = check and updates.indices.size
        if is_checked:
            call.refuse_capture()
            answer = _start_check(call, module, updates, indices, index_dtype)
        if updates.count:
            address = target.address if in_place else call.read(target, target.dtype)
            cells = Cells.of(updates, address, target.strides if in_place else None)
            values = [_read_values(call, operand, target) for operand in updates.operands]
            launcher = Launcher(
                call, loader, module, cells, (indices, index_dtype.width, updates.count)
            )
            launcher.prepare(op, is_unchecked=not check)
        if is_checked:  # only now, so that the GPU checked while the host prepared
            _finish_check(call, updates, indices, index_dtype, answer)
        old = None
        if out_view is not None:
            old = Result.into(call, out, out_view, *updates.views)
        elif has_result:
            old = Result.new(call, target, updates.shape, target.dtype)
        if not updates.count:
            call.hold_signals()
        else:
            target.note_write(Effect.ADDS if op in ("add", "fetch_add") else Effect.OTHER)
            if old is None:
                launcher.reduce(op, values[0])
            else:
                launcher.fetch(op, values, old.address)
            call.hold_signals()
            if not in_place:
                call.write_back(target, address)
            if target.stream != call.stream.handle:
                call.publish(target)
        return None if old is None else old.deliver()


def _can_update_in_place(target: View, device: Device) -> bool:
    if target.packed_on == device.ordinal:
        return True
    steps = (target.address, *(target.strides or ()))
    return target.is_addressable_from(device) and not any(
        step % target.dtype.width for step in steps
    )


def _read(call: Call, view: View, dtype: DType, target: View) -> int:
    """Like Call.read, but the updates never change what it returns."""
    address = call.read(view, dtype)
    if address == view.address and view.may_overlap(target):
        address = call.scratch(view.nbytes)
        call.stream.copy(address, view.address, view.nbytes)
    return address


def _read_values(call: Call, values: View | int, target: View) -> Values:
    if isinstance(values, int):
        return call.read_values(values, target.dtype)
    return _read(call, values, target.dtype, target), 1 if values.shape else 0, 0


def _start_check(call: Call, module: Module, updates: Updates, address: int, dtype: DType) -> int:
    """Returns the address of its answer."""
    count, answer = updates.indices.size, call.zeroed_scratch(8)
    arguments = (address, dtype.width, count, updates.rows, answer)
    module.kernel("scatter_check").launch(call.stream, count, arguments)
    return answer


def _finish_check(call: Call, updates: Updates, address: int, dtype: DType, answer: int) -> None:
    from_end = int(call.download(answer, 1, np.int64)[0])
    if from_end:
        position = updates.indices.size - from_end
        as_given = updates.indices.dtype if updates.indices.dtype.width == dtype.width else dtype
        index = call.download(address + position * dtype.width, 1, as_given.numpy)[0]
        raise IndexError(
            f"index {index}, at position {position}, is out of range for a target of length "
            f"{updates.rows}, and nothing was written. Pass check=False to skip such indices."
        )
