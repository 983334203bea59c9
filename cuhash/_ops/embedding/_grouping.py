"""Orders a batch's rows by their ids: kernels/embedding/group_ids.cu."""

from typing import NamedTuple

from cuhash._jit._modules import GROUP_IDS
from cuhash._ops import _sort
from cuhash._ops._row_table import remembered
from cuhash._ops._sort import SortBuffers, SortPlan
from cuhash._ops._workspace import offsets
from cuhash._runtime import Loader, Pointer, Stream, entry_point

_WORD_BYTES = 4
# Narrowing, the survey, a pass for each byte, and two to list the runs.
_STEPS = range(2 + _WORD_BYTES + 2)


class Grouping(NamedTuple):
    order: int
    runs: int
    distinct: int
    length: int


@entry_point
def group_ids(
    *,
    first_step: int,
    end_step: int,
    buffers: SortBuffers,
    ids: Pointer,
    count: int,
    capacity: int,
    grouping: Grouping,
) -> None: ...


class GroupingPlan(NamedTuple):
    sort: SortPlan
    order_offset: int
    runs_offset: int
    workspace_bytes: int


@remembered
def plan(loader: Loader, rows: int) -> GroupingPlan:
    """For up to `rows`, which are at most MOST_SORTED."""
    sort = _sort.plan_on(loader(GROUP_IDS), group_ids, _WORD_BYTES, rows, rows, _WORD_BYTES, True)
    _, order, runs, end = offsets(sort.workspace_bytes, 4 * rows, 8 * rows)
    return GroupingPlan(sort, order, runs, end)


def run(
    plan: GroupingPlan,
    stream: Stream,
    workspace: int,
    ids: int,
    rows: int,
    capacity: int,
    distinct: int,
    length: int,
) -> Grouping:
    """`distinct` has room for every id. The order and the runs are left in the workspace."""
    buffers = plan.sort.buffers_in(workspace)
    grouping = Grouping(
        workspace + plan.order_offset, workspace + plan.runs_offset, distinct, length
    )
    plan.sort.launch(
        stream,
        _STEPS,
        lambda **steps: group_ids(
            **steps, buffers=buffers, ids=ids, count=rows, capacity=capacity, grouping=grouping
        ),
    )
    return grouping
