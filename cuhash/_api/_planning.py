"""Plans and builds, with the compilers and the GPUs that this machine has."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuhash._core import _arguments
from cuhash._core._resources import SOURCES
from cuhash._jit._builder import BuildReport, Progress, build_bundle
from cuhash._jit._coverage import specs_of
from cuhash._jit._toolchains import bindings_major, installed_nvrtcs
from cuhash._runtime import cards
from cuhash.arch._matrix import Matrix, load_matrix
from cuhash.arch._matrix_modules import TIER_NAMES
from cuhash.arch._planner import Plan, make_plan

_Path = str | os.PathLike[str]
_Arch = str | Iterable[object]


def get_include() -> str:
    """The folder to put on a compiler's include path for `#include <cuhash/atomics.cuh>`."""
    return str(SOURCES)


def plan(
    matrix: _Path | None = None, *, arch: _Arch | None = None, tier: str | None = None
) -> Plan:
    """Each target of the matrix, or of `arch` instead, with its tier, strategies and compiler.

    `tier` keeps only that tier's targets. It needs no GPU, except for `arch="native"`.
    """
    return in_tier(_plan(load_matrix(matrix), arch), tier)


def in_tier(whole: Plan, tier: str | None) -> Plan:
    if tier is None:
        return whole
    tier = _arguments.choice(
        "tier", tier.replace("-", "_") if isinstance(tier, str) else tier, TIER_NAMES
    )
    return replace(whole, targets=tuple(one for one in whole.targets if one.tier == tier))


def build(
    out: _Path,
    matrix: _Path | None = None,
    *,
    arch: _Arch | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> BuildReport:
    """Writes the matrix's modules, for every target of its plan, as a bundle in the folder `out`.

    Only what changed is compiled, `jobs` at a time. `progress(done, total)` follows each image.
    """
    jobs = None if jobs is None else _arguments.integer("jobs", jobs, 1)
    if not os.fspath(out).strip():
        raise ValueError("out is empty: name a folder for the bundle")
    loaded = load_matrix(matrix)
    return build_bundle(
        loaded, _plan(loaded, arch), Path(out).expanduser().resolve(), jobs, progress
    )


def _plan(matrix: Matrix, arch: _Arch | None) -> Plan:
    tiers = matrix.targets(native_capabilities, arch)
    module_tiers: dict[str, tuple[str, ...]] = {}
    for module in matrix.modules:  # two containers may share their first module
        name = specs_of(module)[0].name
        module_tiers[name] = tuple(dict.fromkeys(module_tiers.get(name, ()) + module.tiers))
    return replace(
        make_plan(tiers, installed_nvrtcs(), bindings_major()), module_tiers=module_tiers
    )


def native_capabilities() -> list[int]:
    capabilities = [card.capability for card in cards()]
    if not capabilities:
        raise ValueError("no GPU is visible. Name the architectures instead, such as 8.6")
    return capabilities
