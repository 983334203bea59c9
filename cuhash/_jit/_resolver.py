"""Finds the image for a card: in the bundle, else in the cache, else by compiling."""

import warnings
from typing import NamedTuple

from cuhash._core import _arguments, _settings
from cuhash._core._errors import Error, FormatError, UnsupportedError
from cuhash._jit import _cache
from cuhash._jit._host import HostBuild, find_compiler
from cuhash._jit._manifest import Entry, Manifest
from cuhash._jit._modules import ModuleSpec, sources_digest
from cuhash._jit._nvrtc import GpuBuild
from cuhash._jit._toolchains import Nvrtc, installed_nvrtcs
from cuhash.arch import _compilers
from cuhash.arch._capabilities import STRATEGY_SINCE, Version, dotted
from cuhash.arch._matrix import Matrix, Tier
from cuhash.arch._spellings import parse_targets
from cuhash.arch._targets import Target, best_first

CPU_TIER = "volta_plus"


class Card(NamedTuple):
    capability: int
    # The newest CUDA that its driver knows.
    driver: Version
    name: str = "the card"

    def __str__(self) -> str:
        return f"{self.name} (compute capability {dotted(self.capability)})"


class Found(NamedTuple):
    """`target` is None for the CPU device."""

    image: bytes
    target: Target | None
    atomics: str
    source: str


def wanted_atomics(atomics: str) -> str:
    """The argument, else CUHASH_ATOMICS, else "auto"."""
    choices = ("auto", *STRATEGY_SINCE)
    atomics = _arguments.choice("atomics", atomics, choices)
    if atomics != "auto":
        return atomics
    return _arguments.choice("CUHASH_ATOMICS", _settings.text("CUHASH_ATOMICS") or "auto", choices)


def resolve(
    card: Card | None, spec: ModuleSpec, atomics: str, matrix: Matrix, bundle: Manifest | None
) -> Found:
    """`card` is None for the CPU device, and `atomics` comes from wanted_atomics()."""
    if card is None:
        atomics = _strategy(spec, atomics, matrix.tiers[CPU_TIER], "the CPU device", matrix)
        refusal = (
            f"The cache has no intact {spec.title} for the CPU device, and bundles are for GPUs."
        )
        return _cached_or_built(
            HostBuild(spec, atomics, find_compiler()), None, UnsupportedError(refusal)
        )
    forced_target(card)  # a bad one is the first thing to report
    miss: Error = UnsupportedError(
        f"The cache has no intact {spec.title} for {card}, and no bundle is set. Run `cuhash build "
        f"--arch {dotted(card.capability)} --out DIR`, and set CUHASH_BUNDLE=DIR."
    )
    if spec.text is not None:
        miss = UnsupportedError(f"The cache has no intact {spec.title} for {card}.")
    elif bundle:
        try:
            return from_bundle(bundle, card, spec.name, atomics, spec)
        except (UnsupportedError, FormatError) as error:
            miss = error
    try:
        target, nvrtc = jit_target(card, matrix)
        atomics = _strategy(spec, atomics, matrix.tier_of(target), str(target), matrix)
    except UnsupportedError as error:
        raise (type(miss)(f"{miss} Nor can it be compiled: {error}") if bundle else error) from None
    found = _cached_or_built(GpuBuild(spec, atomics, target, nvrtc), target, miss)
    if isinstance(miss, FormatError):
        warnings.warn(str(miss), RuntimeWarning, stacklevel=2)
    return found


def _cached_or_built(build: GpuBuild | HostBuild, target: Target | None, miss: Error) -> Found:
    identity, cache_dir = build.identity(), _settings.cache_dir()
    image = _cache.read(cache_dir, identity)
    if image is not None:
        return Found(image, target, build.atomics, "cache")
    if not _settings.jit_allowed():
        raise type(miss)(f"{miss} CUHASH_JIT=0 forbids compiling it now.")
    image, _ = _cache.fill(cache_dir, identity, build)
    return Found(image, target, build.atomics, "jit")


def _strategy(spec: ModuleSpec, atomics: str, tier: Tier, where: str, matrix: Matrix) -> str:
    if not spec.uses_atomics:
        return atomics
    if atomics == "auto":
        return tier.atomics[0]
    if atomics not in tier.atomics:
        raise UnsupportedError(
            f"There is no {atomics!r} strategy for {where}: its tier {tier.name} in {matrix.path} "
            f"lists {', '.join(tier.atomics)}. Use that, or 'auto'."
        )
    return atomics


