"""Optimizers for cuhash's embeddings. Each updates only the rows that have a gradient, and starts a
row's state afresh when the row goes to a new key."""

import math
from typing import Any

from cuhash.torch._optimizer import RowOptimizer

__all__ = ["SGD", "Adagrad", "Adam"]


class SGD(RowOptimizer):
    """As ``torch.optim.SGD`` with no momentum.

    Parameters
    ----------
    params : iterable
        The weights of embeddings, or groups of them.
    lr, maximize
        As in torch.
    momentum, dampening, weight_decay, nesterov, differentiable
        These must be 0 or False.
    foreach, fused
        These are ignored.

    Raises
    ------
    ValueError
        If an argument is out of range, or a parameter is no embedding's.

    Examples
    --------
    >>> optimizer = cuhash.torch.optim.SGD(cuhash.torch.Embedding(100, 8).parameters(), lr=0.1)
    """

    _rule = "sgd"
    _unsupported = ("momentum", "dampening", "weight_decay", "nesterov", "differentiable")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        refused = (momentum, dampening, weight_decay, nesterov, differentiable)
        options = dict(zip(self._unsupported, refused, strict=True))
        super().__init__(params, {"lr": lr, "maximize": maximize, **options})

    def _numbers(self, group: dict[str, Any], step: int) -> tuple[float, ...]:
        return (float(group["lr"]),)


class Adagrad(RowOptimizer):
    """As ``torch.optim.Adagrad``.

    Parameters
    ----------
    params : iterable
        The weights of embeddings, or groups of them.
    lr, lr_decay, initial_accumulator_value, eps, maximize
        As in torch.
    weight_decay, differentiable
        These must be 0 or False.
    foreach, fused
        These are ignored.

    Raises
    ------
    ValueError
        If an argument is out of range, or a parameter is no embedding's.

    Examples
    --------
    >>> optimizer = cuhash.torch.optim.Adagrad(cuhash.torch.Embedding(100, 8).parameters())
    """

    _rule, _tables = "adagrad", ("sum",)
    _unsupported = ("weight_decay", "differentiable")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "maximize": maximize}
        options["initial_accumulator_value"] = initial_accumulator_value
        refused = {"weight_decay": weight_decay, "differentiable": differentiable}
        super().__init__(params, options | refused)

    def _initial(self, weight: Any) -> float:
        group = next(g for g in self.param_groups if any(one is weight for one in g["params"]))
        return float(group["initial_accumulator_value"])

    def _numbers(self, group: dict[str, Any], step: int) -> tuple[float, ...]:
        return float(group["lr"]) / (1 + (step - 1) * group["lr_decay"]), group["eps"]


class Adam(RowOptimizer):
    """As ``torch.optim.SparseAdam``, which counts the steps of the whole table and not of each row.

    Parameters
    ----------
    params : iterable
        The weights of embeddings, or groups of them.
    lr, betas, eps, maximize
        As in torch.

    Raises
    ------
    ValueError
        If an argument is out of range, or a parameter is no embedding's.

    Examples
    --------
    >>> optimizer = cuhash.torch.optim.Adam(cuhash.torch.Embedding(100, 8).parameters())
    """

    _rule, _tables = "adam", ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    def _numbers(self, group: dict[str, Any], step: int) -> tuple[float, ...]:
        first, second = map(float, group["betas"])
        rate = float(group["lr"]) * math.sqrt(1 - second**step) / (1 - first**step)
        return rate, group["eps"], 1 - first, 1 - second
