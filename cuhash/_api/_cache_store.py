"""A KeyCache's memory, and its calls from checked arguments to results. Each method runs in the
container's turn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuhash._api._batches import choose_rows
from cuhash._api._lengths import ResultType, new_columns
from cuhash._api._table_options import hash_seed
from cuhash._core._dtypes import BOOL, INT64, UINT8
from cuhash._core._errors import broken_container
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, View
from cuhash._jit._modules import cache_module
from cuhash._ops import _cells
from cuhash._ops._row_table import MOST_NARROW_ROWS, Batch
from cuhash._ops._workspace import NO_VALUES, Values, size_class
from cuhash._ops.cache import _add, _upkeep
from cuhash._ops.cache._add import Additions
from cuhash._ops.cache._layout import LEDGER, Cache, CacheLayout
from cuhash._ops.cache._upkeep import Listed, Listing
from cuhash._runtime import Memory

# What later calls depend on, of the ledger. The rest follows from the entries.
SAVED_COUNTS = (
    *("clock", "hits", "misses", "evictions", "refused"),
    *("scores_faded_at", "sketch_faded_at", "hand"),
)


class Snapshot(NamedTuple):
    """All that a cache holds. `arrays` are those of a saved file, with their ids ascending."""

    counts: dict[str, int]
    arrays: dict[str, Any]


class CacheStore:
    """It starts empty, or as a copy of `original`."""

    memory: Memory
    _cache: Cache

    def __init__(
        self, buffers: Buffers, layout: CacheLayout, original: "CacheStore | None" = None
    ) -> None:
        self.layout = layout
        self._adder = buffers.loader(cache_module(layout.key, "cache_add"))
        self._keeper = buffers.loader(cache_module(layout.key, "cache"))
        # The clock as far as the host knows, which leaves out a graph's replays.
        self.adds: int = original.adds if original else 0
        if original:
            self.memory, seed = buffers.duplicate(original.memory), original._cache.seed
        else:
            self.memory, seed = buffers.allocate(layout.nbytes), hash_seed(None)
            buffers.stream.zero(self.memory.address, layout.nbytes)
        self._cache = layout.at(self.memory.address, seed)

    def add(
        self,
        buffers: Buffers,
        keys: View,
        scores: View | int | None,
        protect: int,
        return_evicted: bool,
        *outs: View | None,
    ) -> list[Any]:
        key = self.layout.key
        ids, ids_at = buffers.result(outs[0], keys, INT64, False)
        fresh, fresh_at = buffers.result(outs[1], keys, BOOL, False)
        arrays, results = [ids, fresh], Additions(ids_at, fresh_at)
        if return_evicted:
            evicted, evicted_at = buffers.result(outs[2], keys, BOOL, False)
            old, old_at = (
                buffers.result(outs[3], keys, key.dtype, False)
                if outs[3]
                else buffers.new(keys, keys.shape, key.dtype)
            )
            arrays, results = (
                [*arrays, evicted, old],
                Additions(ids_at, fresh_at, evicted_at, old_at),
            )
        given = NO_VALUES if scores is None else buffers.read_values(scores, INT64)
        self.queue_add(buffers, buffers.read_batch(keys, key.dtype), protect, results, given)
        return arrays

    def queue_add(
        self,
        buffers: Buffers,
        batch: Batch,
        protect: int,
        results: Additions,
        scores: Values = NO_VALUES,
        admits_all: bool = False,
    ) -> None:
        if batch.rows > MOST_NARROW_ROWS:
            raise ValueError(f"one add takes up to {MOST_NARROW_ROWS:,} rows, not {batch.rows:,}")
        plan = _add.plan(self._adder, self.layout, size_class(batch.rows))
        last_rows = self.last_rows(buffers, batch) if self.layout.policy == "score" else 0
        workspace, stream = buffers.scratch(plan.workspace_bytes), buffers.stream
        cache = self._cache._replace(sketch=0) if admits_all else self._cache
        self.adds += 1
        _add.run(plan, cache, stream, workspace, batch, protect, scores, last_rows, results)

    def last_rows(self, buffers: Buffers, batch: Batch) -> int:
        """A RowMask of each key's last row."""
        mask = buffers.scratch(_cells.mask_bytes(batch.rows))
        choose_rows(buffers, self.layout.key, batch, True, mask)
        return mask

    def look_up(self, buffers: Buffers, keys: View, gives_ids: bool, out: View | None) -> Any:
        """Each key's id, or else whether it has one."""
        answers, address = buffers.result(out, keys, INT64 if gives_ids else BOOL)
        batch = buffers.read_batch(keys, self.layout.key.dtype)
        self.queue_find(buffers, batch, *((address, 0) if gives_ids else (0, address)))
        return answers

    def queue_find(self, buffers: Buffers, batch: Batch, ids: int, found: int = 0) -> None:
        _upkeep.find(self._keeper, self._cache, buffers.stream, batch, ids, found)

    def erase(self, buffers: Buffers, keys: View) -> None:
        batch = buffers.read_batch(keys, self.layout.key.dtype)
        _upkeep.erase(self._keeper, self._cache, buffers.stream, batch)

    def expire(self, buffers: Buffers, before: int) -> None:
        _upkeep.expire(self._keeper, self._cache, buffers.stream, before)

    def clear(self, buffers: Buffers) -> None:
        """All but the clock."""
        buffers.stream.zero(self.memory.address + INT64.width, self.memory.nbytes - INT64.width)

    def counts(self, buffers: Buffers) -> dict[str, int]:
        """The ledger. It waits."""
        cache = self._cache
        words = buffers.download(cache.ledger, (cache.broken - cache.ledger) // 8 + 1, np.uint64)
        if words[-1]:
            raise broken_container()
        return dict(zip(LEDGER, words.tolist(), strict=False))

    def items(
        self,
        buffers: Buffers,
        like: View | None,
        since: int,
        size: int | None = None,
        fill: int = 0,
        names: Sequence[str] = ("keys", "ids", "scores"),
    ) -> list[Any]:
        """Those fields of Listed. With a `size` they are padded, and their length follows them."""
        key, stream, length = self.layout.key, buffers.stream, size
        listing = Listing(self._keeper, self._cache, since)
        if size is None:
            buffers.wait_for_unseen_work()
        workspace = buffers.scratch(listing.workspace_bytes)
        listing.tally(stream, workspace)
        if length is None:
            word, word_at = buffers.new_word()
            listing.write(stream, workspace, Listed(), word_at)
            length = buffers.wait_for(word)
        columns: list[ResultType] = [(key.dtype, key.axes), *[(INT64, ())] * (len(names) - 1)]
        arrays, addresses = new_columns(buffers, like, length, columns)
        listed, total_at = Listed(**dict(zip(names, addresses, strict=True)), length=length), 0
        if size is not None:
            total, total_at = buffers.new(like, (), INT64)
            arrays.append(total)
            loader, cells = buffers.loader, size * key.columns
            _cells.fill(loader, stream, listed.keys, key.dtype.width, cells, fill)
            _cells.fill(loader, stream, listed.ids, INT64.width, size, -1)
            _cells.fill(loader, stream, listed.scores, INT64.width, size, 0)
        listing.write(stream, workspace, listed, total_at)
        return arrays

    def snapshot(self, buffers: Buffers) -> Snapshot:
        counts, layout = self.counts(buffers), self.layout
        names = ("keys", "ids", "clocks", *["scores"] * layout.has_scores)
        arrays = dict(zip(names, self.items(buffers, None, 0, names=names), strict=True))
        if layout.sketch_bytes:
            arrays["sketch"], address = buffers.new(None, (layout.sketch_bytes,), UINT8)
            buffers.stream.copy(address, self._cache.sketch, layout.sketch_bytes)
        return Snapshot({name: counts[name] for name in SAVED_COUNTS}, arrays)

    def restore(
        self, buffers: Buffers, counts: dict[str, int], names: Sequence[str], *views: View
    ) -> None:
        """Replaces everything by a snapshot, with arrays of those names. It may lack a sketch."""
        stream, cache = buffers.stream, self._cache
        at = {name: buffers.read(view, view.dtype) for name, view in zip(names, views, strict=True)}
        sketch = at.pop("sketch", 0)
        ledger = counts | {"settled_misses": counts["misses"]}
        with HeldSignals():
            stream.zero(self.memory.address, self.memory.nbytes)
            stream.upload(cache.ledger, np.array([ledger.get(n, 0) for n in LEDGER], np.uint64))
            if sketch:
                stream.copy(cache.sketch, sketch, self.layout.sketch_bytes)
            listed = Listed(**at, length=views[names.index("ids")].size)
            _upkeep.restore(self._keeper, cache, stream, listed)
            self.adds = counts["clock"]
