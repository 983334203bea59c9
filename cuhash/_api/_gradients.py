"""torch's gradients through group_reduce and group_by, for the eager calls and for their
operators."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from cuhash._api._unique import unique_all, unique_inverse


def flows(op: str, keys: Any, values: Any) -> bool:
    if not getattr(values, "requires_grad", False) or op not in ("add", "mean"):
        return False
    torch = sys.modules.get("torch")
    return torch is not None and torch.is_tensor(keys) and torch.is_tensor(values)


def gradient_of_values(op: str, values: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
    """What takes the gradient of the reduced values, the call's keys and mask, and its distinct
    keys and any length. `options` are those that find the groups."""
    torch = sys.modules["torch"]
    is_one_number, dtype, device = values.ndim == 0, values.dtype, values.device
    axis = options["axis"]
    options = {**options, "axis": None if axis is None else 0}

    def of_values(gradient: Any, keys: Any, where: Any, distinct: Any, length: Any = None) -> Any:
        is_by_row = axis is not None
        if is_by_row:
            keys, distinct = keys.movedim(axis, 0), distinct.movedim(axis, 0)
        size = distinct.shape[0]
        row_shape = keys.shape[:1] if is_by_row else keys.shape
        # With the distinct keys before the rows, a row's id is its group's position, in any order.
        joined = torch.cat([distinct, keys if is_by_row else keys.reshape(-1)])
        chosen = None
        if where is not None or length is not None:
            is_key = torch.arange(size, device=keys.device) < (size if length is None else length)
            if where is None:
                where = torch.ones(row_shape, dtype=torch.bool, device=keys.device)
            chosen = torch.cat([is_key, where.reshape(-1)])
        if op == "mean":
            _, _, ids, counts, _ = unique_all(joined, where=chosen, size=size, **options)
            wide = torch.promote_types(gradient.dtype, torch.float32)
            gradient = gradient.to(wide) / (counts - 1).clamp(min=1)
        else:
            ids = unique_inverse(joined, where=chosen, size=0, **options).inverse_indices
        # torch 2.11's inductor fails on a slice whose start only the device knew.
        ids = ids[torch.arange(math.prod(row_shape), device=keys.device) + size]
        # A row that was skipped has -1, and one whose group had no room has `size` or more.
        found = torch.cat([gradient, gradient.new_zeros(1)])[ids.clamp(max=size)]
        return (found.sum() if is_one_number else found.reshape(row_shape)).to(device, dtype)

    return of_values


def with_history(
    op: str, keys: Any, values: Any, where: Any, options: Mapping[str, Any], results: list[Any]
) -> list[Any]:
    """The results of an eager call, of which the reduced values now lead back to `values`."""
    torch = sys.modules["torch"]
    if not torch.is_grad_enabled():
        return results
    distinct, reduced, *length = results
    mask = None if where is None else torch.as_tensor(where, device=keys.device)
    if mask is not None and mask is not where:  # autograd would not notice a change to it
        mask = mask.clone()
    kept = {name: option for name, option in options.items() if name != "stream"}
    of_values = gradient_of_values(op, values, kept)
    reduced = _reduction(torch).apply(values, [reduced], of_values, keys, mask, distinct, *length)
    return [distinct, reduced, *length]


def gradient_of_aggregate(op: str, skipna: bool, gradient: Any, ids: Any, values: Any) -> Any:
    """Of the values of a sum or a mean by group_by."""
    torch, groups = sys.modules["torch"], gradient.shape[0]
    # A row that was left out has -1, and so takes the zeros after the last group's.
    places = torch.where((ids < 0) | (ids >= groups), groups, ids)
    wide = torch.promote_types(gradient.dtype, torch.float32)
    padded = torch.cat([gradient, gradient.new_zeros(1, *gradient.shape[1:])]).to(wide)
    found = padded[places]
    is_used = (~values.isnan() if skipna else torch.ones_like(values, dtype=torch.bool)).expand_as(
        found
    )
    if op == "mean":
        counts = torch.zeros_like(padded, dtype=torch.int64).index_put(
            (places,), is_used.long(), accumulate=True
        )
        found = found / counts[places].clamp(min=1)
    return torch.where(is_used, found, 0).sum_to_size(values.shape).to(values.dtype)


def kept_of(values: Any, skipna: bool) -> Any:
    """Only their shape and dtype, unless their NaNs matter."""
    return values.detach() if skipna else values.new_zeros(()).expand(values.shape)


def of_an_aggregate(op: str, ids: Any, values: Any, skipna: bool, reduced: Any) -> Any:
    """The same result, which now leads back to `values` if that is a tensor."""
    torch = sys.modules.get("torch")
    if torch is None or not (torch.is_tensor(values) and torch.is_grad_enabled()):
        return reduced
    ids = (ids if torch.is_tensor(ids) else torch.from_dlpack(ids)).to(values.device)
    of_values = functools.partial(gradient_of_aggregate, op, skipna)
    return _reduction(torch).apply(values, [reduced], of_values, ids, kept_of(values, skipna))


@functools.cache
def _reduction(torch: Any) -> Any:
    class GroupReduce(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, _: Any, reduced: list[Any], of_values: Any, *saved: Any) -> Any:
            context.of_values = of_values
            context.save_for_backward(*saved)
            return reduced[0]

        @staticmethod
        def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
            saved = context.saved_tensors
            return context.of_values(gradient, *saved), *[None] * (2 + len(saved))

    return GroupReduce
