"""The calls that every container with a table has."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypedDict

from cuhash._api import _batches, _tracing
from cuhash._api._lengths import checked_padding
from cuhash._api._membership import Membership
from cuhash._api._table import Table
from cuhash._api._table_options import Options, checked_load, open_table
from cuhash._core import _arguments
from cuhash._core._dtypes import DType
from cuhash._core._errors import OutOfMemoryError
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, View, as_keys, as_like
from cuhash._io import Contents, SavedFile
from cuhash._jit._modules import map_module
from cuhash._keys import KeyType
from cuhash._ops.table import _upkeep
from cuhash._ops.table._layout import DEFAULT_MAX_LOAD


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


class KeyedContainer(Membership):
    """It holds a Table, which has the keys and decides when to wait or grow."""

    # The constructor's other dtype, by the name of its argument and its property.
    _other_dtype: ClassVar[str | None] = None
    _saves_values: ClassVar[bool] = False
    _takes_strings: ClassVar[bool] = False

    def __init__(
        self,
        key: KeyType,
        slot_value: DType | None,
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
        self._key = key
        options = Options.checked(capacity, max_load, grow, seed, scratch_limit)
        self._given_scratch_limit = options.scratch_limit
        super().__init__(map_module(key, slot_value), atomics, device, bundle, capturable=not grow)
        self._table: Table = self._timeline.run(open_table, stream, key, slot_value, options)
        self._timeline.state.append(self._table)

    @property
    def capacity(self) -> int:
        """How many distinct keys fit without growth."""
        return self._table.slots.layout.capacity

    @property
    def max_load(self) -> float:
        """The keys for each slot at capacity."""
        return self._table.slots.layout.max_load

    @property
    def scratch_limit(self) -> int:
        """The most scratch memory, in bytes, that one call takes to go faster."""
        return self._table.slots.settings.scratch_limit

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else self._table.slots.layout.nbytes

    def _contains(self, buffers: Buffers, keys: View, out: View | None) -> Any:
        return _batches.contains(buffers, self._table, keys, out)

    def count(self, keys: Any, *, where: Any = None, stream: Any = None) -> int:
        """Count the keys that are present, repeats included. It waits for the GPU.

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
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3])
        >>> seen.count([3, 3, 4])
        2
        """
        keys = as_keys(keys, self._key, where)
        return self._timeline.run(self._count, stream, keys)

    def _count(self, buffers: Buffers, keys: View) -> int:
        self._raise_for_strangers(buffers)
        return self._table.count(buffers, *buffers.read_batch(keys, self._key.dtype))

    def _clear(self, buffers: Buffers) -> None:
        self._table.clear(buffers)

    def reserve(self, n: int, *, stream: Any = None) -> None:
        """Raise the capacity, with ``grow=False`` too. That ends any graph that uses it.

        Parameters
        ----------
        n : int
            The least capacity.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        OutOfMemoryError
            If the device has no room. Nothing has then changed.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64", grow=False)
        >>> seen.reserve(5000)
        >>> seen.capacity
        5000
        """
        n = _arguments.integer("n", n, 0)
        with self._timeline.turn(stream) as buffers:
            slots, capacity = self._table.slots, self.capacity
            try:
                self._reserve(buffers, n)
            finally:  # a multimap may have moved some of its memory before it ran out
                if n > capacity:
                    _tracing.renew(self)
            if self._descriptor and self._table.slots is not slots:
                self._descriptor.describe(buffers, self._ref_fields())

    def _reserve(self, buffers: Buffers, capacity: int) -> None:
        self._table.reserve(buffers, capacity)

    def _grows(self) -> bool:
        return self._table.slots.layout.grows

    def _length(self, buffers: Buffers) -> int:
        self._raise_for_strangers(buffers)
        return self._table.length(buffers)

    def _list(
        self,
        listing: Callable[..., list[Any]],
        sized: Callable[..., Any],
        like: Any,
        size: Any,
        fill_value: Any,
        stream: Any,
    ) -> Any:
        """listing(buffers, table, like, length, fill=) is one of _listing.py's. A single array
        comes back by itself."""
        size, fill = checked_padding(size, fill_value, self._key.dtype)

        def list_entries(buffers: Buffers, like: View | None) -> list[Any]:
            if size is None:
                return listing(buffers, self._table, like, self._length(buffers))
            return listing(buffers, self._table, like, size, fill=fill)

        arrays = self._timeline.run(list_entries, stream, as_like(like, self._loader.device))
        if size is not None:
            return sized(*arrays)
        return tuple(arrays) if len(arrays) > 1 else arrays[0]

    def _contents(self, stream: Any) -> Contents:
        arrays = dict(zip(("keys", "values"), self._arrays_to_save(stream), strict=False))
        return Contents(self._saved_fields(len(arrays["keys"]), self.capacity), arrays)

    def _saved_fields(self, length: int, capacity: int) -> dict[str, Any]:
        grows, other = self._grows(), self._other_dtype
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
        return {"key_dtype": saved.key(cls._takes_strings).spelling, **arguments}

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

    def _refill(self, source: Self) -> None:
        if (source._key, source._value) != (self._key, self._value):
            raise ValueError(f"it is {source._dtypes()}, and this one is {self._dtypes()}")
        arrays = source._arrays_to_save(None)
        length = len(arrays[0])
        if length > self.capacity and not self._grows():
            raise ValueError(
                f"it has {length:,} entries, and this one may not grow past {self.capacity:,}: "
                "call reserve() first"
            )
        self.reserve(length)
        with HeldSignals():
            self.clear()
            self._put_back(*arrays)

    def _unsaved_options(self) -> dict[str, Any]:
        return super()._unsaved_options() | {"scratch_limit": self._given_scratch_limit}

    def _dtypes(self) -> str:
        other = f" with {self._other_dtype} {self._value}" if self._other_dtype else ""
        return f"of {self._key}{other}"

    @abstractmethod
    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        """The keys, and the values if it has any."""

    @abstractmethod
    def _put_back(self, *arrays: Any) -> None: ...

    def _ref_fields(self) -> tuple[int, ...]:
        slots = self._table.slots
        layout = slots.layout
        return (*slots.map, layout.capacity, layout.slots - layout.tolerated_tombstones)

    def _after_kernel(self, buffers: Buffers) -> None:
        _upkeep.clean(self._table.slots, buffers.stream)

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._table = self._table.copy(buffers)
        return [self._table]

    def _release_memory(self, buffers: Buffers) -> None:
        buffers.release(self._table.slots.memory)
