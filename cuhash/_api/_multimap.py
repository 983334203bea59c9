"""The map that keeps every value of a key."""

import contextlib
import functools
from typing import Any, NamedTuple, Unpack

import numpy as np

from cuhash._api._cells import take_rows
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._api._table import Groups, Numbering
from cuhash._core import _dtypes
from cuhash._core._dtypes import INT64
from cuhash._core._errors import CapacityError, OutOfMemoryError
from cuhash._interop import Call, Keys, Result, as_keys, as_output, as_values
from cuhash._io import SavedFile
from cuhash._keys import named_key


class FindAllResult(NamedTuple):
    rows: Any
    values: Any


class MultiMap(KeyedContainer, kind="MultiMap"):
    """Keeps every pair that it is given. It takes HashMap's options, but `capacity` and len() count
    pairs, and a batch that does not fit is refused whole."""

    _other_dtype = "value_dtype"
    _saves_values = True

    def __init__(self, key_dtype: Any, value_dtype: Any, **options: Unpack[TableArguments]) -> None:
        key = named_key(key_dtype, "key_dtype")
        self._value = _dtypes.named(value_dtype, "value_dtype", _dtypes.VALUE_DTYPES)
        super().__init__(key, INT64, **options)
        # Exact, unless a graph has been captured.
        self._pairs = 0
        with Call(self._timeline, options.get("stream")) as call:
            self._groups = Groups(call, self._loader, self._value, is_temporary=False)
            self._reserve(call, int(options.get("capacity", 0)))

    @property
    def value_dtype(self) -> np.dtype[Any]:
        return self._value.numpy

    @property
    def capacity(self) -> int:
        """How many pairs fit without growth."""
        return self._groups.capacity

    @property
    def nbytes(self) -> int:
        return 0 if self._timeline.closed else super().nbytes + self._groups.nbytes

    def insert(self, keys: Any, values: Any, *, stream: Any = None) -> None:
        """Adds every pair."""
        keys = as_keys(keys, self._key)
        values = as_values(values, self._value, keys, "values")
        with Call(self._timeline, stream, keys.view, values) as call:
            if not keys.length:
                return
            rows, values = self._rows(call, keys), call.read_values(values, self._value)
            if not call.capturing:
                self._make_room(call, keys.length)
            ids = call.scratch(INT64.width * keys.length)
            veto = functools.partial(self._groups.veto_unless_room, call, keys.length)
            Numbering(call, self._table, veto).add(rows, ids)
            groups, most_keys = self._groups, self._table.most_keys(call)
            if self._table.slots.layout.grows and most_keys > groups.group_count:
                groups.reserve_groups(call, max(most_keys, 2 * groups.group_count))
            groups.insert(call, ids, keys.length, values)
            self._pairs += keys.length

    def _make_room(self, call: Call, count: int) -> None:
        held = self._length(call) if call.timeline.has_unseen_work else self._pairs
        if held + count <= self.capacity:
            return
        if not self._table.slots.layout.grows:
            raise self._full("the batch was refused whole")
        with contextlib.suppress(OutOfMemoryError):
            self._groups.reserve_values(call, max(held + count, 2 * self.capacity))
        self._groups.reserve_values(call, held + count)

    def count(self, keys: Any, *, stream: Any = None) -> int:
        """How many values these keys have in all, repeats counted."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, stream, keys.view) as call:
            self._raise_for_replays(call)
            return self._groups.offsets(call, self._ids(call, keys), keys.length).total()

    def count_each(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        """How many values each key has."""
        keys = as_keys(keys, self._key)
        out_view = as_output(out, INT64, keys.shape)
        with Call(self._timeline, stream, keys.view, out_view) as call:
            counts = Result.for_keys(call, out, out_view, INT64, keys)
            self._look_up(call, keys, -1, counts.address, 0)
            self._groups.measure(call, counts.address, keys.length, counts.address)
            return counts.deliver()

    def find_all(self, keys: Any, *, stream: Any = None) -> FindAllResult:
        """Every value of each key, beside the key's position in the flattened keys. The positions
        ascend, and a key's values come in an unspecified order."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, stream, keys.view) as call:
            self._raise_for_replays(call)
            rows, values = self._groups.find_all(
                call, self._ids(call, keys), keys.length, keys.view
            )
            return FindAllResult(rows.deliver(), values.deliver())

    def items(self, *, like: Any = None, stream: Any = None) -> tuple[Any, Any]:
        """Every pair, as arrays of the library of `like`, else cuhash.Array. Equal keys are
        adjacent, in the order in which they first came."""
        call, like = self._listing(like, stream)
        with call:
            total, distinct = self._length(call), self._table.length(call)
            keys = self._new_keys(call, like, total)
            values = Result.new(call, like, (total,), self._value)
            listed, ids = call.scratch(self._key.width * distinct), call.scratch(8 * total)
            Numbering(call, self._table).list_keys(listed, distinct)
            offsets = self._groups.offsets(call, 0, distinct)
            self._groups.expand(call, 0, distinct, offsets, total, ids, values.address)
            cells = (listed, self._key.dtype.width, self._key.columns)
            take_rows(call, self._loader, *cells, ids, total, keys.address)
            return keys.deliver(), values.deliver()

    def _ids(self, call: Call, keys: Keys) -> int:
        ids = call.scratch(INT64.width * keys.length)
        self._look_up(call, keys, -1, ids, 0)
        return ids

    def _mark_present(self, call: Call, keys: Keys, found: int) -> None:
        # A batch that ran out of memory may have left keys that have no value.
        self._groups.measure(call, self._ids(call, keys), keys.length, 0, found)

    def _raise_for_replays(self, call: Call) -> None:
        if call.timeline.has_unseen_work:
            self._length(call)

    def _length(self, call: Call) -> int:
        self._pairs, was_refused = self._groups.read_header(call)
        try:
            self._table.length(call)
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

    def _clear(self, call: Call) -> None:
        super()._clear(call)
        self._groups.clear(call)
        self._pairs = 0

    def _reserve(self, call: Call, capacity: int) -> None:
        super()._reserve(call, capacity)
        self._groups.reserve_groups(call, capacity)
        self._groups.reserve_values(call, capacity)

    def _types(self) -> str:
        return f"{self._key} to {self._value}"

    def _copy_memory(self, call: Call) -> None:
        self._raise_for_replays(call)
        super()._copy_memory(call)
        self._groups = self._groups.copy(call)

    def _release_memory(self, call: Call) -> None:
        super()._release_memory(call)
        self._groups.release(call)

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return self.items(stream=stream)

    @classmethod
    def _saved_arguments(cls, saved: SavedFile) -> dict[str, Any]:
        arguments = super()._saved_arguments(saved)
        # Its keys may be far fewer than its pairs.
        return arguments | {"capacity": 0} if arguments["grow"] else arguments

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
