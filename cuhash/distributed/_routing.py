"""One rank's batch in the order of its keys' owners: the launches of kernels/routing.cu."""

import contextlib
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from cuhash._arrays import Call, Keys, Result, View
from cuhash._arrays._libraries import library_of
from cuhash._compile._modules import CELLS, routing_module
from cuhash._dtypes import DType
from cuhash._keys import KeyType
from cuhash._loading import Loader
from cuhash._runtime import HOST
from cuhash._table import Scan, fill, take_rows


class Routed:
    """`counts` has the rows for each owner. Its tensors are on the call's device and stream."""

    def __init__(self, call: Call, loader: Loader, key: KeyType, keys: Keys, owners: int) -> None:
        self._call, self._loader, self.length = call, loader, keys.length
        self._torch: Any = library_of(torch.empty(0))
        self.keys = self.empty(keys.length, key.dtype, key.axes)
        self._places, starts = call.scratch(8 * keys.length), call.scratch(8 * owners)
        kernel = loader(routing_module(key)).kernel("route")
        scan = Scan(call, loader, owners * kernel.warps(keys.length))
        batch = (call.read(keys.view, key.dtype), keys.length, owners, scan.cells)
        kernel.launch(call.stream, keys.length, (*batch, 0, 0, 0))
        scan.run()
        kernel.launch(
            call.stream, keys.length, (*batch, self._places, self.keys.data_ptr(), starts)
        )
        bounds = [*call.download(starts, owners, np.int64).tolist(), keys.length]
        self.counts = [end - start for start, end in pairwise(bounds)]

    def on_its_stream(self) -> Any:
        """A context in which torch's own work follows the call's."""
        device = self._call.device
        if device.ordinal == HOST:
            return contextlib.nullcontext()
        return torch.cuda.stream(self._torch.wrap(self._call.stream, device))

    def empty(self, rows: int, dtype: DType, axes: tuple[int, ...] = ()) -> torch.Tensor:
        call = self._call
        on_host = call.device.ordinal == HOST
        tensor: torch.Tensor = self._torch.empty(
            (rows, *axes), dtype, on_host, call.device, call.stream
        )
        return tensor

    def ordered(self, values: View | int, dtype: DType) -> torch.Tensor:
        """One for each of `keys`."""
        tensor = self.empty(self.length, dtype)
        array, step, scalar = self._call.read_values(values, dtype)
        if array:
            arguments = (self._places, self.length, array, step, dtype.width, tensor.data_ptr())
            self._loader(CELLS).kernel("put_cells").launch(
                self._call.stream, self.length, arguments
            )
        else:
            fill(self._call, self._loader, tensor.data_ptr(), dtype.width, self.length, scalar)
        return tensor

    def restore(self, answers: torch.Tensor, result: Result) -> None:
        """The reverse of ordered()."""
        cells = (answers.data_ptr(), answers.element_size(), 1)
        take_rows(self._call, self._loader, *cells, self._places, self.length, result.address)
