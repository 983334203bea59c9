"""Gets a kernel's output into the caller's array, or into a new one from the caller's library."""

from typing import Any

import numpy as np

from cuhash._arrays._array import OWN, Array
from cuhash._arrays._call import Call
from cuhash._arrays._view import Library, Shape, View
from cuhash._dtypes import DType
from cuhash._runtime import HOST


class Result:
    """A kernel writes to `address`, and deliver() then returns the array."""

    __slots__ = ("address", "_call", "_array", "_view")

    def __init__(self, call: Call, array: Any, view: View, inputs: tuple[Any, ...] = ()) -> None:
        self._call, self._array, self._view = call, array, view
        call.written.append(view)
        in_place = view.is_packed_as(view.dtype, call.device.ordinal)
        for source in inputs:
            if in_place and type(source) is View:
                in_place = not _clobbers(view, source)
        if in_place or not view.size:
            self.address = view.address
        else:
            self.address = call.scratch(view.size * view.dtype.width)

    @classmethod
    def new(
        cls, call: Call, library: Library, on_host: bool, shape: Shape, dtype: DType
    ) -> "Result":
        if not library.has_current_stream:
            call.refuse_capture()
        array = library.empty(shape, dtype, on_host, call.device, call.stream)
        if type(array) is Array:
            call.held.append(array)
            return cls(call, array, OWN.view(array))
        # The library's allocator knows the stream, so the array need not be held.
        return cls(call, array, library.view(array))

    @classmethod
    def for_keys(
        cls, call: Call, keys: View, dtype: DType, out: Any, out_view: View | None, *others: Any
    ) -> "Result":
        """One result for each key. `others` are the call's other inputs."""
        if out_view is None:
            return cls.new(call, keys.library, keys.ordinal == HOST, keys.shape, dtype)
        return cls(call, out, out_view, (keys, *others))

    def deliver(self) -> Any:
        call, view = self._call, self._view
        if self.address == view.address:
            return self._array
        if view.ordinal == call.device.ordinal:
            call.convert(view, self.address, view.dtype, to_view=True)
        elif view.strides is None:
            call.stream.download(view.as_numpy(), self.address)
        else:
            packed = call.download(self.address, view.size, view.dtype.numpy)
            np.copyto(view.as_numpy(), packed.reshape(view.shape))
        return self._array


def _clobbers(out: View, source: View) -> bool:
    """Whether writing one row of `out` could change a row of `source` that is yet to be read."""
    if source.strides is not None:  # the kernel reads a copy
        return False
    if out.address == source.address and out.dtype.width == source.dtype.width:
        return out.size != source.size
    return (
        out.address < source.address + source.size * source.dtype.width
        and source.address < out.address + out.size * out.dtype.width
    )
