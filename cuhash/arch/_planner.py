"""A plan: each target with its tier, strategies and compiler, and what a given card would load."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from cuhash.arch._capabilities import (
    FIRST_NVRTC,
    LEGACY_NVRTC,
    RENAMED,
    UNKNOWN_TO_TORCH,
    Version,
    dotted,
)
from cuhash.arch._compilers import builds, choose_nvrtc, why_no_nvrtc
from cuhash.arch._matrix import Tier
from cuhash.arch._spellings import parse_capability
from cuhash.arch._targets import Target, best_first


@dataclass(frozen=True)
class PlannedTarget:
    """`nvrtc` is a version such as "13.0", or None, and then `reason` says what to install."""

    target: Target
    tier: str
    atomics: tuple[str, ...]
    nvrtc: str | None
    reason: str | None


@dataclass(frozen=True)
class Selection:
    """`target` is None when nothing in the plan runs on the card. `modules` has what each module
    would load, which differs for one that is limited to some tiers."""

    target: Target | None
    reason: str
    modules: Mapping[str, Target | None] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Plan:
    targets: tuple[PlannedTarget, ...]
    # The tiers that each module is built for.
    module_tiers: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)

    def select(self, capability: object) -> Selection:
        """Say what a card would load, and why.

        Parameters
        ----------
        capability : str
            Its compute capability, such as "8.6".

        Returns
        -------
        Selection

        Raises
        ------
        ValueError
            If that is no capability.

        Examples
        --------
        >>> str(cuhash.plan(arch="8.0 9.0").select("8.6").target)
        'sm_80'
        """
        card = parse_capability(capability)
        modules = {
            name: next(iter(self._runnable(card, tiers)), None)
            for name, tiers in self.module_tiers.items()
        }
        selection = self._select_target(card)
        if selection.target is None:
            return replace(selection, modules=modules)
        if modules and selection.target not in modules.values():
            best = next(iter(best_first(filter(None, modules.values()), card)), None)
            selection = Selection(best, f"no module is built for {selection.target}")
        limits = [
            f"; {name} is limited to {', '.join(self.module_tiers[name])}, and loads "
            f"{target or 'nothing'}"
            for name, target in modules.items()
            if target is None or target != selection.target
        ]
        return Selection(selection.target, selection.reason + "".join(limits), modules)

    def _runnable(self, card: int, tiers: Collection[str]) -> list[Target]:
        return best_first((one.target for one in self.targets if one.tier in tiers), card)

    def _select_target(self, card: int) -> Selection:
        runnable = best_first((planned.target for planned in self.targets), card)
        if not runnable:
            cure = f'add "sm_{card}" to the targets'
            if card < min(FIRST_NVRTC):
                cure = "cuhash does not support it"
            return Selection(None, f"nothing in the plan runs on {dotted(card)}: {cure}")
        best, *others = runnable
        if best.is_ptx:
            reason = f"no cubin runs on {dotted(card)}, so the driver compiles the nearest PTX"
        elif best.capability == card:
            reason = f"a cubin for {dotted(card)} itself"
        else:
            reason = f"the nearest cubin that runs on {dotted(card)}"
        reason += f", before {_names(others)}" if others else ""
        (problem,) = (planned.reason for planned in self.targets if planned.target == best)
        return Selection(best, reason + (f"; but it cannot be built: {problem}" if problem else ""))

    def problems(self) -> list[str]:
        """Give a line for each reason that some targets have no compiler.

        Returns
        -------
        list of str

        Examples
        --------
        >>> cuhash.plan(arch="9.0").problems()
        []
        """
        stranded: dict[str, list[Target]] = {}
        for planned in self.targets:
            if planned.reason:
                stranded.setdefault(planned.reason, []).append(planned.target)
        return [f"{_names(targets)}: {reason}" for reason, targets in stranded.items()]

    def cautions(self) -> list[str]:
        """Give a line for each compiler whose PTX needs a newer driver than NVRTC 12's would.

        Returns
        -------
        list of str

        Examples
        --------
        >>> cuhash.plan(arch="9.0").cautions()
        []
        """
        demanding: dict[str, list[Target]] = {}
        for planned in self.targets:
            is_from_13 = planned.nvrtc and not planned.nvrtc.startswith(f"{LEGACY_NVRTC[0]}.")
            if planned.target.is_ptx and is_from_13 and builds(LEGACY_NVRTC, planned.target):
                demanding.setdefault(str(planned.nvrtc), []).append(planned.target)
        return [
            f"{_names(targets)}: PTX from NVRTC {nvrtc} needs a driver for CUDA {nvrtc} or later. "
            f"Build with the extra cuhash[legacy] installed, and {dotted(LEGACY_NVRTC)} is enough"
            for nvrtc, targets in demanding.items()
        ]

    def for_cmake(self) -> str:
        """Spell the targets for CMAKE_CUDA_ARCHITECTURES.

        Returns
        -------
        str

        Examples
        --------
        >>> cuhash.plan(arch="8.0 9.0+PTX").for_cmake()
        '80-real;90'
        """
        endings = {(True, True): "", (True, False): "-real", (False, True): "-virtual"}
        targets = [planned.target for planned in self.targets]
        return ";".join(
            f"{capability}{suffix}{endings[kinds]}"
            for (capability, suffix), kinds in _cubin_and_ptx(targets).items()
        )

    def for_torch(self) -> str:
        """Spell the targets for TORCH_CUDA_ARCH_LIST, in which PTX always comes with its cubin.

        Returns
        -------
        str
            It lacks what `omitted_for_torch` names.

        Raises
        ------
        ValueError
            For a family target, or if PyTorch knows none of them.

        Examples
        --------
        >>> cuhash.plan(arch="80-real;90").for_torch()
        '8.0;9.0+PTX'
        """
        targets = [planned.target for planned in self.targets]
        if families := [target for target in targets if target.suffix == "f"]:
            raise ValueError(f"PyTorch has no spelling for {_names(families)}: drop the suffix f")
        known = [
            replace(target, capability=RENAMED.get(target.capability, target.capability))
            for target in targets
            if target.capability not in UNKNOWN_TO_TORCH
        ]
        if targets and not known:
            raise ValueError(f"PyTorch has no spelling for {_names(targets)}: name another target")
        return ";".join(
            f"{dotted(capability)}{suffix}{'+PTX' if has_ptx else ''}"
            for (capability, suffix), (_, has_ptx) in _cubin_and_ptx(known).items()
        )

    def omitted_for_torch(self) -> list[Target]:
        """List the targets that PyTorch refuses in its list.

        Returns
        -------
        list of Target

        Examples
        --------
        >>> [str(target) for target in cuhash.plan(arch="8.8 9.0").omitted_for_torch()]
        ['sm_88']
        """
        return [one.target for one in self.targets if one.target.capability in UNKNOWN_TO_TORCH]


def _cubin_and_ptx(targets: list[Target]) -> dict[tuple[int, str], tuple[bool, bool]]:
    return {
        arch: (Target(False, *arch) in targets, Target(True, *arch) in targets)
        for arch in sorted((target.capability, target.suffix) for target in targets)
    }


def make_plan(tiers: dict[Target, Tier], installed: Collection[Version], major: int) -> Plan:
    """`major` is the CUDA major version that the images are meant for."""
    planned = []
    for target, tier in tiers.items():
        nvrtc = choose_nvrtc(target, installed, major)
        version, reason = (dotted(nvrtc), None) if nvrtc else (None, why_no_nvrtc(target))
        planned.append(PlannedTarget(target, tier.name, tier.atomics, version, reason))
    return Plan(tuple(planned))


def _names(targets: list[Target]) -> str:
    return ", ".join(map(str, targets))
