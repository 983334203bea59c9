"""Keeps Dynamo out of the code that has no operator. At a graph break it would otherwise compile
that piece by piece, locks and driver calls among them."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

from cuhash._api import _calls

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = str(Path(_calls.__file__).parents[1])
# Besides the calls that ask whether they are being traced.
_TRACED = (
    "__setitem__",
    "__ior__",
    _calls.as_returned.__name__,
    "GroupBy.__init__",
    "GroupBy.__len__",
)


def never_compile(function: Callable[..., Any]) -> None:
    """Nor what it calls, when it runs between two graphs. Dynamo may still trace through it."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))


def break_at(function: _Function) -> _Function:
    """torch.compiler.disable with no wrapper, which would add microseconds to each eager call."""
    never_compile(function)
    vars(function).update(
        _torchdynamo_disable=True,
        _torchdynamo_disable_msg=f"cuhash's {function.__code__.co_qualname} has no operator",
    )
    return function


def break_at_every_other_function() -> None:
    modules = [one for name, one in list(sys.modules.items()) if name.startswith("cuhash._")]
    members = [member for module in modules for member in vars(module).values()]
    members += [one for kind in filter(inspect.isclass, members) for one in vars(kind).values()]
    for function in filter(inspect.isfunction, members):
        code = function.__code__
        is_traced = (
            "is_on" in code.co_names or code.co_name in _TRACED or code.co_qualname in _TRACED
        )
        if code.co_filename.startswith(_PACKAGE + "/_") and not is_traced:
            break_at(function)
