"""The keys of one array, looked up among those of another."""

from typing import Any, NamedTuple, Unpack

from cuhash._api._jobs._job import Job, JobArguments
from cuhash._api._jobs._sides import two_sides
from cuhash._api._table import Groups
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, INT64
from cuhash._interop import Result, as_output

_ABSENT = (0, 0, -1)


class JoinResult(NamedTuple):
    left_rows: Any
    right_rows: Any


def isin(
    x: Any, test: Any, out: Any = None, *, axis: int | None = None, **options: Unpack[JobArguments]
) -> Any:
    """Whether each value of `x`, or with `axis=0` each row, is in `test`. NaN equals NaN."""
    key, asked, known = two_sides({"x": x, "test": test}, axis)
    keys = asked.keys
    out_view = as_output(out, BOOL, keys.shape)
    with Job(key, keys.view, known.keys.view, out_view, **options) as job:
        found = Result.for_keys(job, out, out_view, BOOL, keys)
        if keys.length:
            table = job.table_of(known.rows(job), key.free_value)
            table.find(job, asked.rows(job), 0, found.address)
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
    for role, keys in (("left", probing.keys), ("right", built.keys)):
        if len(keys.shape) != 1:
            raise ValueError(
                f"{role} has shape {tuple(keys.view.shape)}: pass one axis of keys, or axis=0 to "
                "match whole rows"
            )
    with Job(key, probing.keys.view, built.keys.view, **options) as job:
        is_swapped = not is_left and built.keys.length > probing.keys.length
        if is_swapped:
            probing, built = built, probing
        ids = job.scratch(max(built.keys.length, probing.keys.length) * INT64.width)
        _, table = job.number(key, built.rows(job), INT64, ids, is_last=False)
        groups = Groups.of_row_numbers(job, job.loader, ids, built.keys.length, table.length(job))
        with job.scratch_scope():
            if probing.keys.length:
                table.find(job, probing.rows(job)._replace(values=_ABSENT), ids, 0)
        job.stream.release(table.slots.memory)
        pairs = groups.find_all(job, ids, probing.keys.length, job.like, keeps_unmatched=is_left)
        return JoinResult(*(rows.deliver() for rows in (pairs[::-1] if is_swapped else pairs)))
