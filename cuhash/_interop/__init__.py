"""Other libraries' arrays in and out, and the stream order of the calls that use them."""

from cuhash._interop._array import Array
from cuhash._interop._call import Call, Values
from cuhash._interop._libraries import LIBRARY_OF_TYPE, library_of
from cuhash._interop._operands import (
    Keys,
    as_array,
    as_input,
    as_keys,
    as_like,
    as_objects,
    as_output,
    as_outputs,
    as_values,
    as_writable,
    device_of,
    is_array,
    keys_in,
    refuse_unordered,
)
from cuhash._interop._results import Result
from cuhash._interop._timeline import Timeline
from cuhash._interop._view import Effect, Shape, View

__all__ = [
    "Array",
    "Call",
    "Effect",
    "Keys",
    "Result",
    "Shape",
    "Timeline",
    "Values",
    "View",
    "as_array",
    "as_input",
    "as_keys",
    "device_of",
    "is_array",
    "keys_in",
    "as_writable",
    "as_objects",
    "as_output",
    "as_outputs",
    "refuse_unordered",
    "as_values",
    "as_like",
    "LIBRARY_OF_TYPE",
    "library_of",
]
