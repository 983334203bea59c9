"""One rank's batch as tensors, in the order of its keys' owners."""

import contextlib
from typing import Any

import torch

from cuhash._api._cells import put_cells, take_rows
from cuhash._api._loading import Loader
from cuhash._api._owners import order_by_owner
from cuhash._core._dtypes import DType
from cuhash._interop import Call, Keys, Result, View, library_of
from cuhash._keys import KeyType
from cuhash._runtime import HOST


class Routed:
    """`counts` has the rows for each owner. Its tensors are on the call's device and stream."""

    def __init__(self, call: Call, loader: Loader, key: KeyType, keys: Keys, owners: int) -> None:
        self._call, self._loader, self.length = call, loader, keys.length
        self._torch: Any = library_of(torch.empty(0))
        self.keys = self.empty(keys.length, key.dtype, key.axes)
        self._places = call.scratch(8 * keys.length)
        self.counts = order_by_owner(
            call, loader, key, keys, owners, self._places, self.keys.data_ptr()
        )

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
        batch = (self._places, self.length, self._call.read_values(values, dtype))
        put_cells(self._call, self._loader, *batch, dtype.width, tensor.data_ptr())
        return tensor

    def restore(self, answers: torch.Tensor, result: Result) -> None:
        """The reverse of ordered()."""
        cells = (answers.data_ptr(), answers.element_size(), 1)
        take_rows(self._call, self._loader, *cells, self._places, self.length, result.address)