def forced_target(card: Card) -> Target | None:
    spelling = _settings.text("CUHASH_TARGET")
    if spelling is None:
        return None
    try:
        target, *others = parse_targets(spelling, lambda: [card.capability])
    except ValueError as error:
        raise ValueError(f"CUHASH_TARGET: {error}") from None
    if others:
        raise ValueError(
            f"CUHASH_TARGET is {spelling!r}: name one target, {target} or {others[-1]}"
        )
    if not target.runs_on(card.capability):
        raise UnsupportedError(
            f"CUHASH_TARGET is {target}, which does not run on {card}. Unset it, or name a target "
            "that does."
        )
    return target


def jit_target(card: Card, matrix: Matrix) -> tuple[Target, Nvrtc]:
    """The matrix's best target that can be built and loaded here, else the card's own cubin."""
    forced = forced_target(card)
    listed = best_first(matrix.targets(lambda: [card.capability]), card.capability)
    candidates = [forced] if forced else [*listed, Target(False, card.capability)]
    installed = installed_nvrtcs()
    problems = []
    for target in candidates:
        nvrtc = _compilers.choose_nvrtc(target, installed, card.driver[0])
        if nvrtc is None:
            problems.append(f"{target}: {_compilers.why_no_nvrtc(target)}")
        elif not _compilers.driver_loads(card.driver, nvrtc, target):
            problems.append(
                _compilers.why_driver_refuses(card.driver, nvrtc, target, card.capability)
            )
        else:
            return target, installed[nvrtc]
    raise UnsupportedError(f"No kernel can be built for {card}. {problems[0]}.")


def fitting_entries(bundle: Manifest, card: Card, module: str, atomics: str) -> list[Entry]:
    """Those that the card can run, best first, whatever its driver."""
    entries, forced = bundle.best_first(module, atomics, card.capability), forced_target(card)
    return [entry for entry in entries if forced in (None, entry.target)]


def from_bundle(
    bundle: Manifest, card: Card, module: str, atomics: str, own: ModuleSpec | None = None
) -> Found:
    """`own` is given for cuhash's modules, which serve only the sources that built them."""
    if own and bundle.sources != sources_digest():
        raise UnsupportedError(
            f"The bundle in {bundle.folder} was built from another release's sources. Rebuild it "
            "with `cuhash build`."
        )
    fitting = fitting_entries(bundle, card, module, atomics)
    for entry in fitting:
        if _compilers.driver_loads(card.driver, entry.nvrtc, entry.target):
            return Found(bundle.read_image(entry), entry.target, entry.atomics, "bundle")
    raise UnsupportedError(_why_nothing_fits(bundle, card, module, atomics, own, fitting))


def _why_nothing_fits(
    bundle: Manifest,
    card: Card,
    module: str,
    atomics: str,
    own: ModuleSpec | None,
    fitting: list[Entry],
) -> str:
    opening = f"The bundle in {bundle.folder} has no {own.title if own else module} for {card}."
    targets = dict.fromkeys(str(e.target) for e in bundle.entries if e.module == module)
    if not targets:
        modules = ", ".join(bundle.modules)
        lines = own.matrix_lines if own else f'name = "{module}", source = "..."'
        return f"{opening} It has {modules}. Add a [[modules]] with {lines}, and rebuild."
    opening += f" It has {', '.join(targets)}."
    if fitting:
        too_new = _compilers.why_driver_refuses(
            card.driver, fitting[0].nvrtc, fitting[0].target, card.capability
        )
        return f"{opening} {too_new}."
    if fitting_entries(bundle, card, module, "auto"):
        return (
            f"{opening} What runs there lacks {atomics!r}. Use 'auto', or list it under the tier's "
            "atomics in the matrix, and rebuild."
        )
    needed = str(forced_target(card) or Target(False, card.capability))
    if any(str(entry.target) == needed for entry in bundle.entries):
        return f"{opening} Add the tier of {needed} to the module's tiers, if it can run there."
    everything = {str(entry.target): None for entry in bundle.entries} | {needed: None}
    line = "targets = [" + ", ".join(f'"{target}"' for target in everything) + "]"
    return f"{opening} Put this line in the matrix, and rebuild: {line}."
