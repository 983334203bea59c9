"""Chooses a target and a strategy for a device, and loads a module from the cache or by JIT."""

import threading
from typing import Any, NamedTuple

from cuhash import _arguments, _settings
from cuhash._compile import _cache
from cuhash._compile._host import HostBuild, find_compiler
from cuhash._compile._modules import ModuleSpec
from cuhash._compile._nvrtc import GpuBuild
from cuhash._compile._toolchains import installed_nvrtcs
from cuhash._errors import UnsupportedError
from cuhash._runtime._interface import Device, Kernel
from cuhash.arch import Matrix, Target, Tier, load_matrix
from cuhash.arch._capabilities import STRATEGIES, dotted
from cuhash.arch._targets import best_first

CPU_TIER = "volta_plus"


class Image(NamedTuple):
    """The loaded target, such as "sm_90" or "cpu", and whether "cache" or "jit" gave it."""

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


_lock = threading.Lock()
_modules: dict[Any, Module] = {}


def load_module(device: Device, spec: ModuleSpec, atomics: str = "auto") -> Module:
    matrix = load_matrix()
    build: GpuBuild | HostBuild
    if device.capability is None:
        tier = matrix.tiers[CPU_TIER]
        target_name, is_ptx = "cpu", False
        build = HostBuild(spec, _strategy(atomics, tier, "cpu", matrix), find_compiler())
    else:
        target = choose_target(device.capability, matrix)
        target_name, is_ptx = str(target), target.is_ptx
        nvrtc = next((nvrtc for nvrtc in installed_nvrtcs() if nvrtc.builds(target)), None)
        if nvrtc is None:
            raise UnsupportedError(f"No installed NVRTC builds {target}.")
        strategy = _strategy(atomics, matrix.tier_of(target), target_name, matrix)
        build = GpuBuild(spec, strategy, target, nvrtc)
    cache_dir = _settings.cache_dir()
    with _lock:
        key = (device, build, cache_dir)
        if key not in _modules:
            identity = build.identity()
            source, image = "cache", _cache.read(cache_dir, identity)
            if image is None:
                if not _settings.jit_allowed():
                    raise UnsupportedError(
                        f"{spec.name} for {target_name} is not in the cache, and CUHASH_JIT=0 "
                        "forbids compiling it. Unset CUHASH_JIT."
                    )
                source, image = "jit", build.run()
                _cache.write(cache_dir, identity, image)
            code = device.load(image, is_ptx)
            _modules[key] = Module(device, code, Image(target_name, source), build.atomics)
        return _modules[key]


def choose_target(card: int, matrix: Matrix) -> Target:
    forced = _settings.text("CUHASH_TARGET")
    if forced is None:
        return next(iter(best_first(matrix.targets, card)), Target(False, card))
    target = Target.parse(forced)
    if not target.runs_on(card):
        raise UnsupportedError(
            f"CUHASH_TARGET is {target}, which does not run on a card of compute capability "
            f"{dotted(card)}. Unset it, or name a target that does."
        )
    return target


def _strategy(atomics: str, tier: Tier, target: str, matrix: Matrix) -> str:
    choices = ("auto", *STRATEGIES)
    atomics = _arguments.choice("atomics", atomics, choices)
    if atomics == "auto":
        default = _settings.text("CUHASH_ATOMICS") or "auto"
        atomics = _arguments.choice("CUHASH_ATOMICS", default, choices)
    if atomics == "auto":
        return tier.atomics[0]
    if atomics not in tier.atomics:
        raise UnsupportedError(
            f"{target} has no {atomics!r} strategy: its tier {tier.name} in {matrix.path} lists "
            f"{', '.join(tier.atomics)}. Use one of those, or 'auto'."
        )
    return atomics
