"""Anything that a caller may pass as an array, as a View."""

import functools
from collections.abc import MappingView, Set
from typing import Any

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._interop import _frames, _pandas, _python_values
from cuhash._interop._libraries import (
    NUMPY,
    library_of,
    library_of_type,
    refuse_mask,
)
from cuhash._interop._refusals import reading
from cuhash._interop._view import View
from cuhash._runtime import HOST

_BUFFERS = (bytes, bytearray, memoryview)


def as_array(array: Any, dtype: DType | None, role: str) -> View:
    """An array keeps its own dtype. Python numbers take this one, or else one of 64 bits."""
    library = library_of_type(type(array)) or library_of(array)
    if library:
        return library.view(array, role)
    if _converts_itself(array):
        return converted(array, role)
    _python_values.refuse_strings(array, role)
    view = NUMPY.view(_python_values.numbers_to_numpy(as_objects(array, role), dtype, role))
    view.is_unordered = isinstance(array, Set) and not isinstance(array, MappingView)
    return view


def as_objects(values: Any, role: str) -> _python_values.Objects:
    """For what is no array."""
    return _python_values.as_objects(values, role, functools.partial(_nested_array, role))


def is_array(array: Any) -> bool:
    """False for Python numbers and collections of them."""
    if library_of_type(type(array)):
        return True
    return library_of(array) is not None or _converts_itself(array)


def _converts_itself(values: Any) -> bool:
    if type(values) in (list, tuple) or isinstance(values, np.generic):
        return False
    is_foreign = hasattr(values, "__array__") or isinstance(values, _BUFFERS)
    return is_foreign or _frames.has_arrow_interface(values)


def converted(source: Any, role: str, chosen: Any = None) -> View:
    """For what converts itself. A frame's rows that are not `chosen` are never refused."""
    units: _frames.Units = ()
    if _frames.is_frame_or_column(source):
        numbers, units = _frames.to_numpy(source, role, chosen)
    else:
        with reading(source, role):
            # Not asarray(), which would drop a mask.
            numbers = np.asanyarray(memoryview(source) if isinstance(source, _BUFFERS) else source)
            _pandas.refuse_lost_digits(source, numbers, role)
    view = NUMPY.view(numbers, role)
    view.units = units
    return view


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
    return converted(item, role).as_numpy()


def refuse_unordered(rows: View, paired: View, role: str) -> None:
    """For two arguments whose rows go together by position."""
    if paired.is_unordered or (rows.is_unordered and paired.shape):
        raise TypeError(f"a set has no order by which to pair {role} with rows: pass lists")
