"""What the optimizers share: state that lies beside the weight, and a step in one kernel."""

import math
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from cuhash._core import _arguments
from cuhash._ops.embedding._rows import States, bits_of, update_by
from cuhash.torch import _checkpoints
from cuhash.torch._rows import real_type
from cuhash.torch._untraced import break_at
from cuhash.torch._weights import Notes, is_reached, notes_of

_NO_STATES = States()


class RowOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    _rule: ClassVar[str]
    # The names of its state's tables, as torch has them.
    _tables: ClassVar[tuple[str, ...]] = ()
    # torch's arguments that mean nothing for a sparse gradient, and so must be 0 or False.
    _unsupported: ClassVar[tuple[str, ...]] = ()

    def _numbers(self, group: dict[str, Any], step: int) -> tuple[float, ...]:
        """The rate, and then as many of Update's epsilon and shares as it uses."""
        raise NotImplementedError

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups.pop()
        self._check(group)
        for weight in group["params"]:
            if weight.ndim != 2 or not notes_of(weight).address:
                raise ValueError(
                    f"{type(self).__name__} takes the weights of cuhash's embeddings, and one of "
                    f"shape {tuple(weight.shape)} is none. Give it to an optimizer of torch's."
                )
        self.param_groups.append(group)
        self._enlist()

    def _check(self, group: dict[str, Any]) -> None:
        for name in ("lr", "lr_decay", "initial_accumulator_value", "eps"):
            _arguments.real(name, group.get(name, 0), 0, math.inf)
        for beta in group.get("betas", ()):
            _arguments.real("each of betas", beta, 0, 1)
        if len(group.get("betas", (0, 0))) != 2:
            raise ValueError(f"betas must be a pair, not {group['betas']}")
        self._refuse_unsupported(group)

    def _refuse_unsupported(self, group: dict[str, Any]) -> None:
        for name in filter(group.get, self._unsupported):
            hint = ". Give a cyclic scheduler cycle_momentum=False." * (name == "momentum")
            raise ValueError(f"{name} is not supported, as only the rows in use are updated{hint}")

    def _enlist(self) -> None:
        for weight in self._weights():
            known = notes_of(weight).optimizers
            known[:] = [*(one for one in known if one() not in (None, self)), weakref.ref(self)]

    def _weights(self) -> list[Any]:
        return [weight for group in self.param_groups for weight in group["params"]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._enlist()

    def _initial(self, weight: Any) -> float:
        return 0.0

    def _states(self, weight: Any, notes: Notes) -> States:
        """It first moves any table that a move or a cast of the weight has left behind."""
        state, addresses, dtype = self.state[weight], [0, 0], real_type(weight.dtype)
        for number, name in enumerate(self._tables):
            table = state[name]
            if table.shape != weight.shape:
                raise ValueError(f"the optimizer's {name} does not have the shape of its weight")
            if table.dtype is not dtype or not is_reached(table, notes.device):
                table = state[name] = notes.new_table(weight, dtype).copy_(table)
            addresses[number] = table.data_ptr()
        return States(addresses[0], addresses[1], bits_of(self._initial(weight)))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the rows that have a gradient, and let the rows in use be evicted again.

        Parameters
        ----------
        closure : callable, optional
            Computes the loss and its gradients.

        Returns
        -------
        loss or None
            What the closure returned.

        Raises
        ------
        RuntimeError
            If a gradient is dense. Nothing has then changed.
        ValueError
            If a scheduler has set a momentum.

        Examples
        --------
        >>> table = cuhash.torch.Embedding(100, 1, init_std=0)
        >>> table(torch.tensor([70, 70])).sum().backward()
        >>> cuhash.torch.optim.SGD(table.parameters(), lr=0.5).step()
        >>> table(torch.tensor([70])).tolist()
        [[-1.0]]
        """
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        steps = [
            (weight, weight.grad, group)
            for group in self.param_groups
            for weight in group["params"]
        ]
        for weight, gradient, group in steps:
            self._refuse_unsupported(group)
            if gradient is not None and not (gradient.is_sparse and gradient.sparse_dim() == 1):
                raise RuntimeError(
                    "An embedding's gradient is dense, as after a use of its weight by itself."
                )
            if gradient is not None and notes_of(weight).address != weight.data_ptr():
                raise RuntimeError("An embedding's weight was replaced after its last forward.")
        for weight, gradient, group in steps:
            notes = notes_of(weight)
            if gradient is not None:
                self._update(weight, gradient, notes, group)
            notes.release()
        return loss

    def _update(self, weight: Any, gradient: Any, notes: Notes, group: dict[str, Any]) -> None:
        kernels, ids, sums = notes.kernels, gradient._indices(), gradient._values()
        are_distinct = notes.are_distinct(ids) or gradient.is_coalesced()
        if weight.is_cpu:
            ids, sums = (part.to(notes.device, non_blocking=True) for part in (ids, sums))
        if sums.dtype is not weight.dtype:
            sums = sums.to(weight.dtype)
        ids, sums = ids.contiguous(), sums.contiguous()
        if not are_distinct:
            ids, sums = kernels.sum_by_id(sums, kernels.group(ids, len(weight)), None)
        step, states = 0, _NO_STATES
        if self._tables:
            state = self.state.get(weight) or self._new_state(weight, notes)
            step = state["step"] = state["step"] + 1
            states = self._states(weight, notes)
        rate, epsilon, *shares = (*self._numbers(group, step), 0, 0, 0)[:4]
        how = update_by(self._rule, rate, -1 if group["maximize"] else 1, epsilon, *shares)
        kernels.update(weight, states, ids, sums, how)
        torch._C._increment_version((weight,))

    def _new_state(self, weight: Any, notes: Notes) -> dict[str, Any]:
        dtype, initial = real_type(weight.dtype), self._initial(weight)
        tables = {name: notes.new_table(weight, dtype).fill_(initial) for name in self._tables}
        state: dict[str, Any] = {"step": 0, **tables}
        self.state[weight] = state
        return state

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, and let the rows in use be evicted again.

        Parameters
        ----------
        set_to_none : bool, default True
            False leaves a gradient of no rows.

        Examples
        --------
        >>> table = cuhash.torch.Embedding(100, 1)
        >>> table(torch.tensor([70])).sum().backward()
        >>> cuhash.torch.optim.SGD(table.parameters()).zero_grad()
        >>> table.weight.grad is None
        True
        """
        for weight in self._weights():
            if set_to_none:
                weight.grad = None
            elif weight.grad is not None:
                weight.grad = weight.grad.detach().zero_()
            notes_of(weight).release()

    def state_dict(self) -> dict[str, Any]:
        saved: dict[str, Any] = super().state_dict()
        for number, weight in enumerate(self._weights()):
            shards = notes_of(weight).shards
            if shards and saved["state"].get(number):
                state = saved["state"][number]
                tables = {name: shards.joined(state[name])[0] for name in self._tables}
                saved["state"][number] = state | tables | {"shards": shards.peers.size}
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # torch would give each table the weight's dtype, and unpin it.
        numbers = [number for group in state_dict["param_groups"] for number in group["params"]]
        for group in state_dict["param_groups"]:
            if missing := self.defaults.keys() - group.keys():
                raise ValueError(
                    f"it is another optimizer's: it has no {', '.join(sorted(missing))}"
                )
            self._check(group)
        states = {
            weight: self._loaded(weight, state_dict["state"][number])
            for weight, number in zip(self._weights(), numbers, strict=False)
            if self._tables and state_dict["state"].get(number)
        }
        super().load_state_dict(state_dict | {"state": {}})
        self.state.update(states)

    def _loaded(self, weight: Any, saved: dict[str, Any]) -> dict[str, Any]:
        notes, state = notes_of(weight), {"step": int(saved["step"])}
        shards = notes.shards
        own, rows, ranks = range(len(weight)), len(weight), 1
        if shards:
            own, rows, ranks = shards.own, shards.ranges[-1].stop, shards.peers.size
        origins = slice(own.start, own.stop) if saved.get("shards", 1) == ranks else notes.origins
        if origins is None:
            raise ValueError(
                "it is from another number of ranks: load the model's state dict first"
            )
        for name in self._tables:
            try:
                _checkpoints.check_table(saved.get(name), (rows, weight.shape[1]))
            except ValueError as error:
                raise ValueError(f"The checkpoint's {name} does not fit: {error}") from None
            state[name] = notes.new_table(weight, real_type(weight.dtype))
            _checkpoints.copy_rows(state[name], saved[name], origins)
        return state


break_at(RowOptimizer.step)
break_at(RowOptimizer.zero_grad)
