"""The rows of one batch, looked up among those of another: kernels/join/match.cu."""

from typing import NamedTuple

from cuhash._core._dtypes import INT64
from cuhash._jit._modules import row_table_module
from cuhash._keys import KeyType
from cuhash._ops import _unique
from cuhash._ops._cells import Scan
from cuhash._ops._groups import LINK_BYTES, PLACE_BYTES, Groups, Pairs, heads_bytes
from cuhash._ops._row_table import (
    WRITING,
    Batch,
    RowTablePlan,
    RowTableShape,
    is_huge,
    plan_row_table,
)
from cuhash._ops._workspace import COUNT, WHOLE, offsets, size_class
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point

_ROW_NUMBERS = (0, 1, 0)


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
) -> None: ...


def plan_isin(loader: Loader, key: KeyType, known_rows: int, rows: int) -> RowTablePlan:
    known_rows = size_class(known_rows)
    module = loader(row_table_module("match", key, is_huge(known_rows)))
    return plan_row_table(
        module, match_rows, key, known_rows, max(known_rows, size_class(rows)), False
    )


def run_isin(
    plan: RowTablePlan,
    stream: Stream,
    workspace: int,
    known: Batch,
    asked: Batch,
    inverts: bool,
    found: int,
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
    )
    plan.launch(stream, arguments)


class JoinPlan(NamedTuple):
    """It numbers the known rows' keys, groups those rows by number, and looks the others up."""

    loader: Loader
    numbering: RowTablePlan
    matching: Module
    scan: Scan
    # Of the ids, the groups' heads and links, and a part that serves the insert and then the scan.
    parts: tuple[int, ...]
    workspace_bytes: int


def plan(loader: Loader, key: KeyType, known_rows: int, rows: int) -> JoinPlan:
    numbering = _unique.plan(loader, key, known_rows, True, False, work=rows)
    matching = loader(row_table_module("match", key, is_huge(size_class(known_rows))))
    scan = Scan.plan(loader, rows)
    _, *parts, end = offsets(
        numbering.workspace_bytes,
        INT64.width * max(known_rows, rows),
        heads_bytes(known_rows),
        (LINK_BYTES + INT64.width) * known_rows,
        max(PLACE_BYTES * known_rows, scan.workspace_bytes),
    )
    return JoinPlan(loader, numbering, matching, scan, tuple(parts), end)


def run(
    plan: JoinPlan,
    stream: Stream,
    workspace: int,
    stages: int,
    known: Batch,
    asked: Batch,
    pairs: Pairs,
    keeps_unmatched: bool,
) -> None:
    """A pair's row is the asked one, and its value the known one."""
    ids, heads, links, last = (workspace + offset for offset in plan.parts)
    groups = Groups(plan.loader, heads, known.rows, links, known.rows, INT64.width)
    if stages & COUNT:
        stream.zero(heads, heads_bytes(known.rows))
        only_the_length = (0, 0, 0, 0, groups.field("distinct"))
        _unique.run(plan.numbering, stream, workspace, WHOLE, known, only_the_length, inverse=ids)
        groups.insert(stream, last, ids, known.rows, _ROW_NUMBERS)
        arguments = match_rows(
            phases=WRITING,
            workspace=workspace,
            shape=plan.numbering.shape,
            known=known.keys,
            known_count=known.rows,
            keys=asked.keys,
            count=asked.rows,
            where=0,
            ids=ids,
        )
        plan.matching.launch_blocks(stream, plan.numbering.blocks, arguments)
    groups.find_all(plan.scan, stream, last, stages, ids, pairs, keeps_unmatched)
