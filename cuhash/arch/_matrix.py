"""Reads a matrix over the packaged one, and checks it against what the targets can do."""

import functools
import itertools
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cuhash._core import _settings
from cuhash._core._errors import MatrixError
from cuhash._core._resources import PACKAGED_MATRIX
from cuhash.arch._capabilities import STRATEGY_SINCE, dotted
from cuhash.arch._fields import Fields
from cuhash.arch._matrix_modules import TIER_NAMES, ContainerModule, SourceModule, read_modules
from cuhash.arch._spellings import Native, parse_capability, parse_targets
from cuhash.arch._targets import Target

FORMAT_VERSION = 1

_LARGEST_FILE = 1 << 18
_NO_LIMIT = 999


@dataclass(frozen=True)
class Tier:
    """A range of capabilities, and its strategies in order of preference."""

    name: str
    lowest: int = 0
    highest: int = _NO_LIMIT
    atomics: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Matrix:
    path: Path
    # As written, because "native" depends on who asks.
    arch: tuple[str, ...]
    tiers: dict[str, Tier]
    modules: tuple[ContainerModule | SourceModule, ...]

    def targets(
        self, native: Native, arch: str | Iterable[object] | None = None
    ) -> dict[Target, Tier]:
        """Its own targets, or those of `arch` instead, each with its tier."""
        targets = parse_targets(self.arch if arch is None else arch, native)
        return {target: self.tier_of(target) for target in targets}

    def tier_of(self, target: Target) -> Tier:
        for tier in self.tiers.values():
            if tier.lowest <= target.capability <= tier.highest:
                return tier
        raise MatrixError(
            f"{self.path}: targets: {target} is in no tier. Leave it out of targets, or set the "
            f"min or max under tiers so that one covers {dotted(target.capability)}."
        )


def load_matrix(path: str | os.PathLike[str] | None = None) -> Matrix:
    """The matrix at `path`, else at CUHASH_MATRIX, else the packaged one."""
    file = Path(path or _settings.path("CUHASH_MATRIX") or PACKAGED_MATRIX).absolute()
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise MatrixError(f"{file}: {error.strerror}. Check the matrix's path.") from None
    except UnicodeDecodeError:
        raise MatrixError(f"{file}: not UTF-8 text. Save the matrix as UTF-8.") from None
    if len(text) > _LARGEST_FILE:
        raise MatrixError(f"{file}: a matrix may have at most {_LARGEST_FILE:,} characters.")
    return _parse(file, text)


@functools.lru_cache(maxsize=16)
def _parse(file: Path, text: str) -> Matrix:
    try:
        # As text, because 8.10 is not the capability 8.1.
        document = tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        # Escaped, so that a pasted quotation mark or no-break space shows.
        place = re.search(r"at line (\d+)", str(error))
        line = " in " + ascii(text.split("\n")[int(place[1]) - 1])[:100] if place else ""
        raise MatrixError(
            f"{file}: not valid TOML: {error}{line}. Strings need plain quotes."
        ) from None
    # First, since a later format's keys would be unknown here.
    version = {key: value for key, value in document.items() if key.lower() == "version"}
    _check_version(Fields(file, "", version, ("version",)))
    fields = Fields(file, "", document, ("version", "targets", "tiers", "modules"))
    if file == PACKAGED_MATRIX:
        base = Matrix(file, (), {name: Tier(name) for name in TIER_NAMES}, ())
    else:
        base = load_matrix(PACKAGED_MATRIX)
    return Matrix(
        file,
        _read_targets(fields) if "targets" in fields else base.arch,
        _read_tiers(fields.table("tiers", TIER_NAMES), base.tiers),
        read_modules(fields) if "modules" in fields else base.modules,
    )


def _check_version(fields: Fields) -> None:
    if "version" in fields and fields.text("version").removesuffix(".0") != str(FORMAT_VERSION):
        raise fields.error(
            "version",
            f"{fields.text('version')} is not a format that this release reads. Upgrade cuhash, or "
            f"write version = {FORMAT_VERSION}.",
        )


def _read_targets(fields: Fields) -> tuple[str, ...]:
    arch = tuple(fields.texts("targets"))
    try:
        parse_targets(arch, native=tuple)
    except ValueError as error:
        raise fields.error("targets", str(error)) from None
    return arch


def _read_tiers(fields: Fields, base: dict[str, Tier]) -> dict[str, Tier]:
    tiers = {
        name: _read_tier(fields.table(name, ("min", "max", "atomics")), tier)
        for name, tier in base.items()
    }
    for one, other in itertools.combinations(tiers.values(), 2):
        shared = max(one.lowest, other.lowest)
        if shared <= min(one.highest, other.highest):
            raise fields.error(
                other.name,
                f"overlaps tiers.{one.name} from {dotted(shared)}. Change a min or max so that "
                "each capability is in one tier.",
            )
    return tiers


def _read_tier(fields: Fields, tier: Tier) -> Tier:
    if "min" in fields:
        tier = replace(tier, lowest=_capability(fields, "min"))
    if "max" in fields:
        tier = replace(tier, highest=_capability(fields, "max"))
    if "atomics" in fields:
        tier = replace(tier, atomics=fields.choices("atomics", STRATEGY_SINCE))
    if tier.lowest > tier.highest:
        raise fields.error(
            "min", f"is above its max of {dotted(tier.highest)}. Change one of them."
        )
    for strategy in tier.atomics:
        since = STRATEGY_SINCE[strategy]
        if tier.lowest < since:
            raise fields.error(
                "atomics",
                f"{strategy} does not exist below sm_{since}. List only cas here, or set the "
                f"tier's min to {dotted(since)} or above.",
            )
    return tier


def _capability(fields: Fields, key: str) -> int:
    try:
        return parse_capability(fields.text(key))
    except ValueError as error:
        raise fields.error(key, str(error)) from None
