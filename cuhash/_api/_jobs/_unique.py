"""The distinct keys of an array, named and returned as in the Array API standard.

With `axis=None` an array is flattened, and with `axis=0` each row is a key. `order` is "first", for
the order of first occurrence, or "any", which is faster where no ids are asked for. All NaNs are
one value.
"""

from typing import Any, NamedTuple, Unpack

from cuhash._api._jobs._factorizing import Factorized, factorize
from cuhash._api._jobs._job import Job, JobArguments
from cuhash._api._jobs._operands import is_in_first_order, one_side
from cuhash._core._dtypes import INT64
from cuhash._interop import Result

_ONES = (0, 0, 1)


class UniqueCountsResult(NamedTuple):
    values: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


def unique_values(
    x: Any, *, axis: int | None = None, order: str = "first", **options: Unpack[JobArguments]
) -> Any:
    """The distinct values of `x`, or with `axis=0` its distinct rows."""
    is_ordered, (key, keys) = is_in_first_order(order), one_side(x, axis, "x")
    with Job(key, keys.view, **options) as job:
        rows = job.rows(keys)
        if is_ordered or key.is_wide:
            return factorize(job, rows).keys.deliver()
        return job.keys_of(job.table_of(rows, key.free_value))


def unique_counts(
    x: Any, *, axis: int | None = None, order: str = "first", **options: Unpack[JobArguments]
) -> UniqueCountsResult:
    """The distinct values, and how often each occurs."""
    is_ordered, (key, keys) = is_in_first_order(order), one_side(x, axis, "x")
    with Job(key, keys.view, **options) as job:
        rows = job.rows(keys)
        if is_ordered or key.is_wide:
            found = factorize(job, rows)
            return UniqueCountsResult(found.keys.deliver(), _counts(job, found).deliver())
        dtype = job.narrowest_count(rows)
        table = job.table_of(rows._replace(values=_ONES, how="add"), dtype)
        return UniqueCountsResult(*job.items_of(table, dtype, INT64))


def unique_inverse(
    x: Any, *, axis: int | None = None, order: str = "first", **options: Unpack[JobArguments]
) -> UniqueInverseResult:
    """The distinct values, and the position among them of each of `x`."""
    _, (key, keys) = is_in_first_order(order), one_side(x, axis, "x")
    with Job(key, keys.view, **options) as job:
        inverse = job.result(keys.shape, INT64)
        found = factorize(job, job.rows(keys), inverse.address)
        return UniqueInverseResult(found.keys.deliver(), inverse.deliver())


def unique_all(
    x: Any, *, axis: int | None = None, order: str = "first", **options: Unpack[JobArguments]
) -> UniqueAllResult:
    """The distinct values, where each first occurs, the inverse, and the counts."""
    _, (key, keys) = is_in_first_order(order), one_side(x, axis, "x")
    with Job(key, keys.view, **options) as job:
        inverse = job.result(keys.shape, INT64)
        found = factorize(job, job.rows(keys), inverse.address, has_first_rows=True)
        results = (found.keys, found.first_rows, inverse, _counts(job, found))
        return UniqueAllResult(*(result and result.deliver() for result in results))


def _counts(job: Job, found: Factorized) -> Result:
    counts = job.result((found.length,), INT64)
    job.stream.zero(counts.address, found.length * INT64.width)
    found.reduce_by_id(job, "add", _ONES, counts.address, INT64)
    return counts
