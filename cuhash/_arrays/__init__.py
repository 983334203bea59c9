"""Other libraries' arrays in and out, and the stream order of the calls that use them."""

from cuhash._arrays._array import Array
from cuhash._arrays._call import Call, Values
from cuhash._arrays._libraries import LIBRARY_OF_TYPE, library_of
from cuhash._arrays._operands import (
    Keys,
    as_array,
    as_input,
    as_keys,
    as_like,
    as_output,
    as_values,
    as_writable,
    device_of,
    is_array,
    keys_in,
)
from cuhash._arrays._results import Result
from cuhash._arrays._timeline import Timeline
from cuhash._arrays._view import Shape, View

__all__ = [
    "Array",
    "Call",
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
    "as_output",
    "as_values",
    "as_like",
    "LIBRARY_OF_TYPE",
    "library_of",
]
