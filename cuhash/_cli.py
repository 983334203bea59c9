"""The `cuhash` command."""

import argparse
import shlex
import sys
from collections.abc import Iterator, Sequence

from cuhash import _settings
from cuhash._compile._host import find_compiler
from cuhash._compile._toolchains import installed_nvrtcs
from cuhash._errors import CompileError, Error
from cuhash._runtime import _driver, get_device
from cuhash._runtime._loader import CPU_TIER, choose_target
from cuhash._version import __version__
from cuhash.arch import load_matrix
from cuhash.arch._capabilities import dotted


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="cuhash")
    parser.add_argument("--version", action="version", version=f"cuhash {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the GPU, compilers, tier, strategies and cache")
    parser.parse_args(arguments)
    try:
        for label, value in _info():
            print(f"{label:<14}{value}")
    except (Error, ValueError) as error:
        print(f"cuhash: {error}", file=sys.stderr)
        return 2
    return 0


def _info() -> Iterator[tuple[str, str]]:
    matrix = load_matrix()
    yield "cuhash", __version__
    gpus = _driver.visible_gpus()
    if not gpus:
        yield "GPU", "none is visible, so containers run on the CPU"
        yield "driver", "not in use"
        yield "tier", CPU_TIER
        yield "strategies", ", ".join(matrix.tiers[CPU_TIER].atomics)
    for ordinal in range(gpus):
        device = get_device(f"cuda:{ordinal}")
        assert device.capability
        target = choose_target(device.capability, matrix)
        yield "GPU", f"{device.name}, compute capability {dotted(device.capability)}"
        yield "driver", "CUDA {}.{}".format(*device.driver_version)
        yield "target", str(target)
        yield "tier", matrix.tier_of(target).name
        yield "strategies", ", ".join(matrix.tier_of(target).atomics)
    yield "NVRTC", ", ".join(nvrtc.release for nvrtc in installed_nvrtcs())
    try:
        yield "C++ compiler", shlex.join(find_compiler())
    except CompileError as error:
        yield "C++ compiler", str(error)
    yield "cache", str(_settings.cache_dir())
