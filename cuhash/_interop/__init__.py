"""Other libraries' arrays, columns, streams and allocators, in and out."""

from cuhash._interop._array import Array
from cuhash._interop._buffers import Buffers, on_device
from cuhash._interop._frames import replayable
from cuhash._interop._keys import Keys, read_keys
from cuhash._interop._libraries import library_of, library_of_type
from cuhash._interop._masks import as_mask, masked, without_skipped
from cuhash._interop._operands import (
    as_input,
    as_keys,
    as_like,
    as_output,
    as_outputs,
    as_values,
    as_writable,
    keys_in,
    loader_for,
)
from cuhash._interop._order import StreamOrder
from cuhash._interop._reading import as_array, as_objects, is_array, refuse_unordered
from cuhash._interop._view import Effect, Shape, View

__all__ = [
    "Array",
    "Buffers",
    "Effect",
    "Keys",
    "Shape",
    "StreamOrder",
    "View",
    "as_array",
    "as_input",
    "as_keys",
    "as_like",
    "as_mask",
    "as_objects",
    "as_output",
    "as_outputs",
    "as_values",
    "as_writable",
    "loader_for",
    "is_array",
    "keys_in",
    "library_of",
    "library_of_type",
    "on_device",
    "read_keys",
    "replayable",
    "refuse_unordered",
    "masked",
    "without_skipped",
]
