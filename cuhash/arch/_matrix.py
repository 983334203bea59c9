"""Reads arch_matrix.toml."""

import functools
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from cuhash import _settings
from cuhash._errors import MatrixError
from cuhash._resources import PACKAGED_MATRIX
from cuhash.arch._targets import Target


@dataclass(frozen=True)
class Tier:
    """A range of capabilities, and its strategies in order of preference."""

    name: str
    lowest: int
    highest: int | None
    atomics: tuple[str, ...]

    def covers(self, capability: int) -> bool:
        return self.lowest <= capability and (self.highest is None or capability <= self.highest)


@dataclass(frozen=True)
class Matrix:
    path: Path
    targets: tuple[Target, ...]
    tiers: dict[str, Tier]

    def tier_of(self, target: Target) -> Tier:
        for tier in self.tiers.values():
            if tier.covers(target.capability):
                return tier
        raise MatrixError(f"{self.path}: {target} is in no tier: widen a tier's min or max")


def load_matrix(path: str | os.PathLike[str] | None = None) -> Matrix:
    """The matrix at `path`, else at CUHASH_MATRIX, else the packaged one."""
    file = Path(path or _settings.path("CUHASH_MATRIX") or PACKAGED_MATRIX)
    try:
        return _parse(file, file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, KeyError) as error:
        raise MatrixError(f"{file}: {error}") from None


@functools.lru_cache(maxsize=16)
def _parse(file: Path, text: str) -> Matrix:
    document = tomllib.loads(PACKAGED_MATRIX.read_text()) | tomllib.loads(text)
    tiers = {
        name: Tier(
            name,
            int(tier["min"].replace(".", "")),
            int(tier["max"].replace(".", "")) if "max" in tier else None,
            tuple(tier["atomics"]),
        )
        for name, tier in document["tiers"].items()
    }
    return Matrix(file, tuple(map(Target.parse, document["targets"])), tiers)
