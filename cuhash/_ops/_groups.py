"""Values grouped by their key's id, for a multimap and a join: kernels/join/groups.cu."""

from typing import NamedTuple

from cuhash._jit._modules import GROUPS
from cuhash._ops._cells import Scan
from cuhash._ops._workspace import COUNT, WRITE, Values
from cuhash._runtime import Loader, Pointer, Stream, entry_point

# The fields of `Header`, 8 bytes each.
HEADER = ("pairs", "refused", "is_skipping", "broken", "distinct")
_HEADER_BYTES, _GROUP_BYTES = 64, 24
LINK_BYTES = 8
_COUNTING_BYTES = 256 * 12
_ROUND_ROWS = 128
# Of an insert, for each row.
PLACE_BYTES = 8
# The id that a lookup gives a key that is absent.
NO_GROUP: Values = (0, 0, -1)


class Matches(NamedTuple):
    header: int
    groups: int
    group_count: int
    ids: int


@entry_point
def groups_admit(*, header: Pointer, count: int, counted: Pointer, room: int) -> None: ...
@entry_point
def groups_count(
    *, header: Pointer, groups: Pointer, ids: Pointer, count: int, places: Pointer
) -> None: ...
@entry_point
def groups_open(
    *, header: Pointer, groups: Pointer, ids: Pointer, count: int, places: Pointer, links: Pointer
) -> None: ...
@entry_point
def groups_fill(
    *,
    header: Pointer,
    groups: Pointer,
    ids: Pointer,
    count: int,
    places: Pointer,
    stored: Pointer,
    width: int,
    array: Pointer,
    step: int,
    scalar: int,
) -> None: ...
@entry_point
def groups_measure(*, matches: Matches, count: int, counts: Pointer, found: Pointer) -> None: ...
@entry_point
def groups_total(*, matches: Matches, count: int, at_least: int, totals: Pointer) -> None: ...
@entry_point
def groups_expand(
    *,
    matches: Matches,
    count: int,
    at_least: int,
    offsets: Pointer,
    links: Pointer,
    capacity: int,
    stored: Pointer,
    width: int,
    most: int,
    rows: Pointer,
    values: Pointer,
) -> None: ...


def heads_bytes(group_count: int) -> int:
    return _HEADER_BYTES + _GROUP_BYTES * group_count


class Offsets(NamedTuple):
    """Finds where the matches of so many rows go."""

    rows: int
    scan: Scan

    @classmethod
    def plan(cls, loader: Loader, rows: int) -> "Offsets":
        return cls(rows, Scan.plan(loader, -(-rows // _ROUND_ROWS)))


class Pairs(NamedTuple):
    """Where matches go: room for `capacity` rows and values, and their true number, if wanted."""

    rows: int = 0
    values: int = 0
    capacity: int = 0
    length: int = 0


class Groups(NamedTuple):
    """`heads`, which start as zeros, have the header and each group. `links` has room for
    `capacity` links and then as many values. A row whose id is negative has no group, and where
    there are no `ids`, row n has the nth."""

    loader: Loader
    heads: int
    group_count: int
    links: int
    capacity: int
    width: int

    def field(self, name: str) -> int:
        return self.heads + 8 * HEADER.index(name)

    @property
    def values(self) -> int:
        return self.links + LINK_BYTES * self.capacity

    def admit(self, stream: Stream, count: int, counted: int = 0) -> None:
        """Makes the next insert do nothing unless `count` pairs fit, or as many as `counted`
        holds."""
        arguments = groups_admit(
            header=self.heads, count=count, counted=counted, room=self.capacity
        )
        self.loader(GROUPS).launch(stream, 0, arguments)

    def insert(self, stream: Stream, workspace: int, ids: int, count: int, values: Values) -> None:
        """With no array, a row's value is the scalar plus the step times its number."""
        module, (array, step, scalar) = self.loader(GROUPS), values
        batch = {"header": self.heads, "groups": self.heads + _HEADER_BYTES, "ids": ids}
        batch |= {"count": count, "places": workspace}
        module.launch(stream, count // 8, groups_count(**batch), _COUNTING_BYTES)
        module.launch(stream, count // 8, groups_open(**batch, links=self.links))
        filling = groups_fill(
            **batch, stored=self.values, width=self.width, array=array, step=step, scalar=scalar
        )
        module.launch(stream, count, filling)

    def measure(self, stream: Stream, ids: int, count: int, counts: int, found: int = 0) -> None:
        arguments = groups_measure(
            matches=self._matches(ids), count=count, counts=counts, found=found
        )
        self.loader(GROUPS).launch(stream, count, arguments)

    def find_all(
        self,
        plan: Offsets,
        stream: Stream,
        workspace: int,
        stages: int,
        ids: int,
        pairs: Pairs,
        keeps_unmatched: bool = False,
    ) -> None:
        """The workspace is the scan's. An unmatched row's value has all bits set."""
        (count, scan), module = plan, self.loader(GROUPS)
        matches, at_least = self._matches(ids), int(keeps_unmatched)
        if stages & COUNT:
            totals = groups_total(matches=matches, count=count, at_least=at_least, totals=workspace)
            module.launch(stream, count // 4, totals)
            scan.run(stream, workspace)
        if pairs.length:
            stream.copy(pairs.length, scan.total_in(workspace), 8)
        if stages & WRITE and pairs.capacity:
            arguments = groups_expand(
                matches=matches,
                count=count,
                at_least=at_least,
                offsets=workspace,
                links=self.links,
                capacity=self.capacity,
                stored=self.values,
                width=self.width,
                most=pairs.capacity,
                rows=pairs.rows,
                values=pairs.values,
            )
            module.launch(stream, count + pairs.capacity, arguments)

    def _matches(self, ids: int) -> Matches:
        return Matches(self.heads, self.heads + _HEADER_BYTES, self.group_count, ids)
