"""Gives a batch's keys their ids: kernels/cache/cache_add.cu."""

from typing import NamedTuple

from cuhash._ops._phases import launch_phases
from cuhash._ops._row_table import Batch, RowTablePlan, RowTableShape, plan_row_table, remembered
from cuhash._ops._workspace import WHOLE, Values, offsets
from cuhash._ops.cache._layout import Cache, CacheLayout
from cuhash._runtime import Module, Pointer, Stream, entry_point

# A cache of up to so many ids evicts exactly as its policy says, and a larger one looks at no fewer
# than this at a time: see victims.cuh. The ids that it gives depend on both.
MOST_EXACT_IDS, LEAST_WINDOW = 1 << 20, 1 << 18

# The bits of `Step`, besides those of the table of row numbers, which follow the first.
_LOOK_UP, _CHOOSE_AND_REPLACE, _SCORE = 1, 0x1FF << 6, 1 << 15
# `Choosing`, and what follows it: a run's grades, and two `Picks::Run`, for vacancies and victims.
_CHOOSING_BYTES, _BYTES_PER_RUN = 74 << 10, 2 * 32 + 2 * 16
# That of a CellCache, which is the most that a phase takes.
_SHARED_BYTES = 32 << 10
# A pass over the ids costs about this much less than one over as many rows.
_IDS_PER_ROW = 8


class Additions(NamedTuple):
    ids: int
    fresh: int
    evicted: int = 0
    evicted_keys: int = 0


@entry_point
def cache_add(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    work: Pointer,
    cache: Cache,
    keys: Pointer,
    count: int,
    where: Pointer,
    protect: int,
    least_window: int,
    scores: Values,
    last_rows: Pointer,
    results: Additions,
) -> None: ...


class AddPlan(NamedTuple):
    rows: RowTablePlan
    phases: int
    choosing_offset: int
    workspace_bytes: int


@remembered
def plan(module: Module, layout: CacheLayout, rows: int) -> AddPlan:
    """For up to `rows`, which are at most MOST_NARROW_ROWS."""
    work = max(rows, layout.capacity // _IDS_PER_ROW)
    table = plan_row_table(module, cache_add, layout.key, rows, work, True, _SHARED_BYTES)
    phases = _LOOK_UP | table.phases(WHOLE, 0) << 1 | _CHOOSE_AND_REPLACE
    choosing_bytes = _CHOOSING_BYTES + _BYTES_PER_RUN * layout.runs
    _, choosing, end = offsets(table.workspace_bytes, choosing_bytes)
    return AddPlan(table, phases | _SCORE * layout.has_scores, choosing, end)


def run(
    plan: AddPlan,
    cache: Cache,
    stream: Stream,
    workspace: int,
    batch: Batch,
    protect: int,
    scores: Values,
    last_rows: int,
    results: Additions,
) -> None:
    """Under the policy "score", `last_rows` is a RowMask of each key's last row."""
    keys, rows, where = batch
    _, packed = cache_add(
        phases=plan.phases,
        workspace=workspace,
        shape=plan.rows.shape,
        work=workspace + plan.choosing_offset,
        cache=cache,
        keys=keys,
        count=rows,
        where=where,
        protect=protect,
        least_window=LEAST_WINDOW if cache.capacity > MOST_EXACT_IDS else MOST_EXACT_IDS,
        scores=scores,
        last_rows=last_rows,
        results=results,
    )
    launch_phases(plan.rows.kernel, plan.rows.blocks, stream, packed, is_one_change=True)
