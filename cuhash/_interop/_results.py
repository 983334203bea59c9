"""Gets a kernel's output into the caller's array, or into a new one from the caller's library."""

from typing import Any

from cuhash._core._dtypes import DType
from cuhash._interop._array import OWN, Array
from cuhash._interop._call import Call
from cuhash._interop._operands import Keys
from cuhash._interop._view import Effect, Shape, View
from cuhash._runtime import HOST


class Result:
    """A kernel writes to `address`, and deliver() then returns the array.

    With `in_one_pass`, a row of `inputs` is not read again once its own result is written.
    """

    def __init__(
        self, call: Call, array: Any, view: View, *inputs: Any, in_one_pass: bool = True
    ) -> None:
        self._call, self._array, self._view = call, array, view
        if view.ordinal == HOST:
            call.refuse_capture()
        if view.stream != call.stream.handle:
            call.publish(view)
        self.address = start = view.address
        in_place = view.packed_on == call.device.ordinal
        for source in inputs:
            if (
                type(source) is View
                and source.address - view.nbytes < start < source.address + source.nbytes
                # Each row may overwrite itself, but no row that is yet to be read.
                and not (in_one_pass and _same_rows(source, view))
            ):
                in_place = False
        if not in_place and view.size:
            self.address = call.scratch(view.nbytes)

    @classmethod
    def new(cls, call: Call, like: View | None, shape: Shape, dtype: DType) -> "Result":
        library, on_host = (like.library, like.ordinal == HOST) if like else (OWN, False)
        if not library.has_current_stream:
            call.refuse_capture()
        array = library.empty(tuple(shape), dtype, on_host, call.device, call.stream)
        if type(array) is Array:
            call.held.append(array)
            return cls(call, array, OWN.view(array))
        # The library's allocator knows the stream, so the array need not be held.
        return cls(call, array, library.view(array))

    @classmethod
    def for_keys(
        cls,
        call: Call,
        out: Any,
        view: View | None,
        dtype: DType,
        keys: Keys,
        values: View | int = 0,
        in_one_pass: bool = True,
    ) -> "Result":
        """One for each key: in `out`, whose view that is, or else in a new array."""
        if view is None:
            return cls.new(call, keys.view, keys.shape, dtype)
        return cls.into(call, out, view, keys.view, values, in_one_pass=in_one_pass)

    @classmethod
    def into(
        cls, call: Call, out: Any, view: View, *inputs: Any, in_one_pass: bool = True
    ) -> "Result":
        """In the caller's array `out`, whose view that is."""
        result = cls(call, out, view, *inputs, in_one_pass=in_one_pass)
        view.note_write(Effect.REPLACES)
        return result

    def deliver(self) -> Any:
        if self.address != self._view.address:
            self._call.write_back(self._view, self.address)
        return self._array


def _same_rows(one: View, other: View) -> bool:
    return (one.address, one.nbytes, one.size) == (other.address, other.nbytes, other.size)
