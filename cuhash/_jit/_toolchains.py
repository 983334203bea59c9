"""Finds the installed NVRTC compilers and their headers, without loading one where that can be."""

import functools
import importlib.metadata
from dataclasses import dataclass
from pathlib import Path

from cuhash.arch._capabilities import Version, dotted


@dataclass(frozen=True)
class Headers:
    directories: tuple[Path, ...] = ()
    identity: str = ""


@dataclass(frozen=True)
class Nvrtc:
    release: str
    library: Path

    @property
    def version(self) -> Version:
        major, minor = self.release.split(".")[:2]
        return int(major), int(minor)

    def __str__(self) -> str:
        return dotted(self.version)


# For each major version, where its wheels put things: (distribution, path).
_LIBRARY = {
    13: ("nvidia-cuda-nvrtc", "nvidia/cu13/lib/libnvrtc.so.13"),
    12: ("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
}
_HEADERS = {
    13: {
        "cccl": ("nvidia-cuda-cccl", "nvidia/cu13/include/cccl"),
        "cudart": ("nvidia-cuda-runtime", "nvidia/cu13/include"),
    },
    12: {
        "cccl": ("nvidia-cuda-cccl-cu12", "nvidia/cuda_cccl/include"),
        "cudart": ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/include"),
    },
}


def _in_wheel(distribution: str, relative: str) -> tuple[str, Path] | None:
    try:
        wheel = importlib.metadata.distribution(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
    path = Path(str(wheel.locate_file(relative)))
    return (wheel.version, path) if path.exists() else None


@functools.cache
def installed_nvrtcs() -> dict[Version, Nvrtc]:
    """A toolkit's copy, known only by loading it, serves if there is no wheel."""
    wheels = [Nvrtc(*found) for place in _LIBRARY.values() if (found := _in_wheel(*place))]
    if wheels:
        return {wheel.version: wheel for wheel in wheels}
    from cuda import pathfinder
    from cuda.bindings import nvrtc

    try:
        library = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    except pathfinder.DynamicLibNotFoundError:
        return {}
    _, major, minor = nvrtc.nvrtcVersion()
    return {(major, minor): Nvrtc(f"{major}.{minor}", Path(library))}


def bindings_major() -> int:
    """12 where cuhash[cu12] was installed, which says that the driver is a CUDA 12 one."""
    return int(importlib.metadata.version("cuda-bindings").split(".")[0])


@functools.cache
def toolkit_headers(major: int, parts: tuple[str, ...] = ("cccl", "cudart")) -> Headers:
    """The CCCL and CUDA runtime headers for that NVRTC. The cas strategy needs none of them."""
    directories, identity = [], []
    for part in parts:
        if found := _in_wheel(*_HEADERS[major][part]):
            release, directory = found
        else:
            from cuda import pathfinder

            located = pathfinder.find_nvidia_header_directory(part)
            if located is None:
                continue
            directory = Path(located).resolve()
            release = f"{directory}@{directory.stat().st_mtime_ns}"
        directories.append(directory)
        identity.append(f"{part} {release}")
    return Headers(tuple(directories), ", ".join(identity))
