"""Whole jobs in one call, each on a table that it sizes for itself."""

from cuhash._api._jobs._distinct import approx_distinct
from cuhash._api._jobs._matching import isin, join
from cuhash._api._jobs._reducing import group_reduce
from cuhash._api._jobs._unique import unique_all, unique_counts, unique_inverse, unique_values

__all__ = [
    "approx_distinct",
    "group_reduce",
    "isin",
    "join",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]
