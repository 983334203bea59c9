"""A compilation target, and CUDA's rules for the cards it runs on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuhash.arch._capabilities import RENAMED, SUFFIX_SINCE, TEGRA, dotted


@dataclass(frozen=True, order=True)
class Target:
    """`sm_86` is Target(False, 86), and `compute_90a` is Target(True, 90, "a")."""

    is_ptx: bool
    capability: int
    suffix: str = ""

    def __post_init__(self) -> None:
        since = SUFFIX_SINCE[self.suffix]
        if self.capability < since:
            raise ValueError(f"the suffix {self.suffix!r} exists only from {dotted(since)} on")

    @classmethod
    def parse(cls, name: str) -> "Target":
        """Read one target's name.

        Parameters
        ----------
        name : str
            Such as "sm_86" or "compute_90a".

        Returns
        -------
        Target

        Raises
        ------
        ValueError
            If it is no target.

        Examples
        --------
        >>> cuhash.arch.Target.parse("compute_90").is_ptx
        True
        """
        match = re.fullmatch(r"(sm|compute)_?([1-9][0-9]{1,2})([af]?)", name.strip().lower())
        if not match:
            raise ValueError(f"{name!r} is not a target: write one as sm_86 or compute_90")
        return cls(match[1] == "compute", int(match[2]), match[3])

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.capability}{self.suffix}"

    def runs_on(self, card: int) -> bool:
        """Tell whether a card loads it, given a driver that is new enough.

        Parameters
        ----------
        card : int
            Its compute capability, as 86 for 8.6.

        Returns
        -------
        bool

        Examples
        --------
        >>> [cuhash.arch.Target.parse("sm_80").runs_on(card) for card in (86, 90)]
        [True, False]
        """
        own, card = RENAMED.get(self.capability, self.capability), RENAMED.get(card, card)
        if self.is_ptx and not self.suffix:
            return card >= self.capability
        if self.suffix == "a" or own in TEGRA or card in TEGRA:
            return card == own
        return card // 10 == own // 10 and card >= own


def best_first(targets: Iterable[Target], card: int) -> list[Target]:
    """Those that run on the card: cubins before PTX, then the nearest and most specific first."""
    return sorted(
        (target for target in targets if target.runs_on(card)),
        key=lambda target: (target.is_ptx, -target.capability, ("a", "f", "").index(target.suffix)),
    )
