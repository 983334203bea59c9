"""What an embedding and its optimizers both need to know about a weight, and where its rows lie."""

import functools
import warnings
import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from cuhash._ops.embedding._rows import States
from cuhash._runtime import get_device
from cuhash.torch._holding import Hold
from cuhash.torch._rows import Kernels

# By the id of the weight, for as long as that lives.
_notes: dict[int, "Notes"] = {}


class Notes:
    # The embedding sets these whenever the weight's address is not this one.
    address = 0
    kernels: Kernels
    # Where they run, which for a weight on the host may be a GPU.
    device: Any
    # Its _sharding.Shards, if it has any.
    shards: Any = None
    # A weak reference to the KeyCache whose ids index it.
    cache: Any = None

    # From a load until the next training: the row of the checkpoint that each row came from.
    origins: Any = None
    # The ids of the last gradient that was made for it.
    _distinct: Any = None

    def __init__(self) -> None:
        self.optimizers: list[weakref.ref[Any]] = []
        self.hold = Hold()

    def release(self) -> None:
        self.hold.release()
        self._distinct = None

    def gradient(self, weight: Any, ids: Any, sums: Any) -> Any:
        """From what sum_by_id() gave, on the weight's device."""
        if weight.is_cpu and not ids.is_cpu:
            stream = torch.cuda.current_stream(ids.device)
            ids, sums = (part.to("cpu", non_blocking=True) for part in (ids, sums))
            stream.synchronize()
        # An alias, since autograd copies a gradient whose parts something else holds.
        self._distinct = ids.detach()
        return torch.sparse_coo_tensor(
            ids, sums, weight.shape, check_invariants=False, is_coalesced=True
        )

    def are_distinct(self, ids: Any) -> bool:
        """Autograd forgets that a gradient is coalesced when it takes it over."""
        return self._distinct is not None and ids.is_set_to(self._distinct)

    def states(self, weight: Any) -> list[States]:
        """Of each optimizer that has any for it."""
        return [
            optimizer._states(weight, self)
            for found in self.optimizers
            if (optimizer := found()) is not None and optimizer.state.get(weight)
        ]

    def new_table(self, weight: Any, dtype: Any) -> Any:
        """An empty one like the weight."""
        return empty_table(weight.shape, dtype, self.device, on_host=weight.is_cpu)


def notes_of(weight: Any) -> Notes:
    notes = _notes.get(id(weight))
    if notes is None:
        notes = _notes[id(weight)] = Notes()
        weakref.finalize(weight, _notes.pop, id(weight)).atexit = False
    return notes


@functools.cache
def watch_other_optimizers() -> None:
    """So that a step of any optimizer releases the rows of the weights that it has."""
    register_optimizer_step_post_hook(_release_after_step)


def _release_after_step(optimizer: Any, *_: Any) -> None:
    if not torch.compiler.is_compiling():
        for group in optimizer.param_groups:
            for notes in filter(None, map(_notes.get, map(id, group["params"]))):
                notes.release()


def choose_gradient_dtype(weight: Any) -> None:
    """On the host torch cannot add sparse gradients of float16, so they are float32 there."""
    dtype = torch.float32 if weight.is_cpu and weight.dtype is torch.float16 else weight.dtype
    if weight.grad_dtype is not dtype:
        gradient, weight.grad = weight.grad, None
        weight.grad_dtype = dtype
        weight.grad = None if gradient is None else gradient.to(dtype)


def is_reached(table: Any, device: Any) -> bool:
    """Whether kernels on that device can use it as it is."""
    is_near = table.device == device or (table.is_cpu and table.is_pinned())
    return bool(is_near and table.is_contiguous())


def empty_table(shape: Any, dtype: Any, device: Any, on_host: bool) -> Any:
    if not on_host or device.type == "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # torch's own pinned memory is rounded up to a power of two, and never given back.
    gpu = get_device(str(device))
    with gpu.active():
        memory = gpu.host_memory(shape[0] * shape[1] * dtype.itemsize)
    return torch.frombuffer(memory, dtype=dtype).unflatten(0, tuple(shape)).detach()


# torch 2.11 warns once that it skips its checks of sparse tensors, even when it is told to.
with warnings.catch_warnings(action="ignore"):
    torch.sparse_coo_tensor([[0]], [0], (1,), device="cpu", check_invariants=False)
