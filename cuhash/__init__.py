"""A concurrent hash map, a HyperLogLog and atomics for GPU buffers."""

import importlib
from typing import Any

from cuhash import arch, atomics
from cuhash._api import _old_pickles
from cuhash._api._approx_distinct import approx_distinct
from cuhash._api._bundle import Bundle
from cuhash._api._container import load
from cuhash._api._group_reduce import group_reduce
from cuhash._api._hashmap import FindResult, HashMap
from cuhash._api._hashset import HashSet
from cuhash._api._hyperloglog import HyperLogLog
from cuhash._api._isin import isin
from cuhash._api._join import join
from cuhash._api._kernel import Kernel, compile_kernel
from cuhash._api._keyindex import KeyIndex
from cuhash._api._multimap import MultiMap
from cuhash._api._planning import build, get_include, plan
from cuhash._api._unique import unique_all, unique_counts, unique_inverse, unique_values
from cuhash._core._errors import (
    CapacityError,
    CompileError,
    Error,
    FormatError,
    MatrixError,
    OutOfMemoryError,
    UnsupportedError,
)
from cuhash._core._version import __version__
from cuhash._interop import Array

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


_old_pickles.answer_to_old_names()


def __getattr__(name: str) -> Any:
    # It imports torch.
    if name == "distributed":
        return importlib.import_module("cuhash.distributed")
    raise AttributeError(f"module 'cuhash' has no attribute {name!r}")
