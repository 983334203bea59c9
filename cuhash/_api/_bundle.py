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
    """What `cuhash build` wrote. Pass it as `bundle=`, or load a project's own kernels from it.

    Parameters
    ----------
    path : path
        Its folder.

    Raises
    ------
    FormatError
        If that is no bundle, or a damaged or newer one.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("mine.cu").write_text('extern "C" __global__ void nothing() {}')
    >>> _ = pathlib.Path("mine.toml").write_text('modules=[{name="mine", source="mine.cu"}]')
    >>> bundle = cuhash.Bundle(cuhash.build("kernels", "mine.toml", arch="7.5+PTX").path)
    >>> bundle.modules
    ('mine',)
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._manifest = open_manifest(Path(path).expanduser().absolute())
        self._loaded: dict[bytes, Any] = {}

    @property
    def path(self) -> Path:
        """Its folder."""
        return self._manifest.folder

    @property
    def modules(self) -> tuple[str, ...]:
        """The name of each module in it, whatever card that is for."""
        return self._manifest.modules

    def has(
        self, module: str, *, atomics: str = "auto", device: Any = None, capability: Any = None
    ) -> bool:
        """Tell whether `kernel` finds that module whole, with a kernel in it. Damage is warned of.

        Parameters
        ----------
        module : str
            Its name in the matrix.
        atomics, device : optional
            As for a HashMap. On the CPU device it has none.
        capability : str, optional
            Asks about a card such as "5.2", instead of the device.

        Returns
        -------
        bool

        Raises
        ------
        ValueError
            If `capability` or `atomics` names none.

        Examples
        --------
        >>> import pathlib
        >>> _ = pathlib.Path("mine.cu").write_text('extern "C" __global__ void nothing() {}')
        >>> _ = pathlib.Path("mine.toml").write_text('modules=[{name="mine", source="mine.cu"}]')
        >>> bundle = cuhash.Bundle(cuhash.build("kernels", "mine.toml", arch="7.5+PTX").path)
        >>> bundle.has("mine", capability="9.0"), bundle.has("mine", capability="5.2")
        (True, False)
        """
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
        """Load one of a module's ``extern "C"`` kernels for the card.

        Parameters
        ----------
        module, name : str
            The module's name in the matrix, and the kernel's in its source.
        atomics, device : optional
            As for a HashMap.

        Returns
        -------
        cuda.core.Kernel

        Raises
        ------
        UnsupportedError
            If nothing in the bundle runs on the device.
        ValueError
            If the module has no such kernel.

        Examples
        --------
        >>> import pathlib
        >>> _ = pathlib.Path("mine.cu").write_text('extern "C" __global__ void nothing() {}')
        >>> _ = pathlib.Path("mine.toml").write_text('modules=[{name="mine", source="mine.cu"}]')
        >>> bundle = cuhash.Bundle(cuhash.build("kernels", "mine.toml", arch="7.5+PTX").path)
        >>> kernel = bundle.kernel("mine", "nothing") if bundle.has("mine") else None
        """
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
