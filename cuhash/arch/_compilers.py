"""Which NVRTC builds a target, and which drivers load the result."""

from collections.abc import Collection

from cuhash.arch._capabilities import (
    DROPPED_BY_NVRTC_13,
    FIRST_NVRTC,
    FIRST_NVRTC_WITH_FAMILIES,
    Version,
    dotted,
)
from cuhash.arch._targets import Target

_NEWEST_KNOWN = max(FIRST_NVRTC.values())


def _first_nvrtc(target: Target) -> Version | None:
    first = FIRST_NVRTC.get(target.capability)
    return max(first, FIRST_NVRTC_WITH_FAMILIES) if first and target.suffix == "f" else first


def builds(nvrtc: Version, target: Target) -> bool:
    first = _first_nvrtc(target)
    if first is None:
        # A compiler newer than the table may know cards that are newer too.
        return nvrtc > _NEWEST_KNOWN and target.capability > max(FIRST_NVRTC)
    return first <= nvrtc and (nvrtc[0] < 13 or target.capability not in DROPPED_BY_NVRTC_13)


def driver_loads(driver: Version, nvrtc: Version, target: Target) -> bool:
    """A cubin needs a driver of the compiler's major version or later, and PTX of its minor too."""
    return nvrtc <= driver if target.is_ptx else nvrtc[0] <= driver[0]


def choose_nvrtc(target: Target, installed: Collection[Version], major: int) -> Version | None:
    """For PTX the oldest, which the most drivers read. For a cubin the newest that a driver of
    that `major` version loads, else the newest."""
    able = [nvrtc for nvrtc in installed if builds(nvrtc, target)]
    if target.is_ptx:
        return min(able, default=None)
    return max(able, key=lambda nvrtc: (nvrtc[0] <= major, nvrtc), default=None)


def why_no_nvrtc(target: Target) -> str:
    first = _first_nvrtc(target)
    if target.capability < min(FIRST_NVRTC):
        return f"older than {dotted(min(FIRST_NVRTC))}, the oldest that cuhash supports: remove it"
    if first is None:
        return "no installed NVRTC knows this capability: correct it, or upgrade nvidia-cuda-nvrtc"
    if target.capability in DROPPED_BY_NVRTC_13:
        return "needs NVRTC 12: install the extra cuhash[legacy]"
    return f"needs NVRTC {dotted(first)} or later: install or upgrade nvidia-cuda-nvrtc"


def why_driver_refuses(driver: Version, nvrtc: Version, target: Target, card: int) -> str:
    builder = " and build with cuhash[cu12] installed" if driver[0] < 13 else ""
    return (
        f"{target} from NVRTC {dotted(nvrtc)} is too new for a CUDA {dotted(driver)} driver: have "
        f'"sm_{card}" in the targets{builder}, or upgrade the driver'
    )
