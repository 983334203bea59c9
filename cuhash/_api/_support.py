"""Which atomics are instructions and which are loops, for the code that would be loaded."""

import contextlib
from typing import Any

from cuhash._api._planning import native_capabilities
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import DType
from cuhash._core._errors import FormatError, UnsupportedError
from cuhash._jit._bundles import manifest_of
from cuhash._jit._modules import scatter_module
from cuhash._jit._resolver import CPU_TIER, from_bundle, jit_target, wanted_atomics
from cuhash._runtime import HOST, cards, ordinal_of
from cuhash.arch import Target
from cuhash.arch._capabilities import MEMORIES, OPERATIONS, atomic_support
from cuhash.arch._matrix import load_matrix
from cuhash.arch._spellings import parse_capability

# An unsigned dtype has the answers of the signed one, and each group of operations has one answer.
_SHOWN_DTYPES = [dtype.name for dtype in _dtypes.VALUE_DTYPES if not dtype.name.startswith("u")]
_SHOWN_OPERATIONS = {
    "add": "add, fetch_add",
    "min": "min, max",
    "and": "and, or, xor",
    "exchange": "exchange, compare_exchange",
    "add_pair": "add_pair",
}


def support(
    op: str, dtype: Any, arch: Any = None, atomics: str = "auto", *, memory: str = "global"
) -> str:
    """Tell whether an atomic is an instruction, or emulated by a compare-and-swap loop.

    Parameters
    ----------
    op : str
        The name of a function here, or "add_pair".
    dtype : dtype
    arch : str, optional
        One target, such as "sm_70", or "cpu". The default is what the default device would load.
    atomics : {"auto", "cas", "atomic_ref"}
    memory : {"global", "shared"}
        "shared" is for your own kernels.

    Returns
    -------
    {"native", "emulated", "unsupported"}

    Raises
    ------
    TypeError, ValueError
        If an argument names no such thing.

    Examples
    --------
    >>> [cuhash.atomics.support("add", "float64", arch) for arch in ("sm_52", "sm_60")]
    ['emulated', 'native']
    """
    op = _arguments.choice("op", op.strip().rstrip("_") if isinstance(op, str) else op, OPERATIONS)
    named = _dtypes.named(dtype, "dtype", _dtypes.VALUE_DTYPES)
    memory = _arguments.choice("memory", memory, MEMORIES)
    capability, strategy = _code_for(arch, named, wanted_atomics(atomics))
    if strategy is None:
        return "unsupported"
    return atomic_support(op, named.name, capability, strategy, memory)


def _code_for(arch: Any, dtype: DType, atomics: str) -> tuple[int | None, str | None]:
    """The capability, or None for the CPU, and the strategy, or None if there is no such code."""
    matrix = load_matrix()
    if arch is None and (ordinal := ordinal_of(None)) != HOST:
        card, spec, bundle = cards()[ordinal], scatter_module(dtype), manifest_of(None)
        with contextlib.suppress(UnsupportedError, FormatError):
            found = bundle and from_bundle(bundle, card, spec.name, atomics, spec)
            if found and found.target:
                return found.target.capability, found.atomics
        arch = str(jit_target(card, matrix)[0])
    if arch is None or str(arch).strip().lower() == "cpu":
        capability, tier = None, matrix.tiers[CPU_TIER]
    else:
        capability = parse_capability(arch, native_capabilities)
        tier = matrix.tier_of(Target(False, capability))
    strategy = tier.atomics[0] if atomics == "auto" else atomics
    return capability, strategy if strategy in tier.atomics else None


def table(arch: Any) -> list[list[str]]:
    """The answers in global memory: a row of headings, then one for each group of operations."""
    rows = [
        [title, *(support(op, dtype, arch) for dtype in _SHOWN_DTYPES)]
        for op, title in _SHOWN_OPERATIONS.items()
    ]
    return [["", *_SHOWN_DTYPES], *rows]
