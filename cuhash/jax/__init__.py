"""The functions and lookups for JAX arrays, under `jit`, `scan` and `vmap`. docs/jax.md has the
rules."""

from cuhash.jax._functions import (
    group_reduce,
    isin,
    join,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from cuhash.jax._lookups import contains, find, get

__all__ = [
    "unique_values",
    "unique_counts",
    "unique_inverse",
    "unique_all",
    "group_reduce",
    "join",
    "isin",
    "get",
    "find",
    "contains",
]
