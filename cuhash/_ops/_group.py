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
    cells: Pointer,
    reduced: Pointer,
) -> None: ...


def cell_bytes(op: str, result: DType) -> int:
    """For each key. A float sum has a remainder beside its cell, and a mean a size too."""
    return _CELL_BYTES * (3 if op == "mean" else 2 if op == "add" and result.is_float else 1)


@remembered
def plan(
    loader: Loader, key: KeyType, rows: int, spare_bytes: int, is_trial: bool = False
) -> RowTablePlan:
    """With `spare_bytes` for the cells, unless run() is given memory for them."""
    module = loader(row_table_module("reduce", key, is_huge(rows)))
    return plan_row_table(
        module,
        reduce_groups,
        key,
        rows,
        rows,
        True,
        cache_bytes(_CELL_BYTES),
        spare_bytes,
        is_trial,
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
    cells: int = 0,
) -> None:
    """`op` is a reduction or "mean". The values have the dtype `given`."""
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
        cells=cells,
        reduced=reduced,
    )
    plan.launch(stream, arguments)
