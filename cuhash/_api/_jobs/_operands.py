"""The keys of a function, whose type comes from the arrays."""

from typing import Any

from cuhash._core import _arguments
from cuhash._interop import Keys, View, as_array, keys_in
from cuhash._keys import MOST_COLUMNS, KeyType, key_type


def is_in_first_order(order: Any) -> bool:
    return _arguments.choice("order", order, ("first", "any")) == "first"


def one_side(array: Any, axis: Any, role: str) -> tuple[KeyType, Keys]:
    view = as_array(array, None, role)
    key = key_type(view.dtype, axes_of_key(view, axis, role))
    return key, keys_in(view, key)


def axes_of_key(view: View, axis: Any, role: str) -> tuple[int, ...]:
    if axis is None:
        return ()
    if _arguments.integer("axis", axis) != 0:
        raise ValueError(f"axis must be None, or 0 for whole rows, not {axis}: transpose {role}")
    shape = tuple(view.shape)
    if len(shape) not in (1, 2) or not all(1 <= extent <= MOST_COLUMNS for extent in shape[1:]):
        raise ValueError(
            f"with axis=0 {role} needs a shape (n, k), for k from 1 to {MOST_COLUMNS}, not {shape}"
        )
    return shape[1:]
