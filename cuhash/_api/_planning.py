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
    """Give the folder for a compiler's include path, as for ``#include <cuhash/atomics.cuh>``.

    Returns
    -------
    str

    Examples
    --------
    >>> import os
    >>> os.path.exists(cuhash.get_include() + "/cuhash/map.cuh")
    True
    """
    return str(SOURCES)


def plan(
    matrix: _Path | None = None, *, arch: _Arch | None = None, tier: str | None = None
) -> Plan:
    """List each target with its tier, strategies and compiler. Only "native" needs a GPU.

    Parameters
    ----------
    matrix : path, optional
        The default is CUHASH_MATRIX, else the packaged arch_matrix.toml.
    arch : str or list, optional
        Targets instead of the matrix's, spelled as for nvcc, CMake or PyTorch, or "native".
    tier : str, optional
        Keeps only that tier's targets.

    Returns
    -------
    cuhash.arch.Plan

    Raises
    ------
    MatrixError, ValueError
        If the matrix, or `arch` or `tier`, is not valid.

    Examples
    --------
    >>> [(str(one.target), one.tier) for one in cuhash.plan(arch="5.2 9.0").targets]
    [('sm_52', 'pre_pascal'), ('sm_90', 'volta_plus')]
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
    """Write the matrix's modules, for every target, as a bundle. Only what changed is compiled.

    Parameters
    ----------
    out : path
        The bundle's folder.
    matrix : path, optional
        The default is CUHASH_MATRIX, else the packaged arch_matrix.toml.
    arch : str or list, optional
        Targets instead of the matrix's, spelled as for nvcc, CMake or PyTorch, or "native".
    jobs : int, optional
        How many compile at once. The default is one for each processor.
    progress : callable, optional
        Called as ``progress(done, total)`` after each image.

    Returns
    -------
    BuildReport
        Its `path`, how many images were `compiled` and `reused`, and `cautions`.

    Raises
    ------
    MatrixError, CompileError, UnsupportedError
        If the matrix is not valid, a module does not build, or a target has no compiler.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("mine.cu").write_text('extern "C" __global__ void nothing() {}')
    >>> _ = pathlib.Path("mine.toml").write_text('modules = [{name = "mine", source = "mine.cu"}]')
    >>> cuhash.build("kernels", "mine.toml", arch="9.0").path.name
    'kernels'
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
