"""Builds every image of a plan, in parallel, and writes them as a bundle."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cuhash._core import _settings
from cuhash._core._errors import FormatError, MatrixError, UnsupportedError
from cuhash._jit import _cache
from cuhash._jit._coverage import specs_of
from cuhash._jit._entry_points import has_c_kernel, kernels_of
from cuhash._jit._manifest import Entry, Manifest, existing_manifest, write_bundle
from cuhash._jit._modules import ModuleSpec, sources_digest
from cuhash._jit._nvrtc import GpuBuild
from cuhash._jit._toolchains import installed_nvrtcs
from cuhash.arch._matrix import Matrix
from cuhash.arch._planner import Plan

Progress = Callable[[int, int], object]


class BuildReport(NamedTuple):
    """How many images were compiled and how many reused, the modules that no target wanted, and
    cautions about the plan and the modules."""

    path: Path
    compiled: int
    reused: int
    unbuilt: tuple[str, ...]
    cautions: tuple[str, ...]


def build_bundle(
    matrix: Matrix, plan: Plan, folder: Path, jobs: int | None, progress: Progress | None
) -> BuildReport:
    # Here, since it brings in logging, which a process that builds nothing would wait for.
    from concurrent.futures import ThreadPoolExecutor, as_completed

    builds = _builds(matrix, plan)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"{nearest} is not a writable folder: name another place for the bundle")
    old = existing_manifest(folder)
    old_entries = {entry.inputs: entry for entry in old.entries} if old else {}
    pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
    try:
        futures = [pool.submit(_obtain, build, old, old_entries) for build in builds]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            if progress:
                progress(done, len(futures))
    finally:
        pool.shutdown(cancel_futures=True)
    results = [future.result() for future in futures]
    cautions = plan.cautions() + _check_kernels(matrix, builds, [image for _, image, _ in results])
    write_bundle(folder, sources_digest(), {entry: image for entry, image, _ in results})
    compiled = sum(was_compiled for _, _, was_compiled in results)
    built = {build.spec.name for build in builds}
    names = (specs_of(module)[0].name for module in matrix.modules)
    unbuilt = [name for name in names if name not in built]
    reused = len(results) - compiled
    return BuildReport(folder, compiled, reused, tuple(unbuilt), tuple(cautions))


def _builds(matrix: Matrix, plan: Plan) -> list[GpuBuild]:
    if plan.problems():
        lines = ["Nothing was built, for want of a compiler:", *plan.problems()]
        raise UnsupportedError("\n  ".join(lines))
    nvrtcs = {str(nvrtc): nvrtc for nvrtc in installed_nvrtcs().values()}
    builds = []
    for module in matrix.modules:
        specs = specs_of(module)
        _check_paths(matrix, specs[0])
        for planned in plan.targets:
            if planned.tier not in module.tiers:
                continue
            target, nvrtc = planned.target, nvrtcs[str(planned.nvrtc)]
            for spec in specs:
                strategies = planned.atomics if spec.uses_atomics else ("cas",)
                builds += [GpuBuild(spec, atomics, target, nvrtc) for atomics in strategies]
    if not builds:
        raise MatrixError(
            f"{matrix.path}: modules: none is for any of the targets. Add a [[modules]], or a "
            "target in one of their tiers."
        )
    return list(dict.fromkeys(builds))


def _check_paths(matrix: Matrix, spec: ModuleSpec) -> None:
    missing = [("source", spec.source)] if not spec.source.is_file() else []
    missing += [("include", folder) for folder in spec.include if not folder.is_dir()]
    for key, path in missing:
        raise MatrixError(
            f"{matrix.path}: the {key} of module {spec.name}: there is no {path}. Write paths "
            "relative to the matrix."
        )


def _check_kernels(matrix: Matrix, builds: list[GpuBuild], images: list[bytes]) -> list[str]:
    """Returns a caution for each module with no kernel at all, which `#if` may have left out."""
    served = {one.spec for one, image in zip(builds, images, strict=True) if has_c_kernel(image)}
    cautions = {}
    for build, image in zip(builds, images, strict=True):
        if build.spec in served:
            continue
        lack = f'{build.spec.source} has no extern "C" kernel for any target'
        if kernels_of(image):
            raise MatrixError(
                f"{matrix.path}: the source of module {build.spec.name}: {lack}, so its names are "
                'mangled. Declare each kernel as extern "C" __global__.'
            )
        cautions[build.spec] = f"{lack}, so nothing can be loaded from {build.spec.name}"
    return list(cautions.values())


def _obtain(
    build: GpuBuild, old: Manifest | None, old_entries: dict[str, Entry]
) -> tuple[Entry, bytes, bool]:
    """From the old bundle, else the cache, else the compiler. The flag is True for the last."""
    identity = build.identity()
    inputs = hashlib.sha256(identity.encode()).hexdigest()
    if old and inputs in old_entries:
        with contextlib.suppress(FormatError):
            return old_entries[inputs], old.read_image(old_entries[inputs]), False
    image = _cache.read(_settings.cache_dir(), identity)
    is_new = image is None
    if image is None:
        # Cached, so that a build that fails further on, or is stopped, does not start over.
        image, is_identified = _cache.fill(_settings.cache_dir(), identity, build)
        inputs = inputs if is_identified else ""
    checksum = hashlib.sha256(image).hexdigest()
    name, version = build.spec.name, build.nvrtc.version
    return Entry(name, build.target, build.atomics, version, checksum, inputs), image, is_new
