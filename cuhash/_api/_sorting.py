"""order="sorted". The distinct keys are found as for any other order and then sorted, unless they
are so many that sorting the whole batch is quicker."""

from collections.abc import Sequence
from typing import Any

from cuhash._api._lengths import ResultType, Then, counted_results
from cuhash._interop import Buffers, View
from cuhash._keys import KeyType
from cuhash._ops import _sample, _sort
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import COUNT, WRITE, size_class

# The share of distinct keys from which the whole batch is sorted, by its kind and a key's bytes.
_SHARE_FOR_A_SORT = {("keys", 4): 0.08, ("keys", 8): 0.26, ("rows", 4): 0.38, ("rows", 8): 0.55}


def afterwards(
    buffers: Buffers, key: KeyType, columns: Sequence[ResultType], inverse: int = 0, rows: int = 0
) -> Then:
    """What sorts results of those columns, and renumbers any inverse of so many rows."""
    widths = [dtype.width for dtype, _ in columns]

    def sort(capacity: int, length: int, addresses: list[int]) -> None:
        if capacity > _sort.MOST_SORTED:
            raise ValueError(
                f'order="sorted" takes up to {_sort.MOST_SORTED:,} distinct keys, not '
                f'{capacity:,}: use order="any"'
            )
        if capacity < 2:
            return
        classes = size_class(capacity), size_class(rows if inverse else 0)
        plan = _sort.plan(buffers.loader, "results", key.dtype, *classes, max(widths))
        first, second, *_ = *zip(addresses[1:], widths[1:], strict=True), (0, 0), (0, 0)
        keys = addresses[0], key.dtype.cast_code, key.columns
        results = _sort.Results(*keys, *first, *second, capacity, length, inverse, rows)
        _sort.run_on_results(plan, buffers.stream, buffers.scratch(plan.workspace_bytes), results)

    return sort


def from_a_sorted_batch(
    buffers: Buffers,
    keys: View,
    key: KeyType,
    batch: Batch,
    columns: Sequence[ResultType],
    inverse: int,
) -> list[Any] | None:
    """Those columns, with any inverse written, or None if another way is better."""
    if not key.can_be_sorted_whole or batch.where:
        return None
    kind = "rows" if inverse else "keys"
    plan = _sort.plan(buffers.loader, kind, key.dtype, size_class(batch.rows))
    with buffers.scratch_scope():
        workspace = buffers.scratch(plan.workspace_bytes, is_optional=True)
        sort = _sort.BatchSort(plan, buffers.stream, workspace, batch, key.dtype)
        word, word_at = buffers.new_word()
        sort.survey(word_at)
        fewest = _SHARE_FOR_A_SORT[kind, key.width] * batch.rows
        if buffers.wait_for(word) < _sample.expected_bits(fewest, sort.sample_step):
            return None

        def run(
            stages: int, _: int, length: int, values: int = 0, counts: int = 0, indices: int = 0
        ) -> None:
            if stages & COUNT:
                sort.count(length)
            if stages & WRITE:
                sort.write(values, counts, indices, inverse)

        return counted_results(buffers, keys, columns, run)
