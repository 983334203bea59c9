"""Checks a call's array arguments, before anything is locked or changed."""

import functools
import itertools
from collections.abc import MappingView, Sequence, Set
from types import ModuleType
from typing import Any

import numpy as np

from cuhash._core._dtypes import BOOL, DType
from cuhash._interop import _frames, _python_values
from cuhash._interop._libraries import (
    LIBRARY_OF_TYPE,
    NUMPY,
    example_from,
    library_of,
    refuse_mask,
)
from cuhash._interop._refusals import reading
from cuhash._interop._view import Shape, View
from cuhash._keys import KeyType
from cuhash._runtime import HOST, Device, Loader, ordinal_of, shared_loader

_BUFFERS = (bytes, bytearray, memoryview)


def as_keys(array: Any, key: KeyType) -> View:
    library = LIBRARY_OF_TYPE.get(type(array))
    view = library.view(array, "keys") if library else as_array(array, key.dtype, "keys")
    if view.dtype is not key.dtype:
        _refuse_lossy_cast(view, key.dtype, "keys")
    return keys_in(view, key) if key.axes else view


def keys_in(view: View, key: KeyType) -> View:
    """The same view, counting its rows as such keys."""
    if not key.axes or view.shape == (0,):
        return view
    if view.shape[-1:] != key.axes:
        raise ValueError(
            f"keys have {key.columns} columns, so they need a shape such as (n, {key.columns}), "
            f"not {tuple(view.shape)}"
        )
    view.row_shape, view.rows = view.shape[:-1], view.size // key.columns
    return view


def as_mask(where: Any, rows: View) -> View | None:
    if where is None:
        return None
    view = as_array(where, None, "where")
    if view.dtype is not BOOL and (view.size or is_array(where)):
        raise TypeError(
            f"where must be booleans, not {view.dtype}: pass a comparison, such as x != 0"
        )
    refuse_unordered(rows, view, "where")
    if view.shape != rows.row_shape:
        raise ValueError(
            f"where has shape {tuple(view.shape)}, and needs {tuple(rows.row_shape)}: pass one "
            "boolean for each row"
        )
    return view


def as_array(array: Any, dtype: DType | None, role: str) -> View:
    """An array keeps its own dtype. Python numbers take this one, or else one of 64 bits.

    A View comes back as it is, so that an argument need be read only once, as a stream must.
    """
    library = LIBRARY_OF_TYPE.get(type(array)) or library_of(array)
    if library:
        return library.view(array, role)
    if type(array) is View:
        return array
    if _converts_itself(array):
        numbers, units = _converted(array, role)
        view = NUMPY.view(numbers, role)
        view.units = units
        return view
    view = NUMPY.view(_python_values.numbers_to_numpy(as_objects(array, role), dtype, role))
    view.is_unordered = isinstance(array, Set) and not isinstance(array, MappingView)
    return view


def as_objects(values: Any, role: str) -> _python_values.Objects:
    """For what is no array."""
    return _python_values.as_objects(values, role, functools.partial(_nested_array, role))


def is_array(array: Any) -> bool:
    """False for Python numbers and collections of them."""
    if type(array) in LIBRARY_OF_TYPE or type(array) is View:
        return True
    return library_of(array) is not None or _converts_itself(array)


def _converts_itself(values: Any) -> bool:
    if type(values) in (list, tuple) or isinstance(values, np.generic):
        return False
    is_foreign = hasattr(values, "__array__") or isinstance(values, _BUFFERS)
    return is_foreign or _frames.has_arrow_interface(values)


def _converted(source: Any, role: str) -> tuple[np.ndarray[Any, Any], _frames.Units]:
    if _frames.is_frame_or_column(source):
        return _frames.to_numpy(source, role)
    with reading(source, role):
        # Not asarray(), which would drop a mask.
        numbers = np.asanyarray(memoryview(source) if isinstance(source, _BUFFERS) else source)
        _frames.refuse_lost_digits(source, numbers, role)
    return numbers, ()


def _nested_array(role: str, item: Any) -> np.ndarray[Any, Any] | None:
    """An array in a list, on the host. It is refused wherever it would be by itself."""
    if isinstance(item, np.ndarray) and item.dtype.kind not in "mM":
        refuse_mask(item, role)
        return item
    if not is_array(item):
        return None
    view = as_array(item, None, role)
    if view.ordinal == HOST:
        return view.as_numpy()
    if view.library.has_current_stream:
        raise TypeError(f"{role} is a sequence of GPU arrays: stack them into one")
    return _converted(item, role)[0]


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


def refuse_unordered(rows: View, paired: View, role: str) -> None:
    """For two arguments whose rows go together by position."""
    if paired.is_unordered or (rows.is_unordered and paired.shape):
        raise TypeError(f"a set has no order by which to pair {role} with rows: pass lists")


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
    if library := LIBRARY_OF_TYPE.get(type(values)):
        view = library.view(values, role)
    elif isinstance(values, _python_values.NUMBERS):
        return _python_values.scalar_bits(values, dtype, role)
    else:
        view = as_array(values, dtype, role)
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
    if out is None:
        return None
    view = as_writable(out, "out")
    if view.dtype is not dtype:
        raise TypeError(f"out must be {dtype}, not {view.dtype}")
    if view.shape != shape:
        raise ValueError(f"out must have the shape {tuple(shape)}, not {tuple(view.shape)}")
    view.given = out
    return view


def as_outputs(outs: Sequence[Any], dtypes: Sequence[DType], shape: Shape) -> list[View | None]:
    views = [as_output(out, dtype, shape) for out, dtype in zip(outs, dtypes, strict=False)]
    for one, other in itertools.combinations(filter(None, views), 2):
        if one.overlaps(other):
            raise ValueError("the arrays of out overlap: pass a separate one for each result")
    return views


def as_writable(array: Any, role: str) -> View:
    library = LIBRARY_OF_TYPE.get(type(array)) or library_of(array)
    view = library.view(array, role) if library else None
    if view is not None and view.strides is not None and view.size and _may_overlap_itself(view):
        raise ValueError(f"the elements of {role} overlap: pass an array with a place for each")
    if view is None or not view.writable:
        kind = "read-only" if library else "no array"
        raise TypeError(
            f"{role} must be a writable array, and this {type(array).__name__} is {kind}"
        )
    view.library.check_write(array)
    return view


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
