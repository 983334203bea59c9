"""One collective call: rows go to their owners, and answers come back."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from cuhash._api._hashmap import HashMap
from cuhash._api._timeline import Timeline
from cuhash._core._dtypes import DType
from cuhash._interop import View, as_keys, as_outputs, as_values
from cuhash.distributed._peers import Leg, Peers
from cuhash.distributed._routing import Routed


class Request(NamedTuple):
    """apply(keys, operand, answers) runs on the owner, and writes the tensors `answers`.

    `operand` has a value of the map's for each key, or one for all. With `counts_only`, the result
    is how many of the caller's answers are set.
    """

    step: str
    apply: Callable[[Any, Any, Sequence[Any]], object]
    operand: Any = 0
    role: str = "values"
    answers: tuple[DType, ...] = ()
    outs: Sequence[Any] = ()
    counts_only: bool = False


def exchange(
    peers: Peers,
    shard: HashMap,
    timeline: Timeline,
    keys: Any,
    where: Any,
    stream: Any,
    ask: Callable[[], Request],
) -> list[Any]:
    """ask() is called where its errors reach every rank."""
    key, value = shard._key, shard._value
    with contextlib.ExitStack() as stack:
        with peers.agreement("a call on a ShardedMap") as told:
            request, keys = ask(), as_keys(keys, key, where)
            told.step = request.step
            operand = as_values(request.operand, value, keys, request.role)
            outs = as_outputs(request.outs, request.answers, keys.row_shape)
            buffers = stack.enter_context(timeline.turn(stream, keys, operand, *outs))
            buffers.refuse_capture()
            routed = Routed(buffers, key, keys, peers.size)
            stack.enter_context(routed.on_its_stream())
            scalar = (0, 0) if isinstance(operand, View) else (1, operand)
            told.words = [(count, *scalar) for count in routed.counts]
        incoming, outgoing = [words[0] for words in told.words], routed.counts
        arriving, sent = sum(incoming), routed.sent
        # Every rank has heard every other's, so they all decide alike.
        is_shared = scalar[0] and all(tuple(words[1:]) == scalar for words in told.words)

        with peers.agreement("making room"):
            ends = [(routed.keys[:sent], routed.empty(arriving, key.dtype, key.axes))]
            if not is_shared:
                ends.append((routed.ordered(operand, value)[:sent], routed.empty(arriving, value)))
            outward = [Leg.between(*pair, peers.wire) for pair in ends]
            # A skipped row keeps what it starts with: its default, or else zero.
            unanswered = operand if request.role == "default" else 0
            answers = [
                routed.ordered(unanswered, dtype) if sent < keys.rows else routed.empty(sent, dtype)
                for dtype in request.answers
            ]
            homeward = [
                Leg.between(routed.empty(arriving, dtype), answer[:sent], peers.wire)
                for dtype, answer in zip(request.answers, answers, strict=True)
            ]
            results = [
                buffers.result(out, keys, dtype)
                for out, dtype in zip(outs, request.answers, strict=False)
            ]
        for leg in outward:
            leg.run(peers, incoming, outgoing)

        with peers.agreement("applying the rows"):
            given = _from_bits(scalar[1], value) if is_shared else outward[1].target
            request.apply(outward[0].target, given, [leg.source for leg in homeward])
        if not homeward:
            return []
        for leg in homeward:
            leg.run(peers, outgoing, incoming)

        with peers.agreement("giving the answers"):
            if request.counts_only:
                return [int(torch.count_nonzero(leg.target)) for leg in homeward]
            for answer, (_, address) in zip(answers, results, strict=True):
                routed.restore(answer, address)
            buffers.deliver()
            return [result for result, _ in results]


def _from_bits(bits: int, dtype: DType) -> Any:
    return np.array([bits], np.int64).view(dtype.numpy)[0]
