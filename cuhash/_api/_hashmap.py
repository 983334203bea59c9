"""The hash map."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from cuhash._api import _refs
from cuhash._api._erasable import ErasableContainer
from cuhash._api._keyed import TableArguments
from cuhash._api._table import Rows, get_if_plain
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL
from cuhash._interop import Call, Keys, Result, as_keys, as_outputs, as_values
from cuhash._keys import named_key

_NUMBERS = (int, float)


class FindResult(NamedTuple):
    values: Any
    found: Any


def out_pair(out: Any) -> Sequence[Any]:
    if out is not None and (not isinstance(out, tuple | list) or len(out) != 2):
        raise TypeError("out must be a pair of arrays: one for values, and one for found")
    return (None, None) if out is None else out


class HashMap(ErasableContainer, kind="HashMap"):
    """A map from numbers, or rows of them, to numbers, whose calls take whole arrays.

    `capacity` distinct keys always fit without growth, at `max_load` keys a slot. With
    `grow=False` a batch that does not fit raises CapacityError. `seed` changes nothing but the
    order of items().
    """

    _other_dtype = "value_dtype"
    _saves_values = True

    def __init__(self, key_dtype: Any, value_dtype: Any, **options: Unpack[TableArguments]) -> None:
        key = named_key(key_dtype, "key_dtype")
        self._value = _dtypes.named(value_dtype, "value_dtype", _dtypes.VALUE_DTYPES)
        super().__init__(key, self._value, **options)

    @property
    def value_dtype(self) -> np.dtype[Any]:
        return self._value.numpy

    def insert(
        self,
        keys: Any,
        values: Any,
        keep: str = "any",
        return_new: bool = False,
        *,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """Adds the keys that are absent.

        Among equal keys in one call the "first" or "last" row wins, or "any", which is the fastest.
        `return_new` gives a mask of the rows that added a key.
        """
        return self._write(keys, values, "insert", stream, keep, return_new, out)

    def assign(self, keys: Any, values: Any, keep: str = "any", *, stream: Any = None) -> None:
        """Like insert(), but a key that is present takes the new value."""
        self._write(keys, values, "assign", stream, keep)

    def accumulate(
        self, keys: Any, values: Any = 1, op: str = "add", *, stream: Any = None
    ) -> None:
        """Reduces each row into its key's value; a new key starts from its first value.

        `op` is "add", "min" or "max", or for integer values "and", "or" or "xor".
        """
        op = _arguments.choice("op", op, _dtypes.REDUCTIONS)
        self._value.check_reduction(op)
        self._write(keys, values, op, stream)

    def find(self, keys: Any, *, out: Any = None, stream: Any = None) -> FindResult:
        """Each key's value, or 0, and whether it was found. `out` is a pair of arrays."""
        out = out_pair(out)
        keys = as_keys(keys, self._key)
        values_view, found_view = as_outputs(out, (self._value, BOOL), keys.shape)
        with Call(self._timeline, stream, keys.view, values_view, found_view) as call:
            values = Result.for_keys(call, out[0], values_view, self._value, keys)
            found = Result.for_keys(call, out[1], found_view, BOOL, keys)
            self._look_up(call, keys, 0, values.address, found.address)
            return FindResult(values.deliver(), found.deliver())

    def get(self, keys: Any, default: Any = 0, *, out: Any = None, stream: Any = None) -> Any:
        """Each key's value, or `default`, which is a scalar or has the keys' shape."""
        key, value = self._key, self._value
        if out is not None and stream is None and type(default) in _NUMBERS and not key.axes:
            is_plain = type(default) is int and default in value.plain_integers
            bits: Any = default if is_plain else as_values(default, value, None, "default")
            if get_if_plain(self._timeline, self._table, keys, key.dtype, bits, out, value):
                return out
        return self._get(keys, default, out, stream)

    def items(self, *, like: Any = None, stream: Any = None) -> tuple[Any, Any]:
        """All keys and their values, as arrays of the library of `like`, else cuhash.Array.

        The order is unspecified, and the same for keys() and values() until the next change.
        """
        keys, values = self._list(True, True, like, stream)
        return keys, values

    def values(self, *, like: Any = None, stream: Any = None) -> Any:
        return self._list(False, True, like, stream)[1]

    def ref(self) -> _refs.Ref:
        """The map as a kernel's cuhash::MapRef<Key, Value>. It needs grow=False."""
        return self._ref(_refs.signature("MapRef", self._key, self._value))

    def __getitem__(self, keys: Any) -> Any:
        """The values, or a Python number for one key on the host. A missing key raises KeyError."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, None, keys.view) as call:
            rows = self._rows_if_present(call, keys)
            result = Result.new(call, keys.view, keys.shape, self._value)
            if keys.length:
                self._table.find(call, rows, result.address, 0)
            values = result.deliver()
        return values.item() if isinstance(values, np.ndarray) and not keys.shape else values

    def __setitem__(self, keys: Any, values: Any) -> None:
        self.assign(keys, values, keep="last")

    def __delitem__(self, keys: Any) -> None:
        """A missing key raises KeyError, and nothing is erased."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, None, keys.view) as call:
            self._table.slots.erase(call, self._rows_if_present(call, keys))

    def _rows_if_present(self, call: Call, keys: Keys) -> Rows:
        rows = self._rows(call, keys)
        if self._table.count(call, rows) == keys.length:
            return rows
        found = call.scratch(keys.length)
        self._table.find(call, rows, 0, found)
        row = int(call.download(found, keys.length, np.bool_).argmin())
        key = self._key
        missing = call.download(rows.keys + row * key.width, key.columns, key.dtype.numpy).tolist()
        raise KeyError(tuple(missing) if key.axes else missing[0])

    def _types(self) -> str:
        return f"{self._key} to {self._value}"

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return self.items(stream=stream)

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
