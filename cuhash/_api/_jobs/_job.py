"""The steps that the functions share."""

from typing import Any, Self, TypedDict

from cuhash._api._loading import shared_loader
from cuhash._api._table import Numbering, Rows, Table, temporary_table
from cuhash._core._dtypes import BOOL, INT64, UINT8, DType
from cuhash._interop import Call, Keys, Result, Shape, Timeline, View, device_of
from cuhash._keys import KeyType


class JobArguments(TypedDict, total=False):
    atomics: str
    device: Any
    bundle: Any
    stream: Any


class Job(Call):
    """Results come in the library of the first of `views`."""

    def __init__(
        self,
        key: KeyType,
        *views: Any,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(
                f"there is no argument {min(unknown)!r}: besides its own, a function takes "
                f"{', '.join(JobArguments.__annotations__)}. Results are never sorted"
            )
        self.key, self.like = key, views[0]
        self.loader = loader = shared_loader(device_of(device, *views), atomics, bundle)
        super().__init__(Timeline(loader.device, "call", True, loader.converter), stream, *views)

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self.refuse_capture()
        except ValueError:
            self._leave()
            raise
        return self

    def rows(self, keys: Keys) -> Rows:
        # A bool may be any byte, and the cast makes it 0 or 1.
        dtype = UINT8 if self.key.dtype is BOOL else self.key.dtype
        return Rows(self.read(keys.view, dtype), keys.length)

    def result(self, shape: Shape, dtype: DType) -> Result:
        return Result.new(self, self.like, shape, dtype)

    def new_keys(self, length: int) -> Result:
        return self.result((length, *self.key.axes), self.key.dtype)

    def narrowest_count(self, rows: Rows) -> DType:
        """A slot's value that can count the rows."""
        return self.key.free_value if rows.length < 1 << 31 else INT64

    def table_of(self, rows: Rows, value: DType) -> Table:
        """A table with the rows written to it."""
        table, _ = temporary_table(self, self.loader, self.key, value, rows)
        if rows.length:
            table.write(self, rows)
        return table

    def keys_of(self, table: Table) -> Any:
        length = table.length(self)
        keys = self.new_keys(length)
        if length:
            table.slots.list_entries(self, keys.address, 0, length)
        return keys.deliver()

    def items_of(self, table: Table, held: DType, wanted: DType) -> tuple[Any, Any]:
        """The values are `held` in the dtype `wanted`, or in one that widens to int64."""
        length = table.length(self)
        keys, values = self.new_keys(length), self.result((length,), wanted)
        if length:
            listed = values.address if held is wanted else self.scratch(length * held.width)
            table.slots.list_entries(self, keys.address, listed, length)
            if held is not wanted:
                self.widen(listed, held, length, values.address)
        return keys.deliver(), values.deliver()

    def number(
        self, key: KeyType, rows: Rows, id_dtype: DType, ids: int, is_last: bool
    ) -> tuple[Numbering, Table]:
        table, expected = temporary_table(self, self.loader, key, id_dtype, rows)
        numbering = Numbering(self, table)
        numbering.add(rows, ids, expected, is_last)
        return numbering, table

    def widen(self, source: int, dtype: DType, count: int, target: int) -> None:
        """Copies integers on the device as int64."""
        view = View(self.like.library, None, source, (count,), None, dtype, self.device.ordinal)
        self.convert(view, target, INT64, to_view=False)
