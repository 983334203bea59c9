"""A batch on the device."""

from typing import NamedTuple

from cuhash._core._dtypes import DType
from cuhash._ops._remainders import NO_REMAINDERS, Remainders
from cuhash._ops._workspace import Values
from cuhash._ops.table._settings import Settings

# The order of `Write` in nvrtc_src/cuhash/typed_table.cuh.
WRITES = ("add", "min", "max", "and", "or", "xor", "insert", "assign")


# `When` in kernels/table/rows.cuh, by how many rows of the batch's sample repeat a key.
IF_FEW, IF_SOME, IF_MANY = 1, 2, 4
ALWAYS = IF_FEW | IF_SOME | IF_MANY


class Rows(NamedTuple):
    """`from_zero` says that `how` is right on a value of zero bits."""

    keys: int
    length: int
    values: Values = (0, 0, 0)
    how: str = "insert"
    from_zero: bool = True
    # A RowMask of the rows to write.
    only: int = 0
    # A mask of zeros, to be set for the row that adds each key.
    is_new: int = 0
    # Of a float sum, by slot.
    remainders: Remainders = NO_REMAINDERS

    @property
    def is_float_sum(self) -> bool:
        return self.how == "add" and not self.from_zero

    def part(self, first: int, length: int, settings: Settings) -> "Rows":
        """Of rows that are all named."""
        array, step, scalar = self.values
        return self._replace(
            keys=self.keys + first * settings.key_bytes,
            length=length,
            values=(array and array + first * step * settings.value_bytes, step, scalar),
            is_new=self.is_new and self.is_new + first,
        )


def starts_from_zero(op: str, value: DType) -> bool:
    return op in ("add", "or", "xor") and not value.is_float


def launches_of(rows: Rows, slot_bytes: int) -> tuple[bool, ...]:
    """For each launch of a write, whether it is the earlier one that TypedTable::write may ask for.
    That ends at once where one CAS covers 16 bytes."""
    return (False,) if rows.from_zero or slot_bytes == 8 else (True, False)
