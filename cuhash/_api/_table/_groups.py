"""Values grouped by their key's id: the memory and the launches of kernels/join/groups.cu."""

import copy

import numpy as np

from cuhash._api._cells import Scan
from cuhash._api._loading import Loader
from cuhash._api._table._rows import Rows, mask_bytes
from cuhash._core._dtypes import INT64, DType
from cuhash._core._errors import OutOfMemoryError, broken_container
from cuhash._interop import Call, Result, Values, View
from cuhash._jit._modules import GROUPS
from cuhash._runtime import HOST, Memory, device_at

_HEADER_BYTES, _GROUP_BYTES = 32, 24
_LINK_BYTES = 8

_ROW_NUMBERS = (0, 1, 0)


class Groups:
    """With room for `capacity` values. A row whose id is negative has no group."""

    def __init__(self, call: Call, loader: Loader, value: DType, is_temporary: bool) -> None:
        self._loader, self._value, self._is_temporary = loader, value, is_temporary
        self._module = loader(GROUPS)
        self.capacity = self.group_count = 0
        self._heads = self._allocate(call, _HEADER_BYTES)
        self._places = self._allocate(call, 0)
        self.clear(call)
        # Whether group n is the one value n, which takes no memory.
        self._is_identity = False

    @classmethod
    def of_row_numbers(
        cls, call: Call, loader: Loader, ids: int, rows: int, distinct: int
    ) -> "Groups":
        """For one call. The ids are by first occurrence."""
        groups = cls(call, loader, INT64, is_temporary=True)
        if distinct == rows:
            groups._is_identity, groups.group_count = True, rows
        else:
            groups.reserve_groups(call, distinct)
            groups.reserve_values(call, rows)
            groups.insert(call, ids, rows, _ROW_NUMBERS)
        return groups

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._places.nbytes

    @property
    def _groups(self) -> int:
        return 0 if self._is_identity else self._heads.address + _HEADER_BYTES

    @property
    def _values(self) -> int:
        return self._places.address + _LINK_BYTES * self.capacity

    def _allocate(self, call: Call, nbytes: int) -> Memory:
        return call.temporary(nbytes) if self._is_temporary else call.allocate(nbytes)

    def clear(self, call: Call) -> None:
        call.held.append(self._heads)
        call.stream.zero(self._heads.address, self._heads.nbytes)

    def copy(self, call: Call) -> "Groups":
        twin = copy.copy(self)
        twin._heads, twin._places = (call.duplicate(old) for old in (self._heads, self._places))
        return twin

    def release(self, call: Call) -> None:
        call.stream.release(self._heads)
        call.stream.release(self._places)

    def reserve_groups(self, call: Call, count: int) -> None:
        if count > self.group_count:
            old, new = self._heads, self._allocate(call, _HEADER_BYTES + _GROUP_BYTES * count)
            call.stream.copy(new.address, old.address, old.nbytes)
            call.stream.zero(new.address + old.nbytes, new.nbytes - old.nbytes)
            self._heads, self.group_count = new, count
            call.stream.release(old)

    def reserve_values(self, call: Call, capacity: int) -> None:
        if capacity > self.capacity:
            old, width = self._places, self._value.width
            new = self._allocate(call, (_LINK_BYTES + width) * capacity)
            if not self._is_temporary:  # it will be copied whole, unused links and all
                call.stream.zero(new.address, new.nbytes)
            call.stream.copy(new.address, old.address, _LINK_BYTES * self.capacity)
            call.stream.copy(
                new.address + _LINK_BYTES * capacity, self._values, width * self.capacity
            )
            self._places, self.capacity = new, capacity
            call.stream.release(old)

    def read_header(self, call: Call) -> tuple[int, bool]:
        """The number of values, and whether a batch has been refused since the last time."""
        pairs, refused, _, is_broken = call.download(self._heads.address, 4, np.uint64).tolist()
        if is_broken:
            raise broken_container()
        if refused:
            call.stream.zero(self._heads.address + 8, 8)
        return pairs, bool(refused)

    def veto_unless_room(self, call: Call, count: int, rows: Rows) -> None:
        """Un-names the rows if `count` more values will not fit."""
        words = mask_bytes(rows.length) // 4
        arguments = (self._heads.address, count, self.capacity, rows.only, words)
        self._launch(call, "groups_veto", words, *arguments)

    def insert(self, call: Call, ids: int, count: int, values: Values) -> None:
        with call.scratch_scope():
            batch = (self._heads.address, self._groups, ids, count, call.scratch(8 * count))
            self._launch(call, "groups_count", count, *batch, self.capacity)
            self._launch(call, "groups_open", count // 8, *batch, self._places.address)
            self._launch(
                call, "groups_fill", count, *batch, self._values, self._value.width, *values
            )

    def measure(
        self, call: Call, ids: int, count: int, counts: int, found: int = 0, at_least: int = 0
    ) -> None:
        """With no `ids`, row n has the nth group."""
        matches = (self._groups, self.group_count, ids, count)
        self._launch(call, "groups_measure", count, *matches, at_least, counts, found)

    def offsets(self, call: Call, ids: int, count: int, at_least: int = 0) -> Scan:
        scan = Scan(call, self._loader, count)
        self.measure(call, ids, count, scan.cells, at_least=at_least)
        scan.run()
        return scan

    def find_all(
        self, call: Call, ids: int, count: int, like: View | None, keeps_unmatched: bool = False
    ) -> tuple[Result, Result]:
        """For each match, the row and the value. An unmatched row's value has all bits set."""
        offsets = self.offsets(call, ids, count, int(keeps_unmatched))
        total = offsets.total()
        rows, values = _pairs(call, like, total, self._value)
        self.expand(call, ids, count, offsets, total, rows.address, values.address)
        return rows, values

    def expand(
        self, call: Call, ids: int, count: int, offsets: Scan, total: int, rows: int, values: int
    ) -> None:
        if total:
            matches = (
                self._heads.address,
                self._groups,
                self.group_count,
                ids,
                count,
                offsets.cells,
            )
            stored = (self._places.address, self.capacity, self._values, self._value.width)
            self._launch(call, "groups_expand", count + total, *matches, *stored, rows, values)

    def _launch(self, call: Call, name: str, work: int, *arguments: int) -> None:
        call.held += (self._heads, self._places)
        self._module.kernel(name).launch(call.stream, work, arguments)


def _pairs(call: Call, like: View | None, total: int, value: DType) -> tuple[Result, Result]:
    nbytes = total * (INT64.width + value.width)
    devices = [call.device, *([device_at(HOST)] if like and like.ordinal == HOST else [])]
    smallest = min(devices, key=lambda device: device.total_memory)
    too_large = OutOfMemoryError(
        f"The result would have {total:,} pairs and take {nbytes:,} bytes, for which "
        f"{smallest.name} has no room, of {smallest.total_memory:,} in all. Remove repeated keys "
        "from one side, or match in smaller batches."
    )
    if nbytes > smallest.total_memory:
        raise too_large
    try:
        return Result.new(call, like, (total,), INT64), Result.new(call, like, (total,), value)
    except OutOfMemoryError:
        raise too_large from None
