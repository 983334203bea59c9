"""The hash map."""

import hashlib
import numbers
import secrets
from typing import Any, NamedTuple

import numpy as np

from cuhash import _arguments, _dtypes, _settings
from cuhash._arrays import (
    Call,
    Result,
    View,
    as_input,
    as_like,
    as_output,
    as_values,
    launch_if_plain,
)
from cuhash._compile._modules import MAP_PARTS, map_module, map_part
from cuhash._container import Container
from cuhash._dtypes import BOOL, DType
from cuhash._table import DEFAULT_MAX_LOAD, PATHS, Layout, Rows, Settings, Table, fewest_lookups


class FindResult(NamedTuple):
    values: Any
    found: Any


class HashMap(Container):
    """A map from numbers to numbers whose calls take whole arrays.

    `capacity` distinct keys always fit without growth, at `max_load` keys a slot. With
    `grow=False` a batch that does not fit raises CapacityError. `seed` changes nothing but the
    order of items().
    """

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        *,
        capacity: int = 0,
        max_load: float = DEFAULT_MAX_LOAD,
        grow: bool = True,
        seed: int | None = None,
        scratch_limit: int | None = None,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        self._key = _dtypes.named(key_dtype, "key_dtype", _dtypes.KEY_DTYPES)
        self._value = _dtypes.named(value_dtype, "value_dtype", _dtypes.VALUE_DTYPES)
        capacity = _arguments.integer("capacity", capacity, 0)
        if not isinstance(max_load, numbers.Real):
            raise TypeError(f"max_load must be a number, not {max_load!r}")
        if not 0.1 <= float(max_load) <= 0.95:
            raise ValueError(f"max_load must be from 0.1 to 0.95, not {max_load}")
        if not isinstance(grow, bool | np.bool_):
            raise TypeError(f"grow must be True or False, not {grow!r}")
        hash_seed = _hash_seed(seed)
        if scratch_limit is not None:
            scratch_limit = _arguments.integer("scratch_limit", scratch_limit, 0)
        path = _arguments.choice("CUHASH_PATH", _settings.text("CUHASH_PATH") or "auto", PATHS)
        spec = map_module(self._key, self._value)
        super().__init__(spec, atomics, device, bundle, capturable=not grow)
        slot_bytes = 16 if max(self._key.width, self._value.width) > 4 else 8
        layout = Layout(slot_bytes, float(max_load), bool(grow)).holding(capacity)
        opened = self._timeline.device
        settings = Settings(
            self._module,
            {
                part: self._when_needed(opened, map_part(spec, part), self.atomics)
                for part in MAP_PARTS
            },
            self._key.width,
            self._value.width,
            hash_seed,
            path,
            fewest_lookups(path, slot_bytes),
            opened.total_memory // 3 if scratch_limit is None else scratch_limit,
        )
        with Call(self._timeline, stream) as call:
            self._table: Table = Table.empty(call, settings, layout)

    @property
    def key_dtype(self) -> np.dtype[Any]:
        return self._key.numpy

    @property
    def value_dtype(self) -> np.dtype[Any]:
        return self._value.numpy

    @property
    def capacity(self) -> int:
        """How many distinct keys fit without growth."""
        return self._table.slots.layout.capacity

    @property
    def max_load(self) -> float:
        return self._table.slots.layout.max_load

    @property
    def scratch_limit(self) -> int:
        """The most scratch memory, in bytes, that one call takes to go faster."""
        return self._table.slots.settings.scratch_limit

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else self._table.slots.layout.nbytes

    def insert(self, keys: Any, values: Any, *, stream: Any = None) -> None:
        """Adds the keys that are absent. Among equal keys in one call, any one value wins."""
        self._write(keys, values, "insert", True, stream)

    def assign(self, keys: Any, values: Any, *, stream: Any = None) -> None:
        """Like insert(), but a key that is present takes the new value."""
        self._write(keys, values, "assign", True, stream)

    def accumulate(
        self, keys: Any, values: Any = 1, op: str = "add", *, stream: Any = None
    ) -> None:
        """Reduces each row into its key's value; a new key starts from its first value.

        `op` is "add", "min" or "max", or for integer values "and", "or" or "xor".
        """
        op = _arguments.choice("op", op, _dtypes.REDUCTIONS)
        self._value.check_reduction(op)
        from_zero = op in ("add", "or", "xor") and not self._value.is_float
        self._write(keys, values, op, from_zero, stream)

    def _write(self, keys: Any, values: Any, how: str, from_zero: bool, stream: Any) -> None:
        keys = as_input(keys, self._key, "keys")
        values = as_values(values, self._value, keys.shape, "values")
        with Call(self._timeline, stream, keys, values) as call:
            if keys.size:
                address = call.read(keys, self._key)
                values = call.read_values(values, self._value)
                self._table.write(call, Rows(address, keys.size, values, how, from_zero))

    def find(self, keys: Any, *, out: Any = None, stream: Any = None) -> FindResult:
        """Each key's value, or 0, and whether it was found. `out` is a pair of arrays."""
        if out is None:
            out = (None, None)
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise TypeError("out must be a pair of arrays: one for values, and one for found")
        keys = as_input(keys, self._key, "keys")
        values_view = as_output(out[0], self._value, keys.shape)
        found_view = as_output(out[1], BOOL, keys.shape)
        with Call(self._timeline, stream, keys, values_view, found_view) as call:
            values = _result(call, out[0], values_view, self._value, keys)
            found = _result(call, out[1], found_view, BOOL, keys)
            self._look_up(call, keys, 0, values.address, found.address)
            return FindResult(values.deliver(), found.deliver())

    def get(self, keys: Any, default: Any = 0, *, out: Any = None, stream: Any = None) -> Any:
        """Each key's value, or `default`, which is a scalar or has the keys' shape."""
        if out is not None and stream is None and type(default) in (int, float):
            defaults: Any = (0, 0, as_values(default, self._value, (), "default"))

            def launch(stream: Any, source: int, rows: int, target: int) -> Any:
                return self._table.slots.find(stream, source, rows, defaults, target, 0)

            direct_rows = self._table.slots.settings.fewest_lookups
            if launch_if_plain(
                self._timeline, keys, self._key, out, self._value, direct_rows, launch
            ):
                return out
        keys = as_input(keys, self._key, "keys")
        default = as_values(default, self._value, keys.shape, "default")
        out_view = as_output(out, self._value, keys.shape)
        with Call(self._timeline, stream, keys, default, out_view) as call:
            values = _result(call, out, out_view, self._value, keys, default)
            self._look_up(call, keys, default, values.address, 0)
            return values.deliver()

    def contains(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        """Whether each key is present."""
        keys = as_input(keys, self._key, "keys")
        out_view = as_output(out, BOOL, keys.shape)
        with Call(self._timeline, stream, keys, out_view) as call:
            found = _result(call, out, out_view, BOOL, keys)
            self._look_up(call, keys, 0, 0, found.address)
            return found.deliver()

    def _look_up(
        self, call: Call, keys: View, default: View | int, values: int, found: int
    ) -> None:
        if keys.size:
            address, defaults = call.read(keys, self._key), call.read_values(default, self._value)
            self._table.find(call, Rows(address, keys.size, defaults), values, found)

    def count(self, keys: Any, *, stream: Any = None) -> int:
        """How many of these keys are present, repeats counted."""
        keys = as_input(keys, self._key, "keys")
        with Call(self._timeline, stream, keys) as call:
            return self._table.count(call, Rows(call.read(keys, self._key), keys.size))

    def erase(self, keys: Any, *, stream: Any = None) -> None:
        """Removes those of the keys that are present."""
        keys = as_input(keys, self._key, "keys")
        with Call(self._timeline, stream, keys) as call:
            if keys.size:
                self._table.slots.erase(call, Rows(call.read(keys, self._key), keys.size))

    def items(self, *, like: Any = None, stream: Any = None) -> tuple[Any, Any]:
        """All keys and their values, as arrays of the library of `like`, else cuhash.Array.

        The order is unspecified, and the same for keys() and values() until the next change.
        """
        keys, values = self._list(self._key, self._value, like, stream)
        return keys, values

    def keys(self, *, like: Any = None, stream: Any = None) -> Any:
        return self._list(self._key, None, like, stream)[0]

    def values(self, *, like: Any = None, stream: Any = None) -> Any:
        return self._list(None, self._value, like, stream)[1]

    def _list(self, key: DType | None, value: DType | None, like: Any, stream: Any) -> list[Any]:
        like = as_like(like, self._timeline.device)
        with Call(self._timeline, stream, like) as call:
            length = self._table.length(call)
            results = [dtype and Result.new(call, like, (length,), dtype) for dtype in (key, value)]
            if length:
                addresses = [result.address if result else 0 for result in results]
                self._table.slots.list_entries(call, *addresses)
            return [result and result.deliver() for result in results]

    def check(self, *, stream: Any = None) -> None:
        """Waits for the calls made so far, and raises what a captured one has flagged."""
        with Call(self._timeline, stream) as call:
            self._table.length(call)

    def clear(self, *, stream: Any = None) -> None:
        """Removes every key, and keeps the capacity."""
        with Call(self._timeline, stream) as call:
            self._table.clear(call)

    def reserve(self, n: int, *, stream: Any = None) -> None:
        """Raises the capacity to at least `n` keys, with grow=False too. That ends any graph."""
        n = _arguments.integer("n", n, 0)
        with Call(self._timeline, stream) as call:
            self._table.reserve(call, n)

    def __len__(self) -> int:
        with Call(self._timeline, None) as call:
            return self._table.length(call)

    def __repr__(self) -> str:
        state = "closed" if self._timeline.closed else f"capacity={self.capacity}"
        return f"<cuhash.HashMap {self._key} to {self._value} on {self.device}, {state}>"

    def _copy_memory(self, call: Call) -> None:
        self._table = self._table.copy(call)

    def _release_memory(self, call: Call) -> None:
        call.stream.release(self._table.slots.memory)


def _result(
    call: Call, out: Any, view: View | None, dtype: DType, keys: View, default: View | int = 0
) -> Result:
    if view is None:
        return Result.new(call, keys, keys.shape, dtype)
    return Result(call, out, view, keys, default)


def _hash_seed(seed: int | None) -> int:
    """Spread over 64 bits, so that neighbouring seeds give unrelated tables."""
    number = secrets.randbits(64) if seed is None else _arguments.integer("seed", seed)
    digest = hashlib.blake2b(hex(number).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
