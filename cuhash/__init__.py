"""A concurrent hash map, a HyperLogLog and atomics for GPU buffers."""

from cuhash import arch, atomics
from cuhash._arrays import Array
from cuhash._bundle import Bundle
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
from cuhash._planning import build, get_include, plan
from cuhash._version import __version__

__all__ = [
    "HashMap",
    "FindResult",
    "HyperLogLog",
    "Array",
    "Bundle",
    "arch",
    "atomics",
    "build",
    "get_include",
    "plan",
    "Error",
    "CapacityError",
    "CompileError",
    "FormatError",
    "MatrixError",
    "OutOfMemoryError",
    "UnsupportedError",
    "__version__",
]
