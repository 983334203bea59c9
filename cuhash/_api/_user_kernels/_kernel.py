"""Compiles and launches a user's kernel."""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cuhash._api._container import Container
from cuhash._api._loading import Loader
from cuhash._api._user_kernels._parameters import Parameter, Role
from cuhash._core import _arguments
from cuhash._core._resources import SOURCES
from cuhash._interop import Call, Effect, Timeline, View
from cuhash._jit._modules import ModuleSpec, read_source
from cuhash._runtime import Grid, Image, get_device
from cuhash.arch._matrix_modules import as_macros, is_macro

_Path = str | os.PathLike[str]

_MOST_PARAMETERS = 512
_MOST_BLOCKS = ((1 << 31) - 1, 65535, 65535)
_MOST_THREADS = (1024, 1024, 64)


def compile_kernel(
    source: _Path,
    name: str,
    *,
    defines: Mapping[str, str | int] | None = None,
    include: _Path | Iterable[_Path] = (),
    fast_math: bool = False,
    atomics: str = "auto",
    device: Any = None,
) -> "Kernel":
    """The `extern "C" __global__` function `name`, built with cuhash's headers and that strategy.

    `source` is CUDA C++ text, or the Path of a file. The image is cached on disk.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"name must be the kernel's name in the source, not {name!r}")
    if not isinstance(defines, Mapping | None):
        raise TypeError(f'defines must be a dict such as {{"BLOCK": 256}}, not {defines!r}')
    macros = as_macros(defines or {})
    for macro in macros:
        if not is_macro(macro):
            raise ValueError(f"defines has {macro!r}: each needs a name, and a value on one line")
    folders = [include] if isinstance(include, str | os.PathLike) else include
    file, text, beside = _located(source, name)
    lines = [
        "#include <kernels/user/user_kernel.cuh>",
        *(f"#define {macro.replace('=', ' ', 1)}" for macro in macros),
        f"#line 1\n{text}\n",
        f"CUHASH_USER_KERNEL({name})\n",
    ]
    spec = ModuleSpec(
        name,
        file,
        (),
        (*beside, *(Path(folder).expanduser().absolute() for folder in folders), SOURCES),
        _arguments.flag("fast_math", fast_math),
        text="\n".join(lines),
        title=f"kernel {name}",
    )
    return Kernel(Loader(get_device(device), atomics, None), spec)


def _located(source: Any, name: str) -> tuple[Path, str, tuple[Path, ...]]:
    """A path for messages, the text, and the folder in which its own headers may be."""
    if isinstance(source, str) and not re.fullmatch(r"[^\n{};]*\.(cu|cuh|cpp)", source):
        return Path(f"{name}.cu"), source, ()
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be text or a path, not a {type(source).__name__}")
    file = Path(source).expanduser().absolute()
    return file, read_source(file), (file.parent,)


class Kernel:
    """What compile_kernel() returns."""

    def __init__(self, loader: Loader, spec: ModuleSpec) -> None:
        self._loader, self._name, self._module = loader, spec.name, loader(spec)
        with Call(self._timeline(), None) as call:
            launch = self._module.user_kernel(spec.name)
            if launch is None:
                raise ValueError(f'{spec.name} must be declared extern "C" __global__')
            self._launch = launch
            words = call.zeroed_scratch(8 * (1 + _MOST_PARAMETERS))
            self._module.kernel("cuhash_describe").launch(call.stream, 0, (words,))
            count, *described = call.download(words, 1 + _MOST_PARAMETERS, np.int64).tolist()
        self._parameters = [
            Parameter(f"argument {number} of {spec.name}", Role(word >> 56), word % (1 << 56))
            for number, word in enumerate(described[:count], 1)
        ]
        for parameter in self._parameters:
            if parameter.role is Role.UNSUPPORTED:
                raise TypeError(f"{parameter.name} must be a number, a pointer or a ref")

    @property
    def device(self) -> str:
        return self._loader.device.name

    @property
    def atomics(self) -> str:
        return self._module.atomics

    @property
    def image(self) -> Image:
        return self._module.image

    def launch(
        self, grid: Any, block: Any, *arguments: Any, shared_bytes: int = 0, stream: Any = None
    ) -> None:
        """Runs `grid` blocks of `block` threads, each a number or up to three of them.

        It is a call on each container whose ref it takes, so it is ordered among their other calls.
        An array that is not packed on the device is copied there, and back unless it is const.
        """
        shape = Grid(
            _extents("grid", grid, 0, _MOST_BLOCKS),
            _extents("block", block, 1, _MOST_THREADS),
            _arguments.integer("shared_bytes", shared_bytes, 0),
        )
        if math.prod(shape.threads) > _MOST_THREADS[0]:
            raise ValueError(f"a block has at most {_MOST_THREADS[0]} threads, not {block}")
        if len(arguments) != len(self._parameters):
            raise TypeError(
                f"{self._name} takes {len(self._parameters)} arguments, not {len(arguments)}"
            )
        operands = [p.checked(a) for p, a in zip(self._parameters, arguments, strict=True)]
        containers = {id(item): item for item in operands if isinstance(item, Container)}
        words = [
            int(argument) if isinstance(operand, Container) else operand
            for argument, operand in zip(arguments, operands, strict=True)
        ]
        for container in containers.values():
            if container.device != self.device:
                raise ValueError(f"{container!r} is not on the kernel's device, {self.device}")
        with contextlib.ExitStack() as turns:
            # In one order, so that two launches cannot each hold what the other needs.
            ordered = [container for _, container in sorted(containers.items())]
            first, *others = [container._timeline for container in ordered] or [self._timeline()]
            call = turns.enter_context(Call(first, stream, *operands))
            calls = [call, *(turns.enter_context(Call(other, call.stream)) for other in others)]
            call.held += [container._descriptor for container in ordered]
            if math.prod(shape.blocks):
                self._run(call, shape, words)
            for container, its_call in zip(ordered, calls, strict=False):
                container._after_kernel(its_call)

    def _run(self, call: Call, shape: Grid, operands: list[View | int]) -> None:
        # An array that is passed twice is copied once.
        addresses: dict[Any, int] = {}
        words, written = [], {}
        for parameter, operand in zip(self._parameters, operands, strict=True):
            if not isinstance(operand, View):
                words.append(operand)
                continue
            place = (
                operand.address,
                operand.shape,
                operand.strides,
                operand.dtype,
                operand.is_byte_swapped,
            )
            if place not in addresses:
                addresses[place] = call.read(operand, operand.dtype)
            words.append(addresses[place])
            if parameter.role is Role.WRITTEN_ARRAY:
                written[place] = operand
        copied = {place for place, view in written.items() if addresses[place] != view.address}
        for one, other in itertools.combinations(written, 2):
            if copied & {one, other} and written[one].overlaps(written[other]):
                raise ValueError(
                    f"two arrays that {self._name} may write overlap, and copying one back would "
                    "undo writes to the other: pack them on the device, or make one const"
                )
        for view in written.values():
            view.note_write(Effect.OTHER)
        self._launch(call.stream, shape, tuple(words))
        for place, view in written.items():
            if place in copied:
                call.write_back(view, addresses[place])
            if view.stream != call.stream.handle:
                call.publish(view)

    def _timeline(self) -> Timeline:
        return Timeline(self._loader.device, "kernel", True, self._loader.converter)

    def __repr__(self) -> str:
        return f"<cuhash.Kernel {self._name} on {self.device}>"


def _extents(name: str, given: Any, lowest: int, highest: tuple[int, ...]) -> tuple[int, ...]:
    extents = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{name} must be a number, or up to three of them, not {given!r}")
    padded = zip([*extents, 1, 1], highest, strict=False)
    return tuple(_arguments.integer(name, extent, lowest, most) for extent, most in padded)
