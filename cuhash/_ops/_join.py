"""The rows of one batch, looked up among those of another: kernels/join/match.cu."""

from typing import NamedTuple

from cuhash._core._dtypes import INT64
from cuhash._jit._modules import row_table_module
from cuhash._keys import KeyType
from cuhash._ops import _unique
from cuhash._ops._groups import LINK_BYTES, PLACE_BYTES, Groups, Offsets, Pairs, heads_bytes
from cuhash._ops._row_table import (
    WRITING,
    Batch,
    RowTablePlan,
    RowTableShape,
    is_huge,
    plan_row_table,
    remembered,
)
from cuhash._ops._workspace import WHOLE, offsets, size_class
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point

_ROW_NUMBERS = (0, 1, 0)
# Each lookup reads a slot and then a row, so a partition wins long before the cache is full.
_TRIAL = 1 / 8


@entry_point
def match_rows(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    known: Pointer,
    known_count: int,
    keys: Pointer,
    count: int,
    where: Pointer,
    inverts: bool = False,
    found: Pointer = 0,
    ids: Pointer = 0,
    has_given_up: Pointer = 0,
) -> None: ...


@remembered
def plan_isin(
    loader: Loader, key: KeyType, known_rows: int, rows: int, is_trial: bool = False
) -> RowTablePlan:
    module = loader(row_table_module("match", key, is_huge(known_rows)))
    return plan_row_table(
        module, match_rows, key, known_rows, max(known_rows, rows), False, trial=_TRIAL * is_trial
    )


def run_isin(
    plan: RowTablePlan,
    stream: Stream,
    workspace: int,
    known: Batch,
    asked: Batch,
    inverts: bool,
    found: int,
    has_given_up: int = 0,
) -> None:
    arguments = match_rows(
        phases=plan.linking | WRITING,
        workspace=workspace,
        shape=plan.shape,
        known=known.keys,
        known_count=known.rows,
        keys=asked.keys,
        count=asked.rows,
        where=asked.where,
        inverts=inverts,
        found=found,
        has_given_up=has_given_up,
    )
    plan.launch(stream, arguments)


class Numbering(NamedTuple):
    """Gives the rows of both sides of a join their ids, through a table of the known ones."""

    table: RowTablePlan
    matching: Module

    @classmethod
    def plan(cls, loader: Loader, key: KeyType, known_rows: int, rows: int) -> "Numbering":
        most = size_class(known_rows)
        matching = loader(row_table_module("match", key, is_huge(most)))
        return cls(_unique.plan(loader, key, most, True, False, size_class(rows)), matching)

    def run(self, stream: Stream, workspace: int, known: Batch, asked: Batch, join: "Join") -> None:
        _unique.run(self.table, stream, workspace, known, None, join.ids, WHOLE, 0, join.keys)
        join.group(stream)
        arguments = match_rows(
            phases=WRITING,
            workspace=workspace,
            shape=self.table.shape,
            known=known.keys,
            known_count=known.rows,
            keys=asked.keys,
            count=asked.rows,
            where=0,
            ids=join.ids,
        )
        self.matching.launch(stream, 0, arguments, blocks=self.table.blocks)


class JoinPlan(NamedTuple):
    loader: Loader
    known_rows: int
    offsets: Offsets
    # Of the ids, the groups' heads and links, and a part that serves the insert and then the scan.
    parts: tuple[int, ...]
    workspace_bytes: int

    def start(self, stream: Stream, workspace: int) -> "Join":
        ids, heads, links, shared = (workspace + part for part in self.parts)
        stream.zero(heads, heads_bytes(self.known_rows))
        groups = Groups(self.loader, heads, self.known_rows, links, self.known_rows, INT64.width)
        return Join(ids, groups.field("distinct"), groups, self.offsets, shared)


def plan(loader: Loader, known_rows: int, rows: int) -> JoinPlan:
    placing = Offsets.plan(loader, rows)
    *parts, end = offsets(
        INT64.width * max(known_rows, rows),
        heads_bytes(known_rows),
        (LINK_BYTES + INT64.width) * known_rows,
        max(PLACE_BYTES * known_rows, placing.scan.workspace_bytes),
    )
    return JoinPlan(loader, known_rows, placing, tuple(parts), end)


class Join(NamedTuple):
    """`ids` needs an int64 for each known row before group(), and for each asked row before pair().
    An id is below the number of known rows, and is that row's own if no key repeats. `keys` needs
    the number of distinct known ones."""

    ids: int
    keys: int
    groups: Groups
    offsets: Offsets
    shared: int

    def group(self, stream: Stream) -> None:
        self.groups.insert(stream, self.shared, self.ids, self.groups.capacity, _ROW_NUMBERS)

    def pair(self, stream: Stream, keeps_unmatched: bool, stages: int, pairs: Pairs) -> None:
        """A pair's row is the asked one, and its value the known one."""
        self.groups.find_all(
            self.offsets, stream, self.shared, stages, self.ids, pairs, keeps_unmatched
        )
