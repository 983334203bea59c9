"""The modules of one container or function call, each loaded when it is first needed."""

import contextlib
import ctypes
import functools
from typing import Any

from cuhash._api._bundle import manifest_of, open_manifest
from cuhash._core._errors import FormatError
from cuhash._jit._modules import CONVERT, ModuleSpec
from cuhash._runtime import Device, Module, load_module

# os.environ takes several microseconds to say that these are unset, which a small call would feel.
_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.pythonapi))


class Loader:
    def __init__(self, device: Device, atomics: str, bundle: Any) -> None:
        self.device = device
        self._atomics = atomics
        self._manifest = manifest_of(bundle)
        self._modules: dict[ModuleSpec, Module] = {}

    def __call__(self, spec: ModuleSpec) -> Module:
        module = self._modules.get(spec)
        if module is None:
            if self._manifest:  # it may have been rebuilt since
                with contextlib.suppress(FormatError):
                    self._manifest = open_manifest(self._manifest.folder)
            atomics = self._atomics if spec.uses_atomics else "cas"
            module = self._modules[spec] = load_module(self.device, spec, atomics, self._manifest)
            if spec.uses_atomics:  # "auto" is settled once
                self._atomics = module.atomics
        return module

    def converter(self) -> Module:
        return self(CONVERT)


def shared_loader(device: Device, atomics: str, bundle: Any) -> Loader:
    """For a function, which would otherwise read the matrix and the manifest on every call."""
    try:
        return _remembered(device, atomics, bundle, deciding_settings())
    except TypeError:  # unhashable, which the loader reports better
        return Loader(device, atomics, bundle)


def deciding_settings() -> tuple[bytes | None, ...]:
    """These choose the code. The other settings say only where it comes from."""
    return (
        _getenv(b"CUHASH_ATOMICS"),
        _getenv(b"CUHASH_TARGET"),
        _getenv(b"CUHASH_BUNDLE"),
        _getenv(b"CUHASH_MATRIX"),
    )


@functools.lru_cache(maxsize=64)
def _remembered(device: Device, atomics: str, bundle: Any, _settings: Any) -> Loader:
    return Loader(device, atomics, bundle)
