"""What the containers that are built on a table share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn, Self, TypedDict

import numpy as np

from cuhash._api._container import Container
from cuhash._api._table import DEFAULT_MAX_LOAD, Options, Rows, Table, checked_load, open_table
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, DType
from cuhash._core._errors import OutOfMemoryError
from cuhash._interop import (
    Call,
    Keys,
    Result,
    View,
    as_keys,
    as_like,
    as_output,
    as_values,
)
from cuhash._io import Contents, SavedFile
from cuhash._jit._modules import map_module
from cuhash._keys import KeyType


class TableArguments(TypedDict, total=False):
    capacity: int
    max_load: float
    grow: bool
    seed: int | None
    scratch_limit: int | None
    atomics: str
    device: Any
    bundle: Any
    stream: Any


class KeyedContainer(Container):
    # The constructor's other dtype, by the name of its argument and its property.
    _other_dtype: ClassVar[str | None] = None
    _saves_values: ClassVar[bool] = False

    def __init__(
        self,
        key: KeyType,
        slot_value: DType,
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
        self._key, self._slot_value = key, slot_value
        options = Options.checked(capacity, max_load, grow, seed, scratch_limit)
        super().__init__(map_module(key, slot_value), atomics, device, bundle, capturable=not grow)
        with Call(self._timeline, stream) as call:
            self._table: Table = open_table(call, self._loader, key, slot_value, options)

    @property
    def key_dtype(self) -> np.dtype[Any]:
        """For keys of several columns its `base` is their dtype, and its `shape` their number."""
        return self._key.numpy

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

    def contains(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        """Whether each key is present."""
        keys = as_keys(keys, self._key)
        out_view = as_output(out, BOOL, keys.shape)
        with Call(self._timeline, stream, keys.view, out_view) as call:
            found = Result.for_keys(call, out, out_view, BOOL, keys)
            self._mark_present(call, keys, found.address)
            return found.deliver()

    def _mark_present(self, call: Call, keys: Keys, found: int) -> None:
        self._look_up(call, keys, 0, 0, found)

    def count(self, keys: Any, *, stream: Any = None) -> int:
        """How many of these keys are present, repeats counted."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, stream, keys.view) as call:
            self._raise_for_strangers(call)
            return self._table.count(call, self._rows(call, keys))

    def check(self, *, stream: Any = None) -> None:
        """Waits for the calls made so far, and raises what a captured one or a kernel flagged."""
        with Call(self._timeline, stream) as call:
            self._length(call)

    def clear(self, *, stream: Any = None) -> None:
        """Removes every key, and keeps the capacity."""
        with Call(self._timeline, stream) as call:
            self._clear(call)

    def _clear(self, call: Call) -> None:
        self._table.clear(call)

    def reserve(self, n: int, *, stream: Any = None) -> None:
        """Raises the capacity to at least `n`, with grow=False too. That ends any graph."""
        n = _arguments.integer("n", n, 0)
        with Call(self._timeline, stream) as call:
            slots = self._table.slots
            self._reserve(call, n)
            if self._descriptor and self._table.slots is not slots:
                self._descriptor.describe(call, self._ref_fields())

    def _reserve(self, call: Call, capacity: int) -> None:
        self._table.reserve(call, capacity)

    def __len__(self) -> int:
        with Call(self._timeline, None) as call:
            return self._length(call)

    def __contains__(self, key: Any) -> bool:
        keys = as_keys(key, self._key)
        if keys.shape:
            raise TypeError("`in` takes one key: for an array of them, call contains()")
        return bool(self.contains(keys.view))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be iterated: it lists its keys as arrays")

    def __repr__(self) -> str:
        state = "closed" if self._timeline.closed else f"capacity={self.capacity}"
        return f"<cuhash.{type(self).__name__} {self._types()} on {self.device}, {state}>"

    def _types(self) -> str:
        return f"of {self._key}"

    def _length(self, call: Call) -> int:
        self._raise_for_strangers(call)
        return self._table.length(call)

    def _rows(self, call: Call, keys: Keys, values: View | int = 0) -> Rows:
        address = call.read(keys.view, self._key.dtype)
        return Rows(address, keys.length, call.read_values(values, self._slot_value))

    def _look_up(
        self, call: Call, keys: Keys, default: View | int, values: int, found: int
    ) -> None:
        if keys.length:
            self._table.find(call, self._rows(call, keys, default), values, found)

    def _get(self, keys: Any, default: Any, out: Any, stream: Any) -> Any:
        keys, dtype = as_keys(keys, self._key), self._slot_value
        default = as_values(default, dtype, keys, "default")
        out_view = as_output(out, dtype, keys.shape)
        with Call(self._timeline, stream, keys.view, default, out_view) as call:
            values = Result.for_keys(call, out, out_view, dtype, keys, default)
            self._look_up(call, keys, default, values.address, 0)
            return values.deliver()

    def _listing(self, like: Any, stream: Any) -> tuple[Call, View | None]:
        like = as_like(like, self._timeline.device)
        return Call(self._timeline, stream, like), like

    def _new_keys(self, call: Call, like: View | None, length: int) -> Result:
        return Result.new(call, like, (length, *self._key.axes), self._key.dtype)

    def _contents(self, stream: Any) -> Contents:
        arrays = dict(zip(("keys", "values"), self._arrays_to_save(stream), strict=False))
        return Contents(self._saved_fields(len(arrays["keys"]), self.capacity), arrays)

    def _saved_fields(self, length: int, capacity: int) -> dict[str, Any]:
        grows, other = self._table.slots.layout.grows, self._other_dtype
        fields = self._key.saved_fields() | ({other: getattr(self, other).name} if other else {})
        fields |= {"length": length, "max_load": self.max_load, "grow": grows}
        return fields if grows else fields | {"capacity": capacity}

    @classmethod
    def _saved_arguments(cls, saved: SavedFile) -> dict[str, Any]:
        grow, max_load = saved.field("grow", bool), saved.field("max_load", float)
        capacity = saved.integer("length" if grow else "capacity")
        with saved.checking():
            checked_load(max_load)
        arguments = {"capacity": capacity, "max_load": max_load, "grow": grow}
        if cls._other_dtype:
            arguments[cls._other_dtype] = saved.dtype(cls._other_dtype).name
        return {"key_dtype": saved.key().numpy, **arguments}

    @classmethod
    def _saved_rows(cls, saved: SavedFile) -> Iterator[list[Any]]:
        key = saved.key()
        arrays = {"keys": (key.dtype, key.axes)}
        if cls._saves_values:
            arrays["values"] = (saved.dtype("value_dtype"), ())
        return saved.chunks(saved.integer("length"), **arrays)

    @classmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self:
        arguments, batches = cls._saved_arguments(saved), cls._saved_rows(saved)
        length = saved.integer("length")
        if length > arguments["capacity"] and not arguments["grow"]:
            raise saved.damaged("its length is above its capacity")
        try:
            container = cls(**arguments, **options)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"The file asks for a capacity of {arguments['capacity']:,}, for which the device "
                "has no room. Load it on another, or free memory."
            ) from error
        try:
            for batch in batches:
                container._put_back(*batch)
            if len(container) != length:
                raise saved.damaged("it holds a key twice")
        except BaseException:
            container.close()
            raise
        return container

    @abstractmethod
    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        """The keys, and the values if it has any."""

    @abstractmethod
    def _put_back(self, *arrays: Any) -> None: ...

    def _ref_fields(self) -> tuple[int, ...]:
        slots = self._table.slots
        layout = slots.layout
        return (*slots.table, layout.capacity, layout.slots - layout.tolerated_tombstones)

    def _after_kernel(self, call: Call) -> None:
        self._table.slots.clean(call)

    def _copy_memory(self, call: Call) -> None:
        self._table = self._table.copy(call)

    def _release_memory(self, call: Call) -> None:
        call.stream.release(self._table.slots.memory)
