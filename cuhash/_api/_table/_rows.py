"""A batch on the device."""

from typing import NamedTuple

from cuhash._api._remainders import NO_REMAINDERS, Remainders
from cuhash._api._table._settings import Settings
from cuhash._core._dtypes import DType
from cuhash._interop import Values

# The order of `Write` in nvrtc_src/cuhash/typed_table.cuh.
WRITES = ("add", "min", "max", "and", "or", "xor", "insert", "assign")


class Rows(NamedTuple):
    """`from_zero` says that `how` is right on a value of zero bits."""

    keys: int
    length: int
    values: Values = (0, 0, 0)
    how: str = "insert"
    from_zero: bool = True
    # A RowMask of the rows to write, of which there are at most `named`. Every other row's
    # key is present, or is also in a named row.
    only: int = 0
    named: int = 0
    # A mask, to be set for the row that adds each key.
    is_new: int = 0
    # Of a float sum, by slot.
    remainders: Remainders = NO_REMAINDERS

    @property
    def is_float_sum(self) -> bool:
        return self.how == "add" and not self.from_zero

    @property
    def most_new(self) -> int:
        return self.named if self.only else self.length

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


def mask_bytes(rows: int) -> int:
    """The size of a `RowMask`: see kernels/common/row_mask.cuh."""
    return 4 * (rows // 32 + 10)
