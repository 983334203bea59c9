"""What every container has: a device, a loaded module, an order for its calls, and an end."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from cuhash._arrays import Call, Timeline
from cuhash._bundle import manifest_of
from cuhash._compile._modules import CONVERT, ModuleSpec
from cuhash._runtime import Device, Image, Module, get_device, load_module


class Container(ABC):
    def __init__(
        self, spec: ModuleSpec, atomics: str, device: Any, bundle: Any, capturable: bool
    ) -> None:
        opened = get_device(device)
        self._manifest = manifest_of(bundle)
        self._module = load_module(opened, spec, atomics, self._manifest)
        converter = self._when_needed(opened, CONVERT, "cas")
        self._timeline = Timeline(opened, type(self).__name__, capturable, converter)

    def _when_needed(self, device: Device, spec: ModuleSpec, atomics: str) -> Callable[[], Module]:
        return functools.cache(
            functools.partial(load_module, device, spec, atomics, self._manifest)
        )

    @property
    def device(self) -> str:
        """Where it lives, such as "cuda:0" or "cpu"."""
        return self._timeline.device.name

    @property
    def atomics(self) -> str:
        """The strategy in use: "cas" or "atomic_ref"."""
        return self._module.atomics

    @property
    def image(self) -> Image:
        """The loaded target, and where it came from."""
        return self._module.image

    def copy(self, *, stream: Any = None) -> Self:
        """An independent container with the same contents and settings."""
        twin = object.__new__(type(self))
        with Call(self._timeline, stream) as call:
            vars(twin).update(vars(self))
            twin._copy_memory(call)
        twin._timeline = self._timeline.branch()
        return twin

    def close(self, *, stream: Any = None) -> None:
        """Waits for its work and frees its memory. Any later call but close() raises ValueError."""
        try:
            with Call(self._timeline, stream) as call:
                call.wait_for_replays()
                self._timeline.closed = True
                self._release_memory(call)
                call.device.return_memory(call.stream)
        except ValueError:
            if not self._timeline.closed:
                raise

    @abstractmethod
    def _copy_memory(self, call: Call) -> None:
        """Replaces the memory that this object shares with its original by a copy."""

    @abstractmethod
    def _release_memory(self, call: Call) -> None: ...

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
