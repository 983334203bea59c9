"""The HyperLogLog sketch."""

from typing import Any, Self

import numpy as np

from cuhash._api import _refs, _tracing
from cuhash._api._container import Container
from cuhash._api._strings import as_strings
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, UINT8, UINT32
from cuhash._core._signals import HeldSignals, signals_held_if
from cuhash._interop import Buffers, Keys, View, _placing, as_input, as_keys
from cuhash._io import Contents, SavedFile, _datasketches
from cuhash._jit._modules import SCHEMES, sketch_module
from cuhash._keys import STRING, key_type, named_key
from cuhash._ops import _estimator, _sketch
from cuhash._ops.columns import _hashes

PRECISIONS = (4, 18)


class HyperLogLog(Container, kind="HyperLogLog"):
    """Estimates how many distinct keys it has seen, in a fixed few kilobytes.

    The registers are the same for any order, batching, strategy and device.

    Parameters
    ----------
    dtype : dtype or (dtype, int), default "int64"
        Of its keys, as for a KeyIndex.
    precision : int, default 14
        From 4 to 18. It has ``2 ** precision`` registers.
    scheme : {"xxh64", "datasketches"}
        How keys are hashed: as Spark does, or as Apache DataSketches does.
    atomics, device, bundle, stream : optional
        As for a HashMap.

    Raises
    ------
    TypeError, ValueError
        If an argument is not one of those.

    Examples
    --------
    >>> sketch = cuhash.HyperLogLog()
    >>> sketch.add(np.arange(100_000) % 5000)
    >>> abs(sketch.count() / 5000 - 1) < 3 * sketch.relative_error
    True
    """

    def __init__(
        self,
        dtype: Any = "int64",
        precision: int = 14,
        *,
        scheme: str = "xxh64",
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        self._key = named_key(dtype, "dtype", takes_strings=True)
        precision = _arguments.integer("precision", precision, *PRECISIONS)
        self._scheme = _arguments.choice("scheme", scheme, SCHEMES)
        # Strings are added by a module of their own, and any sketch's can merge.
        spec = sketch_module(
            key_type(INT64, ()) if self._key is STRING else self._key, self._scheme
        )
        super().__init__(spec, atomics, device, bundle, capturable=True)
        with self._timeline.turn(stream) as buffers:
            self._start_empty(buffers, precision)

    def _start_empty(self, buffers: Buffers, precision: int) -> None:
        self._precision, self._size = precision, 1 << precision
        # The registers, and their floor: see kernels/sketch/hyperloglog.cu.
        self._memory = buffers.allocate((self._size + 1) * UINT32.width)
        self._clear(buffers)
        self._timeline.state[:] = [self._memory]

    @property
    def dtype(self) -> Any:
        """Of its keys: a NumPy dtype, or "string"."""
        return self._key.spelling

    @property
    def precision(self) -> int:
        """The base-2 logarithm of its number of registers."""
        return self._precision

    @property
    def scheme(self) -> str:
        """How it hashes: "xxh64" or "datasketches"."""
        return self._scheme

    @property
    def relative_error(self) -> float:
        """The standard deviation of count() over the true count."""
        return _estimator.relative_error(self._precision)

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else self._memory.nbytes

    def add(self, keys: Any, *, where: Any = None, stream: Any = None) -> None:
        """Observe the keys. It never waits for the GPU.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> sketch = cuhash.HyperLogLog()
        >>> sketch.add([7, 3, 0], where=[True, True, False])
        >>> sketch.count()
        2
        """
        if _tracing.is_on():
            _tracing.call("sketch_add", self, keys=keys, where=where, stream=stream)
            return
        if self._key is STRING:
            strings = as_strings(keys, where)
            self._timeline.run(self._add_strings, stream, strings, *strings.views)
        else:
            self._timeline.run(self._add, stream, as_keys(keys, self._key, where))

    def _add_strings(self, buffers: Buffers, keys: Keys, *_: View) -> None:
        mask = buffers.read_mask(keys.like)
        sketch = (self._memory.address, self._precision, self._scheme)
        column = _placing.place(buffers, keys.columns[0], mask)
        _hashes.sketch_strings(
            buffers.loader, buffers.stream, *sketch, column, keys.like.rows, mask
        )

    def _add(self, buffers: Buffers, keys: View) -> None:
        if keys.rows:
            module, precision = self._module, self._precision
            batch = buffers.read_batch(keys, self._key.dtype)
            with signals_held_if(not _sketch.is_one_launch(module, precision, batch)):
                _sketch.add(
                    module, buffers.stream, self._memory.address, precision, batch, self._key.width
                )

    def count(self, *, stream: Any = None) -> int:
        """Estimate how many distinct keys have been added. It waits for the GPU.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        int

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> sketch = cuhash.HyperLogLog()
        >>> sketch.add([7, 3, 7])
        >>> sketch.count()
        2
        """
        return round(_estimator.estimate(self.registers(stream=stream), self._highest_rank()))

    def registers(self, *, stream: Any = None) -> np.ndarray[Any, np.dtype[np.uint8]]:
        """Copy the registers to the host. It waits for the GPU.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        numpy.ndarray of uint8

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> cuhash.HyperLogLog(precision=4).registers().shape
        (16,)
        """
        with self._timeline.turn(stream) as buffers:
            self._raise_for_strangers(buffers)
            return buffers.download(self._memory.address, self._size, np.uint32).astype(np.uint8)

    def ref(self) -> _refs.Ref:
        """Give the sketch as an argument for your own kernel.

        Returns
        -------
        numpy.uint64
            What the kernel takes as a ``cuhash::HyperLogLogRef<Key>``.

        Raises
        ------
        ValueError
            If it is closed.

        Examples
        --------
        >>> sketch = cuhash.HyperLogLog()
        >>> source = 'extern "C" __global__ void see(cuhash::HyperLogLogRef<long> s) { s.add(7); }'
        >>> cuhash.compile_kernel(source, "see").launch(1, 1, sketch.ref())
        >>> sketch.count()
        1
        """
        return self._ref(_refs.signature("HyperLogLogRef", self._key))

    def merge(self, other: "HyperLogLog", *, stream: Any = None) -> None:
        """Add everything that another sketch has seen. ``a | b`` makes a new one instead.

        Parameters
        ----------
        other : HyperLogLog
            It may be on another device, or have a higher precision.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        ValueError
            If it hashes differently, or has a lower precision.

        Examples
        --------
        >>> one, other = cuhash.HyperLogLog(), cuhash.HyperLogLog()
        >>> one.add([7, 3])
        >>> other.add([3, 9])
        >>> one.merge(other)
        >>> one.count()
        3
        """
        if _tracing.is_on():
            _tracing.call("sketch_merge", self, other=other, stream=stream)
            return
        self._check_mergeable(other)
        if other._precision < self._precision:
            raise ValueError(
                f"the sketches differ in precision, {self._precision} and {other._precision}, and "
                "the coarser lacks what the finer needs: merge them the other way, or use a | b"
            )
        # A snapshot, so that no call holds two containers' locks.
        snapshot = other._snapshot(stream) if other.device == self.device else other.registers()
        self._raise_to(snapshot, stream)

    def _raise_to(self, registers: Any, stream: Any) -> None:
        theirs = as_input(registers, UINT32, "registers")
        with self._timeline.turn(stream, theirs) as buffers:
            others = buffers.read(theirs, UINT32)
            _sketch.merge(
                self._module,
                buffers.stream,
                self._memory.address,
                self._precision,
                others,
                theirs.size,
            )

    def _check_mergeable(self, other: Any) -> None:
        if not isinstance(other, HyperLogLog):
            raise TypeError(f"only a HyperLogLog can be merged, not a {type(other).__name__}")
        for setting, ours in self._hashing().items():
            theirs = other._hashing()[setting]
            if ours != theirs:
                raise ValueError(
                    f"the sketches differ in {setting}, {ours} and {theirs}, so their registers "
                    f"mean different things: make both with the same {setting}"
                )

    def _hashing(self) -> dict[str, Any]:
        """What two sketches must share for their registers to mean the same."""
        key = str(self._key)
        if self._scheme == "datasketches":
            key = key.replace(
                self._key.dtype.name, "floats" if self._key.dtype.is_float else "integers"
            )
        return {"scheme": self._scheme, "dtype": key}

    def _highest_rank(self) -> int:
        if self._scheme == "datasketches":
            return _datasketches.HIGHEST_RANK
        return _estimator.highest_rank(self._precision)

    def to_datasketches(self, *, stream: Any = None) -> bytes:
        """Write it as an Apache DataSketches HLL_8 sketch.

        Parameters
        ----------
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        bytes

        Raises
        ------
        ValueError
            Unless it was made with ``scheme="datasketches"``.

        Examples
        --------
        >>> len(cuhash.HyperLogLog(precision=10, scheme="datasketches").to_datasketches()) > 0
        True
        """
        if self._scheme != "datasketches":
            raise ValueError(
                f"this sketch hashes by {self._scheme}, which DataSketches does not: make it with "
                'scheme="datasketches"'
            )
        return _datasketches.to_bytes(self.registers(stream=stream))

    @classmethod
    def from_datasketches(cls, blob: Any, dtype: Any = "int64", **options: Any) -> Self:
        """Read any Apache DataSketches HLL sketch. A precision above 18 is folded to 18.

        Parameters
        ----------
        blob : bytes
        dtype : dtype, default "int64"
            Of the keys that `add` will take.
        **options
            `device`, `atomics`, `bundle` and `stream`, as for a HashMap.

        Returns
        -------
        HyperLogLog

        Raises
        ------
        FormatError
            If the bytes are no such sketch.

        Examples
        --------
        >>> sketch = cuhash.HyperLogLog(scheme="datasketches")
        >>> sketch.add([7, 3])
        >>> cuhash.HyperLogLog.from_datasketches(sketch.to_datasketches()).count()
        2
        """
        registers = _datasketches.registers_of(blob, PRECISIONS[1])
        sketch = cls(dtype, len(registers).bit_length() - 1, scheme="datasketches", **options)
        sketch._raise_to(registers, None)
        return sketch

    def _contents(self, stream: Any) -> Contents:
        fields = self._key.saved_fields() | {"precision": self._precision, "scheme": self._scheme}
        return Contents(fields, {"registers": self.registers(stream=stream)})

    @classmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Self:
        precision = saved.integer("precision", *PRECISIONS)
        with saved.checking():
            scheme = _arguments.choice("its scheme", saved.field("scheme", str), SCHEMES)
        registers = saved.whole("registers", UINT8, 1 << precision)
        sketch = cls(saved.key(takes_strings=True).spelling, precision, scheme=scheme, **options)
        if registers.max() > sketch._highest_rank():
            raise saved.damaged(f"a register is above {sketch._highest_rank()}")
        sketch._raise_to(registers, None)
        return sketch

    def _refill(self, source: Self) -> None:
        theirs, ours = ((one._key, one._precision, one._scheme) for one in (source, self))
        if theirs != ours:
            raise ValueError(f"its dtype, precision and scheme are {theirs}, and these are {ours}")
        with HeldSignals():
            self.clear()
            self.merge(source)

    def _snapshot(self, stream: Any) -> Any:
        with self._timeline.turn(stream) as buffers:
            copy, address = buffers.new(None, (self._size,), UINT32)
            buffers.stream.copy(address, self._memory.address, self._size * UINT32.width)
        return copy

    def _clear(self, buffers: Buffers) -> None:
        buffers.stream.zero(self._memory.address, self._memory.nbytes)

    def __or__(self, other: "HyperLogLog") -> "HyperLogLog":
        if not isinstance(other, HyperLogLog):
            return NotImplemented
        self._check_mergeable(other)
        union = self.copy()
        if other._precision < self._precision:
            with union._timeline.turn() as buffers:
                buffers.held += (union._memory,)
                union._start_empty(buffers, other._precision)
            union.merge(self)
        union.merge(other)
        return union

    def __ior__(self, other: "HyperLogLog") -> "HyperLogLog":
        self.merge(other)
        return self

    def __repr__(self) -> str:
        state = "closed" if self._timeline.closed else f"precision={self._precision}"
        return f"<cuhash.HyperLogLog of {self._key} on {self.device}, {state}>"

    def _ref_fields(self) -> tuple[int, ...]:
        return self._memory.address, self._precision, SCHEMES.index(self._scheme)

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._memory = buffers.duplicate(self._memory)
        return [self._memory]

    def _release_memory(self, buffers: Buffers) -> None:
        buffers.release(self._memory)
