"""The keys of one array, looked up among those of another."""

from typing import Any, NamedTuple, Unpack

from cuhash import _arguments
from cuhash._arrays import Result, as_output
from cuhash._dtypes import BOOL, INT64
from cuhash._jobs._job import Job, JobArguments
from cuhash._jobs._operands import two_sides
from cuhash._table import Groups

_ABSENT = (0, 0, -1)


class JoinResult(NamedTuple):
    left_rows: Any
    right_rows: Any


def isin(
    x: Any, test: Any, *, axis: int | None = None, out: Any = None, **options: Unpack[JobArguments]
) -> Any:
    """Whether each value of `x`, or with `axis=0` each row, is in `test`. NaN equals NaN."""
    key, keys, test_keys = two_sides({"x": x, "test": test}, axis)
    out_view = as_output(out, BOOL, keys.shape)
    with Job(key, keys.view, test_keys.view, out_view, **options) as job:
        found = Result.for_keys(job, out, out_view, BOOL, keys)
        if keys.length:
            table = job.table_of(job.rows(test_keys), key.free_value)
            table.find(job, job.rows(keys), 0, found.address)
        return found.deliver()


def join(
    left: Any,
    right: Any,
    how: str = "inner",
    *,
    axis: int | None = None,
    **options: Unpack[JobArguments],
) -> JoinResult:
    """The positions of every pair of equal keys, in an unspecified order. NaN equals NaN.

    With `how="left"` a left key that has no match is paired with -1. With `axis=0` rows are keys.
    """
    is_left = _arguments.choice("how", how, ("inner", "left")) == "left"
    key, probing, built = two_sides({"left": left, "right": right}, axis)
    for role, keys in (("left", probing), ("right", built)):
        if len(keys.shape) != 1:
            raise ValueError(
                f"{role} has shape {tuple(keys.view.shape)}: pass one axis of keys, or axis=0 to "
                "match whole rows"
            )
    with Job(key, probing.view, built.view, **options) as job:
        is_swapped = not is_left and built.length > probing.length
        if is_swapped:
            probing, built = built, probing
        ids = job.scratch(max(built.length, probing.length) * INT64.width)
        _, table = job.number(key, job.rows(built), INT64, ids, is_last=False)
        groups = Groups.of_row_numbers(job, job.loader, ids, built.length, table.length(job))
        with job.scratch_scope():
            if probing.length:
                table.find(job, job.rows(probing)._replace(values=_ABSENT), ids, 0)
        job.stream.release(table.slots.memory)
        pairs = groups.find_all(job, ids, probing.length, job.like, keeps_unmatched=is_left)
        return JoinResult(*(rows.deliver() for rows in (pairs[::-1] if is_swapped else pairs)))
