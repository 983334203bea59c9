"""Loads each module once for each device and each setting of the environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cuhash._core import _forks, _settings
from cuhash._jit._manifest import Manifest
from cuhash._jit._modules import ModuleSpec
from cuhash._jit._resolver import Found, resolve, wanted_atomics
from cuhash._runtime._interface import Device, Kernel, Stream, UserKernel
from cuhash._runtime._signatures import Arguments, checked_signature, described_in
from cuhash.arch._matrix import load_matrix

# With the matrix, the bundle and the strategy, these decide which image is loaded.
_DECIDING = ("CUHASH_TARGET", "CUHASH_CACHE_DIR", "CXX", "PATH")
# As in kernels/common/phases.cuh. An older image has none, whatever card it runs on.
_FIRST_WITH_GRID_BARRIERS = 60


class Image(NamedTuple):
    """The loaded target, such as "sm_90" or "cpu", and its source: "bundle", "cache" or "jit"."""

    target: str
    source: str

    def __str__(self) -> str:
        return f"{self.target} ({self.source})"


class Module:
    """Its device must be active for every call."""

    def __init__(self, device: Device, found: Found) -> None:
        self.device = device
        self.image = Image(str(found.target or "cpu"), found.source)
        self.atomics = found.atomics
        # None for the CPU.
        self.capability = found.target.capability if found.target else None
        self._code = device.load(found.image, is_ptx=bool(found.target and found.target.is_ptx))
        self._described = described_in(found.image)
        self._kernels: dict[tuple[str, int], Kernel] = {}

    def kernel(self, entry_point: Callable[..., Arguments], shared_bytes: int = 0) -> Kernel:
        name = entry_point.__name__
        return self._kernels.get((name, shared_bytes)) or self._load(name, shared_bytes)

    def launch(
        self,
        stream: Stream,
        work: int,
        arguments: Arguments,
        shared_bytes: int = 0,
        blocks: int = 0,
    ) -> None:
        """Starts so many `blocks`, or else enough for `work` items and no more than run at once."""
        name, packed = arguments
        kernel = self._kernels.get((name, shared_bytes)) or self._load(name, shared_bytes)
        kernel.launch(stream, work, packed, blocks)

    def _load(self, name: str, shared_bytes: int) -> Kernel:
        words = [parameter.words for parameter in checked_signature(name, self._described)]
        kernel = self.device.kernel(self._code, name, words, shared_bytes)
        kernel.can_cooperate &= (self.capability or 0) >= _FIRST_WITH_GRID_BARRIERS
        self._kernels[name, shared_bytes] = kernel
        return kernel

    def user_kernel(self, name: str) -> UserKernel | None:
        return self.device.user_kernel(self._code, name)


_lock = _forks.process_lock()
_modules: dict[Any, Module] = {}


def load_module(device: Device, spec: ModuleSpec, atomics: str, bundle: Manifest | None) -> Module:
    atomics, matrix = wanted_atomics(atomics), load_matrix()
    settings = (_settings.jit_allowed(), *map(_settings.text, _DECIDING))
    # A user's headers may change while the process runs.
    key = (device, spec, spec.text and spec.digest(), atomics, matrix, bundle, settings)
    module = _modules.get(key)
    if module is not None:
        return module
    with _lock:
        if key not in _modules:
            _modules[key] = Module(device, resolve(device.card, spec, atomics, matrix, bundle))
        return _modules[key]
