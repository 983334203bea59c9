"""The memory in which a partition notes its keys' first rows: kernels/partition/first_rows.cuh."""

from typing import NamedTuple

from cuhash._ops._workspace import offsets

MOST_RANKING_BLOCKS = 1024
_FREQUENT_ROWS = 255


class FirstRows(NamedTuple):
    header: int = 0
    marks: int = 0
    dibits: int = 0
    nibbles: int = 0
    bytes: int = 0
    frequent: int = 0
    ranks: int = 0

    @staticmethod
    def parts(rows: int, has_counts: bool) -> tuple[int, ...]:
        """Their offsets, and then the size of all."""
        words, counted = rows // 32 + 1, rows * has_counts
        return offsets(
            12 + 4 * MOST_RANKING_BLOCKS,
            4 * words,
            8 * words * has_counts,
            16 * words * has_counts,
            counted,
            8 * (counted // _FREQUENT_ROWS),
            8 * words,
        )
