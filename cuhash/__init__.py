"""A concurrent hash map and a HyperLogLog for GPU buffers."""

from cuhash._arrays import Array
from cuhash._errors import (
    CapacityError,
    CompileError,
    Error,
    FormatError,
    MatrixError,
    OutOfMemoryError,
    UnsupportedError,
)
from cuhash._hashmap import FindResult, HashMap
from cuhash._hyperloglog import HyperLogLog
from cuhash._version import __version__

__all__ = [
    "HashMap",
    "FindResult",
    "HyperLogLog",
    "Array",
    "Error",
    "CapacityError",
    "CompileError",
    "FormatError",
    "MatrixError",
    "OutOfMemoryError",
    "UnsupportedError",
    "__version__",
]
