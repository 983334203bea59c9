"""A BloomFilter's batch, from checked arguments to results. Each function runs in its turn."""

from typing import Any

from cuhash._api._batches import choose_rows
from cuhash._api._codes import Placed
from cuhash._core._dtypes import BOOL, INT64
from cuhash._interop import Buffers, Keys, View
from cuhash._keys import STRING, KeyType, key_type
from cuhash._ops import _cells
from cuhash._ops._filter import DIRECT, Filter, FilterPlan
from cuhash._ops._row_table import MOST_NARROW_ROWS, Batch
from cuhash._ops.columns import _hashes

_HASH = key_type(INT64, ())


def contains(
    buffers: Buffers, bits: Filter, key: KeyType, keys: View | Keys, out: View | None, *_: View
) -> Any:
    like = keys if isinstance(keys, View) else keys.like
    found, address = buffers.result(out, like, BOOL, in_one_pass=False)
    if like.rows:
        batch = _read(buffers, key, keys)
        plan, workspace = _planned(buffers, bits, batch, adds=False)
        bits.find(plan, buffers.stream, workspace, batch, False, address)
    return found


def add(
    buffers: Buffers,
    bits: Filter,
    key: KeyType,
    keys: View | Keys,
    return_new: bool,
    out: View | None,
    *_: View,
) -> Any:
    like, is_new = keys if isinstance(keys, View) else keys.like, None
    if return_new:
        if like.rows > MOST_NARROW_ROWS:
            raise ValueError(f"return_new takes up to {MOST_NARROW_ROWS:,} rows, not {like.rows:,}")
        is_new, is_new_at = buffers.result(out, like, BOOL, in_one_pass=False)
    if like.rows:
        batch = _read(buffers, key, keys)
        if return_new:
            _mark_new(buffers, bits, _HASH if key is STRING else key, batch, is_new_at)
        plan, workspace = _planned(buffers, bits, batch, adds=True)
        bits.add(plan, buffers.stream, workspace, batch)
    return is_new


def _read(buffers: Buffers, key: KeyType, keys: View | Keys) -> Batch:
    """Strings become their hashes."""
    if isinstance(keys, View):
        return buffers.read_batch(keys, key.dtype)
    placed, rows = Placed(buffers, keys), keys.like.rows
    hashes = buffers.scratch(INT64.width * rows)
    _hashes.xxh64(buffers.loader, buffers.stream, placed.rows, rows, placed.mask, 0, hashes)
    return Batch(hashes, rows, placed.mask)


def _planned(buffers: Buffers, bits: Filter, batch: Batch, adds: bool) -> tuple[FilterPlan, int]:
    plan = bits.plan(batch.rows, adds)
    return (DIRECT, 0) if plan is DIRECT or not buffers.has_memory else buffers.workspace_for(plan)


def _mark_new(buffers: Buffers, bits: Filter, key: KeyType, batch: Batch, is_new: int) -> None:
    stream = buffers.stream
    with buffers.scratch_scope():
        plan, workspace = _planned(buffers, bits, batch, adds=False)
        bits.find(plan, stream, workspace, batch, True, is_new)
    with buffers.scratch_scope():
        firsts = buffers.scratch(_cells.mask_bytes(batch.rows))
        choose_rows(buffers, key, batch._replace(where=is_new), False, firsts)
        bits.flag_rows(stream, firsts, batch.rows, is_new)
