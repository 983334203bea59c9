"""An embedding whose keys are divided among ranks as a ShardedMap's are. A checkpoint numbers its
rows rank after rank."""

import contextlib
import secrets
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from cuhash._api._keycache import KeyCache
from cuhash._interop import as_keys
from cuhash.distributed._peers import Leg, Peers
from cuhash.distributed._routing import Routed


class Shards:
    def __init__(self, group: Any) -> None:
        self.peers: Peers = Peers(group)
        # The rows of each rank.
        self.ranges: list[range] = []

    @property
    def own(self) -> range:
        return self.ranges[int(self.peers.rank)]

    def divide(self, capacity: int) -> range:
        """Returns this rank's rows."""
        if capacity < self.peers.size:
            raise ValueError(
                f"capacity must be at least the {self.peers.size} ranks, not {capacity}"
            )
        self.ranges = divided(capacity, self.peers.size)
        return self.own

    def name_it(self) -> None:
        """So that a call on one embedding never meets a call on another."""
        with self.peers.agreement("naming") as told:
            told.words = [(secrets.randbits(24),)] * self.peers.size
        self.peers.name_subject("embedding", told.words[0][0])

    def route(self, cache: KeyCache, keys: Any) -> "Route":
        with self.peers.agreement("routing") as told:
            ordered, places, outgoing = by_owner(cache, keys, self.peers.size)
            told.words = [(count,) for count in outgoing]
        return Route(self.peers, ordered, places, [words[0] for words in told.words], outgoing)

    def joined(self, own: Any) -> tuple[Any, list[int]]:
        """Every rank's rows, one after another and on the host, and how many each gave."""
        peers = self.peers
        with peers.agreement("state_dict()") as told:
            told.words = [(len(own),)] * peers.size
        lengths = [words[0] for words in told.words]
        with peers.agreement("making room"):
            whole = torch.empty((sum(lengths), *own.shape[1:]), dtype=own.dtype, device="cpu")
            parts = whole.split(lengths)
            parts[peers.rank].copy_(own.detach())
        for rank, part in enumerate(parts):
            peers.share(part, rank)
        return whole, lengths

    def __reduce__(self) -> Any:
        raise TypeError("a sharded embedding cannot be pickled or copied: use its state_dict()")


def divided(capacity: int, ranks: int) -> list[range]:
    return [
        range(capacity * rank // ranks, capacity * (rank + 1) // ranks) for rank in range(ranks)
    ]


def on_every_rank(shards: Shards | None, step: str) -> contextlib.AbstractContextManager[Any]:
    """What its body raises on one rank is raised on all."""
    if shards is None:
        return contextlib.nullcontext(SimpleNamespace(step=step))
    return shards.peers.agreement(step)


def by_owner(cache: KeyCache, keys: Any, ranks: int) -> tuple[Any, Any, list[int]]:
    """The keys in the order of their owners, each one's place there, and how many each owns."""
    view = as_keys(keys, cache._key)
    with cache._timeline.turn(None, view) as buffers:
        buffers.refuse_capture()
        routed = Routed(buffers, cache._key, view, ranks)
        return routed.keys, routed.places().view(keys.shape), routed.counts


class Route:
    """One batch's way to its owners and back. `keys` are those that have arrived at this rank, with
    a lower rank's before a higher one's."""

    def __init__(
        self, peers: Peers, ordered: Any, places: Any, incoming: list[int], outgoing: list[int]
    ) -> None:
        self._peers, self._counts, self.places = peers, (incoming, outgoing), places
        self.keys = self.in_order(lambda: ordered)

    def in_order(self, make: Callable[[], Any]) -> Any:
        """Sends to the owners what make() gives, which is in their order."""
        return self._send("sending rows", make, *self._counts)

    def outward(self, tensor: Any) -> Any:
        """Sends what the batch has for each key, if every rank has it."""
        if tensor is None:
            return None
        rows = tensor.reshape(-1, *tensor.shape[self.places.ndim :])
        return self.in_order(
            lambda: torch.empty_like(rows).index_copy_(0, self.places.flatten(), rows)
        )

    def homeward(self, make: Callable[[], Any]) -> Any:
        """Brings back what make() gives for each of `keys`, in the order of the owners."""
        return self._send("answering", make, *reversed(self._counts))

    def fetch(self, look_up: Callable[[], Any]) -> Any:
        """The same, with a gradient that goes the other way."""
        with self._peers.agreement("looking up"):
            rows = look_up()
        return _Homeward.apply(rows, self)

    def _send(
        self, step: str, make: Callable[[], Any], incoming: list[int], outgoing: list[int]
    ) -> Any:
        with self._peers.agreement(step):
            source = make()
            target = source.new_empty((sum(incoming), *source.shape[1:]))
            leg = Leg.between(source, target, self._peers.wire)
        leg.run(self._peers, incoming, outgoing)
        return target


class _Homeward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, rows: Any, route: Route) -> Any:
        ctx.route = route
        return route.homeward(rows.detach)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, None]:
        # One lookup has read each row once, so its sparse gradient has them all, in order.
        return ctx.route.in_order(gradient._values), None
