"""Embeddings with no vocabulary."""

from typing import Any, Literal

import torch

from cuhash._api import _tracing
from cuhash._core import _arguments
from cuhash.torch._keyed_rows import KeyedRows, described, integers
from cuhash.torch._lookup import find_bags
from cuhash.torch._rows import Bags, real_type


class Embedding(KeyedRows):
    """A row of floats for any int64 key, of which the `capacity` most worth keeping are held.

    In training a forward admits its keys. In ``eval()`` it changes nothing. No row that has been
    used since the last ``step()`` or ``zero_grad()`` is evicted. ``weight.grad`` is sparse.

    Parameters
    ----------
    capacity, dim : int
        The rows, and the numbers in each.
    policy, admit_after : optional
        As for a KeyCache.
    init_std : float, default 1.0
        A new row is normal with this deviation.
    seed : int, default 0
        A new row depends on this and on its key alone.
    storage : {"device", "host"}
        "host" keeps the rows and the optimizer's state in pinned host memory.
    dtype : torch.dtype, default torch.float32
    group : torch.distributed.ProcessGroup, optional
        Shards the keys over its ranks. `capacity` is then the total, and making it, every call, a
        backward pass and ``state_dict()`` are collective.
    atomics, device, bundle : optional
        As for a HashMap, so the default device is the GPU.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type or is out of range.

    Examples
    --------
    >>> table = cuhash.torch.Embedding(1000, 8)
    >>> optimizer = cuhash.torch.optim.Adagrad(table.parameters(), lr=0.1)
    >>> table(torch.tensor([[2**60, -7]])).sum().backward()
    >>> optimizer.step()
    >>> len(table.cache)
    2
    """

    def forward(self, keys: Any, *, scores: Any = None) -> Any:
        """Give each key's row. A key with none gives zeros, and gets no gradient.

        Parameters
        ----------
        keys : tensor of integers
            Of any shape, on any device.
        scores : tensor of integers, optional
            One for each key, in training under the policy "score".

        Returns
        -------
        tensor
            Of shape ``keys.shape + (dim,)``, on the embedding's device.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> cuhash.torch.Embedding(1000, 2).eval()(torch.tensor([70])).tolist()
        [[0.0, 0.0]]
        """
        if self._shards is None:
            return self._look_up(*self._checked(keys, scores, self.training), None)
        return self._on_shards(lambda: (*self._checked(keys, scores, self.training), None))


class EmbeddingBag(KeyedRows):
    """An Embedding that gives the mean or the sum of each bag of keys.

    Parameters
    ----------
    capacity, dim : int
    mode : {"mean", "sum"}
        In a mean, a key with no row counts as zeros.
    include_last_offset : bool, default False
        Whether the offsets end with the number of keys.
    **options
        Those of an Embedding.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type or is out of range.

    Examples
    --------
    >>> bags = cuhash.torch.EmbeddingBag(1000, 8, mode="sum")
    >>> bags(torch.tensor([70, 30, 70]), torch.tensor([0, 1])).shape
    torch.Size([2, 8])
    """

    def __init__(
        self,
        capacity: int,
        dim: int,
        mode: Literal["mean", "sum"] = "mean",
        *,
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        chosen = _arguments.choice("mode", mode, ("mean", "sum"))
        is_closed = _arguments.flag("include_last_offset", include_last_offset)
        super().__init__(capacity, dim, **options)
        self.mode, self.include_last_offset = chosen, is_closed

    def forward(
        self, keys: Any, offsets: Any = None, per_sample_weights: Any = None, *, scores: Any = None
    ) -> Any:
        """Pool the rows of each bag. An empty bag gives zeros.

        Parameters
        ----------
        keys : tensor of integers
            With one axis, or with no `offsets` a matrix whose rows are the bags.
        offsets : tensor of integers
            Where each bag starts, from 0 on. Checking them waits for the GPU.
        per_sample_weights : tensor of floats, optional
            One for each key, in the mode "sum". They get a gradient too.
        scores : tensor of integers, optional
            As for an Embedding.

        Returns
        -------
        tensor
            With a row for each bag, on the embedding's device.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape, or the offsets descend or pass the
            keys. Nothing has then changed.

        Examples
        --------
        >>> bags = cuhash.torch.EmbeddingBag(1000, 1)
        >>> _ = bags.assign(torch.tensor([70, 30]), torch.tensor([[1.0], [2.0]]))
        >>> bags(torch.tensor([70, 30, 70]), torch.tensor([0, 2, 2])).tolist()
        [[1.5], [0.0], [1.0]]
        """
        if self._shards is None:
            return self._look_up(*self._in_bags(keys, offsets, per_sample_weights, scores))
        return self._on_shards(lambda: self._in_bags(keys, offsets, per_sample_weights, scores))

    def _in_bags(self, keys: Any, offsets: Any, weights: Any, scores: Any) -> tuple[Any, Any, Bags]:
        keys, scores = self._checked(keys, scores, self.training)
        is_mean, dtype, count = self.mode == "mean", self.weight.dtype, keys.numel()
        if keys.ndim != (2 if offsets is None else 1):
            raise ValueError("keys must have one axis and offsets, or two axes and none")
        if weights is not None:
            if is_mean:
                raise ValueError('per_sample_weights are for the mode "sum"')
            if not (isinstance(weights, torch.Tensor) and weights.is_floating_point()):
                raise TypeError(f"per_sample_weights must be floats, not {described(weights)}")
            if weights.shape != keys.shape:
                raise ValueError("per_sample_weights must have the shape of the keys")
            weights = weights.to(keys.device, real_type(dtype)).flatten().resolve_neg().contiguous()

        if offsets is None:
            length, width = keys.shape
            of_keys = torch.arange(length, device=keys.device)[:, None].expand_as(keys).flatten()
            of_keys = of_keys.contiguous()
            if is_mean:
                weights = keys.new_ones(count, dtype=real_type(dtype)) / width
        else:
            offsets, is_closed = integers(offsets, "offsets", keys.device), self.include_last_offset
            if offsets.ndim != 1:
                raise ValueError("offsets must have one axis")
            find = torch.ops.cuhash.embedding_bags if _tracing.is_on() else find_bags
            of_keys, shares = find(offsets, count, is_closed, is_mean, dtype, self._bundle)
            length, weights = offsets.shape[0] - int(is_closed), shares if is_mean else weights
        scores = None if scores is None else scores.flatten()
        return keys.flatten(), scores, Bags(of_keys, weights, length)
