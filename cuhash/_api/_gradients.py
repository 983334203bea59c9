"""torch's gradients through group_reduce, for the eager call and for its operator."""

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

    def of_values(gradient: Any, keys: Any, where: Any, distinct: Any, length: Any = None) -> Any:
        size, is_by_row = distinct.shape[0], options["axis"] is not None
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
