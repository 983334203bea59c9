"""What Embedding and EmbeddingBag share: a KeyCache, and a weight with a row for each id."""

import math
import weakref
from collections.abc import Callable
from typing import Any, Literal, Self

import torch

from cuhash._api import _tracing
from cuhash._api._keycache import KeyCache, Policy
from cuhash._api._table_options import hash_seed
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import INT64
from cuhash._core._errors import FormatError
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, View
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import NO_VALUES, Values
from cuhash._ops.cache._add import Additions
from cuhash._ops.cache._layout import MOST_IDS
from cuhash._ops.embedding._rows import MOST_COLUMNS, Scatter, States, bits_of
from cuhash.torch import _checkpoints, _handles
from cuhash.torch._lookup import MODULES, Lookup, Source
from cuhash.torch._module import ContainerHolder
from cuhash.torch._operators import view_in_order
from cuhash.torch._rows import Bags, kernels_for, wait_if_on_host
from cuhash.torch._sharding import Shards, on_every_rank
from cuhash.torch._untraced import break_at
from cuhash.torch._weights import (
    Notes,
    choose_gradient_dtype,
    empty_table,
    is_reached,
    notes_of,
    watch_other_optimizers,
)

_NO_STATES = [States()]


class KeyedRows(ContainerHolder):
    def __init__(
        self,
        capacity: int,
        dim: int,
        *,
        policy: Policy = "lru",
        admit_after: int = 1,
        init_std: float = 1.0,
        seed: int = 0,
        storage: Literal["device", "host"] = "device",
        dtype: Any = torch.float32,
        device: Any = None,
        group: Any = None,
        atomics: str = "auto",
        bundle: Any = None,
    ) -> None:
        super().__init__()
        self._shards = shards = None if group is None else Shards(group)
        with on_every_rank(shards, "making an embedding") as told:
            self.capacity = _arguments.integer("capacity", capacity, 1, MOST_IDS)
            self.dim = _arguments.integer("dim", dim, 1, MOST_COLUMNS)
            self.init_std = _arguments.real("init_std", init_std, 0, math.inf)
            self.seed = _arguments.integer("seed", seed)
            self.storage = _arguments.choice("storage", storage, ("device", "host"))
            dtype = getattr(torch, _dtypes.named(dtype, "dtype", _dtypes.FLOAT_DTYPES).name)
            rows = len(shards.divide(self.capacity)) if shards else self.capacity
            options = {"atomics": atomics, "device": device, "bundle": bundle}
            self.container = KeyCache(
                INT64.name, rows, policy=policy, admit_after=admit_after, **options
            )
            table = empty_table((rows, self.dim), dtype, self._device(), self.storage == "host")
            self.weight = torch.nn.Parameter(table.zero_())
            told.step += f" of {self.extra_repr()}, {self.init_std}, {self.seed}, {dtype}"
        if shards:
            shards.name_it()

    @property
    def cache(self) -> KeyCache:
        """Gives each key its row of `weight`. With a group, it has this rank's keys."""
        cache: KeyCache = self.container
        return cache

    def extra_repr(self) -> str:
        cache = self.container
        options = f"policy={cache.policy!r}, admit_after={cache.admit_after}"
        return f"{self.capacity}, {self.dim}, {options}, storage={self.storage!r}"

    def assign(self, keys: Any, rows: Any, *, scores: Any = None) -> Any:
        """Set the keys' rows, and admit the keys at once. With a group, every rank calls it.

        Parameters
        ----------
        keys : tensor of integers
            Of any shape. Where a key repeats, its last row counts.
        rows : tensor of floats
            Of the keys' shape and one more axis of `dim`, on any device.
        scores : tensor of integers, optional
            One for each key, under the policy "score".

        Returns
        -------
        tensor of bool
            Whether each key has its row. One has none only if every row is in use by this batch, or
            since the last step.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> table = cuhash.torch.Embedding(100, 2)
        >>> table.assign(torch.tensor([70]), torch.tensor([[1.0, 2.0]])).tolist()
        [True]
        >>> table(torch.tensor([70])).tolist()
        [[1.0, 2.0]]
        """
        with on_every_rank(self._shards, "assign"):
            keys, scores = self._checked(keys, scores, is_add=True)
            if not (isinstance(rows, torch.Tensor) and rows.is_floating_point()):
                raise TypeError(f"rows must be a tensor of floats, not {described(rows)}")
            if rows.shape != (*keys.shape, self.dim):
                raise ValueError(
                    f"rows has shape {tuple(rows.shape)}, and needs {(*keys.shape, self.dim)}"
                )
            rows = rows.detach().to(keys.device, self.weight.dtype).resolve_neg().contiguous()
        if self._shards is None:
            return self._admit(keys, scores, rows)[0] >= 0
        route = self._shards.route(self.container, keys)
        arrived = [route.outward(tensor) for tensor in (scores, rows)]
        stored = route.homeward(lambda: self._admit(route.keys, *arrived)[0] >= 0)
        return stored[route.places]

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        notes_of(self.weight).release()

    def _checked(self, keys: Any, scores: Any, is_add: bool) -> tuple[Any, Any]:
        """On its device."""
        device = self._anchor.device
        keys = integers(keys, "keys", device)
        if scores is not None:
            scores = integers(scores, "scores", device)
            if scores.shape != keys.shape:
                raise ValueError("scores must have the shape of the keys")
        if (scores is None and is_add) if self._needs_scores else scores is not None:
            raise ValueError('the policy "score" needs scores in training, and no other takes any')
        return keys, scores

    def _look_up(self, keys: Any, scores: Any, bags: Bags | None) -> Any:
        """Takes what _checked() gave."""
        if _tracing.is_on():
            return self._trace(keys, scores, bags)
        return self._look_up_here(keys, scores, bags)

    def _look_up_here(self, keys: Any, scores: Any, bags: Bags | None) -> Any:
        weight, cache = self.weight, self.container
        # A lookup in eval() stamps nothing, so only holding every row would hold its own.
        ids, used_at = self._admit(keys, scores) if self.training else (cache.get(keys), 0)
        notes = notes_of(weight) if self.training else self._notes()
        if not torch.is_grad_enabled():
            return notes.kernels.look_up(weight, ids, bags)[0]
        source = Source(cache, used_at, cache._store.adds)
        return Lookup.apply(weight, bags and bags.scales, (keys, ids, bags, notes, source))

    @break_at
    def _on_shards(self, check: Callable[[], tuple[Any, Any, Bags | None]]) -> Any:
        """check() gives the arguments of _look_up(), and its errors reach every rank."""
        assert self._shards is not None
        is_trained = torch.is_grad_enabled() and self.weight.requires_grad
        mode = (
            f"{'training' if self.training else 'eval()'} with{'out' * (not is_trained)} gradients"
        )
        with on_every_rank(self._shards, f"a forward in {mode}"):
            keys, scores, bags = check()
        route = self._shards.route(self.container, keys)
        arrived = route.outward(scores if self.training else None)
        rows = route.fetch(lambda: self._look_up_here(route.keys, arrived, None))
        of_rows = Notes()
        of_rows.kernels = self._notes().kernels
        return Lookup.apply(rows, bags and bags.scales, (None, route.places, bags, of_rows, None))

    def _trace(self, keys: Any, scores: Any, bags: Bags | None) -> Any:
        operators, weight = torch.ops.cuhash, self.weight
        of_keys, scales, length = bags if bags is not None else (None, None, 0)
        token, name = _handles.tensors_of(self.container._handle)
        if self.training:
            ids, used_at = operators.embedding_admit(token, name, keys, scores, of_keys)
        else:
            ids, used_at = self.container.get(keys), None
        is_trained = (
            weight.requires_grad and torch.is_grad_enabled() and not _handles.is_exporting()
        )
        anchor, *of_gradient = (self._anchor, name, keys, used_at) if is_trained else [None] * 4
        rows = operators.embedding_rows(
            weight.detach(), scales, anchor, ids, of_keys, length, self._bundle, *of_gradient
        )
        if self.training and not weight.requires_grad:
            operators.embedding_fence(token, rows)
        return rows

    def _admit(self, keys: Any, scores: Any, rows: Any = None) -> tuple[Any, int]:
        """Each key's id, and the add that stamped them. A new key's row is started, and then set if
        there are `rows`."""
        notes, view = self._notes(), view_in_order(keys, "keys")
        # A checkpointed forward runs again in the backward pass, and its keys have been counted.
        if rows is None and torch._C._current_graph_task_id() != -1:
            return self.container.get(view), notes.hold.last_since
        given = NO_VALUES if scores is None else (scores.data_ptr(), 1, 0)
        ids, since = self.container._timeline.run(self._queue_admit, None, view, given, rows, notes)
        return ids, since

    def _queue_admit(
        self, buffers: Buffers, keys: View, scores: Values, given: Any, notes: Notes
    ) -> tuple[Any, int]:
        buffers.refuse_capture()
        weight, store, stream = self.weight, self.container._store, buffers.stream
        rows, count, table = notes.kernels.rows, keys.rows, weight.data_ptr()
        batch, (ids, ids_at) = Batch(keys.address, count), buffers.new(keys, keys.shape, INT64)
        fresh, states = buffers.scratch(count), notes.states(weight) or _NO_STATES
        protect = notes.hold.protection(weight, store.adds, holds=given is None)
        if given is None:
            notes.origins = None
        else:
            last_rows = store.last_rows(buffers, batch)

        # No key may be left with another's row.
        with HeldSignals():
            results = Additions(ids_at, fresh)
            store.queue_add(buffers, batch, protect, results, scores, admits_all=given is not None)
            for one in states:
                rows.start(stream, table, self._scatter, one, keys.address, ids_at, fresh, count)
            if given is not None:
                rows.put(stream, given.data_ptr(), ids_at, count, last_rows, table)
        wait_if_on_host(stream, weight)
        return ids, store.adds - 1

    def _device(self) -> Any:
        return torch.device(self.container.device)

    def _notes(self) -> Notes:
        """It first makes sure that the kernels can use the weight, which may have been replaced."""
        weight = self.weight
        notes = notes_of(weight)
        if (
            notes.address != weight.data_ptr()
            or weight.shape != self._shape
            or weight.dtype is not notes.kernels.dtype
        ):
            self._settle(self.weight)
        return notes

    def _settle(self, weight: Any) -> None:
        """Puts the weight where the kernels reach it, and renews what depends on its place."""
        cache, device = self.container, self._device()
        self._shape = (cache.capacity, self.dim)
        if weight.shape != self._shape or not weight.is_floating_point():
            raise ValueError(
                f"weight must be floats of shape {self._shape}, not {described(weight)}"
            )
        notes, on_host = notes_of(weight), self.storage == "host"
        if notes.cache and notes.cache() not in (None, cache):
            raise ValueError("two embeddings cannot share a weight: use one module in both places")
        if not is_reached(weight, device) or weight.is_cpu != (on_host or device.type == "cpu"):
            weight.data = empty_table(self._shape, weight.dtype, device, on_host).copy_(weight.data)
        choose_gradient_dtype(weight)
        self._scatter = Scatter(bits_of(self.init_std), hash_seed(self.seed))
        self._needs_scores = cache.policy == "score"
        self._bundle = cache._loader.bundle and str(cache._loader.bundle)
        # See _lookup.py.
        with _handles.untraced():
            self._anchor = torch.zeros((), dtype=torch.float32, device=device, requires_grad=True)
            # Else autograd would keep the first that comes, which a CUDA graph may own and reuse.
            self._anchor.grad = torch.zeros_like(self._anchor)
        notes.device, notes.shards, notes.cache = device, self._shards, weakref.ref(cache)
        notes.kernels = kernels_for(device, weight.dtype, self.dim, self._bundle)
        notes.address = weight.data_ptr()
        MODULES[cache] = weakref.ref(self)
        watch_other_optimizers()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and isinstance(value, torch.nn.Parameter):
            self._settle(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.storage == "device" and self.weight.device != self._device():
            self.container._move_to(str(self.weight.device))
        self._settle(self.weight)

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """Rows on the host follow only a cast."""
        notes_of(self.weight).address = 0
        super()._apply(fn, recurse)
        on_host = self.storage == "host"

        def convert(tensor: Any) -> Any:
            if tensor is self.token:
                return tensor
            return (
                tensor.to(fn(torch.empty(0, dtype=tensor.dtype)).dtype) if on_host else fn(tensor)
            )

        torch.nn.Module._apply(self, convert, recurse)
        self._settle(self.weight)
        return self

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        weight = self.weight if keep_vars else self.weight.detach()
        entries = _checkpoints.saved(weight, self.container, self._shards)
        destination.update({prefix + name: tensor for name, tensor in entries.items()})

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: Any, strict: bool, *reports: Any
    ) -> None:
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, metadata, strict, *reports)
        missing, unexpected, errors = reports
        names = [prefix + name for name in _checkpoints.ENTRIES]
        unexpected += [name for name in state_dict if name.startswith(prefix) and name not in names]
        if absent := [name for name in names if name not in state_dict]:
            missing += absent
            return
        try:
            entries = [state_dict[name] for name in names]
            _checkpoints.load(self.weight, self.container, self.capacity, self._notes(), *entries)
        except (FormatError, ValueError) as error:
            errors.append(f"{prefix}weight does not load into {self!r}: {error}")


break_at(KeyedRows.assign)


def integers(tensor: Any, role: str, device: Any) -> Any:
    """As packed int64 on the device. A uint64 keeps its bits."""
    is_tensor = isinstance(tensor, torch.Tensor)
    if is_tensor and (tensor.layout is not torch.strided or tensor.is_nested):
        raise TypeError(f"{role} must be a dense tensor, not a sparse or nested one")
    if is_tensor and tensor.dtype is torch.int64 and tensor.device == device:
        return tensor.contiguous()
    if (
        not is_tensor
        or tensor.is_floating_point()
        or tensor.is_complex()
        or tensor.dtype is torch.bool
    ):
        raise TypeError(f"{role} must be a tensor of integers, not {described(tensor)}")
    return tensor.to(device, torch.int64).contiguous()


def described(tensor: Any) -> str:
    if isinstance(tensor, torch.Tensor):
        return f"{tensor.dtype} of shape {tuple(tensor.shape)}"
    return f"a {type(tensor).__name__}"
