"""Lookups in a container, for JAX arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cuhash._api._bloom_filter import BloomFilter
from cuhash._api._hashmap import HashMap
from cuhash._api._hashset import HashSet
from cuhash._api._keycache import KeyCache
from cuhash._api._keyindex import KeyIndex
from cuhash._api._multimap import MultiMap
from cuhash._core._dtypes import OF_ARRAY, DType
from cuhash.jax._staging import as_jax, as_keys, as_mask, is_too_wide, stage


def get(container: Any, keys: Any, default: Any = None, *, where: Any = None) -> Any:
    """Look up each key's value, or its id.

    Parameters
    ----------
    container : HashMap, KeyIndex or KeyCache
        As it is when the program runs.
    keys : array_like
        Of any shape, in the key dtype or one that it holds.
    default : number or array_like, optional
        For a key that is absent or skipped. Without it that has 0, or as an id -1.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.

    Returns
    -------
    jax.Array

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> m = cuhash.HashMap("int32", "int32")
    >>> m.insert([7], 70)
    >>> cuhash.jax.get(m, [7, 3], -1).tolist()
    [70, -1]
    """
    arrays = _rows(container, (HashMap, KeyIndex, KeyCache), keys, where)
    if not isinstance(container, HashMap):
        ids = stage(
            "index_get" if isinstance(container, KeyIndex) else "cache_get", container, arrays
        )
        if default is None:
            return ids
        return jnp.where(ids < 0, _for_each_row(default, ids.shape, OF_ARRAY[ids.dtype]), ids)
    _refuse_wide_values(container)
    if default is None or isinstance(default, int | float | np.number):
        return stage("map_get", container, arrays, default=0 if default is None else default)
    shape = arrays["keys"].shape[: -1 if container._key.axes else None]
    return stage(
        "map_get", container, arrays | {"default": _for_each_row(default, shape, container._value)}
    )


def find(container: Any, keys: Any, *, where: Any = None) -> Any:
    """Look up each key's value, and whether it has one.

    Parameters
    ----------
    container : HashMap
        As it is when the program runs.
    keys : array_like
        Of any shape, in the key dtype or one that it holds.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.

    Returns
    -------
    values, found : jax.Array
        An absent or skipped key has 0 and False.

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> m = cuhash.HashMap("int32", "int32")
    >>> m.insert([7], 70)
    >>> [array.tolist() for array in cuhash.jax.find(m, [7, 3])]
    [[70, 0], [True, False]]
    """
    arrays = _rows(container, (HashMap,), keys, where)
    _refuse_wide_values(container)
    return stage("map_find", container, arrays)


def contains(container: Any, keys: Any, *, where: Any = None) -> Any:
    """Tell whether each key is present.

    Parameters
    ----------
    container : any but a HyperLogLog
        As it is when the program runs.
    keys : array_like
        Of any shape, in the key dtype or one that it holds.
    where : array_like of bool, optional
        One for each row. A row where it is false is skipped.

    Returns
    -------
    jax.Array of bool

    Raises
    ------
    TypeError, ValueError
        If an argument is wrong. A running program raises it as a `JaxRuntimeError`.

    Examples
    --------
    >>> m = cuhash.HashMap("int32", "int32")
    >>> m.insert([7], 70)
    >>> cuhash.jax.contains(m, [7, 3]).tolist()
    [True, False]
    """
    kinds = (HashMap, HashSet, KeyIndex, KeyCache, MultiMap, BloomFilter)
    return stage("contains", container, _rows(container, kinds, keys, where))


def _rows(container: Any, kinds: tuple[type, ...], keys: Any, where: Any) -> dict[str, Any]:
    if not isinstance(container, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"container must be a {names}, not a {type(container).__name__}")
    key = container._key  # type: ignore[attr-defined]
    keys = as_keys(keys, "keys", key.dtype)
    # Here, since under vmap a new axis could pass for that of the columns.
    if key.axes and keys.shape[-1:] != key.axes:
        raise ValueError(
            f"keys need a shape such as (n, {key.columns}), for that many columns, not {keys.shape}"
        )
    return {"keys": keys, "where": as_mask(where)}


def _for_each_row(default: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    """One number is repeated, since vmap would give it a shape of its own."""
    default = as_jax(default, "default", dtype)
    given = OF_ARRAY[default.dtype]
    # A Python number that has passed through jit is weakly typed.
    is_number = jax.typeof(default).weak_type and (dtype.is_float or not given.is_float)
    if not (is_number or dtype.holds_all_of(given)):
        raise TypeError(
            f"default must be {dtype}, which cannot hold every {given}: cast it yourself"
        )
    if default.shape not in ((), shape):
        raise ValueError(f"default has shape {default.shape}, and needs {shape} or none")
    return jnp.broadcast_to(default.astype(dtype.numpy), shape)


def _refuse_wide_values(container: HashMap) -> None:
    if is_too_wide(container._value):
        raise TypeError(
            f"the map's values are {container._value}, which JAX would cut to 32 bits: turn on "
            "jax_enable_x64, or give the map values of 32 bits"
        )
