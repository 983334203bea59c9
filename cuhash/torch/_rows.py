"""The kernels of kernels/embedding/, on tensors and on torch's current stream.

`ids` are packed int64 on the device that does the work. A table is a packed matrix there, or in
pinned host memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from cuhash._core._dtypes import INT64, OF_ARRAY, UINT8
from cuhash._interop import Buffers, View, abandon_word, on_device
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
    return _run(_look_up, bundle, ids, table, bags)


def _look_up(buffers: Buffers, ids: View, table: Any, bags: Bags | None) -> Any:
    rows = _rows_of(buffers, table)
    shape = ids.shape if bags is None else (bags.length,)
    found, address = buffers.new(ids, (*shape, rows.dim), rows.dtype)
    if bags is None:
        rows.gather(buffers.stream, table.data_ptr(), ids.address, ids.size, address)
        return found
    buffers.stream.zero(address, found.nbytes)
    if ids.size:
        terms = Terms(bags.of_keys.data_ptr(), 0, ids.address, _address(bags.scales), ids.size)
        _sum(buffers, terms, table, found)
    return found


def _sum(buffers: Buffers, terms: Terms, source: Any, sums: Any) -> None:
    rows = _rows_of(buffers, source)
    plan = _rows.plan_sum(rows, size_class(terms.length))
    workspace, stride = buffers.scratch(plan.workspace_bytes), source.stride(0)
    rows.sum(plan, buffers.stream, workspace, terms, source.data_ptr(), stride, sums.data_ptr())


class Grouped:
    """A batch's rows in the order of their ids. Made in the forward pass, it has told the host how
    many ids there are by the time that the backward one asks."""

    _word: Any = None

    def __init__(self, buffers: Buffers, ids: View, capacity: int) -> None:
        self.ids, self._device, count = ids, buffers.device, ids.size
        if count > MOST_SORTED:
            raise ValueError(f"a gradient may have up to {MOST_SORTED:,} rows, not {count:,}")
        self._distinct, distinct_at = buffers.new(ids, (1, count), INT64)
        if not count:
            return
        plan = _grouping.plan(buffers.loader, size_class(count))
        self._workspace, workspace = buffers.new(ids, (plan.workspace_bytes,), UINT8)
        word, word_at = buffers.new_word()
        self.order, self.runs, *_ = _grouping.run(
            plan, buffers.stream, workspace, ids.address, count, capacity, distinct_at, word_at
        )
        self._word = word

    def distinct(self, buffers: Buffers) -> Any:
        """The ids, ascending and as one row. It may wait."""
        word, self._word = self._word, None
        if word is not None:
            self._distinct.resize_(1, buffers.wait_for(word))
        return self._distinct.detach()

    def __del__(self) -> None:
        if self._word is not None:
            abandon_word(self._device, self._word)


def group(ids: Any, capacity: int, bundle: str | None) -> Grouped:
    return _run(Grouped, bundle, ids, capacity)


def look_up_for_training(
    table: Any, ids: Any, bags: Bags | None, bundle: str | None
) -> tuple[Any, Grouped]:
    return _run(_group_and_look_up, bundle, ids, table, bags)


def _group_and_look_up(
    buffers: Buffers, ids: View, table: Any, bags: Bags | None
) -> tuple[Any, Grouped]:
    grouped = Grouped(buffers, ids, table.shape[0])
    return _look_up(buffers, ids, table, bags), grouped


def sum_by_id(
    gradient: Any, grouped: Grouped, bags: Bags | None, bundle: str | None
) -> tuple[Any, Any]:
    """The gradient of look_up()'s table: the distinct ids, and the sum for each."""
    # The rows may lie at any distance, as those of a slice or of a broadcast do.
    gradient = gradient if gradient.ndim == 2 else gradient.reshape(-1, gradient.shape[-1])
    between_rows, between_columns = gradient.stride()
    if between_columns != 1 or gradient.is_neg():
        rows = gradient if between_rows else gradient[:1]
        gradient = rows.resolve_neg().contiguous().expand_as(gradient)
    loader = shared_loader(grouped.ids.ordinal, "auto", bundle)
    return on_device(_sum_by_id, loader, None, None, (grouped.ids, gradient, grouped, bags))


def _sum_by_id(
    buffers: Buffers, ids: View, gradient: Any, grouped: Grouped, bags: Bags | None
) -> tuple[Any, Any]:
    distinct = grouped.distinct(buffers)
    shape = distinct.shape[1], gradient.shape[1]
    sums, _ = buffers.new(ids, shape, OF_ARRAY[gradient.dtype])
    if shape[0]:
        rows, scales = (bags.of_keys.data_ptr(), _address(bags.scales)) if bags else (0, 0)
        _sum(buffers, Terms(grouped.runs, grouped.order, rows, scales, ids.size), gradient, sums)
    return distinct, sums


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
        buffers.stream, table.data_ptr(), table.shape[0], states, *given, how
    )
    wait_if_on_host(buffers, table)


def wait_if_on_host(buffers: Buffers, table: Any) -> None:
    """Follows a write to a table, which torch may read from the host at any time."""
    if table.is_cpu:
        buffers.stream.synchronize()
