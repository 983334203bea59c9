"""One value for each group of equal keys."""

from typing import Any, NamedTuple, Unpack

from cuhash._api._cells import fill
from cuhash._api._jobs._factorizing import factorize
from cuhash._api._jobs._job import Job, JobArguments
from cuhash._api._jobs._operands import is_in_first_order, one_side
from cuhash._api._table import starts_from_zero
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL, FLOAT32, INT64, UINT8, UINT64, DType, Kind
from cuhash._interop import as_array, as_values, is_array


class GroupReduceResult(NamedTuple):
    keys: Any
    values: Any


def group_reduce(
    keys: Any,
    values: Any,
    op: str = "add",
    dtype: Any = None,
    *,
    axis: int | None = None,
    order: str = "first",
    **options: Unpack[JobArguments],
) -> GroupReduceResult:
    """The distinct keys, and each one's values reduced by `op`, as in HashMap.accumulate.

    `dtype` is the result's. It defaults to the values' own, except that sums of integers are 64
    bits wide, and sums of halves are float32. `axis` and `order` are as in unique_values().
    """
    op = _arguments.choice("op", op, _dtypes.REDUCTIONS)
    is_ordered, (key, keys) = is_in_first_order(order), one_side(keys, axis, "keys")
    values = as_array(values, None, "values") if is_array(values) else values
    if dtype is None:
        dtype = _default_dtype(op, as_array(values, None, "values").dtype)
    else:
        dtype = _dtypes.named(dtype, "dtype", _dtypes.VALUE_DTYPES)
    dtype.check_reduction(op)
    values = as_values(values, dtype, keys, "values")
    with Job(key, keys.view, values, **options) as job:
        rows, operands = job.rows(keys), job.read_values(values, dtype)
        if not (is_ordered or key.is_wide):
            written = rows._replace(values=operands, how=op, from_zero=starts_from_zero(op, dtype))
            return GroupReduceResult(*job.items_of(job.table_of(written, dtype), dtype, dtype))
        found = factorize(job, rows)
        reduced = job.result((found.length,), dtype)
        fill(job, job.loader, reduced.address, dtype.width, found.length, dtype.identity(op))
        found.reduce_by_id(job, op, operands, reduced.address, dtype)
        return GroupReduceResult(found.keys.deliver(), reduced.deliver())


def _default_dtype(op: str, given: DType) -> DType:
    if op != "add":
        return UINT8 if given is BOOL else given
    if given.is_float:
        return FLOAT32 if given.width < 4 else given
    return UINT64 if given.kind is Kind.UNSIGNED and given is not BOOL else INT64
