"""One rank's batch as tensors, in the order of its keys' owners."""

import contextlib
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from cuhash._core._dtypes import INT64, DType
from cuhash._interop import Buffers, View, library_of
from cuhash._keys import KeyType
from cuhash._ops import _cells, _routing
from cuhash._runtime import HOST


class Routed:
    """`counts` has the rows for each owner, and `sent` their sum. The rows that a mask skips come
    after those. Its tensors are on the call's device and stream."""

    def __init__(self, buffers: Buffers, key: KeyType, keys: View, owners: int) -> None:
        self._buffers, self.length = buffers, keys.rows
        self._torch: Any = library_of(torch.empty(0))
        self.keys = self.empty(keys.rows, key.dtype, key.axes)
        self._places, starts = buffers.scratch(8 * keys.rows), buffers.scratch(8 * (owners + 1))
        batch = buffers.read_batch(keys, key.dtype)
        plan = _routing.plan(buffers.loader, key, batch, owners)
        workspace = buffers.scratch(plan.workspace_bytes)
        _routing.run(
            plan, buffers.stream, workspace, batch, self._places, self.keys.data_ptr(), starts
        )
        bounds = [
            *buffers.download(starts, owners + bool(batch.where), np.int64).tolist(),
            keys.rows,
        ]
        self.counts = [end - start for start, end in pairwise(bounds[: owners + 1])]
        self.sent = sum(self.counts)

    def on_its_stream(self) -> Any:
        """A context in which torch's own work follows the call's."""
        device = self._buffers.device
        if device.ordinal == HOST:
            return contextlib.nullcontext()
        return torch.cuda.stream(self._torch.wrap(self._buffers.stream, device))

    def empty(self, rows: int, dtype: DType, axes: tuple[int, ...] = ()) -> torch.Tensor:
        device, stream = self._buffers.device, self._buffers.stream
        tensor: torch.Tensor = self._torch.empty(
            (rows, *axes), dtype, device.ordinal == HOST, device, stream
        )
        return tensor

    def ordered(self, values: View | int, dtype: DType) -> torch.Tensor:
        """One for each of `keys`."""
        buffers, tensor = self._buffers, self.empty(self.length, dtype)
        given = buffers.read_values(values, dtype)
        _cells.put(
            buffers.loader,
            buffers.stream,
            self._places,
            self.length,
            given,
            dtype.width,
            tensor.data_ptr(),
        )
        return tensor

    def places(self) -> torch.Tensor:
        """Where each row of the batch is in that order."""
        tensor = self.empty(self.length, INT64)
        self._buffers.stream.copy(tensor.data_ptr(), self._places, tensor.nbytes)
        return tensor

    def restore(self, answers: torch.Tensor, result: int) -> None:
        """The reverse of ordered(), to that address."""
        _cells.take(
            self._buffers.loader,
            self._buffers.stream,
            source=answers.data_ptr(),
            width=answers.element_size(),
            columns=1,
            chosen=self._places,
            count=self.length,
            target=result,
        )
