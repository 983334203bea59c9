"""NVIDIA's Python packages, which pip can install in a set that does not import."""

import functools
import importlib
import importlib.metadata

from cuhash._core import _forks
from cuhash._core._errors import UnsupportedError

# All that a call on a GPU imports, with a compiler or without.
_MODULES = ("cuda.bindings.driver", "cuda.bindings.nvrtc", "cuda.core", "cuda.core.utils")

# cuda.core replaces its own module as it imports, and a second thread can get the half-made one.
_importing = _forks.process_lock()


@functools.cache
def require_cuda_packages() -> None:
    for module in _MODULES:
        try:
            with _importing:
                importlib.import_module(module)
        except Exception as error:
            raise UnsupportedError(
                f"{module} does not import with {cuda_package_versions()} ({error}). Install "
                "cuhash again, so that pip chooses versions that agree, and run `pip check`."
            ) from error


def cuda_package_versions() -> str:
    def version(name: str) -> str:
        found = next(iter(importlib.metadata.distributions(name=name)), None)
        return f"{name} {found.version}" if found else f"no {name}"

    return ", ".join(map(version, ("cuda-core", "cuda-bindings", "cuda-pathfinder")))
