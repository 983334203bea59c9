"""The calls that a compiler can trace, and the shapes and dtypes of their results. cuhash.torch and
cuhash.jax need those before there are any keys."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cuhash._api import (
    _aggregate_arguments,
    _group_by,
    _group_reduce,
    _join,
    _keycache,
    _listing,
    _multimap,
    _unique,
)
from cuhash._api._approx_distinct import approx_distinct
from cuhash._api._bloom_filter import BloomFilter
from cuhash._api._hashmap import FindResult, HashMap
from cuhash._api._hashset import HashSet
from cuhash._api._hyperloglog import HyperLogLog
from cuhash._api._isin import isin
from cuhash._api._keycache import KeyCache
from cuhash._api._keyindex import KeyIndex
from cuhash._api._multimap import MultiMap
from cuhash._api._scatter import FETCHES, scatter
from cuhash._api._xxh64 import xxh64
from cuhash._core._dtypes import BOOL, INT64, OF_ARRAY, REDUCTIONS, DType
from cuhash._interop import Shape
from cuhash._interop._keys import checked_axis
from cuhash._keys import KeyType


class Result(NamedTuple):
    """It has an entry for each of `extent`: "rows", "length", "updates", "groups" or "one". `dtype`
    may be that of the call's "key" or "value"."""

    extent: str
    dtype: DType | str


_KEYS, _VALUES, _NUMBERS = (Result("length", dtype) for dtype in ("key", "value", INT64))
_ROW_VALUES, _ROW_NUMBERS, _MASK = (Result("rows", dtype) for dtype in ("value", INT64, BOOL))
COUNT = Result("one", INT64)


class Call(NamedTuple):
    """`function` takes any container first, and the `parameters` by name. The first of those is the
    array that has the rows, and whose device and library the results have."""

    function: Callable[..., Any]
    parameters: tuple[str, ...]
    results: tuple[Result, ...] = ()
    # The tuples that hold the results without and with `size`. A result may also be by itself.
    tuples: tuple[Any, Any] = (None, None)
    has_container: bool = True
    # In a CUDA graph, mostly because it waits.
    is_never_captured: bool = False


def _method(name: str) -> Callable[..., Any]:
    return lambda container, **arguments: getattr(container, name)(**arguments)


def _call(function: Callable[..., Any], parameters: str, *results: Result, **fields: Any) -> Call:
    return Call(function, tuple(parameters.split()), results, **fields)


def _function(function: Callable[..., Any], own: str, *results: Result, **fields: Any) -> Call:
    return _call(function, f"{own} atomics device bundle", *results, has_container=False, **fields)


_DISTINCT = "axis order where size fill_value"
_UPDATES = "target indices values where check"

