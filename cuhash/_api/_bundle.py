"""A folder of prebuilt images."""

import os
import warnings
from pathlib import Path
from typing import Any

from cuhash._core._errors import FormatError, UnsupportedError
from cuhash._jit._bundles import open_manifest
from cuhash._jit._entry_points import has_c_kernel
from cuhash._jit._resolver import fitting_entries, from_bundle, wanted_atomics
from cuhash._runtime import get_device
from cuhash.arch._compilers import driver_loads
from cuhash.arch._spellings import parse_capability


class Bundle:
    """What `cuhash build` wrote at `path`. Pass it to a container as `bundle=`, or load a project's
    own kernels from it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._manifest = open_manifest(Path(path).expanduser().absolute())
        self._loaded: dict[bytes, Any] = {}

    @property
    def path(self) -> Path:
        return self._manifest.folder

    @property
    def modules(self) -> tuple[str, ...]:
        """The name of each module in it, whatever card that is for."""
        return self._manifest.modules

    def has(
        self, module: str, *, atomics: str = "auto", device: Any = None, capability: Any = None
    ) -> bool:
        """Whether kernel() finds that module whole, with a kernel in it, on the current card or on
        one of a `capability` such as "5.2". On the CPU device it has none. A damaged image is
        warned of."""
        manifest, strategy = self._manifest, wanted_atomics(atomics)
        if capability is not None:  # this machine's driver and CUHASH_TARGET have no say in that
            entries = manifest.best_first(module, strategy, parse_capability(capability))
        elif card := get_device(device).card:
            fitting = fitting_entries(manifest, card, module, strategy)
            entries = [one for one in fitting if driver_loads(card.driver, one.nvrtc, one.target)]
        else:
            return False
        try:
            return bool(entries) and has_c_kernel(manifest.read_image(entries[0]))
        except FormatError as damage:
            warnings.warn(str(damage), RuntimeWarning, stacklevel=2)
            return False

    def kernel(self, module: str, name: str, *, atomics: str = "auto", device: Any = None) -> Any:
        """That module's `extern "C"` kernel for the current card, as a `cuda.core.Kernel`."""
        gpu = get_device(device)
        if gpu.card is None:
            raise UnsupportedError(f"A bundle's kernels need a GPU: ask has({module!r}) first.")
        found = from_bundle(self._manifest, gpu.card, module, wanted_atomics(atomics))
        if found.image not in self._loaded:
            is_ptx = bool(found.target and found.target.is_ptx)
            self._loaded[found.image] = gpu.load(found.image, is_ptx)
        with gpu.active():
            kernel = gpu.entry_point(self._loaded[found.image], name)
        if kernel is None:
            raise ValueError(
                f'{module} has no kernel {name!r}: check the name, and that it is extern "C"'
            )
        return kernel

    def __repr__(self) -> str:
        return f"cuhash.Bundle({str(self.path)!r})"
