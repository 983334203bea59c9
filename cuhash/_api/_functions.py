"""What the functions share: their options, and keys whose type comes from the arrays."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, TypeVar

from cuhash._core import _arguments
from cuhash._interop import (
    View,
    as_array,
    as_mask,
    keys_in,
    loader_for,
    masked,
    on_device,
    without_skipped,
)
from cuhash._keys import MOST_COLUMNS, KeyType, key_type
from cuhash._runtime import Loader

_Result = TypeVar("_Result")
Order = Literal["first", "any", "sorted"]
FIRST, SORTED = "first", "sorted"


class FunctionOptions(TypedDict, total=False):
    atomics: str
    device: Any
    bundle: Any
    stream: Any


def loader_of(options: Mapping[str, Any], operands: tuple[Any, ...]) -> Loader:
    if unknown := options.keys() - FunctionOptions.__annotations__.keys():
        raise TypeError(
            f"there is no argument {min(unknown)!r}: besides its own, a function takes "
            f'{", ".join(FunctionOptions.__annotations__)}. For sorted results pass order="sorted"'
        )
    return loader_for(
        operands, options.get("atomics", "auto"), options.get("device"), options.get("bundle")
    )


def run_function(
    work: Callable[..., _Result], options: Mapping[str, Any], *operands: Any
) -> _Result:
    """Returns work(buffers, *operands)."""
    if not options:
        return on_device(work, loader_for(operands), None, None, operands)
    return on_device(work, loader_of(options, operands), None, options.get("stream"), operands)


def checked_order(order: Any) -> str:
    return FIRST if order is FIRST else _arguments.choice("order", order, (FIRST, "any", SORTED))


def one_side(array: Any, axis: Any, role: str, where: Any) -> tuple[KeyType, View]:
    if where is not None:
        mask = as_mask(where)
        key, view = one_side(without_skipped(array, role, mask), axis, role, None)
        return key, masked(view, mask)
    view = as_array(array, None, role)
    if axis is None:
        return key_type(view.dtype, ()), view
    key = key_type(view.dtype, axes_of_key(view, axis, role))
    return key, keys_in(view, key)


def axes_of_key(view: View, axis: Any, role: str) -> tuple[int, ...]:
    if axis is None:
        return ()
    if (axis if type(axis) is int else _arguments.integer("axis", axis)) != 0:
        raise ValueError(f"axis must be None, or 0 for whole rows, not {axis}: transpose {role}")
    shape = (*view.shape,)
    if not ((len(shape) == 2 and 1 <= shape[1] <= MOST_COLUMNS) or len(shape) == 1):
        raise ValueError(
            f"with axis=0 {role} needs a shape (n, k), for k from 1 to {MOST_COLUMNS}, not {shape}"
        )
    return shape[1:]
