"""One column of a dataframe, once it has been read."""

from typing import Any, NamedTuple

import numpy as np

from cuhash._interop._refusals import Refusal

Numbers = np.ndarray[Any, Any]


class Column(NamedTuple):
    """`unit` is what the numbers stand for, if they are dates, times or an extension's."""

    name: Any
    numbers: Numbers
    unit: str | None = None

    @staticmethod
    def title(role: str, name: Any) -> str:
        """For a message. `role` is the argument that it came in."""
        return role if name is None or name == "" else f"the column {name!r} of {role}"


def refuse_nulls(
    nulls: Numbers | None, role: str, name: Any, chosen: Numbers | None, first_row: int = 0
) -> None:
    """Only in the rows that are `chosen`, if that is given."""
    if nulls is not None and chosen is not None:
        marks = chosen[first_row : first_row + len(nulls)]
        nulls = nulls & marks if marks.shape == nulls.shape else nulls
    if nulls is not None and nulls.any():
        raise Refusal(
            f"{Column.title(role, name)} has a null, or missing value, in row "
            f"{first_row + int(nulls.argmax()):,}. Read as NaN it would merge with NaN, and "
            "integers beside it would lose digits: drop or fill the nulls first"
        )
