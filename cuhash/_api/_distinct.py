"""The distinct keys of a batch, from checked arguments to results."""

import functools
from typing import Any

from cuhash._api import _long_unique, _partitions, _sorting
from cuhash._api._codes import Placed
from cuhash._api._functions import FIRST, SORTED
from cuhash._api._gathering import take
from cuhash._api._lengths import ResultType, distinct_results
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, Keys, View
from cuhash._keys import KeyType
from cuhash._ops import _unique
from cuhash._ops._workspace import size_class

_POSITIONS: tuple[ResultType] = ((INT64, ()),)

# The results besides the values: the inverse, and how many of the counts and the first rows.
Wanted = tuple[bool, int]
VALUES, COUNTS, INVERSE, ALL = (False, 0), (False, 1), (True, 0), (True, 2)


def list_numbers(
    buffers: Buffers,
    keys: View,
    request: tuple[KeyType, Wanted, str, int | None, int | None],
    inverse: tuple[Any, int] | None = None,
) -> list[Any]:
    """The values, and whichever there are of the inverse, counts, first rows and length. The
    `inverse` may have been made already."""
    key, (has_inverse, positions), order, size, fill = request
    if buffers.is_capturing and size is None:
        buffers.refuse_capture()
    batch = buffers.read_batch(keys, key.dtype)
    columns = ((key.dtype, key.axes),) + _POSITIONS * positions
    ids, ids_at = inverse or (
        buffers.new(keys, keys.row_shape, INT64) if has_inverse else (None, 0)
    )
    then = (
        _sorting.afterwards(buffers, key, columns, ids_at, keys.rows) if order == SORTED else None
    )
    results = None
    if keys.rows > _partitions.LONG_BATCH and _partitions.is_worthwhile(buffers, key, keys.rows):
        listing = _long_unique.Listing(key, columns, ids_at, order == FIRST, size, fill, then)
        results = buffers.attempt(_long_unique.results, keys, batch, listing)
    if results is None:
        plan = _unique.plan(buffers.loader, key, size_class(keys.rows), has_inverse, positions > 0)
        workspace = buffers.scratch(plan.workspace_bytes)
        run = functools.partial(_unique.run, plan, buffers.stream, workspace, batch, fill, ids_at)
        results = distinct_results(buffers, keys, size, columns, run, then)
    if has_inverse:
        results.insert(1, ids)
    return results


def list_columns(
    keys: Keys, wanted: Wanted, order: str, size: int | None, fill_value: Any, buffers: Buffers
) -> list[Any]:
    """The same results."""
    if size is None:
        buffers.refuse_capture()
    (has_inverse, positions), like, placed = wanted, keys.like, Placed(buffers, keys)
    coded = placed.as_numbers() or placed.encode(order == SORTED)
    # A table of codes knows each key's first row already.
    asked = (has_inverse, min(positions, 1) if coded.rows_by_code else 2)
    inverse = buffers.new(like, like.row_shape, INT64) if has_inverse else None
    request = (coded.key, asked, order, size, None if size is None else -1)
    codes, *found = list_numbers(buffers, coded.codes, request, inverse)
    ids = [found.pop(0)] if has_inverse else []
    length = [found.pop()] if size is not None else []
    if coded.rows_by_code:
        found.append(coded.first_rows(buffers, codes))
    distinct = take(placed, found[-1], size is not None, fill_value)
    return [distinct, *ids, *(buffers.copy_of(one, like) for one in (*found[:positions], *length))]
