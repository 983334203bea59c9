"""Builds a module for the CPU device, as a shared library, with the host's C++ compiler."""

import platform
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cuhash._core import _settings
from cuhash._core._errors import CompileError
from cuhash._core._resources import SOURCES
from cuhash._jit._modules import ModuleSpec
from cuhash._jit._toolchains import Headers, toolkit_headers

_FLAGS = (
    *("-x", "c++", "-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
    # Slots are read as words, as floats and as 16-byte units.
    "-fno-strict-aliasing",
    # Or a user's kernel called `remove` would be libc's function.
    "-Wl,-Bsymbolic",
    *(("-mcx16",) if platform.machine() == "x86_64" else ()),
)
_INSTALL = (
    "install g++ or clang++ (`apt install g++`, `dnf install gcc-c++` or "
    "`conda install cxx-compiler`), or set CXX to a C++17 compiler"
)


def find_compiler() -> tuple[str, ...]:
    """The command that runs the compiler: CXX, else the first of the usual names."""
    chosen = _settings.text("CXX")
    for name, *arguments in [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if found := shutil.which(name):
            return (found, *arguments)
    missing = f"CXX is {chosen!r}, which was not found" if chosen else "none was found"
    raise CompileError(f"The CPU device needs a C++ compiler, and {missing}: {_INSTALL}.")


@dataclass(frozen=True)
class HostBuild:
    spec: ModuleSpec
    atomics: str
    compiler: tuple[str, ...]

    def identity(self) -> str:
        """Everything that the resulting bytes depend on."""
        program = Path(self.compiler[0]).stat()
        return repr(
            (
                self.spec.digest(),
                self.spec.name,
                self._command(),
                (program.st_size, program.st_mtime_ns),
                (platform.machine(), platform.libc_ver()),
                self._headers().identity,
            )
        )

    def run(self) -> bytes:
        folders = (*self.spec.include, SOURCES, *self._headers().directories)
        includes = [f"-I{directory}" for directory in folders]
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder) / "module.so", self.spec.source
            if self.spec.text is not None:
                source = Path(folder) / f"{source.stem}.cu"
                source.write_text(self.spec.text, encoding="utf-8")
            compiler = subprocess.run(
                [*self._command(), *includes, source, "-o", library],
                capture_output=True,
                text=True,
                errors="replace",
            )
            if compiler.returncode != 0 or not library.exists():
                advice = f"It needs room in TMPDIR. If it is no working C++17 compiler, {_INSTALL}."
                if self.spec.text is not None:
                    advice = "The CPU device has no shared memory, barriers or warp functions."
                raise CompileError(
                    f"{self.compiler[0]} could not build {self.spec.name}. {advice}",
                    compiler.stderr,
                )
            return library.read_bytes()

    def _command(self) -> list[str]:
        defines = [f"-D{define}" for define in self.spec.defines_for(self.atomics)]
        return [*self.compiler, *_FLAGS, *defines]

    def _headers(self) -> Headers:
        if self.spec.needs_toolkit(self.atomics):
            # CCCL 3.0 includes the runtime's headers if it sees them, and the wheel's lack crt/.
            return toolkit_headers(13, ("cccl",))
        return Headers()
