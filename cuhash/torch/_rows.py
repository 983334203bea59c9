"""The kernels of kernels/embedding/, on tensors.

They run on torch's current stream, in memory from torch, so there is nothing to order or to hold.
`ids` are packed int64 on the device that does the work. A table is a packed matrix there, or in
pinned host memory.
"""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import torch

from cuhash._core._dtypes import OF_ARRAY
from cuhash._interop._streams import CANNOT_BE_CAPTURED
from cuhash._interop._words import abandon_word, take_word, wait_for_word
from cuhash._ops._sort import MOST_SORTED
from cuhash._ops._workspace import size_class
from cuhash._ops.embedding import _grouping, _rows
from cuhash._ops.embedding._rows import Rows, States, Terms, Update
from cuhash._runtime import HOST, LEGACY_STREAM, Device, Loader, Stream, shared_loader

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class Bags(NamedTuple):
    """For each key its bag, and what its row is multiplied by, if anything."""

    of_keys: Any
    scales: Any
    length: int


def real_type(dtype: Any) -> Any:
    """That of scales, and of an optimizer's state."""
    return torch.float64 if dtype is torch.float64 else torch.float32


class Grouped:
    """A batch's rows in the order of their ids. If it is made in the forward pass, the host has
    heard how many ids there are by the time that the backward one asks."""

    word: Any = None

    def __init__(self, loader: Loader, stream: Stream, ids: Any, capacity: int) -> None:
        self.device: Device = loader.device
        self.count = count = ids.numel()
        self.distinct = ids.new_empty((1, count))
        if not count:
            return
        _refuse_capture(stream)
        if count > MOST_SORTED:
            raise ValueError(f"a gradient may have up to {MOST_SORTED:,} rows, not {count:,}")
        plan = _grouping.plan(loader, size_class(count))
        self._workspace = ids.new_empty(plan.workspace_bytes // 8)
        word, word_at = take_word(self.device)
        arrays = self._workspace.data_ptr(), ids.data_ptr()
        self.order, self.runs, *_ = _grouping.run(
            plan, stream, *arrays, count, capacity, self.distinct.data_ptr(), word_at
        )
        self.word = word

    def __del__(self) -> None:
        if self.word is not None:
            abandon_word(self.device, self.word)


def _launching(
    method: Callable[Concatenate["Kernels", Stream, _Given], _Result],
) -> Callable[Concatenate["Kernels", _Given], _Result]:
    """Makes the device current, and gives the method its stream."""

    def launch(self: "Kernels", /, *given: _Given.args, **named: _Given.kwargs) -> _Result:
        device = self.device
        pushed = device.activate()
        try:
            handle = (
                0 if device.ordinal == HOST else torch._C._cuda_getCurrentRawStream(device.ordinal)
            )
            return method(self, device.streams[handle], *given, **named)
        finally:
            if pushed:
                device.deactivate()

    return launch


class Kernels:
    """For one device, and rows of one dtype and length."""

    def __init__(self, loader: Loader, dtype: Any, dim: int) -> None:
        self.loader, self.device, self.dtype, self.dim = loader, loader.device, dtype, dim
        with self.device.active():
            self.rows = Rows.load(loader, OF_ARRAY[dtype], dim)

    @_launching
    def look_up(
        self, stream: Stream, table: Any, ids: Any, bags: Bags | None, groups: bool = False
    ) -> tuple[Any, Any]:
        """The row of each id, or zeros for -1; or else the sum of each bag's. Then the ids as
        Grouped, if it `groups`."""
        if bags is None:
            found = ids.new_empty((*ids.shape, self.dim), dtype=self.dtype)
            self.rows.gather(
                stream, table.data_ptr(), ids.data_ptr(), ids.numel(), found.data_ptr()
            )
        else:
            found = ids.new_zeros((bags.length, self.dim), dtype=self.dtype)
            terms = Terms(bags.of_keys.data_ptr(), 0, ids.data_ptr(), _scales(bags), ids.numel())
            self._sum(stream, terms, table, found)
        grouped = Grouped(self.loader, stream, ids, table.shape[0]) if groups else None
        wait_if_on_host(stream, table)
        return found, grouped

    @_launching
    def group(self, stream: Stream, ids: Any, capacity: int) -> Grouped:
        return Grouped(self.loader, stream, ids, capacity)

    @_launching
    def sum_by_id(
        self, stream: Stream, gradient: Any, grouped: Grouped, bags: Bags | None
    ) -> tuple[Any, Any]:
        """The gradient of look_up()'s table: the distinct ids, ascending and as one row, and the
        sum for each. It may wait."""
        # The rows may lie at any distance, as those of a slice or of a broadcast do.
        gradient = gradient if gradient.ndim == 2 else gradient.reshape(-1, self.dim)
        between_rows, between_columns = gradient.stride()
        # Autograd has tensors of zeros with no memory.
        if between_columns != 1 or gradient.is_neg() or gradient._is_zerotensor():
            rows = gradient if between_rows else gradient[:1]
            gradient = rows.clone(memory_format=torch.contiguous_format).expand_as(gradient)
        distinct, word, grouped.word = grouped.distinct, grouped.word, None
        if word is not None:
            distinct.resize_(1, wait_for_word(self.device, stream, word))
        sums = gradient.new_empty((distinct.shape[1], self.dim))
        if distinct.shape[1]:
            sources, scales = (0, 0) if bags is None else (bags.of_keys.data_ptr(), _scales(bags))
            terms = Terms(grouped.runs, grouped.order, sources, scales, grouped.count)
            self._sum(stream, terms, gradient, sums)
        return distinct.detach(), sums

    def _sum(self, stream: Stream, terms: Terms, source: Any, sums: Any) -> None:
        if terms.length:
            plan = _rows.plan_sum(self.rows, size_class(terms.length))
            workspace = sums.new_empty(plan.workspace_bytes, dtype=torch.uint8)
            given = source.data_ptr(), source.stride(0), sums.data_ptr()
            self.rows.sum(plan, stream, workspace.data_ptr(), terms, *given)

    @_launching
    def update(
        self, stream: Stream, table: Any, states: States, ids: Any, gradients: Any, how: Update
    ) -> None:
        """The ids are distinct."""
        given = ids.data_ptr(), gradients.data_ptr(), ids.numel()
        self.rows.update(stream, table.data_ptr(), table.shape[0], states, *given, how)
        wait_if_on_host(stream, table)

    @_launching
    def find_bags(
        self, stream: Stream, offsets: Any, count: int, is_closed: bool, is_mean: bool
    ) -> tuple[Any, Any]:
        """The bag of each of `count` keys, and for a mean its share. It waits for the offsets."""
        _refuse_capture(stream)
        bag_count = len(offsets) - is_closed
        of_keys = offsets.new_empty(count)
        shares = offsets.new_empty(count * is_mean, dtype=real_type(self.dtype))
        if bag_count > 0:
            fault, fault_at = take_word(self.device)
            fault.value = 0
            results = of_keys.data_ptr(), shares.data_ptr() * is_mean, fault_at
            self.rows.find_bags(stream, offsets.data_ptr(), bag_count, is_closed, count, *results)
            stream.synchronize()
            is_faulty = wait_for_word(self.device, stream, fault)
        else:
            is_faulty = count or bag_count or offsets.any()
        if is_faulty:
            raise ValueError(f"offsets {_fault_in(offsets, count, is_closed)}")
        return of_keys, shares


_kernels = functools.lru_cache(maxsize=256)(Kernels)


def kernels_for(device: Any, dtype: Any, dim: int, bundle: str | None) -> Kernels:
    ordinal = HOST if device.type == "cpu" else device.index
    return _kernels(shared_loader(ordinal, "auto", bundle), dtype, dim)


def wait_if_on_host(stream: Stream, table: Any) -> None:
    """Follows a use of a table, which torch may read or write from the host at any time."""
    if table.is_cpu:
        _refuse_capture(stream)
        stream.synchronize()


def _refuse_capture(stream: Stream) -> None:
    if stream.handle != LEGACY_STREAM and stream.is_capturing():
        raise ValueError(CANNOT_BE_CAPTURED)


def _scales(bags: Bags) -> int:
    return 0 if bags.scales is None else bags.scales.data_ptr()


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
