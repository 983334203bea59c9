"""The launches of kernels/routing/routing.cu."""

from itertools import pairwise

import numpy as np

from cuhash._api._cells import Scan
from cuhash._api._loading import Loader
from cuhash._interop import Call, Keys
from cuhash._jit._modules import routing_module
from cuhash._keys import KeyType


def order_by_owner(
    call: Call, loader: Loader, key: KeyType, keys: Keys, owners: int, places: int, ordered: int
) -> list[int]:
    """Writes each row's place, and its key at that place. Returns each owner's number of rows."""
    starts = call.scratch(8 * owners)
    kernel = loader(routing_module(key)).kernel("route")
    scan = Scan(call, loader, owners * kernel.warps(keys.length))
    batch = (call.read(keys.view, key.dtype), keys.length, owners, scan.cells)
    kernel.launch(call.stream, keys.length, (*batch, 0, 0, 0))
    scan.run()
    kernel.launch(call.stream, keys.length, (*batch, places, ordered, starts))
    bounds = [*call.download(starts, owners, np.int64).tolist(), keys.length]
    return [end - start for start, end in pairwise(bounds)]
