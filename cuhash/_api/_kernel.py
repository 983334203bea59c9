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
from cuhash._api._parameters import Parameter, Role
from cuhash._api._timeline import Timeline
from cuhash._core import _arguments
from cuhash._core._resources import SOURCES
from cuhash._interop import Buffers, Effect, View
from cuhash._jit._modules import ModuleSpec, read_source
from cuhash._runtime import Grid, Image, Loader, Pointer, entry_point, get_device
from cuhash.arch._matrix_modules import as_macros, is_macro

_Path = str | os.PathLike[str]

_MOST_PARAMETERS = 512
_MOST_BLOCKS = ((1 << 31) - 1, 65535, 65535)
_MOST_THREADS = (1024, 1024, 64)


@entry_point
def cuhash_describe(*, cuhash_words: Pointer) -> None: ...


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
    """Build a kernel of your own with cuhash's headers. The image is cached on disk.

    Parameters
    ----------
    source : str or Path
        CUDA C++ text, or its file.
    name : str
        Of an ``extern "C" __global__`` function in it.
    defines : dict, optional
        Macros.
    include : path or paths, optional
        Folders of your headers.
    fast_math : bool, default False
    atomics, device : optional
        As for a HashMap.

    Returns
    -------
    Kernel

    Raises
    ------
    CompileError
        With the compiler's log.
    TypeError, ValueError
        If it has no such kernel, or a parameter is no number, pointer or ref.

    Examples
    --------
    >>> source = 'extern "C" __global__ void put(int* cell) { *cell = VALUE; }'
    >>> cell = np.zeros(1, "int32")
    >>> cuhash.compile_kernel(source, "put", defines={"VALUE": 7}).launch(1, 1, cell)
    >>> cell.tolist()
    [7]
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
        with self._own_timeline().turn() as buffers:
            launch = self._module.user_kernel(spec.name)
            if launch is None:
                raise ValueError(f'{spec.name} must be declared extern "C" __global__')
            self._launch = launch
            words = buffers.scratch(8 * (1 + _MOST_PARAMETERS))
            buffers.stream.zero(words, 8 * (1 + _MOST_PARAMETERS))
            self._module.launch(buffers.stream, 0, cuhash_describe(cuhash_words=words))
            count, *described = buffers.download(words, 1 + _MOST_PARAMETERS, np.int64).tolist()
        self._parameters = [
            Parameter(f"argument {number} of {spec.name}", Role(word >> 56), word % (1 << 56))
            for number, word in enumerate(described[:count], 1)
        ]
        for parameter in self._parameters:
            if parameter.role is Role.UNSUPPORTED:
                raise TypeError(f"{parameter.name} must be a number, a pointer or a ref")

    @property
    def device(self) -> str:
        """Where it runs, such as "cuda:0" or "cpu"."""
        return self._loader.device.name

    @property
    def atomics(self) -> str:
        """The strategy that it was built with."""
        return self._module.atomics

    @property
    def image(self) -> Image:
        """The loaded target, and where it came from."""
        return self._module.image

    def launch(
        self, grid: Any, block: Any, *arguments: Any, shared_bytes: int = 0, stream: Any = None
    ) -> None:
        """Run it, as a call on each container whose ref it takes.

        Parameters
        ----------
        grid, block : int or up to three of them
            The blocks, and the threads of each.
        *arguments
            Numbers, arrays and refs. An array that is not packed on the device is copied there, and
            back unless it is const.
        shared_bytes : int, default 0
            Of dynamic shared memory.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If the arguments do not suit its parameters, or a block is too large.

        Examples
        --------
        >>> source = 'extern "C" __global__ void number(int* n) { n[threadIdx.x] = threadIdx.x; }'
        >>> cells = np.zeros(3, "int32")
        >>> cuhash.compile_kernel(source, "number").launch(1, 3, cells)
        >>> cells.tolist()
        [0, 1, 2]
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
            first, *others = [container._timeline for container in ordered] or [
                self._own_timeline()
            ]
            buffers = turns.enter_context(first.turn(stream, *operands))
            each = [buffers, *(turns.enter_context(other.turn(buffers.stream)) for other in others)]
            buffers.held += tuple(container._descriptor for container in ordered)
            if math.prod(shape.blocks):
                self._run(buffers, shape, words)
            for container, its_buffers in zip(ordered, each, strict=False):
                container._after_kernel(its_buffers)

    def _run(self, buffers: Buffers, shape: Grid, operands: list[View | int]) -> None:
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
                addresses[place] = buffers.read(operand, operand.dtype)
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
        self._launch(buffers.stream, shape, tuple(words))
        for place, view in written.items():
            if place in copied:
                buffers.write_back(view, addresses[place])
            buffers.publish(view)

    def _own_timeline(self) -> Timeline:
        return Timeline(self._loader, "kernel", True)

    def __repr__(self) -> str:
        return f"<cuhash.Kernel {self._name} on {self.device}>"


def _extents(name: str, given: Any, lowest: int, highest: tuple[int, ...]) -> tuple[int, ...]:
    extents = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{name} must be a number, or up to three of them, not {given!r}")
    padded = zip([*extents, 1, 1], highest, strict=False)
    return tuple(_arguments.integer(name, extent, lowest, most) for extent, most in padded)
