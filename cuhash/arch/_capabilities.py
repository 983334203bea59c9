"""What each compute capability can do. A capability is 10 x major + minor, so 86 is 8.6."""

Version = tuple[int, int]

STRATEGIES = ("cas", "atomic_ref")

OLDEST = 50

# The first capability with each strategy. cuda::atomic_ref needs scoped atomics.
STRATEGY_SINCE = {"cas": OLDEST, "atomic_ref": 60}

# The first capability with each suffix: "a" is that chip alone, and "f" its family.
SUFFIX_SINCE = {"": 0, "a": 90, "f": 100}

# These share no cubin with any other capability.
TEGRA = frozenset({53, 62, 72, 87, 88, 101, 110})

# CUDA 13 calls 10.1 11.0.
RENAMED = {101: 110}

_FIRST_NVRTC: dict[int, Version] = {
    **dict.fromkeys((50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90), (12, 0)),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    **dict.fromkeys((88, 110), (13, 0)),
    107: (13, 5),
}
_DROPPED_BY_NVRTC_13 = frozenset({50, 52, 53, 60, 61, 62, 70, 72, 101})

KNOWN = tuple(sorted(_FIRST_NVRTC))


def dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"


def first_nvrtc(capability: int, suffix: str) -> Version | None:
    """The oldest NVRTC that builds it, or None for a capability that this table lacks."""
    first = _FIRST_NVRTC.get(capability)
    return max(first, (12, 9)) if first and suffix == "f" else first


def needs_nvrtc_12(capability: int) -> bool:
    return capability in _DROPPED_BY_NVRTC_13


def nvrtc_builds(version: Version, capability: int, suffix: str) -> bool:
    first = first_nvrtc(capability, suffix)
    return (
        first is not None
        and first <= version
        and (version < (13, 0) or not needs_nvrtc_12(capability))
    )