CALLS: dict[str, Call] = {
    "unique_values": _function(
        _unique.unique_values, f"x {_DISTINCT}", _KEYS, tuples=(None, _listing.SizedValuesResult)
    ),
    "unique_counts": _function(
        _unique.unique_counts,
        f"x {_DISTINCT}",
        *(_KEYS, _NUMBERS),
        tuples=(_unique.UniqueCountsResult, _unique.SizedCountsResult),
    ),
    "unique_inverse": _function(
        _unique.unique_inverse,
        f"x {_DISTINCT}",
        *(_KEYS, _ROW_NUMBERS),
        tuples=(_unique.UniqueInverseResult, _unique.SizedInverseResult),
    ),
    "unique_all": _function(
        _unique.unique_all,
        f"x {_DISTINCT}",
        *(_KEYS, _NUMBERS, _ROW_NUMBERS, _NUMBERS),
        tuples=(_unique.UniqueAllResult, _unique.SizedAllResult),
    ),
    "group_reduce": _function(
        _group_reduce.group_reduce,
        f"keys values op dtype {_DISTINCT}",
        *(_KEYS, _VALUES),
        tuples=(_group_reduce.GroupReduceResult, _group_reduce.SizedGroupReduceResult),
    ),
    "group_by": _function(
        _group_by.group_as_arrays,
        "keys order dropna where axis",
        _KEYS,
        _ROW_NUMBERS,
        _NUMBERS,
        is_never_captured=True,
    ),
    "aggregate": _function(
        _group_by.reduce_one, "values ids first_rows op skipna", Result("groups", "value")
    ),
    "xxh64": _function(xxh64, "keys seed axis where", _ROW_NUMBERS),
    "isin": _function(isin, "x test invert axis where", _MASK),
    "join": _function(
        _join.join,
        "left right how axis size",
        *(_NUMBERS, _NUMBERS),
        tuples=(_join.JoinResult, _join.SizedJoinResult),
    ),
    "approx_distinct": _function(
        approx_distinct, "x precision axis where", COUNT, is_never_captured=True
    ),
    "approx_distinct_by": _function(
        approx_distinct, "x precision by axis where", _NUMBERS, is_never_captured=True
    ),
    **{f"atomics_{op}": _function(functools.partial(scatter, op), _UPDATES) for op in REDUCTIONS},
    **{
        f"atomics_{op}": _function(
            functools.partial(scatter, op),
            _UPDATES + " desired" * (op == "compare_exchange"),
            Result("updates", "value"),
        )
        for op in FETCHES
    },
    "contains": _call(_method("contains"), "keys where", _MASK),
    "erase": _call(_method("erase"), "keys where"),
    "clear": _call(_method("clear"), ""),
    "check": _call(_method("check"), "", is_never_captured=True),
    "keys": _call(
        _method("keys"), "like size fill_value", _KEYS, tuples=(None, _listing.SizedKeysResult)
    ),
    "map_insert": _call(HashMap.insert, "keys values keep where"),
    "map_insert_new": _call(HashMap.insert, "keys values keep return_new where", _MASK),
    "map_assign": _call(HashMap.assign, "keys values keep where"),
    "map_accumulate": _call(HashMap.accumulate, "keys values op where"),
    "map_get": _call(HashMap.get, "keys default where", _ROW_VALUES),
    "map_find": _call(HashMap.find, "keys where", _ROW_VALUES, _MASK, tuples=(FindResult, None)),
    "map_getitem": _call(HashMap.__getitem__, "keys", _ROW_VALUES, is_never_captured=True),
    "map_delitem": _call(HashMap.__delitem__, "keys", is_never_captured=True),
    "map_items": _call(
        HashMap.items,
        "like size fill_value",
        *(_KEYS, _VALUES),
        tuples=(None, _listing.SizedItemsResult),
    ),
    "map_values": _call(
        HashMap.values, "like size", _VALUES, tuples=(None, _listing.SizedValuesResult)
    ),
    "set_insert": _call(HashSet.insert, "keys keep where"),
    "set_insert_new": _call(HashSet.insert, "keys keep return_new where", _MASK),
    "index_add": _call(KeyIndex.add, "keys where", _ROW_VALUES),
    "index_get": _call(KeyIndex.get, "keys where", _ROW_VALUES),
    "cache_add": _call(
        KeyCache.add,
        "keys scores protect where",
        *(_ROW_NUMBERS, _MASK),
        tuples=(_keycache.AddResult, None),
    ),
    "cache_add_evicted": _call(
        KeyCache.add,
        "keys scores protect return_evicted where",
        *(_ROW_NUMBERS, _MASK, _MASK, Result("rows", "key")),
        tuples=(_keycache.AddEvictedResult, None),
    ),
    "cache_get": _call(KeyCache.get, "keys where", _ROW_NUMBERS),
    "cache_expire": _call(KeyCache.expire, "before"),
    "cache_items": _call(
        KeyCache.items,
        "like since size fill_value",
        *(_KEYS, _NUMBERS, _NUMBERS),
        tuples=(_keycache.CacheItems, _keycache.SizedCacheItems),
    ),
    "multimap_insert": _call(MultiMap.insert, "keys values where"),
    "multimap_count_each": _call(MultiMap.count_each, "keys where", _ROW_NUMBERS),
    "multimap_find_all": _call(
        MultiMap.find_all,
        "keys where size",
        *(_NUMBERS, _VALUES),
        tuples=(_multimap.FindAllResult, _multimap.SizedFindAllResult),
    ),
    "multimap_items": _call(MultiMap.items, "like", _KEYS, _VALUES, is_never_captured=True),
    "filter_add": _call(BloomFilter.add, "keys where"),
    "filter_add_new": _call(BloomFilter.add, "keys return_new where", _MASK),
    "sketch_add": _call(HyperLogLog.add, "keys where"),
    "sketch_merge": _call(_method("merge"), "other", is_never_captured=True),
}


def described(
    call: Call, arguments: Mapping[str, Any], length: Any, types: tuple[KeyType, DType] | None
) -> list[tuple[Shape, DType]]:
    """Each result's shape and dtype, and with a `size` those of the true length. Arrays need only a
    shape and a dtype, and `types` are a container's. It asks nothing about a size, which may be a
    symbol, and leaves the checking of arguments to the call."""
    if not call.results:
        return []
    first = arguments[call.parameters[0]]
    shape = tuple(first.shape)
    # The axes of a key that come before that of the rows.
    before: Shape = ()
    if types:
        key, axes, value = types[0].dtype, types[0].axes, types[1]
        # An empty list stands for no rows of any number of columns.
        rows = shape[:-1] if axes and (len(shape) != 1 or shape[0] != 0) else shape
    else:
        key = value = OF_ARRAY[first.dtype]
        rows, axes = shape, ()
        if arguments.get("axis") is not None:
            axis = checked_axis(arguments["axis"], shape, call.parameters[0])
            before, rows, axes = shape[:axis], (shape[axis],), shape[axis + 1 :]
        if "skipna" in arguments:
            value = _aggregate_arguments.dtype_of(arguments["op"], value)
        if "dtype" in arguments:
            values = arguments["values"]
            given = OF_ARRAY[values.dtype] if hasattr(values, "dtype") else values
            value = _group_reduce.result_dtype(arguments["op"], arguments["dtype"], given)
    extents = {"rows": rows, "length": (length,), "one": ()}
    if "ids" in arguments:
        extents["groups"] = (
            arguments["first_rows"].shape[0],
            *shape[len(arguments["ids"].shape) :],
        )
    if "indices" in arguments:
        extents["updates"] = (*arguments["indices"].shape, *shape[1:])
    return [
        (before + extents[extent] + axes, key)
        if dtype == "key"
        else (extents[extent], dtype if isinstance(dtype, DType) else value)
        for extent, dtype in call.results + (COUNT,) * (arguments.get("size") is not None)
    ]


def as_returned(call: Call, results: Any, is_sized: bool) -> Any:
    """From a sequence of them."""
    holder = call.tuples[1 if is_sized else 0]
    if holder is not None:
        return holder(*results)
    if len(results) > 1:
        return tuple(results)
    return results[0] if len(results) else None
