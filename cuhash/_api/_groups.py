"""The memory in which a multimap keeps its values, grouped by their key's id."""

import copy

import numpy as np

from cuhash._core._dtypes import DType
from cuhash._core._errors import broken_container
from cuhash._interop import Buffers
from cuhash._ops._groups import HEADER, LINK_BYTES, Groups, heads_bytes


class GroupStore:
    """With room for `capacity` values in `group_count` groups."""

    def __init__(self, buffers: Buffers, value: DType) -> None:
        self._loader, self._width = buffers.loader, value.width
        self.capacity = self.group_count = 0
        self._heads, self._links = buffers.allocate(heads_bytes(0)), buffers.allocate(0)
        self.clear(buffers)

    @property
    def groups(self) -> Groups:
        heads, links = self._heads.address, self._links.address
        return Groups(self._loader, heads, self.group_count, links, self.capacity, self._width)

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._links.nbytes

    def clear(self, buffers: Buffers) -> None:
        buffers.stream.zero(self._heads.address, self._heads.nbytes)

    def copy(self, buffers: Buffers) -> "GroupStore":
        twin = copy.copy(self)
        twin._heads, twin._links = (buffers.duplicate(old) for old in (self._heads, self._links))
        return twin

    def release(self, buffers: Buffers) -> None:
        buffers.release(self._heads)
        buffers.release(self._links)

    def reserve_groups(self, buffers: Buffers, count: int) -> None:
        if count > self.group_count:
            old, new = self._heads, buffers.allocate(heads_bytes(count))
            buffers.stream.copy(new.address, old.address, old.nbytes)
            buffers.stream.zero(new.address + old.nbytes, new.nbytes - old.nbytes)
            self._heads, self.group_count = new, count
            buffers.release(old)

    def reserve_values(self, buffers: Buffers, capacity: int) -> None:
        if capacity > self.capacity:
            old, before, stream = self._links, self.groups, buffers.stream
            new = buffers.allocate((LINK_BYTES + self._width) * capacity)
            stream.zero(new.address, new.nbytes)  # it will be copied whole, unused links and all
            self._links, self.capacity = new, capacity
            stream.copy(new.address, old.address, LINK_BYTES * before.capacity)
            stream.copy(self.groups.values, before.values, self._width * before.capacity)
            buffers.release(old)

    def read_header(self, buffers: Buffers) -> tuple[int, bool]:
        """The number of values, and whether a batch has been refused since the last time."""
        words = buffers.download(self._heads.address, len(HEADER), np.uint64).tolist()
        header = dict(zip(HEADER, words, strict=True))
        if header["broken"]:
            raise broken_container()
        if header["refused"]:
            buffers.stream.zero(self.groups.field("refused"), 8)
        return header["pairs"], bool(header["refused"])
