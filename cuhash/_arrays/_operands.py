"""Checks a call's array arguments, before anything is locked or changed."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from cuhash._arrays import _python_values
from cuhash._arrays._libraries import LIBRARY_OF_TYPE, NUMPY, example_from, library_of
from cuhash._arrays._view import Shape, View
from cuhash._dtypes import DType
from cuhash._keys import KeyType
from cuhash._runtime import HOST, Device, device_at, get_device

_BUFFERS = (bytes, bytearray, memoryview)


class Keys(NamedTuple):
    """`shape` and `length` count keys, so they leave out the axis of a key's columns."""

    view: View
    shape: Shape
    length: int


def as_keys(array: Any, key: KeyType) -> Keys:
    return keys_in(as_input(array, key.dtype, "keys"), key)


def keys_in(view: View, key: KeyType) -> Keys:
    if not key.axes or view.shape == (0,):
        return Keys(view, view.shape, view.size)
    if view.shape[-1:] != key.axes:
        raise ValueError(
            f"keys have {key.columns} columns, so they need a shape such as (n, {key.columns}), "
            f"not {tuple(view.shape)}"
        )
    return Keys(view, view.shape[:-1], view.size // key.columns)


def as_array(array: Any, dtype: DType | None, role: str) -> View:
    """An array keeps its own dtype. Python numbers take this one, or else one of 64 bits."""
    library = LIBRARY_OF_TYPE.get(type(array)) or library_of(array)
    return library.view(array) if library else NUMPY.view(_to_numpy(array, dtype, role))


def is_array(array: Any) -> bool:
    """False for Python numbers and sequences of them."""
    return library_of(array) is not None or _converts_itself(array)


def _converts_itself(values: Any) -> bool:
    has_method = hasattr(values, "__array__") and not isinstance(values, np.generic)
    return has_method or isinstance(values, _BUFFERS)


def as_input(array: Any, dtype: DType, role: str) -> View:
    view = as_array(array, dtype, role)
    if view.dtype is not dtype and not dtype.holds_all_of(view.dtype):
        raise TypeError(
            f"{role} must be {dtype}, which cannot hold every {view.dtype}: cast the array "
            f"yourself, or use {view.dtype} throughout"
        )
    return view


def _to_numpy(values: Any, dtype: DType | None, role: str) -> np.ndarray[Any, Any]:
    if _converts_itself(values):
        array = np.asarray(memoryview(values) if isinstance(values, _BUFFERS) else values)
        if array.dtype.kind == "f" and _has_64_bit_integers(values):
            raise TypeError(
                f"{role} has 64-bit integers beside floats or missing values, and would lose "
                "digits as float64: drop or fill what is missing, or cast it yourself"
            )
        return array
    return _python_values.to_numpy(values, dtype, role)


def _has_64_bit_integers(table: Any) -> bool:
    """By what a pandas column or frame declares."""
    dtypes = [table.dtype] if hasattr(table, "dtype") else getattr(table, "dtypes", ())
    return any(getattr(dtype, "kind", "") in ("i", "u") and dtype.itemsize == 8 for dtype in dtypes)


def as_values(values: Any, dtype: DType, shape: Shape, role: str, each: str = "key") -> View | int:
    """One value for each key, or one for them all. A number comes back as its bits."""
    if type(values) is int and values in dtype.plain_integers:
        return values
    if isinstance(values, _python_values.NUMBERS):
        return _python_values.scalar_bits(values, dtype, role)
    view = as_input(values, dtype, role)
    if view.shape not in (shape, ()):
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
    return view


def as_writable(array: Any, role: str) -> View:
    library = LIBRARY_OF_TYPE.get(type(array)) or library_of(array)
    view = library.view(array) if library else None
    if view is not None and view.strides is not None and view.size and _may_overlap_itself(view):
        raise ValueError(f"the elements of {role} overlap: pass an array with a place for each")
    if view is None or not view.writable:
        kind = "read-only, or not in this machine's byte order" if view else "no array"
        raise TypeError(
            f"{role} must be a writable array, and this {type(array).__name__} is {kind}"
        )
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
    return library.view(like) if library else None


def device_of(device: Any, *views: Any) -> Device:
    """The one named, else that of the first array on a GPU, else the default."""
    gpus = [view.ordinal for view in views if type(view) is View and view.ordinal != HOST]
    return device_at(gpus[0]) if gpus and device is None else get_device(device)
