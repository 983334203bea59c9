"""Builds a module for a GPU target with a given NVRTC."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from cuhash._core import _forks
from cuhash._core._errors import CompileError
from cuhash._core._resources import SOURCES
from cuhash._jit import _nvrtc_worker
from cuhash._jit._modules import ModuleSpec
from cuhash._jit._toolchains import Headers, Nvrtc, installed_nvrtcs, toolkit_headers
from cuhash.arch._targets import Target

# The first call loads the library. In cuda-bindings 13.0.0 a second one meanwhile finds it empty.
_loading = _forks.process_lock()


@dataclass(frozen=True)
class GpuBuild:
    spec: ModuleSpec
    atomics: str
    target: Target
    nvrtc: Nvrtc

    def identity(self) -> str:
        """Everything that the resulting bytes depend on."""
        return repr(
            (
                self.spec.digest(),
                self.spec.name,
                self._options(),
                str(self.target),
                self.nvrtc.release,
                self._headers().identity,
            )
        )

    def run(self) -> bytes:
        includes = [*self.spec.include, SOURCES, *self._headers().directories]
        # Given a bare name, NVRTC would look for quoted headers in the working directory first.
        locations = {"name": str(self.spec.source), "include_path": list(map(str, includes))}
        request = {
            "library": str(self.nvrtc.library),
            "text": self.spec.read(),
            "ptx": self.target.is_ptx,
            "options": self._options() | locations,
        }
        try:
            return _nvrtc_worker.run(request) if self._is_loaded_here() else _run_apart(request)
        except _nvrtc_worker.Rejected as rejection:
            raise CompileError(
                f"NVRTC {self.nvrtc} could not build {self.spec.name} for {self.target} "
                f"with {self.atomics}:",
                str(rejection),
            ) from None

    def _headers(self) -> Headers:
        if self.spec.needs_toolkit(self.atomics):
            return toolkit_headers(self.nvrtc.version[0])
        return Headers()

    def _options(self) -> dict[str, Any]:
        return {
            "arch": f"sm_{self.target.capability}{self.target.suffix}",
            "std": "c++17",
            # cuhash's kernels use generic lambdas. Its public headers do not.
            "device_as_default_execution_space": self.spec.source.is_relative_to(SOURCES),
            "use_fast_math": self.spec.fast_math,
            # Its own cache, new in 12.9, can answer with a build that differs in fast math.
            "no_cache": self.nvrtc.version >= (12, 9) or None,
            "define_macro": list(self.spec.defines_for(self.atomics)) or None,
        }

    def _is_loaded_here(self) -> bool:
        # Asking loads the newest one, unless another library has already loaded its own.
        if self.nvrtc.version != max(installed_nvrtcs()):
            return False
        from cuda.bindings import nvrtc

        with _loading:
            return tuple(nvrtc.nvrtcVersion()[1:]) == self.nvrtc.version


def _run_apart(request: dict[str, Any]) -> bytes:
    worker = subprocess.run(
        [sys.executable, "-P", _nvrtc_worker.__file__],
        input=json.dumps(request).encode(),
        capture_output=True,
    )
    if worker.returncode != 0:
        raise _nvrtc_worker.Rejected(worker.stderr.decode(errors="replace"))
    return worker.stdout
