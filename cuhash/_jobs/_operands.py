"""The keys of a function, whose type comes from the arrays."""

from typing import Any

from cuhash import _arguments, _dtypes
from cuhash._arrays import Keys, View, as_array, is_array, keys_in
from cuhash._dtypes import BOOL, KEY_DTYPES, DType
from cuhash._keys import MOST_COLUMNS, KeyType, key_type


def is_in_first_order(order: Any) -> bool:
    return _arguments.choice("order", order, ("first", "any")) == "first"


def one_side(array: Any, axis: Any, role: str) -> tuple[KeyType, Keys]:
    view = as_array(array, None, role)
    key = key_type(_key_dtype(view, role), _axes(view, axis, role))
    return key, keys_in(view, key)


def two_sides(sides: dict[str, Any], axis: Any) -> tuple[KeyType, Keys, Keys]:
    """`sides` has two arrays by their names. Their keys get the narrowest dtype that holds both."""
    (role, array), (other_role, other) = sides.items()
    one, two = _beside(array, other, role), _beside(other, array, other_role)
    dtypes = (_key_dtype(one, role), _key_dtype(two, other_role))
    fitting = [d for d in (*dtypes, *KEY_DTYPES) if all(map(d.holds_all_of, dtypes))]
    if not fitting:
        raise TypeError(
            f"{role} is {one.dtype} and {other_role} is {two.dtype}, and no dtype holds every "
            "value of both: cast one yourself"
        )
    # An empty list says nothing about columns.
    shaped = [(v, r) for v, r in ((one, role), (two, other_role)) if v.shape != (0,)]
    axes = {_axes(view, axis, name) for view, name in shaped} or {()}
    if len(axes) > 1:
        raise ValueError(
            f"{role} has shape {tuple(one.shape)} and {other_role} has {tuple(two.shape)}: with "
            "axis=0 both need the same number of columns"
        )
    key = key_type(min(fitting, key=lambda dtype: dtype.width), axes.pop())
    return key, keys_in(one, key), keys_in(two, key)


def _beside(array: Any, other: Any, role: str) -> View:
    """Python numbers take the dtype of the other side's array, if they fit in it."""
    if is_array(array) or not is_array(other):
        return as_array(array, None, role)
    dtype = as_array(other, None, role).dtype
    try:
        return as_array(array, dtype, role)
    except (TypeError, ValueError):
        view = as_array(array, None, role)
        # In a wider dtype its other floats would round differently, and no longer match.
        if dtype.is_float and view.dtype.is_float:
            raise
        return view


def _key_dtype(view: View, role: str) -> DType:
    return BOOL if view.dtype is BOOL else _dtypes.named(view.dtype.name, role, KEY_DTYPES)


def _axes(view: View, axis: Any, role: str) -> tuple[int, ...]:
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
