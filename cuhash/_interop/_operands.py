"""Checks a call's array arguments, before anything is locked or changed."""

import itertools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._interop import _python_values
from cuhash._interop._libraries import (
    example_from,
    library_of,
    library_of_type,
)
from cuhash._interop._masks import as_mask, masked, without_skipped
from cuhash._interop._reading import as_array, refuse_unordered
from cuhash._interop._view import Shape, View
from cuhash._keys import KeyType
from cuhash._runtime import HOST, Device, Loader, ordinal_of, shared_loader


def as_keys(array: Any, key: KeyType, where: Any = None) -> View:
    if where is not None:
        mask = as_mask(where)
        return masked(as_keys(without_skipped(array, "keys", mask), key), mask)
    library = library_of_type(type(array))
    view = library.view(array, "keys") if library else as_array(array, key.dtype, "keys")
    if view.dtype is not key.dtype:
        _refuse_lossy_cast(view, key.dtype, "keys")
    return keys_in(view, key) if key.axes else view


def keys_in(view: View, key: KeyType) -> View:
    """The same view, counting its rows as such keys."""
    shape = (*view.shape,)  # torch's own kind of tuple is slow to slice
    if not key.axes or shape == (0,):
        return view
    if shape[-1:] != key.axes:
        raise ValueError(
            f"keys have {key.columns} columns, so they need a shape such as (n, {key.columns}), "
            f"not {shape}"
        )
    view.row_shape, view.rows = shape[:-1], view.size // key.columns
    return view


def as_input(array: Any, dtype: DType, role: str) -> View:
    view = as_array(array, dtype, role)
    if view.dtype is not dtype:
        _refuse_lossy_cast(view, dtype, role)
    return view


def _refuse_lossy_cast(view: View, dtype: DType, role: str) -> None:
    if not dtype.holds_all_of(view.dtype):
        raise TypeError(
            f"{role} must be {dtype}, which cannot hold every {view.dtype}: cast the array "
            f"yourself, or use {view.dtype} throughout"
        )


def as_values(
    values: Any,
    dtype: DType,
    keys: View | None,
    role: str,
    each: str = "key",
    shape: Shape | None = None,
) -> View | int:
    """One value for each key, or for each place in `shape`, or one for them all. A number comes
    back as its bits."""
    if type(values) is int and values in dtype.plain_integers:
        return values
    if library := library_of_type(type(values)):
        view = library.view(values, role)
    elif isinstance(values, _python_values.NUMBERS):
        return _python_values.scalar_bits(values, dtype, role)
    else:
        view = as_array(without_skipped(values, role, keys and keys.where), dtype, role)
    if view.dtype is not dtype:
        _refuse_lossy_cast(view, dtype, role)
    if shape is None:
        shape = keys.row_shape if keys else ()
    if keys and (view.is_unordered or keys.is_unordered):
        refuse_unordered(keys, view, role)
    if view.shape != shape and view.shape:
        raise ValueError(
            f"{role} has shape {tuple(view.shape)}, and needs {tuple(shape)}: pass one value for "
            f"each {each}, or a scalar"
        )
    return view


def as_output(out: Any, dtype: DType, shape: Shape) -> View | None:
    return None if out is None else as_writable(out, "out", dtype, shape)


def as_outputs(outs: Sequence[Any], dtypes: Sequence[DType], *shapes: Shape) -> list[View | None]:
    """One shape serves them all."""
    views = list(map(as_output, outs, dtypes, itertools.cycle(shapes)))
    for one, other in itertools.combinations(filter(None, views), 2):
        if one.overlaps(other):
            raise ValueError("the arrays of out overlap: pass a separate one for each result")
    return views


def as_writable(array: Any, role: str, dtype: DType | None = None, shape: Shape = ()) -> View:
    """With a `dtype`, it must have that and the `shape`."""
    library = library_of_type(type(array)) or library_of(array)
    if library is None:
        raise _unwritable(array, role, "no array")
    view = library.view(array, role)
    if view.packed_on is None and view.size and _may_overlap_itself(view):
        raise ValueError(f"the elements of {role} overlap: pass an array with a place for each")
    if not view.writable:
        raise _unwritable(array, role, "read-only")
    library.check_write(array)
    if dtype is not None:
        if view.dtype is not dtype:
            raise TypeError(f"{role} must be {dtype}, not {view.dtype}")
        if view.shape != shape:
            raise ValueError(f"{role} must have the shape {tuple(shape)}, not {tuple(view.shape)}")
        view.given = array
    return view


def _unwritable(array: Any, role: str, kind: str) -> TypeError:
    return TypeError(f"{role} must be a writable array, and this {type(array).__name__} is {kind}")


def _may_overlap_itself(view: View) -> bool:
    span = view.dtype.width
    for stride, extent in sorted((abs(stride), extent) for extent, stride in view.axes()):
        if stride < span:
            return True
        span += stride * (extent - 1)
    return False


def as_like(like: Any, device: Device) -> View | None:
    """An array whose library and stream the results should have. None asks for cuhash.Array."""
    if isinstance(like, ModuleType):
        like = example_from(like, device)
    elif isinstance(like, list | tuple):
        like = np.empty(0)
    library = library_of(like)
    if library is None and like is not None:
        raise TypeError(f"like must be an array or a library such as torch, not {like!r}")
    return library.view(like, "like") if library else None


def loader_for(
    operands: tuple[Any, ...], atomics: str = "auto", device: Any = None, bundle: Any = None
) -> Loader:
    """For a call on no container. Its device is the one named, else that of the first array on a
    GPU, else the default."""
    if device is None:
        for view in operands:
            if type(view) is View and view.ordinal != HOST:
                return shared_loader(view.ordinal, atomics, bundle)
    return shared_loader(ordinal_of(device), atomics, bundle)
