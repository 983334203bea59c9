"""The Bloom filter."""

import numbers
from typing import Any, NoReturn, Self

import numpy as np

from cuhash._api import _filter_batches, _refs, _tracing
from cuhash._api._container import Container
from cuhash._api._strings import as_strings
from cuhash._api._table_options import chosen_path
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, INT64, UINT8
from cuhash._core._signals import HeldSignals
from cuhash._interop import Buffers, as_input, as_keys, as_output
from cuhash._io import Contents, SavedFile
from cuhash._jit._modules import filter_module
from cuhash._keys import STRING, KeyType, named_key
from cuhash._ops import _filter_sizes
from cuhash._ops._filter import BLOCK_BYTES, Filter, SplitBlocks

# As Parquet's specification allows.
_MOST_BLOCKS = (1 << 31) - 1
# A filter of strings has a word after its blocks, which says that it has had a null.
_NULL_BYTES = 4


class BloomFilter(Container, kind="BloomFilter"):
    """Tells whether a key may have been added, in a byte or two for each. It never misses one.

    Its bits are those of Parquet's split-block filter, on any device and in any order.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, a row of up to 1,024 bytes, or "string".
    capacity : int
        The distinct keys that it is sized for. More may be added, and raise the rate.
    error_rate : float, default 0.01
        The highest chance that another key seems present, at that capacity.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, the rate is not between 0 and 1, or it would pass 64 GB.
    OutOfMemoryError
        If the device has no room.

    Examples
    --------
    >>> seen = cuhash.BloomFilter("int64", 1000)
    >>> seen.add([7, 3])
    >>> seen.contains([3, 4]).tolist()
    [True, False]
    """

    def __init__(
        self,
        key_dtype: Any,
        capacity: int,
        error_rate: float = 0.01,
        *,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        key = named_key(key_dtype, "key_dtype", takes_strings=True)
        capacity, rate = (
            _arguments.integer("capacity", capacity, 0, 1 << 62),
            _checked_rate(error_rate),
        )
        blocks = _filter_sizes.blocks_for(capacity, rate)
        if blocks > _MOST_BLOCKS:
            raise ValueError(
                f"a capacity of {capacity:,} at an error_rate of {rate} passes the format's "
                "64 GB: lower the one, or raise the other"
            )
        self._start(key, blocks, capacity, rate, atomics, device, bundle, stream)

    def _start(
        self,
        key: KeyType,
        blocks: int,
        capacity: int,
        error_rate: float,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        self._key, self._capacity, self._error_rate, path = key, capacity, error_rate, chosen_path()
        super().__init__(filter_module(key), atomics, device, bundle, capturable=True)
        with self._timeline.turn(stream) as buffers:
            self._memory = buffers.allocate(_bytes_of(key, blocks))
            self._clear(buffers)
        width = INT64.width if key is STRING else key.width
        self._filter = Filter(self._module, SplitBlocks(self._memory.address, blocks), width, path)
        self._timeline.state.append(self._memory)

    @classmethod
    def from_bitset(
        cls,
        data: Any,
        key_dtype: Any,
        error_rate: float = 0.01,
        *,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> Self:
        """Make a filter of the given bits, such as a Parquet file's for one of its columns.

        Parameters
        ----------
        data : bytes-like
            Whole blocks of 32 bytes, without Parquet's Thrift header.
        key_dtype : dtype or (dtype, int)
            That of the keys that made them. With "string", a null may be present.
        error_rate : float, default 0.01
            It only sets `capacity`, to the keys that so many bits hold at this rate.
        atomics, device, bundle, stream : optional
            As for a HashMap.

        Returns
        -------
        BloomFilter

        Raises
        ------
        TypeError, ValueError
            If the data is not bytes, or is not whole blocks.

        Examples
        --------
        >>> seen = cuhash.BloomFilter("string", 1000)
        >>> seen.add(["tea"])
        >>> "tea" in cuhash.BloomFilter.from_bitset(seen.bitset(), "string")
        True
        """
        key, rate = named_key(key_dtype, "key_dtype", takes_strings=True), _checked_rate(error_rate)
        bits = np.frombuffer(data, np.uint8)
        blocks, extra = divmod(len(bits), BLOCK_BYTES)
        if extra or not 1 <= blocks <= _MOST_BLOCKS:
            raise ValueError(
                f"a bitset has 1 to {_MOST_BLOCKS:,} blocks of {BLOCK_BYTES} bytes, and this is "
                f"{len(bits):,} bytes. Leave out the header that comes before it in a Parquet file."
            )
        capacity = _filter_sizes.capacity_of(blocks, rate)
        options = {"atomics": atomics, "device": device, "bundle": bundle, "stream": stream}
        return cls._holding(key, bits, True, capacity, rate, **options)

    @classmethod
    def _holding(
        cls, key: KeyType, bits: Any, has_null: bool, capacity: int, rate: float, **options: Any
    ) -> Self:
        made = object.__new__(cls)
        made._start(key, len(bits) // BLOCK_BYTES, capacity, rate, **options)
        with made._timeline.turn(options.get("stream")) as buffers:
            buffers.stream.upload(made._memory.address, bits)
            if key is STRING:
                buffers.stream.upload(made._memory.address + len(bits), np.array([has_null], "u4"))
        return made

    @property
    def key_dtype(self) -> Any:
        """A NumPy dtype, or "string"."""
        return self._key.spelling

    @property
    def capacity(self) -> int:
        """The distinct keys that it is sized for."""
        return self._capacity

    @property
    def error_rate(self) -> float:
        """The most that its false positive rate is, at its capacity."""
        return self._error_rate

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else self._memory.nbytes

    def add(
        self,
        keys: Any,
        return_new: bool = False,
        *,
        where: Any = None,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """Add the keys. It never waits for the GPU.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k. Strings are any column of them.
        return_new : bool, default False
            Whether to return a mask.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array of bool or None
            With `return_new`, the first row of each key that it did not contain before the call.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> seen = cuhash.BloomFilter("int64", 1000)
        >>> seen.add([7])
        >>> seen.add([3, 7, 3], return_new=True).tolist()
        [True, False, False]
        """
        if _tracing.is_on():
            options = {"where": where, "out": out, "stream": stream}
            return _tracing.call("filter_add", self, keys=keys, return_new=return_new, **options)
        has_mask = return_new is not False and _arguments.flag("return_new", return_new)
        if out is not None and not has_mask:
            raise ValueError("out is for the mask of new keys: pass return_new=True with it")
        keys, *views = self._checked(keys, where, out)
        run, bits = self._timeline.run, self._filter
        return run(_filter_batches.add, stream, bits, self._key, keys, has_mask, *views)

    def contains(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        """Tell whether each key may have been added. It never waits for the GPU.

        Parameters
        ----------
        keys, where, out, stream
            As for `add`.

        Returns
        -------
        array of bool
            True for every key that was added, and for a few others. A skipped row is False.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape.

        Examples
        --------
        >>> seen = cuhash.BloomFilter("float64", 1000)
        >>> seen.add([-0.0])
        >>> seen.contains([0.0, 1.0]).tolist()
        [True, False]
        """
        if _tracing.is_on():
            return _tracing.call("contains", self, keys=keys, where=where, out=out, stream=stream)
        checked = self._checked(keys, where, out)
        return self._timeline.run(
            _filter_batches.contains, stream, self._filter, self._key, *checked
        )

    def _checked(self, keys: Any, where: Any, out: Any) -> tuple[Any, ...]:
        """The keys, `out`, and any arrays that the keys are made of."""
        if self._key is STRING:
            strings = as_strings(keys, where)
            return strings, as_output(out, BOOL, strings.like.row_shape), *strings.views
        numbers = as_keys(keys, self._key, where)
        return numbers, as_output(out, BOOL, numbers.row_shape)

    def count(self, *, stream: Any = None) -> int:
        """Estimate the distinct keys that have been added, from the bits. It waits for the GPU.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        int
            Far past the capacity, where no bit is left clear, it is only a lower bound.

        Raises
        ------
        TypeError
            If a kernel was given its ref as another type's.

        Examples
        --------
        >>> seen = cuhash.BloomFilter("int64", 1000)
        >>> seen.add([7, 3, 7])
        >>> seen.count()
        2
        """
        with self._timeline.turn(stream) as buffers:
            buffers.wait_for_unseen_work()
            self._raise_for_strangers(buffers)
            total = buffers.scratch(INT64.width)
            self._filter.count_bits(buffers.stream, total)
            set_bits = int(buffers.download(total, 1, np.int64)[0])
        return _filter_sizes.estimated_keys(set_bits, self._filter.bits.blocks)

    def bitset(self, *, stream: Any = None) -> bytes:
        """Copy its bits to the host, as Parquet stores them. It waits for the GPU.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        bytes

        Raises
        ------
        TypeError
            If a kernel was given its ref as another type's.

        Examples
        --------
        >>> len(cuhash.BloomFilter("int64", 1000).bitset())
        1344
        """
        with self._timeline.turn(stream) as buffers:
            self._raise_for_strangers(buffers)
            nbytes = BLOCK_BYTES * self._filter.bits.blocks
            return buffers.download(self._memory.address, nbytes, np.uint8).tobytes()

    def merge(self, other: "BloomFilter", *, stream: Any = None) -> None:
        """Add every key of another filter. ``a | b`` makes a new one instead.

        Parameters
        ----------
        other : BloomFilter
            Of the same dtype and size, on any device.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If it is no filter, or an unlike one. Nothing has then changed.

        Examples
        --------
        >>> monday, tuesday = cuhash.BloomFilter("int64", 1000), cuhash.BloomFilter("int64", 1000)
        >>> tuesday.add([7])
        >>> monday.merge(tuesday)
        >>> 7 in monday
        True
        """
        if _tracing.is_on():
            _tracing.call("sketch_merge", self, other=other, stream=stream)
            return
        self._check_alike(other)
        # A snapshot, so that no call holds two containers' locks.
        is_near = other.device == self.device
        self._unite(other._snapshot(stream) if is_near else other._snapshot(None).numpy(), stream)

    def ref(self) -> _refs.Ref:
        """Give the filter as an argument for your own kernel.

        Returns
        -------
        numpy.uint64
            What the kernel takes as a ``cuhash::BloomFilterRef<Key>``.

        Raises
        ------
        TypeError
            If its keys are strings.

        Examples
        --------
        >>> seen = cuhash.BloomFilter("int64", 1000)
        >>> source = 'extern "C" __global__ void put(cuhash::BloomFilterRef<long> f) { f.add(7); }'
        >>> cuhash.compile_kernel(source, "put").launch(1, 1, seen.ref())
        >>> 7 in seen
        True
        """
        return self._ref(_refs.signature("BloomFilterRef", self._key))

    def __contains__(self, key: Any) -> bool:
        read = as_strings(key, None).like if self._key is STRING else as_keys(key, self._key)
        if read.row_shape:
            raise TypeError("`in` takes one key: for an array of them, call contains()")
        return bool(self.contains(key))

    def __iter__(self) -> NoReturn:
        raise TypeError("a BloomFilter does not keep its keys, so it cannot list them")

    def __or__(self, other: "BloomFilter") -> "BloomFilter":
        if not isinstance(other, BloomFilter):
            return NotImplemented
        self._check_alike(other)
        union = self.copy()
        union.merge(other)
        return union

    def __ior__(self, other: "BloomFilter") -> "BloomFilter":
        self.merge(other)
        return self

    def __repr__(self) -> str:
        state = f"capacity={self._capacity}, error_rate={self._error_rate}"
        state = "closed" if self._timeline.closed else state
        return f"<cuhash.BloomFilter of {self._key} on {self.device}, {state}>"

    def _described(self) -> str:
        """What two filters must share for their bits to mean the same."""
        return f"of {self._key} in {BLOCK_BYTES * self._filter.bits.blocks:,} bytes"

    def _check_alike(self, other: Any) -> None:
        if not isinstance(other, BloomFilter):
            raise TypeError(f"only a BloomFilter can be merged, not a {type(other).__name__}")
        if other._described() != self._described():
            raise ValueError(
                f"one filter is {other._described()}, and the other {self._described()}: make both "
                "with the same dtype, capacity and error_rate"
            )

    def _snapshot(self, stream: Any) -> Any:
        """All its memory, as bytes."""
        with self._timeline.turn(stream) as buffers:
            copy, address = buffers.new(None, (self._memory.nbytes,), UINT8)
            buffers.stream.copy(address, self._memory.address, self._memory.nbytes)
        return copy

    def _unite(self, snapshot: Any, stream: Any) -> None:
        theirs = as_input(snapshot, UINT8, "bits")
        with self._timeline.turn(stream, theirs) as buffers:
            self._filter.merge(buffers.stream, buffers.read(theirs, UINT8), theirs.size // 4)

    def _clear(self, buffers: Buffers) -> None:
        buffers.stream.zero(self._memory.address, self._memory.nbytes)

    def _contents(self, stream: Any) -> Contents:
        fields = {"capacity": self._capacity, "error_rate": self._error_rate}
        fields["blocks"] = self._filter.bits.blocks
        return Contents(self._key.saved_fields() | fields, {"bits": self._snapshot(stream)})

    @classmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self:
        key, blocks = saved.key(takes_strings=True), saved.integer("blocks", 1, _MOST_BLOCKS)
        capacity, rate = saved.integer("capacity", 0, 1 << 62), saved.field("error_rate", float)
        with saved.checking():
            _checked_rate(rate)
        memory = saved.whole("bits", UINT8, _bytes_of(key, blocks))
        bits, null = np.split(memory, [BLOCK_BYTES * blocks])
        return cls._holding(key, bits, bool(null.any()), capacity, rate, **options)

    def _refill(self, source: Self) -> None:
        self._check_alike(source)
        snapshot = source._snapshot(None)
        with HeldSignals():
            self.clear()
            self._unite(snapshot, None)

    def _ref_fields(self) -> tuple[int, ...]:
        return self._filter.bits

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._memory = buffers.duplicate(self._memory)
        self._filter = self._filter._replace(
            bits=self._filter.bits._replace(words=self._memory.address)
        )
        return [self._memory]

    def _release_memory(self, buffers: Buffers) -> None:
        buffers.release(self._memory)


def _bytes_of(key: KeyType, blocks: int) -> int:
    return BLOCK_BYTES * blocks + _NULL_BYTES * (key is STRING)


def _checked_rate(error_rate: Any) -> float:
    if isinstance(error_rate, bool) or not isinstance(error_rate, numbers.Real):
        raise TypeError(f"error_rate must be a number, not {error_rate!r}")
    if not 0 < float(error_rate) < 1:
        raise ValueError(f"error_rate must be between 0 and 1, not {error_rate}")
    return float(error_rate)
