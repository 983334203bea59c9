"""What every container has: a device, a loaded module, an order for its calls, and an end."""

import io
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from cuhash import _io
from cuhash._api._loading import Loader
from cuhash._api._refs import Descriptor, Ref
from cuhash._core._errors import FormatError
from cuhash._interop import Call, Timeline
from cuhash._io import Contents, Location, SavedFile
from cuhash._jit._modules import ModuleSpec
from cuhash._runtime import HOST, Image, get_device

_CLASS_OF_KIND: dict[str, type["Container"]] = {}


class Container(ABC):
    # Its name in a saved file.
    _kind: ClassVar[str]
    # Made by the first ref().
    _descriptor: Descriptor | None = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls._kind, _CLASS_OF_KIND[kind] = kind, cls

    def __init__(
        self, spec: ModuleSpec, atomics: str, device: Any, bundle: Any, capturable: bool
    ) -> None:
        self._loader = loader = Loader(get_device(device), atomics, bundle)
        self._module = loader(spec)
        noun = type(self).__name__
        self._timeline = Timeline(loader.device, noun, capturable, loader.converter).watched()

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
            twin._descriptor = None
            twin._copy_memory(call)
        twin._timeline = self._timeline.branch()
        return twin

    def save(self, path: Location, *, stream: Any = None) -> None:
        """Writes its contents to that path or binary file, for cuhash.load() on any device. An
        earlier file at the path stays whole until this one is."""
        _io.write(path, self._kind, self._contents(stream))

    @abstractmethod
    def _contents(self, stream: Any) -> Contents: ...

    @classmethod
    @abstractmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self: ...

    def __reduce__(self) -> tuple[Any, ...]:
        """A GPU's container comes back on the default device, since that GPU may not be there."""
        file = io.BytesIO()
        self.save(file)
        return load, (file, "cpu" if self._timeline.device.ordinal == HOST else None)

    def close(self, *, stream: Any = None) -> None:
        """Waits for its work and frees its memory. Any later call but close() raises ValueError."""
        try:
            with Call(self._timeline, stream) as call:
                call.wait_for_unseen_work()
                self._timeline.closed = True
                if self._descriptor:
                    self._descriptor.revoke(call)
                self._release_memory(call)
                call.device.return_memory(call.stream)
        except ValueError:
            if not self._timeline.closed:
                raise

    def _ref(self, signature: int) -> Ref:
        if not self._timeline.capturable:
            raise ValueError(
                f"a kernel cannot follow a {type(self).__name__} that grows: make it with "
                "grow=False and a capacity"
            )
        if self._descriptor is None or self._timeline.closed:
            with Call(self._timeline, None) as call:
                descriptor = self._descriptor or Descriptor(call, self, signature)
                descriptor.describe(call, self._ref_fields())
                self._descriptor, self._timeline.has_unseen_work = descriptor, True
        return self._descriptor.ref

    def _raise_for_strangers(self, call: Call) -> None:
        if self._descriptor:
            self._descriptor.raise_for_strangers(call)

    @abstractmethod
    def _ref_fields(self) -> tuple[int, ...]:
        """Those of nvrtc_src/cuhash/descriptor.cuh, from `memory` on."""

    @abstractmethod
    def _after_kernel(self, call: Call) -> None:
        """Follows a user's kernel that had a ref to it."""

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


def load(
    path: Location,
    device: Any = None,
    *,
    atomics: str = "auto",
    bundle: Any = None,
    stream: Any = None,
) -> Any:
    """The container that save() wrote to that path or binary file."""
    with _io.opened(path) as saved:
        if saved.kind not in _CLASS_OF_KIND:
            raise FormatError(
                f"The file holds a {saved.kind!r:.80}, which cuhash.load() does not open. Give a "
                "ShardedMap's folder to ShardedMap.load(), or else upgrade cuhash."
            )
        options = {"atomics": atomics, "device": device, "bundle": bundle, "stream": stream}
        return _CLASS_OF_KIND[saved.kind]._restored(saved, **options)


# Pickles name it, and so must name nothing private.
load.__module__ = "cuhash"
