"""The union of every rank's sketch."""

from typing import Any

import torch

from cuhash._api._hyperloglog import HyperLogLog
from cuhash.distributed._peers import Peers


def all_reduce(sketch: HyperLogLog, group: Any = None, *, stream: Any = None) -> None:
    """Merge the sketches of all ranks into each. Every rank must call it.

    Parameters
    ----------
    sketch : HyperLogLog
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
        if not isinstance(sketch, HyperLogLog):
            raise TypeError(f"sketch must be a HyperLogLog, not a {type(sketch).__name__}")
        settings = ", ".join(f"{name} {value}" for name, value in sketch._hashing().items())
        told.step = f"all_reduce with {settings}, precision {sketch.precision}"
        registers = torch.from_numpy(sketch.registers(stream=stream)).to(peers.wire)
    peers.keep_highest(registers)
    with peers.agreement("merge"):
        sketch._raise_to(registers.cpu().numpy(), stream)
