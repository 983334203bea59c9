"""A concurrent hash map, a HyperLogLog and atomics for GPU buffers."""

import importlib
from typing import Any

from cuhash import arch, atomics
from cuhash._arrays import Array
from cuhash._bundle import Bundle
from cuhash._container import load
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
from cuhash._hashset import HashSet
from cuhash._hyperloglog import HyperLogLog
from cuhash._jobs import (
    approx_distinct,
    group_reduce,
    isin,
    join,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from cuhash._keyindex import KeyIndex
from cuhash._multimap import MultiMap
from cuhash._planning import build, get_include, plan
from cuhash._user_kernels import Kernel, compile_kernel
from cuhash._version import __version__

__all__ = [
    "HashMap",
    "FindResult",
    "HashSet",
    "KeyIndex",
    "MultiMap",
    "HyperLogLog",
    "unique_values",
    "unique_counts",
    "unique_inverse",
    "unique_all",
    "isin",
    "group_reduce",
    "join",
    "approx_distinct",
    "load",
    "compile_kernel",
    "Kernel",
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


def __getattr__(name: str) -> Any:
    # It imports torch.
    if name == "distributed":
        return importlib.import_module("cuhash.distributed")
    raise AttributeError(f"module 'cuhash' has no attribute {name!r}")
