"""A bounded number of ids for an endless stream of keys."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from cuhash._api import _cache_files, _tracing
from cuhash._api._cache_files import LARGEST_COUNT, checked_layout
from cuhash._api._cache_store import CacheStore, Snapshot
from cuhash._api._lengths import checked_padding
from cuhash._api._membership import Membership
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, INT64
from cuhash._core._errors import FormatError
from cuhash._interop import (
    Buffers,
    View,
    as_array,
    as_keys,
    as_like,
    as_output,
    as_outputs,
    as_values,
)
from cuhash._io import Contents, SavedFile
from cuhash._jit._modules import cache_module
from cuhash._keys import named_key
from cuhash._ops.cache._layout import CacheLayout

Policy = Literal["lru", "lfu", "score"]


class AddResult(NamedTuple):
    ids: Any
    fresh: Any


class AddEvictedResult(NamedTuple):
    ids: Any
    fresh: Any
    evicted: Any
    evicted_keys: Any


class CacheItems(NamedTuple):
    keys: Any
    ids: Any
    scores: Any


class SizedCacheItems(NamedTuple):
    keys: Any
    ids: Any
    scores: Any
    length: Any


class CacheStats(NamedTuple):
    hits: int
    misses: int
    evictions: int
    refused: int


class KeyCache(Membership, kind="KeyCache"):
    """Gives keys the ids below a capacity, and reuses those of the keys least worth keeping.

    The same calls give the same ids on every run, device and strategy.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, or a row of up to 1,024 bytes: ``("int32", 3)``.
    capacity : int
        The number of ids, from 1 to 2**31.
    policy : {"lru", "lfu", "score"}
        Evicts the longest unused, the least used with old uses fading, or the lowest of the scores
        last given.
    admit_after : int, default 1
        A key gets an id in the call that brings its n-th row. The counts are approximate, so a few
        keys come in early, and one whose rows are far apart comes in late.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type or is out of range.
    OutOfMemoryError
        If the device has no room.

    Examples
    --------
    >>> cache = cuhash.KeyCache("int64", 2)
    >>> [cache.add(keys).ids.tolist() for keys in ([70, 30], [70], [90])]
    [[0, 1], [0], [1]]
    """

    _value = INT64

    def __init__(
        self,
        key_dtype: Any,
        capacity: int,
        *,
        policy: Policy = "lru",
        admit_after: int = 1,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        self._key = key = named_key(key_dtype, "key_dtype")
        layout = checked_layout(key, capacity, policy, admit_after)
        super().__init__(cache_module(key, "cache_add"), atomics, device, bundle, capturable=True)
        self._store: CacheStore = self._timeline.run(CacheStore, stream, layout)
        self._timeline.state.append(self._store)

    @property
    def capacity(self) -> int:
        """The number of ids."""
        return self._store.layout.capacity

    @property
    def policy(self) -> str:
        """Which keys it evicts: "lru", "lfu" or "score"."""
        return self._store.layout.policy

    @property
    def admit_after(self) -> int:
        """The rows that a key needs to get an id."""
        return self._store.layout.admit_after

    @property
    def nbytes(self) -> int:
        """The device memory that it holds, which never changes."""
        return 0 if self._timeline.closed else self._store.layout.nbytes

    @property
    def clock(self) -> int:
        """The number of adds so far, replayed ones included. It waits for the GPU."""
        return self._timeline.run(self._store.counts, None)["clock"]

    def add(
        self,
        keys: Any,
        scores: Any = None,
        protect: int = 1,
        return_evicted: bool = False,
        *,
        where: Any = None,
        out: Any = None,
        stream: Any = None,
    ) -> tuple[Any, ...]:
        """Give each key its id. A new key takes a free one, or else that of a key which it evicts.

        It never waits, and can be captured.

        Parameters
        ----------
        keys : array_like
            Of any shape, and they may repeat. Keys of k columns have a last axis of k.
        scores : int or array_like of int64
            For the policy "score" alone, which needs them. A key's last row counts.
        protect : int, default 1
            No key of this add, or of the ``protect - 1`` before it, is evicted.
        return_evicted : bool, default False
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : tuple of arrays, optional
            One for each result, of its shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        ids : array of int64
            -1 for a row that is skipped, whose key is not yet admitted, or that finds every id
            protected. Earlier rows are served first.
        fresh : array of bool
            The first row of each key that got its id in this call. Reset that id's data.
        evicted, evicted_keys : array
            With `return_evicted`: the fresh rows whose id was taken from a key, and that key, or 0.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype, shape or range. Nothing has then changed.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 2, policy="score")
        >>> _ = cache.add([70, 30], scores=[5, 1])
        >>> [array.tolist() for array in cache.add([90, 90], scores=9, return_evicted=True)]
        [[1, 1], [True, False], [True, False], [30, 0]]
        """
        if _tracing.is_on():
            return _tracing.call(  # type: ignore[no-any-return]
                "cache_add",
                self,
                keys=keys,
                scores=scores,
                protect=protect,
                return_evicted=return_evicted,
                where=where,
                out=out,
                stream=stream,
            )
        keys, store = as_keys(keys, self._key, where), self._store
        if scores is not None or store.layout.policy == "score":
            scores = self._checked_scores(scores, keys)
        if type(protect) is not int or not 1 <= protect <= LARGEST_COUNT:
            protect = _arguments.integer("protect", protect, 1, LARGEST_COUNT)
        has_four = return_evicted is not False and _arguments.flag("return_evicted", return_evicted)
        outs = (None,) * 4 if out is None else self._checked_outs(out, keys, has_four)
        results = self._timeline.run(store.add, stream, keys, scores, protect, has_four, *outs)
        return AddEvictedResult(*results) if has_four else AddResult(*results)

    def _checked_scores(self, scores: Any, keys: View) -> View | int:
        if scores is None:
            raise ValueError('the policy "score" needs scores: one for each key, or one for all')
        if self.policy != "score":
            raise ValueError(f'scores are for the policy "score", and this one is "{self.policy}"')
        return as_values(scores, INT64, keys, "scores")

    def _checked_outs(self, out: Any, keys: View, has_four: bool) -> list[View | None]:
        dtypes = (INT64, BOOL, BOOL, self._key.dtype) if has_four else (INT64, BOOL)
        if not isinstance(out, tuple | list) or len(out) != len(dtypes):
            raise TypeError(f"out must be a tuple of {len(dtypes)} arrays, one for each result")
        return as_outputs(out, dtypes, *[keys.row_shape] * 3, keys.shape)

    def get(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        """Look up each key's id. That is no use of the key, and changes nothing.

        Parameters
        ----------
        keys, where, out, stream
            As for `contains`.

        Returns
        -------
        array of int64
            In the keys' shape and library. An absent or skipped key has -1.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 10)
        >>> _ = cache.add([70, 30])
        >>> cache.get([30, 5]).tolist()
        [1, -1]
        """
        if _tracing.is_on():
            return _tracing.call("cache_get", self, keys=keys, where=where, out=out, stream=stream)
        keys = as_keys(keys, self._key, where)
        out = as_output(out, INT64, keys.row_shape)
        return self._timeline.run(self._store.look_up, stream, keys, True, out)

    def erase(self, keys: Any, *, where: Any = None, stream: Any = None) -> None:
        """Drop those of the keys that are present, protected or not, and free their ids.

        Parameters
        ----------
        keys, where, stream
            As for `contains`.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 10)
        >>> _ = cache.add([70, 30])
        >>> cache.erase([70])
        >>> cache.add([90]).ids.tolist()
        [0]
        """
        if _tracing.is_on():
            _tracing.call("erase", self, keys=keys, where=where, stream=stream)
            return
        self._timeline.run(self._store.erase, stream, as_keys(keys, self._key, where))

    def expire(self, before: int, *, stream: Any = None) -> None:
        """Drop the keys that were last added when the clock was below `before`.

        Parameters
        ----------
        before : int
            Such as an earlier reading of `clock`. Up to 0 it drops nothing.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError
            If it is no integer.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 10)
        >>> _ = cache.add([70, 30]), cache.add([30])
        >>> cache.expire(cache.clock - 1)
        >>> cache.get([70, 30]).tolist()
        [-1, 1]
        """
        if _tracing.is_on():
            _tracing.call("cache_expire", self, before=before, stream=stream)
            return
        self._timeline.run(self._store.expire, stream, _as_clock("before", before))

    def items(
        self,
        since: int = 0,
        *,
        like: Any = None,
        size: int | None = None,
        fill_value: Any = 0,
        stream: Any = None,
    ) -> tuple[Any, ...]:
        """List the keys that were last added when the clock was at least `since`, by their ids.

        Parameters
        ----------
        since : int, default 0
            With an earlier reading of `clock`, it lists what has been used since then.
        like, size, fill_value, stream : optional
            As for a HashMap's `items`. Past the true length, ids are -1.

        Returns
        -------
        keys, ids, scores : array
            Under "lru" a score is the clock at the key's last add, and under "lfu" its faded count
            of rows.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type or range.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 10, policy="lfu")
        >>> _ = cache.add([70, 30]), cache.add([30, 30])
        >>> [array.tolist() for array in cache.items(since=1)]
        [[30], [1], [3]]
        """
        if _tracing.is_on():
            return _tracing.call(  # type: ignore[no-any-return]
                "cache_items",
                self,
                like=like,
                since=since,
                size=size,
                fill_value=fill_value,
                stream=stream,
            )
        size, fill = checked_padding(size, fill_value, self._key.dtype)
        like, since = as_like(like, self._loader.device), _as_clock("since", since)
        arrays = self._timeline.run(self._store.items, stream, like, since, size, fill)
        return CacheItems(*arrays) if size is None else SizedCacheItems(*arrays)

    def stats(self, *, stream: Any = None) -> CacheStats:
        """Count what the adds have done since it was made or cleared. It waits for the GPU.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        hits, misses : int
            The rows whose key had an id before their add, and those whose key had none.
        evictions : int
            The keys that lost their id to another.
        refused : int
            The misses that got no id.

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> cache = cuhash.KeyCache("int64", 2)
        >>> _ = cache.add([70, 30, 50]), cache.add([70, 90])
        >>> cache.stats()
        CacheStats(hits=1, misses=4, evictions=1, refused=1)
        """
        counts = self._timeline.run(self._store.counts, stream)
        return CacheStats(*(counts[name] for name in CacheStats._fields))

    def _contains(self, buffers: Buffers, keys: View, out: View | None) -> Any:
        return self._store.look_up(buffers, keys, False, out)

    def _clear(self, buffers: Buffers) -> None:
        self._store.clear(buffers)

    def _length(self, buffers: Buffers) -> int:
        return self._store.counts(buffers)["size"]

    def _types(self) -> str:
        admission = f" after {self.admit_after} rows" * (self.admit_after > 1)
        return f"of {self._key} by {self.policy}{admission}"

    def _snapshot(self, stream: Any = None) -> Snapshot:
        with self._timeline.turn(stream) as buffers:
            return self._store.snapshot(buffers)

    def _put_back(self, snapshot: Snapshot, stream: Any = None) -> None:
        views = [as_array(array, None, name) for name, array in snapshot.arrays.items()]
        names = list(snapshot.arrays)
        self._timeline.run(self._store.restore, stream, snapshot.counts, names, *views)

    def _contents(self, stream: Any) -> Contents:
        return _cache_files.contents_of(self._store.layout, self._snapshot(stream))

    @classmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self:
        return cls._holding(*_cache_files.read(saved), **options)

    @classmethod
    def _holding(cls, layout: CacheLayout, snapshot: Snapshot, **options: Any) -> Self:
        settings: dict[str, Any] = {"policy": layout.policy, "admit_after": layout.admit_after}
        cache = cls(layout.key.spelling, layout.capacity, **settings, **options)
        try:
            cache._put_back(snapshot, options.get("stream"))
            if not np.array_equal(cache.get(snapshot.arrays["keys"]), snapshot.arrays["ids"]):
                raise FormatError("The saved KeyCache is damaged: it holds a key twice.")
        except BaseException:
            cache.close()
            raise
        return cache

    def _refill(self, source: Self) -> None:
        if source._store.layout != self._store.layout:
            raise ValueError(f"it is {source._types()}, with a capacity of {source.capacity:,}")
        self._put_back(source._snapshot())

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._store = CacheStore(buffers, self._store.layout, self._store)
        return [self._store]

    def _release_memory(self, buffers: Buffers) -> None:
        buffers.release(self._store.memory)


def _as_clock(name: str, value: Any) -> int:
    return min(max(_arguments.integer(name, value), 0), LARGEST_COUNT)
