"""A plan: each target with its tier, strategies and compiler, and what a given card would load."""

from collections.abc import Collection
from dataclasses import dataclass

from cuhash.arch._capabilities import FIRST_NVRTC, LEGACY_NVRTC, Version, dotted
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
    """`target` is None when nothing in the plan runs on the card."""

    target: Target | None
    reason: str


@dataclass(frozen=True)
class Plan:
    targets: tuple[PlannedTarget, ...]

    def select(self, capability: object) -> Selection:
        """What a card of that compute capability, such as "8.6", would load, and why."""
        card = parse_capability(capability)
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
        """A line for each reason that some targets have no compiler."""
        stranded: dict[str, list[Target]] = {}
        for planned in self.targets:
            if planned.reason:
                stranded.setdefault(planned.reason, []).append(planned.target)
        return [f"{_names(targets)}: {reason}" for reason, targets in stranded.items()]

    def cautions(self) -> list[str]:
        """A line for each compiler whose PTX needs a newer driver than NVRTC 12's would."""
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
        """A value for CMAKE_CUDA_ARCHITECTURES."""
        endings = {(True, True): "", (True, False): "-real", (False, True): "-virtual"}
        return ";".join(
            f"{capability}{suffix}{endings[kinds]}"
            for (capability, suffix), kinds in self._cubin_and_ptx().items()
        )

    def for_torch(self) -> str:
        """A value for TORCH_CUDA_ARCH_LIST, in which PTX always comes with its cubin."""
        families = [planned.target for planned in self.targets if planned.target.suffix == "f"]
        if families:
            raise ValueError(f"PyTorch has no spelling for {_names(families)}: drop the suffix f")
        return ";".join(
            f"{dotted(capability)}{suffix}{'+PTX' if has_ptx else ''}"
            for (capability, suffix), (_, has_ptx) in self._cubin_and_ptx().items()
        )

    def _cubin_and_ptx(self) -> dict[tuple[int, str], tuple[bool, bool]]:
        targets = {planned.target for planned in self.targets}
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
