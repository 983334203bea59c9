"""What the functions share: their options, and keys whose type comes from the arrays."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, TypeVar

from cuhash._core import _arguments
from cuhash._interop import (
    Buffers,
    Keys,
    Shape,
    View,
    as_array,
    as_mask,
    keys_in,
    library_of_type,
    loader_for,
    masked,
    on_device,
    read_keys,
    replayable,
    without_skipped,
)
from cuhash._keys import MOST_PLAIN_COLUMNS, KeyType, key_type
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


def run_on_columns(
    work: Callable[[Buffers], _Result], options: Mapping[str, Any], *operands: Any
) -> _Result:
    """Returns work(buffers). The operands are the Keys and any arrays that it uses."""
    views = [view for one in operands for view in (one.views if isinstance(one, Keys) else [one])]
    return run_function(lambda buffers, *_: work(buffers), options, *views)


def one_side(
    array: Any, axis: Any, role: str, where: Any, most_columns: int = MOST_PLAIN_COLUMNS
) -> tuple[KeyType, View] | Keys:
    """Plain numbers with their type, or else any other keys."""
    if not library_of_type(type(array)):
        array = replayable(array, role)
    mask = None if where is None else as_mask(where)
    try:
        view = as_array(without_skipped(array, role, mask) if mask else array, None, role)
    except TypeError:  # if they are no keys at all, reading them as columns says why
        view = None
    axes = () if axis is None or view is None else axes_of_key(view, axis, most_columns)
    if view is None or axes is None:
        return read_keys(array, role, axis, mask)
    key = key_type(view.dtype, axes)
    if axes:
        keys_in(view, key)
    return key, masked(view, mask) if mask else view


def axes_of_key(view: View, axis: Any, most_columns: int = MOST_PLAIN_COLUMNS) -> Shape | None:
    """None unless the keys are the few columns of each row, or single numbers."""
    shape = (*view.shape,)
    axis = axis if type(axis) is int else _arguments.integer("axis", axis)
    is_narrow = len(shape) == 1 or (len(shape) == 2 and 1 <= shape[1] <= most_columns)
    return shape[1:] if is_narrow and axis in (0, -len(shape)) else None
