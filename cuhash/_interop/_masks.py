"""The argument `where`, which makes a call skip rows whatever they hold."""

from typing import Any

from cuhash._core._dtypes import BOOL
from cuhash._interop._libraries import ArrowArray, library_of
from cuhash._interop._python_values import NUMBERS
from cuhash._interop._reading import as_array, as_objects, converted, is_array, refuse_unordered
from cuhash._interop._view import View
from cuhash._runtime import HOST


def as_mask(where: Any) -> View:
    mask = as_array(where, None, "where")
    if mask.dtype is not BOOL and (mask.size or is_array(where)):
        raise TypeError(
            f"where must be booleans, not {mask.dtype}: pass a comparison, such as x != 0"
        )
    return mask


def without_skipped(array: Any, role: str, mask: View | None) -> Any:
    """`array`, with nothing left in the skipped rows that could be refused, such as a null."""
    if mask is None or mask.ordinal != HOST or not mask.shape:
        return array
    chosen, library = mask.as_numpy() != 0, library_of(array)
    if library:
        return library.view(array, role, chosen) if isinstance(library, ArrowArray) else array
    if is_array(array):
        return converted(array, role, chosen)
    if not isinstance(array, list | tuple):
        return array
    items = as_objects(array, role)
    if items.shape[: chosen.ndim] == chosen.shape:
        skipped = items[~chosen]
        # Each keeps its type, so that the mask does not change the dtype.
        skipped.flat = [type(one)(0) if isinstance(one, NUMBERS) else False for one in skipped.flat]
        items[~chosen] = skipped
    return items.tolist()


def masked(rows: View, mask: View) -> View:
    """The same view, which from now on carries the mask."""
    refuse_unordered(rows, mask, "where")
    if mask.shape != rows.row_shape:
        raise ValueError(
            f"where has shape {tuple(mask.shape)}, and needs {tuple(rows.row_shape)}: pass one "
            "boolean for each row"
        )
    rows.where = mask
    return rows
