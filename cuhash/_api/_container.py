"""What every container has: a device, a loaded module, an order for its calls, and an end."""

import io
import weakref
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from cuhash import _io
from cuhash._api import _tracing
from cuhash._api._refs import Descriptor, Ref
from cuhash._api._timeline import Timeline
from cuhash._core._dtypes import BOOL, DType
from cuhash._core._errors import FormatError
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers
from cuhash._io import Contents, Location, SavedFile
from cuhash._jit._modules import ModuleSpec
from cuhash._keys import KeyType
from cuhash._runtime import HOST, Image, Loader, get_device

_CLASS_OF_KIND: dict[str, type["Container"]] = {}
LIVING: "weakref.WeakSet[Container]" = weakref.WeakSet()


class Container(ABC):
    # Its name in a saved file.
    _kind: ClassVar[str]
    # Made by the first ref().
    _descriptor: Descriptor | None = None
    _key: KeyType
    # Of what a lookup gives, if that is more than a mask.
    _value: DType = BOOL
    # What stands for it in torch's graphs, once cuhash.torch has been imported.
    _handle: Any = None

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls._kind, _CLASS_OF_KIND[kind] = kind, cls

    def __init__(
        self, spec: ModuleSpec, atomics: str, device: Any, bundle: Any, capturable: bool
    ) -> None:
        self._loader = loader = Loader(get_device(device), atomics, bundle)
        self._module = loader(spec)
        self._timeline = Timeline(loader, type(self).__name__, capturable)
        self._enlist()

    def _enlist(self) -> None:
        LIVING.add(self)
        _tracing.renew(self)

    @property
    def device(self) -> str:
        """Where it lives, such as "cuda:0" or "cpu"."""
        return self._loader.device.name

    @property
    def atomics(self) -> str:
        """The strategy in use: "cas" or "atomic_ref"."""
        return self._module.atomics

    @property
    def image(self) -> Image:
        """The loaded target, and where it came from."""
        return self._module.image

    def check(self, *, stream: Any = None) -> None:
        """Wait for the calls made so far, and raise what a captured one or a kernel flagged.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.
        TypeError
            If a kernel was given its ref as another type's.
        Error
            If a replay or a kernel ran at the same time as another call, and broke it.

        Examples
        --------
        >>> cuhash.HashSet("int64").check()
        """
        if _tracing.is_on():
            _tracing.call("check", self, stream=stream)
            return
        self._timeline.run(self._check, stream)

    def clear(self, *, stream: Any = None) -> None:
        """Forget every key, and keep the size. A KeyCache keeps its clock too.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3])
        >>> seen.clear()
        >>> len(seen)
        0
        """
        if _tracing.is_on():
            _tracing.call("clear", self, stream=stream)
            return
        self._timeline.run(self._clear, stream)

    def _check(self, buffers: Buffers) -> None:
        buffers.wait_for_unseen_work()
        buffers.stream.synchronize()
        self._raise_for_strangers(buffers)

    @abstractmethod
    def _clear(self, buffers: Buffers) -> None: ...

    def copy(self, *, stream: Any = None) -> Self:
        """Make an independent container with the same contents and settings.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        container

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64")
        >>> twin = seen.copy()
        >>> twin.insert([7])
        >>> len(seen), len(twin)
        (0, 1)
        """
        twin = object.__new__(type(self))
        with self._timeline.turn(stream) as buffers:
            vars(twin).update(vars(self))
            twin._descriptor = twin._handle = None
            state = twin._copy_memory(buffers)
        twin._timeline = self._timeline.branch()
        twin._timeline.state += state
        twin._enlist()
        return twin

    def save(self, path: Location, *, stream: Any = None) -> None:
        """Write its contents, for `cuhash.load` on any device.

        Parameters
        ----------
        path : path or binary file
            An earlier file at the path stays whole until this one is.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        OSError
            If the file cannot be written.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3])
        >>> seen.save("seen.npz")
        >>> len(cuhash.load("seen.npz"))
        2
        """
        _io.write(path, self._kind, self._contents(stream))

    @abstractmethod
    def _contents(self, stream: Any) -> Contents: ...

    @classmethod
    @abstractmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self: ...

    @abstractmethod
    def _refill(self, source: Self) -> None:
        """Replaces its contents by those of one of its class and device, in the same memory if they
        fit. Raises ValueError, with nothing changed, if it cannot hold them."""

    def _move_to(self, device: str) -> None:
        """The same object is then on that device, as one that has been saved and loaded."""
        file, left = io.BytesIO(), object.__new__(type(self))
        self.save(file)
        with _io.opened(file) as saved:
            moved = self._restored(saved, device=device, **self._unsaved_options())
        with HeldSignals():
            vars(left).update(vars(self), _handle=None)
            vars(self).update(vars(moved), _descriptor=None, _handle=self._handle)
            _tracing.renew(self)
        left.close()

    def _unsaved_options(self) -> dict[str, Any]:
        return {"atomics": self.atomics, "bundle": self._loader.bundle}

    def __reduce__(self) -> tuple[Any, ...]:
        """A GPU's container comes back on the default device, since that GPU may not be there."""
        file = io.BytesIO()
        self.save(file)
        return load, (file, "cpu" if self._loader.device.ordinal == HOST else None)

    def close(self, *, stream: Any = None) -> None:
        """Wait for its work and free its memory. Any later call but this one raises ValueError.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        ValueError
            Inside a graph capture.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64")
        >>> seen.close()
        >>> seen.nbytes
        0
        """
        try:
            with self._timeline.turn(stream) as buffers:
                buffers.wait_for_unseen_work()
                self._timeline.closed = True
                _tracing.renew(self)
                if self._descriptor:
                    self._descriptor.revoke(buffers)
                self._release_memory(buffers)
                buffers.device.return_memory(buffers.stream)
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
            with self._timeline.turn() as buffers:
                descriptor = self._descriptor or Descriptor(buffers, self, signature)
                descriptor.describe(buffers, self._ref_fields())
                self._descriptor, self._timeline.has_unseen_work = descriptor, True
        return self._descriptor.ref

    def _raise_for_strangers(self, buffers: Buffers) -> None:
        if self._descriptor:
            self._descriptor.raise_for_strangers(buffers)

    def _ref_fields(self) -> tuple[int, ...]:
        """Those of nvrtc_src/cuhash/descriptor.cuh, from `memory` on, if it has a ref()."""
        raise NotImplementedError

    def _after_kernel(self, buffers: Buffers) -> None:  # noqa: B027
        """Follows a user's kernel that had a ref to it."""

    @abstractmethod
    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        """Replaces the memory that this object shares with its original by a copy, and returns
        what holds that."""

    @abstractmethod
    def _release_memory(self, buffers: Buffers) -> None: ...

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
    """Read a container that its `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path or binary file
    device, atomics, bundle, stream : optional
        As for a HashMap.

    Returns
    -------
    container

    Raises
    ------
    FormatError
        If the file is damaged, foreign, or from a newer release.
    OSError
        If it cannot be read.

    Examples
    --------
    >>> cuhash.KeyIndex("int32").save("index.npz")
    >>> cuhash.load("index.npz").key_dtype
    dtype('int32')
    """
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
