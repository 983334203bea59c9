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

# TORCH_CUDA_ARCH_LIST may not name these, as of PyTorch 2.14.
UNKNOWN_TO_TORCH = frozenset({88})

# The oldest supported NVRTC that builds each capability.
FIRST_NVRTC: dict[int, Version] = {
    **dict.fromkeys((50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90), (12, 0)),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    **dict.fromkeys((88, 110), (13, 0)),
    107: (13, 5),
}
FIRST_NVRTC_WITH_FAMILIES = (12, 9)
# The one that the extra cuhash[legacy] installs.
LEGACY_NVRTC = (12, 9)
DROPPED_BY_NVRTC_13 = frozenset({50, 52, 53, 60, 61, 62, 70, 72, 101})

# The operations of <cuhash/atomics.cuh>. Python has all but the last.
OPERATIONS = (
    *("add", "fetch_add", "min", "max", "and", "or", "xor"),
    *("exchange", "compare_exchange", "add_pair"),
)
MEMORIES = ("global", "shared")

_NARROW, _HALVES = ("int8", "int16"), ("float16", "bfloat16")
_WORDS = ("int32", "int64", "float32", "float64")
_LOOP = 1000

# Operations and dtypes, then the first capability that needs no loop in global memory and in shared
# memory, then whether the CPU needs none. An unsigned dtype is as the signed one. What is not here
# does not exist. nvrtc_src/cuhash/platform/ has the same facts, and a test compares the two.
_INSTRUCTIONS = (
    (("add", "fetch_add"), _NARROW, _LOOP, _LOOP, True),
    (("add", "fetch_add"), ("int32",), 50, 50, True),
    (("add", "fetch_add"), ("int64",), 50, _LOOP, True),
    (("add", "fetch_add"), _HALVES, _LOOP, _LOOP, False),
    (("add", "fetch_add"), ("float32",), 50, _LOOP, False),
    (("add", "fetch_add"), ("float64",), 60, _LOOP, False),
    (("add_pair",), ("float16",), 60, _LOOP, False),
    (("add_pair",), ("bfloat16",), 90, _LOOP, False),
    (("min", "max"), _NARROW + _HALVES, _LOOP, _LOOP, False),
    (("min", "max"), ("int32", "float32"), 50, 50, False),
    (("min", "max"), ("int64", "float64"), 50, _LOOP, False),
    (("and", "or", "xor"), (*_NARROW, "int32"), 50, 50, True),
    (("and", "or", "xor"), ("int64",), 50, _LOOP, True),
    (("exchange", "compare_exchange"), _NARROW + _HALVES, _LOOP, _LOOP, True),
    (("exchange", "compare_exchange"), _WORDS, 50, 50, True),
)
_INSTRUCTIONS_OF = {
    (op, dtype): facts for ops, dtypes, *facts in _INSTRUCTIONS for op in ops for dtype in dtypes
}


def atomic_support(op: str, dtype: str, capability: int | None, atomics: str, memory: str) -> str:
    """The answer "native", "emulated" or "unsupported". `capability` is None for the CPU."""
    facts = _INSTRUCTIONS_OF.get((op, dtype.removeprefix("u")))
    oldest = max(min(FIRST_NVRTC), STRATEGY_SINCE[atomics])
    if facts is None or (capability is not None and capability < oldest):
        return "unsupported"
    in_global, in_shared, on_cpu = facts
    if capability is None:
        is_native = on_cpu
    elif op == "add_pair" and atomics == "atomic_ref":
        is_native = False
    else:
        is_native = capability >= (in_global if memory == "global" else in_shared)
    return "native" if is_native else "emulated"


def dotted(number: int | Version) -> str:
    major, minor = divmod(number, 10) if isinstance(number, int) else number
    return f"{major}.{minor}"
