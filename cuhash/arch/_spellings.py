"""Reads architecture lists as they are written for PyTorch, CMake and nvcc."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cuhash.arch._capabilities import FIRST_NVRTC, RENAMED
from cuhash.arch._targets import Target

# The capabilities of the GPUs in this machine.
Native = Callable[[], Iterable[int]]

_LONGEST_LIST = 65_536

# 10.7 runs the cubin for 10.3, and only the newest compilers know it.
_ALL = sorted(set(FIRST_NVRTC) - set(RENAMED) - {107})
_LAST_MAJOR = _ALL[-1] // 10 * 10

# PyTorch's names, with the meaning that it gives them, and nvcc's two.
_NAMES = {
    "kepler": "3.5+ptx",
    "kepler+tesla": "3.7",
    "maxwell": "5.0 5.2+ptx",
    "maxwell+tegra": "5.3",
    "pascal": "6.0 6.1+ptx",
    "pascal+tegra": "6.2",
    "volta": "7.0+ptx",
    "volta+tegra": "7.2",
    "turing": "7.5+ptx",
    "ampere": "8.0 8.6+ptx",
    "ampere+tegra": "8.7",
    "ada": "8.9+ptx",
    "hopper": "9.0+ptx",
    "blackwell": "10.0 10.3 12.0 12.1+ptx",
    "blackwell+tegra": "11.0",
    "rubin": "10.7+ptx",
    "all": " ".join([*(f"sm_{c}" for c in _ALL), f"compute_{_LAST_MAJOR}"]),
    "all-major": " ".join([*(f"sm_{c}" for c in _ALL if c % 10 == 0), f"compute_{_LAST_MAJOR}"]),
}

_VIRTUAL = r"compute_?\d+([af]?)"
_CODE = r"(?:sm|compute)_\w+"
_CODES = rf"(\[[^\[\]]*\]|{_CODE}(?:,{_CODE})*)"
_ARCH = r"(?:-arch|--gpu-architecture)[=\s]+"
# nvcc builds only what `code` names; `arch` is the PTX that it goes through.
_GENCODE = re.compile(
    rf"(?:(?:-gencode|--generate-code)[=;\s]+)?arch={_VIRTUAL},\s*code={_CODES}"
    rf"|{_ARCH}{_VIRTUAL}\s+(?:-code|--gpu-code)[=\s]+{_CODES}",
    re.IGNORECASE | re.ASCII,
)
_CODE_FIRST = re.compile(
    rf"(?<=[=;\s])(code={_CODES}),\s*(arch={_VIRTUAL})(?!\w|,\s*code=)", re.IGNORECASE | re.ASCII
)
_ARCH_FLAG = re.compile(rf"(?<![\w-]){_ARCH}", re.IGNORECASE)
_ENTRY = re.compile(
    r"(?P<prefix>sm_?|compute_?)?(?P<major>[1-9][0-9]?)(?P<dot>\.)?(?P<minor>[0-9])"
    r"(?P<suffix>[af]?)(?P<kind>-real|-virtual)?"
)


def _no_native() -> Iterable[int]:
    raise ValueError("'native' means this machine's GPUs: use cuhash.plan(arch='native')")


def parse_targets(arch: str | Iterable[object], native: Native = _no_native) -> tuple[Target, ...]:
    """Read a list of architectures, spelled as for nvcc, CMake or PyTorch.

    Parameters
    ----------
    arch : str or list
        Entries may be separated by semicolons, commas or spaces, in any letter case.
    native : callable, optional
        Gives the capabilities that "native" stands for.

    Returns
    -------
    tuple of Target
        Each once: cubins, then PTX, each from oldest to newest.

    Raises
    ------
    ValueError
        If an entry is not understood. None is dropped.

    Examples
    --------
    >>> [str(target) for target in cuhash.arch.parse_targets("8.6+PTX; 75-real")]
    ['sm_75', 'sm_86', 'compute_86']
    """
    arch = arch.decode(errors="replace") if isinstance(arch, bytes) else arch
    is_list = isinstance(arch, Iterable) and not isinstance(arch, str)
    # So many entries are too long whatever they hold.
    text = ";".join(map(str, itertools.islice(arch, _LONGEST_LIST + 2))) if is_list else str(arch)
    if len(text) > _LONGEST_LIST:
        raise ValueError(f"an architecture list may have at most {_LONGEST_LIST:,} characters")
    text = " ".join(re.sub(r"""\\?["']""", "", text).split())
    text = _GENCODE.sub(_codes_of, _CODE_FIRST.sub(r"\3,\1", text))
    text = _ARCH_FLAG.sub("-arch=", re.sub(r" ?\+ ?", "+", text))
    entries = re.findall(r"[^ ;,\[\]]+", text)
    if not entries:
        raise ValueError("the architecture list is empty: name a target, such as 8.6 or sm_90")
    targets: set[Target] = set()
    for entry in dict.fromkeys(entries):
        try:
            targets.update(_expand(entry.lower(), native))
        except ValueError as error:
            raise ValueError(f"{entry!r}: {error}") from None
    return tuple(sorted(targets))


def _codes_of(gencode: re.Match[str]) -> str:
    """A cubin made from PTX with a suffix has that suffix too."""
    suffix, codes = gencode[1] or gencode[3] or "", gencode[2] or gencode[4]
    return " " + re.sub(r"(?i)\b(sm_\d+)\b", rf"\g<1>{suffix}", codes) + " "


def _expand(entry: str, native: Native) -> Iterator[Target]:
    if entry.endswith("+ptx") and entry.count("+ptx") == 1:
        for target in _expand(entry.removesuffix("+ptx"), native):
            yield from (target, replace(target, is_ptx=True))
        return
    name = entry.removeprefix("-arch=")
    if name == "native":
        yield from (Target(False, capability) for capability in native())
        return
    if name in _NAMES:
        yield from parse_targets(_NAMES[name])
        return
    match = _ENTRY.fullmatch(name)
    if not match or int(match["major"]) < 2:
        raise ValueError(
            "not an architecture. Write one as 8.6, 8.6+PTX, 86-real, sm_86 or compute_86, or use "
            f"a name: {', '.join(name for name in _NAMES if '+' not in name)}, native"
        )
    cubin = Target(False, int(match["major"] + match["minor"]), match["suffix"])
    ptx = replace(cubin, is_ptx=True)
    if match["kind"] == "-virtual" or (match["prefix"] or "").startswith("compute"):
        yield from (ptx, replace(ptx, suffix="")) if name != entry else (ptx,)
    elif name != entry:  # nvcc's -arch adds the PTX, with and without the suffix
        yield from (cubin, ptx, replace(ptx, suffix=""))
    elif match["kind"] or match["prefix"] or match["dot"]:
        yield cubin
    else:  # CMake's bare number
        yield from (cubin, ptx)


def parse_capability(card: object, native: Native = _no_native) -> int:
    """One card, written as 8.6, 86, sm_86 or (8, 6)."""
    if isinstance(card, tuple):
        card = ".".join(map(str, card))
    capabilities = {target.capability for target in parse_targets(str(card), native)}
    if len(capabilities) != 1:
        raise ValueError(f"{card!r} names several compute capabilities: name one, such as 8.6")
    return capabilities.pop()
