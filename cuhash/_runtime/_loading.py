"""The modules of one container or function call, each loaded when it is first needed."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from cuhash._core._errors import FormatError
from cuhash._jit._bundles import manifest_of, open_manifest
from cuhash._jit._modules import ModuleSpec
from cuhash._runtime._devices import device_at
from cuhash._runtime._interface import Device
from cuhash._runtime._module import Module, load_module

# os.environ itself takes microseconds to say that a variable is unset, which a small call would
# feel.
_getenv = os.environ._data.get  # type: ignore[attr-defined]


class Loader:
    def __init__(self, device: Device, atomics: str, bundle: Any) -> None:
        self.device = device
        self._atomics = atomics
        self._manifest = manifest_of(bundle)
        self._modules: dict[ModuleSpec, Module] = {}

    @property
    def bundle(self) -> Path | None:
        return self._manifest.folder if self._manifest else None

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


def shared_loader(ordinal: int, atomics: str, bundle: Any) -> Loader:
    """For a function, which would otherwise read the matrix and the manifest on every call."""
    try:
        return _remembered(
            ordinal,
            atomics,
            bundle,
            _getenv(b"CUHASH_ATOMICS"),
            _getenv(b"CUHASH_TARGET"),
            _getenv(b"CUHASH_BUNDLE"),
            _getenv(b"CUHASH_MATRIX"),
        )
    except TypeError:  # unhashable, which the loader reports better
        return Loader(device_at(ordinal), atomics, bundle)


@functools.lru_cache(maxsize=64)
def _remembered(ordinal: int, atomics: str, bundle: Any, *_settings: bytes | None) -> Loader:
    """Those settings choose the code. The others say only where it comes from."""
    return Loader(device_at(ordinal), atomics, bundle)
