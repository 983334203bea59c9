"""One reduced value for each distinct key of a batch: kernels/group/reduce.cu."""

from cuhash._core._dtypes import REDUCTIONS, DType
from cuhash._jit._modules import row_table_module
from cuhash._keys import KeyType
from cuhash._ops._cells import cache_bytes
from cuhash._ops._row_table import (
    FINISHING,
    REDUCING,
    WRITING,
    Batch,
    RowTablePlan,
    RowTableShape,
    is_huge,
    plan_row_table,
    remembered,
)
from cuhash._ops._unique import Distinct
from cuhash._ops._workspace import Values
from cuhash._runtime import Loader, Pointer, Stream, entry_point

_CELL_BYTES = 8


@entry_point
def reduce_groups(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    keys: Pointer,
    count: int,
    where: Pointer,
    distinct: Distinct,
    values: Values,
    given: int,
    op: int,
    is_mean: bool,
    result: int,
    reduced: Pointer,
) -> None: ...


@remembered
def plan(
    loader: Loader,
    key: KeyType,
    rows: int,
    op: str,
    result: DType,
    capacity: int,
    is_trial: bool = False,
) -> RowTablePlan:
    """`op` is a reduction or "mean", and the results will have room for at most `capacity` keys."""
    module = loader(row_table_module("reduce", key, is_huge(rows)))
    # A float sum has a remainder beside each cell, and a mean a size too.
    cell_bytes = _CELL_BYTES * (3 if op == "mean" else 2 if op == "add" and result.is_float else 1)
    shared_bytes, cells = cache_bytes(_CELL_BYTES), min(rows, capacity)
    return plan_row_table(
        module, reduce_groups, key, rows, rows, True, shared_bytes, cell_bytes, cells, is_trial
    )


def run(
    plan: RowTablePlan,
    stream: Stream,
    workspace: int,
    batch: Batch,
    values: Values,
    given: DType,
    op: str,
    result: DType,
    fill: int | None,
    stages: int,
    capacity: int,
    length: int,
    keys: int = 0,
    reduced: int = 0,
) -> None:
    """The values are in the dtype `given`, and `reduced` in `result`."""
    arguments = reduce_groups(
        phases=plan.phases(stages, WRITING | REDUCING | FINISHING),
        workspace=workspace,
        shape=plan.shape,
        keys=batch.keys,
        count=batch.rows,
        where=batch.where,
        distinct=(keys, capacity, fill is not None, fill or 0, length),
        values=values,
        given=given.cast_code,
        op=REDUCTIONS.index("add" if op == "mean" else op),
        is_mean=op == "mean",
        result=result.code,
        reduced=reduced,
    )
    plan.launch(stream, arguments)
