"""A kernel's parameters, declared once by name and type, and held against its image at load.

    @entry_point
    def fill_cells(*, cells: Pointer, width: int, count: int, bits: int) -> None: ...

    module.launch(stream, count, fill_cells(cells=address, width=8, count=count, bits=0))

A parameter is an integer, a Pointer, or a struct of 8-byte words: a NamedTuple with the struct's
name, or an Annotated tuple that gives it. kernels/common/entry.cuh is the other side.
"""

import re
import struct
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, ParamSpec, get_args

from cuhash._core._errors import Error

Pointer = Annotated[int, "Pointer"]
# A kernel's name, and its parameters as it takes them.
Arguments = tuple[str, bytes]

_Declared = ParamSpec("_Declared")
_INTEGERS = ("u64", "i64", "When", "DType")
_DESCRIPTION = re.compile(rb"cuhash-entry (\w+)\(([^\0]*)\)")
_ARRAY_IN_PTX = re.compile(rb"_description\w*\[\d+\] = \{([\d, ]+)\}")


class Parameter(NamedTuple):
    name: str
    kind: str
    words: int


SIGNATURES: dict[str, tuple[Parameter, ...]] = {}


def entry_point(declaration: Callable[_Declared, None]) -> Callable[_Declared, Arguments]:
    """Turns a declaration into the function that packs that kernel's arguments."""
    name = declaration.__name__
    parameters = SIGNATURES[name] = tuple(
        Parameter(parameter, *_kind_and_words(annotation))
        for parameter, annotation in declaration.__annotations__.items()
        if parameter != "return"
    )
    names = ", ".join(one.name for one in parameters)
    words = ", ".join("*" * (one.words > 1) + one.name for one in parameters)
    pack = struct.Struct(f"{sum(one.words for one in parameters)}q").pack
    scope: dict[str, Any] = {"__name__": declaration.__module__, "pack": pack}
    # Written out, as a NamedTuple's constructor is: a loop would take as long as the launch.
    exec(f"def {name}(*, {names}): return {name!r}, pack({words})", scope)
    scope[name].__kwdefaults__ = declaration.__kwdefaults__
    packer: Callable[_Declared, Arguments] = scope[name]
    return packer


def _kind_and_words(annotation: Any) -> tuple[str, int]:
    if annotation in (int, bool):
        return "int", 1
    if isinstance(annotation, type):
        return annotation.__name__, len(annotation.__annotations__)
    inner, kind = get_args(annotation)
    return kind, len(get_args(inner)) or 1


def described_in(image: bytes) -> dict[str, tuple[int, str]]:
    """For each of cuhash's kernels in a cubin, PTX or a shared library: its words, and its
    parameters as the source has them."""
    if not image.startswith(b"\x7fELF"):
        arrays = _ARRAY_IN_PTX.findall(image)
        image = b"\0".join(bytes(map(int, array.split(b","))) for array in arrays)
    return {
        found[1].decode(): (image[found.start() - 1], found[2].decode())
        for found in _DESCRIPTION.finditer(image)
    }


def checked_signature(name: str, described: dict[str, tuple[int, str]]) -> tuple[Parameter, ...]:
    declared = SIGNATURES[name]
    words, text = described.get(name, (0, ""))
    theirs = [_name_and_kind(parameter) for parameter in text.split(",") if parameter]
    if (sum(one.words for one in declared), [one[:2] for one in declared]) != (words, theirs):
        ours = ", ".join(f"{one.name}: {one.kind}" for one in declared)
        raise Error(
            f"The image has {name}({text}) in {words} words, and the host declares ({ours}). "
            "cuhash's Python and CUDA sources are from different releases: install it again."
        )
    return declared


def _name_and_kind(parameter: str) -> tuple[str, str]:
    kind, *_, name = re.findall(r"\w+", parameter)
    if "*" in parameter or kind == "RowMask":
        return name, "Pointer"
    return name, "int" if kind in _INTEGERS else kind
