"""The union of every rank's sketch."""

from typing import Any

import torch

from cuhash._api._hyperloglog import HyperLogLog
from cuhash.distributed._peers import Peers


def all_reduce(sketch: HyperLogLog, group: Any = None, *, stream: Any = None) -> None:
    """Merges the sketches of all ranks into each. Every rank must call it."""
    peers = Peers(group)
    with peers.agreement("all_reduce") as told:
        if not isinstance(sketch, HyperLogLog):
            raise TypeError(f"sketch must be a HyperLogLog, not a {type(sketch).__name__}")
        settings = ", ".join(f"{name} {value}" for name, value in sketch._hashing().items())
        told.step = f"all_reduce with {settings}, precision {sketch.precision}"
        registers = torch.from_numpy(sketch.registers(stream=stream)).to(peers.wire)
    peers.keep_highest(registers)
    with peers.agreement("merge"):
        sketch._raise_to(registers.cpu().numpy(), stream)
