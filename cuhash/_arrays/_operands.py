"""Checks a call's array arguments, before anything is locked or changed."""

from types import ModuleType
from typing import Any

import numpy as np

from cuhash._arrays import _python_values
from cuhash._arrays._libraries import LIBRARY_OF_TYPE, NUMPY, example_from, library_of
from cuhash._arrays._view import Shape, View
from cuhash._dtypes import DType
from cuhash._runtime import Device

_BUFFERS = (bytes, bytearray, memoryview)


def as_input(array: Any, dtype: DType, role: str) -> View:
    library = LIBRARY_OF_TYPE.get(type(array)) or library_of(array)
    view = library.view(array) if library else NUMPY.view(_to_numpy(array, dtype, role))
    if view.dtype is not dtype and not dtype.holds_all_of(view.dtype):
        raise TypeError(
            f"{role} must be {dtype}, which cannot hold every {view.dtype}: cast the array "
            f"yourself, or make the container with {view.dtype}"
        )
    return view


def _to_numpy(values: Any, dtype: DType, role: str) -> np.ndarray[Any, Any]:
    if isinstance(values, _BUFFERS):
        return np.asarray(memoryview(values))
    if hasattr(values, "__array__") and not isinstance(values, np.generic):
        return np.asarray(values)
    return _python_values.to_numpy(values, dtype, role)


def as_values(values: Any, dtype: DType, shape: Shape, role: str) -> View | int:
    """One value for each key, or one for them all. A number comes back as its bits."""
    if type(values) is int and values in dtype.plain_integers:
        return values
    if isinstance(values, _python_values.NUMBERS):
        return _python_values.scalar_bits(values, dtype, role)
    view = as_input(values, dtype, role)
    if view.shape not in (shape, ()):
        raise ValueError(
            f"{role} has shape {tuple(view.shape)} and keys has {tuple(shape)}: pass one value "
            "for each key, or a scalar"
        )
    return view


def as_output(out: Any, dtype: DType, shape: Shape) -> View | None:
    if out is None:
        return None
    library = LIBRARY_OF_TYPE.get(type(out)) or library_of(out)
    view = library.view(out) if library else None
    if view is None or not view.writable:
        raise TypeError(f"out must be a writable array, and this {type(out).__name__} is not")
    if view.dtype is not dtype:
        raise TypeError(f"out must be {dtype}, not {view.dtype}")
    if view.shape != shape:
        raise ValueError(f"out must have the keys' shape {tuple(shape)}, not {tuple(view.shape)}")
    if view.strides is not None and view.size and _may_overlap_itself(view):
        raise ValueError("the elements of out overlap: pass an array with a place for each result")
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
