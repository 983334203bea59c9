"""The ranks of a group, which fail together or not at all.

Every step that can fail on one rank runs under agreement(), whose end is a collective. So no rank
enters a transfer that another has given up on.
"""

import builtins
import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from cuhash._core import _errors

_MESSAGE_BYTES = 2048
_WORDS = 3
_SHARED_PIECE_BYTES = 1 << 26


class Agreement:
    """What a rank tells the others. They must all give the same `step`, which names it."""

    def __init__(self, step: str, ranks: int) -> None:
        self.step = step
        # Up to _WORDS integers for each rank; afterwards, those from each.
        self.words: Sequence[Sequence[int]] = [()] * ranks


class Peers:
    def __init__(self, group: Any) -> None:
        if not dist.is_initialized():
            raise ValueError("call torch.distributed.init_process_group() first")
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is not in the group")
        backends = dict(pair.split(":") for pair in dist.get_backend_config(group).split(","))
        # From the group alone, so that all ranks choose alike. gloo sends from the host anyway.
        is_on_gpu = backends.get("cuda", "gloo") != "gloo" and torch.cuda.is_available()
        self.wire = (
            torch.device("cuda", torch.cuda.current_device()) if is_on_gpu else torch.device("cpu")
        )
        self._subject = ""
        # Made now, since the error to report may be that there is no memory.
        with torch.inference_mode(False):
            shape = (2, self.size * _MESSAGE_BYTES)
            self._buffers = torch.empty(shape, dtype=torch.uint8, device=self.wire)

    def name_subject(self, noun: str, number: int) -> None:
        """From now on a step agrees only with the same step on the same thing."""
        self._subject = f" on {noun} {number:06x}"

    @contextlib.contextmanager
    def agreement(self, step: str) -> Iterator[Agreement]:
        """Raises on every rank if its body raised on any."""
        told, failure = Agreement(step, self.size), None
        try:
            yield told
        except Exception as error:
            failure = error
        told.step += self._subject
        digest = int.from_bytes(hashlib.blake2b(told.step.encode(), digest_size=7).digest())
        status = digest if failure is None else -1
        sent = [[status, *words, *[0] * (_WORDS - len(words))] for words in told.words]
        received = self._swap(torch.tensor(sent, dtype=torch.int64, device="cpu")).tolist()
        if any(row[0] != digest for row in received):
            self._raise_together(told.step, failure)
        told.words = [row[1:] for row in received]

    def _raise_together(self, step: str, failure: Exception | None) -> None:
        report = f"{_known_name(failure)} {failure}" if failure else f" {step}"
        padded = report.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
        rows = self._swap(
            torch.tensor([list(padded)] * self.size, dtype=torch.uint8, device="cpu")
        ).tolist()
        reports = [bytes(row).decode(errors="replace").rstrip().partition(" ")[::2] for row in rows]
        if failure:
            raise failure
        for rank, (name, message) in enumerate(reports):
            if name:
                kind = getattr(_errors, name, None) or getattr(builtins, name)
                raise kind(f"On rank {rank}: {message}")
        steps = "; ".join(f"rank {rank}: {report[1]}" for rank, report in enumerate(reports))
        raise ValueError(f"Every rank must make the same call, and they made these. {steps}")

    def _swap(self, rows: torch.Tensor) -> torch.Tensor:
        sent, received = self._buffers[:, : rows.nbytes].view(rows.dtype).unflatten(1, rows.shape)
        sent.copy_(rows)
        dist.all_to_all_single(received, sent, group=self._group)
        return received

    def transfer(
        self, target: torch.Tensor, source: torch.Tensor, incoming: list[int], outgoing: list[int]
    ) -> None:
        """Both are on the wire's device, and the counts are of rows. It allocates nothing."""
        width = source.element_size() * source.shape[1:].numel()
        # As bytes, since no backend knows every dtype.
        dist.all_to_all_single(
            *(rows.view(-1).view(torch.uint8) for rows in (target, source)),
            *([count * width for count in counts] for counts in (incoming, outgoing)),
            group=self._group,
        )

    def share(self, rows: torch.Tensor, owner: int) -> None:
        """Every rank's packed `rows` become those of `owner`, a piece at a time."""
        source = dist.get_global_rank(self._group or dist.group.WORLD, owner)
        for piece in rows.view(-1).view(torch.uint8).split(_SHARED_PIECE_BYTES):
            sent = piece.to(self.wire)
            dist.broadcast(sent, source, self._group)
            piece.copy_(sent)

    def keep_any_bits(self, values: torch.Tensor, spare: torch.Tensor) -> None:
        """NCCL has no bitwise reduction. Each round doubles the ranks whose bits a rank has, and
        getting some of them twice does no harm. `spare` is like the values."""
        for doubling in range((self.size - 1).bit_length()):
            incoming, outgoing = [0] * self.size, [0] * self.size
            outgoing[(self.rank + (1 << doubling)) % self.size] = len(values)
            incoming[(self.rank - (1 << doubling)) % self.size] = len(values)
            self.transfer(spare, values, incoming, outgoing)
            values |= spare

    def keep_highest(self, values: torch.Tensor) -> None:
        dist.all_reduce(values, dist.ReduceOp.MAX, self._group)


class Leg(NamedTuple):
    """One transfer. Where the wire is not the rows' device, both ends have a copy on it."""

    source: torch.Tensor
    target: torch.Tensor
    sent: torch.Tensor
    received: torch.Tensor

    @classmethod
    def between(cls, source: torch.Tensor, target: torch.Tensor, wire: torch.device) -> "Leg":
        if source.device == wire:
            return cls(source, target, source, target)
        return cls(
            source, target, *(torch.empty_like(end, device=wire) for end in (source, target))
        )

    def run(self, peers: Peers, incoming: list[int], outgoing: list[int]) -> None:
        if self.sent is not self.source:
            self.sent.copy_(self.source)
        peers.transfer(self.received, self.sent, incoming, outgoing)
        if self.received is not self.target:
            self.target.copy_(self.received)


def _known_name(error: Exception) -> str:
    """Of its nearest class that another rank can make from a message alone."""
    for kind in type(error).__mro__:
        if kind.__module__ in (_errors.__name__, "builtins") and not issubclass(kind, UnicodeError):
            return kind.__name__
    return "Exception"
