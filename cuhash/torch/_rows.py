"""The kernels of kernels/embedding/, on tensors and on torch's current stream.

`ids` are packed int64 on the device that does the work. A table is a packed matrix there, or in
pinned host memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from cuhash._core._dtypes import INT64, OF_ARRAY
from cuhash._interop import Buffers, on_device
from cuhash._ops._sort import MOST_SORTED
from cuhash._ops._workspace import size_class
from cuhash._ops.embedding import _grouping, _rows
from cuhash._ops.embedding._rows import Rows, States, Terms, Update, rows_of
from cuhash._runtime import shared_loader
from cuhash.torch._operators import view_in_order

_Result = TypeVar("_Result")


class Bags(NamedTuple):
    """For each key its bag, and what its row is multiplied by, if anything."""

    of_keys: Any
    scales: Any
    length: int


def real_type(dtype: Any) -> Any:
    """That of scales, and of an optimizer's state."""
    return torch.float64 if dtype is torch.float64 else torch.float32


def _run(work: Callable[..., _Result], bundle: str | None, ids: Any, *others: Any) -> _Result:
    view = view_in_order(ids, "ids")
    return on_device(work, shared_loader(view.ordinal, "auto", bundle), None, None, (view, *others))


def _rows_of(buffers: Buffers, matrix: Any) -> Rows:
    return rows_of(buffers.loader, OF_ARRAY[matrix.dtype], matrix.shape[-1])


def _address(tensor: Any) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def look_up(table: Any, ids: Any, bags: Bags | None, bundle: str | None) -> Any:
    """The row of each id, or zeros for -1; or else the sum of each bag's."""
    if bags is None:
        return _run(_gather, bundle, ids, table)
    pooled = torch.zeros(bags.length, table.shape[1], dtype=table.dtype, device=ids.device)
    if ids.numel():
        terms = Terms(
            bags.of_keys.data_ptr(), 0, ids.data_ptr(), _address(bags.scales), ids.numel()
        )
        _run(lambda buffers, _: _sum(buffers, terms, table, pooled), bundle, ids)
    return pooled


def _gather(buffers: Buffers, ids: Any, table: Any) -> Any:
    rows = _rows_of(buffers, table)
    found, address = buffers.new(ids, (*ids.shape, rows.dim), rows.dtype)
    rows.gather(buffers.stream, table.data_ptr(), ids.address, ids.size, address)
    return found


def _sum(buffers: Buffers, terms: Terms, source: Any, sums: Any) -> None:
    rows = _rows_of(buffers, source)
    plan = _rows.plan_sum(rows, size_class(terms.length))
    workspace, stride = buffers.scratch(plan.workspace_bytes), source.stride(0)
    rows.sum(plan, buffers.stream, workspace, terms, source.data_ptr(), stride, sums.data_ptr())


def sum_by_id(
    gradient: Any, ids: Any, bags: Bags | None, capacity: int, bundle: str | None
) -> tuple[Any, Any]:
    """The gradient of look_up()'s table: the distinct ids, ascending and as one row, and the sum
    for each. It waits to hear how many they are."""
    dim = gradient.shape[-1]
    if not ids.numel():
        return ids.new_empty((1, 0)), gradient.new_empty((0, dim))
    if ids.numel() > MOST_SORTED:
        raise ValueError(f"a gradient may have up to {MOST_SORTED:,} rows, not {ids.numel():,}")
    # The rows may lie at any distance, as those of a slice or of a broadcast do.
    gradient = gradient if gradient.ndim == 2 else gradient.reshape(-1, dim)
    if gradient.stride(0) == 0:
        gradient = gradient[:1].contiguous().expand_as(gradient)
    elif gradient.stride(1) != 1:
        gradient = gradient.contiguous()
    return _run(_sum_by_id, bundle, ids, gradient.resolve_neg(), bags, capacity)


def _sum_by_id(
    buffers: Buffers, ids: Any, gradient: Any, bags: Bags | None, capacity: int
) -> tuple[Any, Any]:
    count, plan = ids.size, _grouping.plan(buffers.loader, size_class(ids.size))
    word, word_at = buffers.new_word()
    distinct, distinct_at = buffers.new(ids, (1, count), INT64)
    workspace = buffers.scratch(plan.workspace_bytes)
    order, runs, *_ = _grouping.run(
        plan, buffers.stream, workspace, ids.address, count, capacity, distinct_at, word_at
    )
    rows, scales = (bags.of_keys.data_ptr(), _address(bags.scales)) if bags else (0, 0)
    length = buffers.wait_for(word)
    sums, _ = buffers.new(ids, (length, gradient.shape[1]), OF_ARRAY[gradient.dtype])
    _sum(buffers, Terms(runs, order, rows, scales, count), gradient, sums)
    return distinct.resize_(1, length), sums


def find_bags(
    offsets: Any, count: int, is_closed: bool, is_mean: bool, dtype: Any, bundle: str | None
) -> tuple[Any, Any]:
    """The bag of each of `count` keys, and for a mean its share. It waits, to check the offsets."""
    bag_count = len(offsets) - is_closed
    of_keys = offsets.new_empty(count)
    shares = offsets.new_empty(count * is_mean, dtype=real_type(dtype))

    def find(buffers: Buffers, view: Any) -> int:
        fault, fault_at = buffers.new_word()
        fault.value = 0
        rows, stream = rows_of(buffers.loader, OF_ARRAY[dtype], 1), buffers.stream
        results = of_keys.data_ptr(), shares.data_ptr() * is_mean, fault_at
        _rows.find_bags(rows, stream, view.address, bag_count, is_closed, count, *results)
        stream.synchronize()
        return buffers.wait_for(fault)

    if _run(find, bundle, offsets) if bag_count > 0 else (count or bag_count or offsets.any()):
        raise ValueError(f"offsets {_fault_in(offsets, count, is_closed)}")
    return of_keys, shares


def _fault_in(offsets: Any, count: int, is_closed: bool) -> str:
    if not len(offsets):
        return "must start at 0, and there are none"
    if offsets[0] != 0:
        return f"must start at 0, not {int(offsets[0])}"
    if descents := (offsets[1:] < offsets[:-1]).nonzero()[:1].tolist():
        before, after = offsets[descents[0][0] :][:2].tolist()
        return f"must not descend, and {after} follows {before} at position {descents[0][0] + 1}"
    limit = "end at" if is_closed else "not pass"
    return f"must {limit} the number of keys, {count}, and the last is {int(offsets[-1])}"


def update(
    table: Any, states: States, ids: Any, gradients: Any, how: Update, bundle: str | None
) -> None:
    """The ids are distinct."""
    _run(_update, bundle, ids, table, states, gradients, how)


def _update(
    buffers: Buffers, ids: Any, table: Any, states: States, gradients: Any, how: Update
) -> None:
    given = ids.address, gradients.data_ptr(), ids.size
    _rows_of(buffers, table).update(
        buffers.stream, table.data_ptr(), len(table), states, *given, how
    )
    wait_if_on_host(buffers, table)


def wait_if_on_host(buffers: Buffers, table: Any) -> None:
    """Follows a write to a table, which torch may read from the host at any time."""
    if table.is_cpu:
        buffers.stream.synchronize()
