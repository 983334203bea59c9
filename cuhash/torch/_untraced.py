"""Keeps Dynamo out of the code that has no operator. It would otherwise compile that piece by
piece, locks and driver calls among them."""

from collections.abc import Callable
from typing import Any

from torch._C._dynamo import eval_frame

from cuhash._api._container import Container, load

_METHODS = (
    *("__init__", "__len__", "__contains__", "__or__", "copy", "save", "close", "reserve", "ref"),
    *("count", "registers", "to_datasketches"),
)


def never_compile(function: Callable[..., Any]) -> None:
    """Nor what it calls, when it runs between two graphs. Dynamo may still trace through it."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))


def _break_at(function: Callable[..., Any]) -> None:
    """torch.compiler.disable with no wrapper, which would add microseconds to each eager call."""
    never_compile(function)
    vars(function).update(
        _torchdynamo_disable=True,
        _torchdynamo_disable_msg=f"cuhash's {function.__name__} has no operator",
    )


def _exclude_methods(kind: Any) -> None:
    for name in vars(kind).keys() & _METHODS:
        _break_at(vars(kind)[name])
    for subclass in kind.__subclasses__():
        if subclass.__module__.startswith("cuhash."):
            _exclude_methods(subclass)


_exclude_methods(Container)
_break_at(load)
