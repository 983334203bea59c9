"""A concurrent hash map, a HyperLogLog and atomics for GPU buffers."""

import importlib
from typing import TYPE_CHECKING, Any

from cuhash import arch
from cuhash._api import _old_pickles, _string_index  # noqa: F401
from cuhash._api._bloom_filter import BloomFilter
from cuhash._api._container import load
from cuhash._api._hashmap import FindResult, HashMap
from cuhash._api._hashset import HashSet
from cuhash._api._hyperloglog import HyperLogLog
from cuhash._api._keycache import KeyCache
from cuhash._api._keyindex import KeyIndex
from cuhash._api._multimap import MultiMap
from cuhash._api._strings import Strings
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

if TYPE_CHECKING:
    from cuhash import atomics
    from cuhash._api._approx_distinct import approx_distinct
    from cuhash._api._bundle import Bundle
    from cuhash._api._group_by import GroupBy, group_by
    from cuhash._api._group_reduce import group_reduce
    from cuhash._api._isin import isin
    from cuhash._api._join import join
    from cuhash._api._kernel import Kernel, compile_kernel
    from cuhash._api._planning import build, get_include, plan
    from cuhash._api._unique import unique_all, unique_counts, unique_inverse, unique_values
    from cuhash._api._xxh64 import xxh64

__all__ = [
    "HashMap",
    "FindResult",
    "HashSet",
    "KeyIndex",
    "KeyCache",
    "MultiMap",
    "HyperLogLog",
    "BloomFilter",
    "unique_values",
    "unique_counts",
    "unique_inverse",
    "unique_all",
    "isin",
    "group_reduce",
    "group_by",
    "GroupBy",
    "join",
    "xxh64",
    "approx_distinct",
    "load",
    "compile_kernel",
    "Kernel",
    "Array",
    "Strings",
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


# Each is imported when it is first named, which keeps it out of every other first call.
# The last three import torch or JAX.
_SUBMODULES = ("atomics", "distributed", "torch", "jax")
_MODULE_OF = {
    **dict.fromkeys(("unique_values", "unique_counts", "unique_inverse", "unique_all"), "unique"),
    **{name: name for name in ("isin", "group_reduce", "join", "approx_distinct", "xxh64")},
    **dict.fromkeys(("group_by", "GroupBy"), "group_by"),
    **dict.fromkeys(("compile_kernel", "Kernel"), "kernel"),
    **dict.fromkeys(("build", "get_include", "plan"), "planning"),
    "Bundle": "bundle",
}

_old_pickles.answer_to_old_names()


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"cuhash.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'cuhash' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"cuhash._api._{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
