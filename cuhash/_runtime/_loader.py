"""Loads each module once for each device and each setting of the environment."""

from typing import Any, NamedTuple

from cuhash._core import _forks, _settings
from cuhash._jit._manifest import Manifest
from cuhash._jit._modules import ModuleSpec
from cuhash._jit._resolver import resolve, wanted_atomics
from cuhash._runtime._interface import Device, Kernel, UserKernel
from cuhash.arch._matrix import load_matrix

# With the matrix, the bundle and the strategy, these decide which image is loaded.
_DECIDING = ("CUHASH_TARGET", "CUHASH_CACHE_DIR", "CXX", "PATH")


class Image(NamedTuple):
    """The loaded target, such as "sm_90" or "cpu", and its source: "bundle", "cache" or "jit"."""

    target: str
    source: str

    def __str__(self) -> str:
        return f"{self.target} ({self.source})"


class Module:
    def __init__(self, device: Device, code: Any, image: Image, atomics: str) -> None:
        self.image = image
        self.atomics = atomics
        self._device = device
        self._code = code
        self._kernels: dict[tuple[str, int], Kernel] = {}

    def kernel(self, name: str, shared_bytes: int = 0) -> Kernel:
        """The device must be active."""
        kernel = self._kernels.get((name, shared_bytes))
        if kernel is None:
            kernel = self._device.kernel(self._code, name, shared_bytes)
            self._kernels[name, shared_bytes] = kernel
        return kernel

    def user_kernel(self, name: str) -> UserKernel | None:
        return self._device.user_kernel(self._code, name)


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
            found = resolve(device.card, spec, atomics, matrix, bundle)
            code = device.load(found.image, is_ptx=bool(found.target and found.target.is_ptx))
            image = Image(str(found.target or "cpu"), found.source)
            _modules[key] = Module(device, code, image, found.atomics)
        return _modules[key]
