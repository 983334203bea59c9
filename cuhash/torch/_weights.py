"""What an embedding and its optimizers both need to know about a weight, and where its rows lie."""

import weakref
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from cuhash._ops.embedding._rows import States
from cuhash._runtime import get_device

# torch 2.11's public one warns about its checks, even when told to skip them.
_sparse_tensor = torch.ops.aten._sparse_coo_tensor_with_dims_and_tensors.default
_notes = WeakIdKeyDictionary()


class Notes:
    """The rows that have been used since release() are held: no add evicts them."""

    def __init__(self, device: Any) -> None:
        # Where its kernels run, which for a weight on the host may be a GPU.
        self.device = device
        self.bundle: str | None = None
        # Of the weight, when the embedding last made sure of it.
        self.address = 0
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        # Its _sharding.Shards, if it has any.
        self.shards: Any = None
        # From a load until the next training: the row of the checkpoint that each row came from.
        self.origins: Any = None
        self._coalesced: Any = None
        self._is_watched = False
        self._last_held_from: int | None = None
        self.release()

    def release(self) -> None:
        # The cache's adds before the first that is held.
        self._held_from: int | None = None
        # The weight's, when a gradient last reached it.
        self._version: int | None = None

    def protection(self, weight: Any, adds: int, holds: bool) -> int:
        """`protect` for the add that follows so many. If it `holds`, its own rows are held too."""
        # Another library's optimizer, or a parent module's zero_grad(), shows only in its effect.
        if self._version is not None and (weight.grad is None or weight._version != self._version):
            self.release()
        if holds and self._held_from is None and weight.requires_grad:
            self._held_from = self._last_held_from = adds
        return 1 if self._held_from is None else max(adds - self._held_from, 0) + 1

    def watch(self, weight: Any) -> None:
        if not self._is_watched:
            weight.register_post_accumulate_grad_hook(self.note_gradient)
            self._is_watched = True

    def gradient(self, weight: Any, ids: Any, sums: Any) -> Any:
        """From what sum_by_id() gave, on the weight's device."""
        if ids.device != weight.device:
            ids, sums = (part.to(weight.device, non_blocking=True) for part in (ids, sums))
            torch.cuda.current_stream(self.device).synchronize()
        # An alias, since autograd copies a gradient whose parts something else holds.
        self._coalesced = ids.detach()
        layout = {"dtype": sums.dtype, "layout": torch.sparse_coo, "device": sums.device}
        return _sparse_tensor(1, 1, weight.shape, ids, sums, is_coalesced=True, **layout)

    def note_gradient(self, weight: Any) -> None:
        """Its rows are held again if zero_grad() came between the forward and the backward."""
        self._held_from = self._last_held_from
        # Autograd forgets that a gradient is coalesced when it takes it over.
        ids, self._coalesced, gradient = self._coalesced, None, weight.grad
        self._version = weight._version
        if ids is not None and gradient.is_sparse and gradient._indices().is_set_to(ids):
            gradient._coalesced_(True)

    def states(self, weight: Any) -> list[States]:
        """Of each optimizer that has any for it."""
        found = [optimizer._states(weight, self) for optimizer in self.optimizers]
        return [states for states in found if states.first]

    def new_table(self, weight: Any, dtype: Any) -> Any:
        """An empty one like the weight."""
        return empty_table(weight.shape, dtype, self.device, on_host=weight.is_cpu)


def is_reached(table: Any, device: Any) -> bool:
    """Whether kernels on that device can use it as it is."""
    is_near = table.device == device or (table.is_cpu and table.is_pinned())
    return bool(is_near and table.is_contiguous())


def notes_of(weight: Any) -> Notes:
    notes: Notes | None = _notes.get(weight)
    if notes is None:
        notes = _notes[weight] = Notes(weight.device)
    return notes


def empty_table(shape: Any, dtype: Any, device: Any, on_host: bool) -> Any:
    if not on_host or device.type == "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # torch's own pinned memory is rounded up to a power of two, and never given back.
    gpu = get_device(str(device))
    with gpu.active():
        memory = gpu.host_memory(shape[0] * shape[1] * dtype.itemsize)
    return torch.frombuffer(memory, dtype=dtype).unflatten(0, tuple(shape)).detach()
