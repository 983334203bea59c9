"""What each compute capability can do. A capability is 10 x major + minor, so 86 is 8.6."""

Version = tuple[int, int]

# The first capability with each strategy. cuda::atomic_ref needs scoped atomics.
STRATEGY_SINCE = {"cas": 0, "atomic_ref": 60}

# The first capability with each suffix: "a" is that chip alone, and "f" its family.
SUFFIX_SINCE = {"": 0, "a": 90, "f": 100}

# These share no cubin with any other capability.
TEGRA = frozenset({53, 62, 72, 87, 88, 101, 110})

# CUDA 13 calls 10.1 11.0.
RENAMED = {101: 110}

# The oldest supported NVRTC that builds each capability.
FIRST_NVRTC: dict[int, Version] = {
    **dict.fromkeys((50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90), (12, 0)),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    **dict.fromkeys((88, 110), (13, 0)),
    107: (13, 5),
}
FIRST_NVRTC_WITH_FAMILIES = (12, 9)
DROPPED_BY_NVRTC_13 = frozenset({50, 52, 53, 60, 61, 62, 70, 72, 101})


def dotted(number: int | Version) -> str:
    major, minor = divmod(number, 10) if isinstance(number, int) else number
    return f"{major}.{minor}"
