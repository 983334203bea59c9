"""The distinct keys of a batch in the order of first occurrence, and the first or last row of each:
kernels/unique/."""

from typing import Annotated

from cuhash._jit._modules import row_table_module
from cuhash._keys import KeyType
from cuhash._ops._cells import cache_bytes
from cuhash._ops._row_table import (
    REDUCING,
    WRITING,
    Batch,
    RowTablePlan,
    RowTableShape,
    is_huge,
    plan_row_table,
    plan_without_slots,
    remembered,
)
from cuhash._ops._workspace import WHOLE
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point

# The keys' address and capacity, whether the rest is padded and with what, and the length's
# address.
Distinct = Annotated[tuple[int, int, int, int, int], "Distinct"]

_COUNTING = WRITING | REDUCING
_COUNTING_BYTES = cache_bytes(4)
_BYTE_TABLE_BYTES = 2 * 8 * 256


@entry_point
def unique_rows(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    keys: Pointer,
    count: int,
    where: Pointer,
    distinct: Distinct,
    indices: Pointer,
    inverse: Pointer,
    counts: Pointer,
) -> None: ...
@entry_point
def choose_rows(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    keys: Pointer,
    count: int,
    where: Pointer,
    is_last: bool,
    chosen: Pointer,
) -> None: ...


@remembered
def plan(
    loader: Loader,
    key: KeyType,
    rows: int,
    has_inverse: bool,
    has_counts: bool,
    work: int | None = None,
    is_trial: bool = False,
) -> RowTablePlan:
    """For up to `rows`. `work` is the rows of a later lookup in its table, which has to be on the
    same grid."""
    if key.width == 1 and work is None:
        # It needs no row numbers, and so no module for a huge batch.
        bytes_module = loader(row_table_module("unique", key))
        return plan_without_slots(bytes_module, unique_rows, rows, _BYTE_TABLE_BYTES)
    module = loader(row_table_module("unique", key, is_huge(rows)))
    has_links, shared_bytes = has_inverse or has_counts, _COUNTING_BYTES * has_counts
    work = max(work or 0, rows)
    return plan_row_table(
        module, unique_rows, key, rows, work, has_links, shared_bytes, trial=is_trial
    )


def run(
    plan: RowTablePlan,
    stream: Stream,
    workspace: int,
    batch: Batch,
    fill: int | None,
    inverse: int,
    stages: int,
    capacity: int,
    length: int,
    values: int = 0,
    counts: int = 0,
    indices: int = 0,
) -> None:
    """Writes whichever results have an address, as int64 but for the `values`. With a `fill`, that
    key pads those to their `capacity`."""
    keys, rows, where = batch
    arguments = unique_rows(
        phases=plan.phases(stages, _COUNTING if counts else WRITING),
        workspace=workspace,
        shape=plan.shape,
        keys=keys,
        count=rows,
        where=where,
        distinct=(values, capacity, fill is not None, fill or 0, length),
        indices=indices,
        inverse=inverse,
        counts=counts,
    )
    plan.launch(stream, arguments)


def plan_choice(loader: Loader, key: KeyType, rows: int) -> RowTablePlan:
    """For up to `rows`, which are at most MOST_NARROW_ROWS."""
    return _plan_choice(loader(row_table_module("choose", key)), key, rows)


# By module, since each container has a loader of its own.
@remembered
def _plan_choice(module: Module, key: KeyType, rows: int) -> RowTablePlan:
    return plan_row_table(module, choose_rows, key, rows, rows, False)


def run_choice(
    plan: RowTablePlan, stream: Stream, workspace: int, batch: Batch, is_last: bool, chosen: int
) -> None:
    """Names the first or the last row of each key in the RowMask `chosen`."""
    arguments = choose_rows(
        phases=plan.phases(WHOLE, WRITING),
        workspace=workspace,
        shape=plan.shape,
        keys=batch.keys,
        count=batch.rows,
        where=batch.where,
        is_last=is_last,
        chosen=chosen,
    )
    plan.launch(stream, arguments)
