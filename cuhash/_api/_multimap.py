"""The map that keeps every value of a key."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

import numpy as np

from cuhash._api import _batches, _tracing
from cuhash._api._groups import GroupStore
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._api._lengths import checked_size, pair_results
from cuhash._core import _dtypes
from cuhash._core._dtypes import BOOL, INT64
from cuhash._core._errors import CapacityError, OutOfMemoryError
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, View, as_keys, as_like, as_output, as_values
from cuhash._io import SavedFile
from cuhash._keys import named_key
from cuhash._ops import _cells
from cuhash._ops._groups import NO_GROUP, PLACE_BYTES, Offsets, Pairs
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import COUNT, WHOLE
from cuhash._ops.table import _index


class FindAllResult(NamedTuple):
    rows: Any
    values: Any


class SizedFindAllResult(NamedTuple):
    rows: Any
    values: Any
    length: Any


class MultiMap(KeyedContainer, kind="MultiMap"):
    """A map that keeps every pair that it is given.

    Its `capacity` and its length count pairs, and a batch that does not fit is refused whole.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, or a row of up to 1,024 bytes, such as ``("int32", 3)``.
    value_dtype : dtype
        An integer or float of up to 64 bits, float16 and bfloat16 included.
    **options
        Those of a HashMap.

    Raises
    ------
    TypeError, ValueError, OutOfMemoryError
        As for a HashMap.

    Examples
    --------
    >>> edges = cuhash.MultiMap("int64", "int64")
    >>> edges.insert([7, 7, 3], [1, 2, 3])
    >>> len(edges), sorted(edges.find_all([7]).values.tolist())
    (3, [1, 2])
    """

    _other_dtype = "value_dtype"
    _saves_values = True

    def __init__(self, key_dtype: Any, value_dtype: Any, **options: Unpack[TableArguments]) -> None:
        key = named_key(key_dtype, "key_dtype")
        self._value = _dtypes.named(value_dtype, "value_dtype", _dtypes.VALUE_DTYPES)
        super().__init__(key, INT64, **options)
        # An upper bound, unless a graph has been captured.
        self._pairs = 0
        with self._timeline.turn(options.get("stream")) as buffers:
            self._store = GroupStore(buffers, self._value)
            self._timeline.state.append(self._store)
            self._reserve(buffers, int(options.get("capacity", 0)))

    @property
    def value_dtype(self) -> np.dtype[Any]:
        """As a NumPy dtype."""
        return self._value.numpy

    @property
    def capacity(self) -> int:
        """How many pairs fit without growth."""
        return self._store.capacity

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else super().nbytes + self._store.nbytes

    def insert(self, keys: Any, values: Any, *, where: Any = None, stream: Any = None) -> None:
        """Add every pair.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        values : array_like or number
            One for each key, or one for all.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If it may not grow and the pairs do not fit. None was added.

        Examples
        --------
        >>> edges = cuhash.MultiMap("int64", "int64")
        >>> edges.insert([7, 7], [1, 1])
        >>> len(edges)
        2
        """
        if _tracing.is_on():
            _tracing.call(
                "multimap_insert", self, keys=keys, values=values, where=where, stream=stream
            )
            return
        keys = as_keys(keys, self._key, where)
        values = as_values(values, self._value, keys, "values")
        with self._timeline.turn(stream, keys, values) as buffers:
            if not keys.rows:
                return
            batch, store = buffers.read_batch(keys, self._key.dtype), self._store
            values = buffers.read_values(values, self._value)
            ids, workspace = (
                buffers.scratch(width * keys.rows) for width in (INT64.width, PLACE_BYTES)
            )
            count = self._admit(buffers, batch)
            veto = store.groups.field("is_skipping") if buffers.is_capturing else 0
            _batches.number(buffers, self._table, batch, ids, veto)
            most_keys = self._table.most_keys(buffers)
            if self._table.slots.layout.grows and most_keys > store.group_count:
                store.reserve_groups(buffers, max(most_keys, 2 * store.group_count))
            store.groups.insert(buffers.stream, workspace, ids, keys.rows, values)
            self._pairs += count

    def _admit(self, buffers: Buffers, batch: Batch) -> int:
        """Makes room for the batch, or in a graph leaves the device to see whether there is any.
        Returns a bound on its pairs."""
        count, counted, store = batch.rows, 0, self._store
        may_not_fit = self._timeline.has_unseen_work or self._pairs + count > store.capacity
        if batch.where and may_not_fit:
            counted = buffers.scratch(8)
            _cells.count_chosen(buffers.loader, buffers.stream, batch.where, count, counted)
        if may_not_fit and not buffers.is_capturing:
            count = int(buffers.download(counted, 1, np.int64)[0]) if counted else count
            self._make_room(buffers, self._length(buffers) + count)
        store.groups.admit(buffers.stream, count, counted)
        return count

    def _make_room(self, buffers: Buffers, needed: int) -> None:
        if needed <= self.capacity:
            return
        if not self._table.slots.layout.grows:
            raise self._full("the batch was refused whole")
        with contextlib.suppress(OutOfMemoryError):
            self._store.reserve_values(buffers, max(needed, 2 * self.capacity))
        self._store.reserve_values(buffers, needed)

    def count(self, keys: Any, *, where: Any = None, stream: Any = None) -> int:
        """Count the values that the keys have in all, repeats included. It waits for the GPU.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        int

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.

        Examples
        --------
        >>> edges = cuhash.MultiMap("int64", "int64")
        >>> edges.insert([7, 7, 3], [1, 2, 3])
        >>> edges.count([7, 3, 5])
        3
        """
        return super().count(keys, where=where, stream=stream)

    def _count(self, buffers: Buffers, keys: View) -> int:
        self._raise_for_replays(buffers)
        find_all = self._finder(buffers, self._ids(buffers, keys), keys.rows)
        word, address = buffers.new_word()
        find_all(COUNT, Pairs(length=address))
        return buffers.wait_for(word)

    def count_each(
        self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None
    ) -> Any:
        """Count the values of each key.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array of int64
            In the keys' shape and library. A skipped row has 0.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> edges = cuhash.MultiMap("int64", "int64")
        >>> edges.insert([7, 7, 3], [1, 2, 3])
        >>> edges.count_each([7, 3, 5]).tolist()
        [2, 1, 0]
        """

        def measure(buffers: Buffers, keys: View, out: View | None) -> Any:
            counts, address = buffers.result(out, keys, INT64)
            self._store.groups.measure(buffers.stream, self._ids(buffers, keys), keys.rows, address)
            return counts

        if _tracing.is_on():
            return _tracing.call(
                "multimap_count_each", self, keys=keys, where=where, out=out, stream=stream
            )
        keys = as_keys(keys, self._key, where)
        out = as_output(out, INT64, keys.row_shape)
        return self._timeline.run(measure, stream, keys, out)

    def find_all(
        self, keys: Any, *, where: Any = None, size: int | None = None, stream: Any = None
    ) -> Any:
        """Look up every value of each key.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        size : int, optional
            The number of entries in each result of unknown length. The call then never waits and
            can be captured, and its tuple ends in the true `length`, a 0-d int64 array, even if
            that is more.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        rows : array of int64
            For each value, its key's position in the flattened keys. They ascend.
        values : array
            Those of one key come in an unspecified order.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        OutOfMemoryError
            If the results do not fit. It says how many there would be.

        Examples
        --------
        >>> edges = cuhash.MultiMap("int64", "int64")
        >>> edges.insert([7, 3], [70, 30])
        >>> [array.tolist() for array in edges.find_all([3, 5, 7])]
        [[0, 2], [30, 70]]
        """

        def find(buffers: Buffers, keys: View) -> list[Any]:
            if size is None:
                self._raise_for_replays(buffers)
            find_all = self._finder(buffers, self._ids(buffers, keys), keys.rows)
            return pair_results(buffers, keys, size, self._value, 0, find_all)

        if _tracing.is_on():
            return _tracing.call(
                "multimap_find_all", self, keys=keys, where=where, size=size, stream=stream
            )
        keys, size = as_keys(keys, self._key, where), checked_size(size)
        results = self._timeline.run(find, stream, keys)
        return FindAllResult(*results) if size is None else SizedFindAllResult(*results)

    def items(self, *, like: Any = None, stream: Any = None) -> tuple[Any, Any]:
        """List every pair. Equal keys are adjacent, in the order in which they first came.

        Parameters
        ----------
        like : array or module, optional
            Whose library the results come in, such as `torch`. The default is `cuhash.Array`.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        keys, values : array

        Raises
        ------
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.

        Examples
        --------
        >>> edges = cuhash.MultiMap("int64", "int64")
        >>> edges.insert([7, 3, 7], 1)
        >>> edges.items()[0].tolist()
        [7, 7, 3]
        """

        def list_pairs(buffers: Buffers, like: View | None) -> tuple[Any, Any]:
            total, distinct, key = self._length(buffers), self._table.length(buffers), self._key
            keys, keys_at = buffers.new(like, (total, *key.axes), key.dtype)
            values, values_at = buffers.new(like, (total,), self._value)
            listed, ids = buffers.scratch(key.width * distinct), buffers.scratch(8 * total)
            _index.list_keys(self._table.slots, buffers.stream, listed, distinct)
            self._finder(buffers, 0, distinct)(WHOLE, Pairs(ids, values_at, total))
            _cells.take(
                buffers.loader,
                buffers.stream,
                source=listed,
                width=key.dtype.width,
                columns=key.columns,
                chosen=ids,
                count=total,
                target=keys_at,
            )
            return keys, values

        if _tracing.is_on():
            return _tracing.call("multimap_items", self, like=like, stream=stream)  # type: ignore[no-any-return]
        return self._timeline.run(list_pairs, stream, as_like(like, self._loader.device))

    def _finder(self, buffers: Buffers, ids: int, rows: int) -> Callable[[int, Pairs], None]:
        plan, groups = Offsets.plan(buffers.loader, rows), self._store.groups
        workspace = buffers.scratch(plan.scan.workspace_bytes)
        return lambda stages, pairs: groups.find_all(
            plan, buffers.stream, workspace, stages, ids, pairs
        )

    def _ids(self, buffers: Buffers, keys: View) -> int:
        ids = buffers.scratch(INT64.width * keys.rows)
        if keys.rows:
            self._table.find(buffers, *buffers.read_batch(keys, self._key.dtype), NO_GROUP, ids, 0)
        return ids

    def _contains(self, buffers: Buffers, keys: View, out: View | None) -> Any:
        # A batch that ran out of memory may have left keys that have no value.
        found, address = buffers.result(out, keys, BOOL)
        self._store.groups.measure(buffers.stream, self._ids(buffers, keys), keys.rows, 0, address)
        return found

    def _raise_for_replays(self, buffers: Buffers) -> None:
        if self._timeline.has_unseen_work:
            self._length(buffers)

    def _length(self, buffers: Buffers) -> int:
        self._pairs, was_refused = self._store.read_header(buffers)
        try:
            self._table.length(buffers)
        except CapacityError:
            was_refused = True
        if was_refused:
            raise self._full("a replayed batch was refused whole, and this call did nothing")
        return self._pairs

    def _full(self, outcome: str) -> CapacityError:
        return CapacityError(
            f"The MultiMap may not grow, so {outcome}. It holds {self._pairs:,} of its capacity of "
            f"{self.capacity:,} pairs. Call reserve() and send it again, or use grow=True."
        )

    def _clear(self, buffers: Buffers) -> None:
        with HeldSignals():
            super()._clear(buffers)
            self._store.clear(buffers)
            self._pairs = 0

    def _reserve(self, buffers: Buffers, capacity: int) -> None:
        super()._reserve(buffers, capacity)
        self._store.reserve_groups(buffers, capacity)
        self._store.reserve_values(buffers, capacity)

    def _types(self) -> str:
        return f"{self._key} to {self._value}"

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._raise_for_replays(buffers)
        state = super()._copy_memory(buffers)
        self._store = self._store.copy(buffers)
        return [*state, self._store]

    def _release_memory(self, buffers: Buffers) -> None:
        super()._release_memory(buffers)
        self._store.release(buffers)

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return self.items(stream=stream)

    @classmethod
    def _saved_arguments(cls, saved: SavedFile) -> dict[str, Any]:
        arguments = super()._saved_arguments(saved)
        # Its keys may be far fewer than its pairs.
        return arguments | {"capacity": 0} if arguments["grow"] else arguments

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
