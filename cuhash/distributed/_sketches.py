"""The union of every rank's sketch or filter."""

from typing import Any

import torch

from cuhash._api._bloom_filter import BloomFilter
from cuhash._api._hyperloglog import HyperLogLog
from cuhash.distributed._peers import Peers


def all_reduce(sketch: HyperLogLog | BloomFilter, group: Any = None, *, stream: Any = None) -> None:
    """Merge the sketches or filters of all ranks into each. Every rank must call it.

    Parameters
    ----------
    sketch : HyperLogLog or BloomFilter
    group : torch.distributed.ProcessGroup, optional
        The default is all ranks.
    stream : stream, optional
        Of torch, CuPy or cuda.core. The default is the arrays' current one.

    Raises
    ------
    Error
        If the ranks' sketches differ in their settings.

    Examples
    --------
    >>> sketch = cuhash.HyperLogLog()
    >>> sketch.add([7, 3])
    >>> cuhash.distributed.all_reduce(sketch)
    >>> sketch.count()
    2
    """
    peers = Peers(group)
    with peers.agreement("all_reduce") as told:
        if isinstance(sketch, BloomFilter):
            told.step = f"all_reduce of a filter {sketch._described()}"
            own = torch.from_dlpack(sketch._snapshot(stream)).to(peers.wire)
            received = torch.empty_like(own)
        elif isinstance(sketch, HyperLogLog):
            settings = ", ".join(f"{name} {value}" for name, value in sketch._hashing().items())
            told.step = f"all_reduce with {settings}, precision {sketch.precision}"
            own = torch.from_numpy(sketch.registers(stream=stream)).to(peers.wire)
        else:
            raise TypeError(
                f"sketch must be a HyperLogLog or a BloomFilter, not a {type(sketch).__name__}"
            )
    if isinstance(sketch, BloomFilter):
        peers.keep_any_bits(own, received)
        with peers.agreement("merge"):
            sketch._unite(own.to(sketch.device), stream)
        return
    peers.keep_highest(own)
    with peers.agreement("merge"):
        sketch._raise_to(own.cpu().numpy(), stream)
