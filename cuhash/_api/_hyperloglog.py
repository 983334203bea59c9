"""The HyperLogLog sketch."""

import itertools
from typing import Any, Self

import numpy as np

from cuhash._api import _refs
from cuhash._api._container import Container
from cuhash._core import _arguments
from cuhash._core._dtypes import UINT8, UINT32
from cuhash._interop import Call, Result, as_input, as_keys
from cuhash._io import Contents, SavedFile, _datasketches
from cuhash._jit._modules import SCHEMES, sketch_module
from cuhash._keys import named_key
from cuhash._ops import _estimator

PRECISIONS = (4, 18)

_BYTES_PER_THREAD = 32

# Below so many keys a register, clearing and flushing each block's own registers does not pay.
_KEYS_PER_REGISTER_FOR_BLOCKS = 64

# Where a long batch pauses to raise the floor, in keys a register. No register is below 3 after the
# first stretch of distinct keys, or below 5 after the second.
_FLOOR_STOPS = (128, 512)


class HyperLogLog(Container, kind="HyperLogLog"):
    """Estimates how many distinct keys it has seen, in 2**precision registers.

    The registers are the same for any order, batching, strategy and device.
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
        self._key = named_key(dtype, "dtype")
        precision = _arguments.integer("precision", precision, *PRECISIONS)
        self._scheme = _arguments.choice("scheme", scheme, SCHEMES)
        spec = sketch_module(self._key, self._scheme)
        super().__init__(spec, atomics, device, bundle, capturable=True)
        with Call(self._timeline, stream) as call:
            self._start_empty(call, precision)

    def _start_empty(self, call: Call, precision: int) -> None:
        self._precision, self._size = precision, 1 << precision
        # The registers, and their floor: see kernels/sketch/hyperloglog.cu.
        self._memory = call.allocate((self._size + 1) * UINT32.width)
        call.stream.zero(self._memory.address, self._memory.nbytes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._key.numpy

    @property
    def precision(self) -> int:
        return self._precision

    @property
    def scheme(self) -> str:
        return self._scheme

    @property
    def relative_error(self) -> float:
        """The standard deviation of count() over the true count."""
        return _estimator.relative_error(self._precision)

    @property
    def nbytes(self) -> int:
        """The device memory that it holds."""
        return 0 if self._timeline.closed else self._memory.nbytes

    def add(self, keys: Any, *, stream: Any = None) -> None:
        keys = as_keys(keys, self._key)
        with Call(self._timeline, stream, keys.view) as call:
            if keys.length:
                self._add(call, call.read(keys.view, self._key.dtype), keys.length)

    def _add(self, call: Call, keys: int, count: int) -> None:
        registers, width = self._registers(call), self._key.width

        def launch(name: str, shared: int, first: int, end: int, *options: int) -> None:
            arguments = (registers, self._precision, keys + first * width, end - first, *options)
            work = (end - first) * width // _BYTES_PER_THREAD
            self._module.kernel(name, shared).launch(call.stream, work, arguments)

        word_bytes, nibble_bytes = 4 * self._size, self._size // 2
        if count < _KEYS_PER_REGISTER_FOR_BLOCKS * self._size:
            launch("sketch_add_direct", 0, 0, count, 0)
        elif word_bytes <= call.device.shared_memory:
            launch("sketch_add_words", word_bytes, 0, count)
        else:
            has_nibbles = nibble_bytes <= call.device.shared_memory
            stops = [stop * self._size for stop in _FLOOR_STOPS if 2 * stop * self._size <= count]
            for first, end in itertools.pairwise([0, *stops, count]):
                raise_floor = self._module.kernel("sketch_raise_floor", 4)
                raise_floor.launch(call.stream, 0, (registers, self._size))
                if has_nibbles:
                    launch("sketch_add_nibbles", nibble_bytes, first, end)
                launch("sketch_add_direct", 0, first, end, int(has_nibbles))

    def count(self, *, stream: Any = None) -> int:
        """The estimate of how many distinct keys have been added."""
        return round(_estimator.estimate(self.registers(stream=stream), self._highest_rank()))

    def registers(self, *, stream: Any = None) -> np.ndarray[Any, np.dtype[np.uint8]]:
        with Call(self._timeline, stream) as call:
            self._raise_for_strangers(call)
            return call.download(self._memory.address, self._size, np.uint32).astype(np.uint8)

    def check(self, *, stream: Any = None) -> None:
        """Waits for the calls made so far, and raises what a kernel has flagged."""
        self.registers(stream=stream)

    def ref(self) -> _refs.Ref:
        """The sketch as a kernel's cuhash::HyperLogLogRef<Key>."""
        return self._ref(_refs.signature("HyperLogLogRef", self._key))

    def merge(self, other: "HyperLogLog", *, stream: Any = None) -> None:
        """Adds everything that `other` has seen. It may be on another device, or finer."""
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
        with Call(self._timeline, stream, theirs) as call:
            finer = (theirs.size // self._size).bit_length() - 1
            arguments = (self._registers(call), self._precision, call.read(theirs, UINT32), finer)
            self._module.kernel("sketch_merge").launch(call.stream, theirs.size, arguments)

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
        """The bytes of an Apache DataSketches HLL_8 sketch. It needs scheme="datasketches"."""
        if self._scheme != "datasketches":
            raise ValueError(
                f"this sketch hashes by {self._scheme}, which DataSketches does not: make it with "
                'scheme="datasketches"'
            )
        return _datasketches.to_bytes(self.registers(stream=stream))

    @classmethod
    def from_datasketches(cls, blob: Any, dtype: Any = "int64", **options: Any) -> Self:
        """From the bytes of any DataSketches HLL sketch. A precision above 18 is folded to 18.

        `dtype` is that of the keys that add() will take, and `options` are the constructor's.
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
        chunks = saved.chunks(1 << precision, registers=(UINT8, ()))
        registers = np.concatenate([chunk for (chunk,) in chunks])
        sketch = cls(saved.key().numpy, precision, scheme=scheme, **options)
        if registers.max() > sketch._highest_rank():
            raise saved.damaged(f"a register is above {sketch._highest_rank()}")
        sketch._raise_to(registers, None)
        return sketch

    def _snapshot(self, stream: Any) -> Any:
        with Call(self._timeline, stream) as call:
            copy = Result.new(call, None, (self._size,), UINT32)
            call.stream.copy(copy.address, self._registers(call), self._size * UINT32.width)
            return copy.deliver()

    def clear(self, *, stream: Any = None) -> None:
        with Call(self._timeline, stream) as call:
            call.stream.zero(self._registers(call), self._memory.nbytes)

    def __or__(self, other: "HyperLogLog") -> "HyperLogLog":
        if not isinstance(other, HyperLogLog):
            return NotImplemented
        self._check_mergeable(other)
        union = self.copy()
        if other._precision < self._precision:
            with Call(union._timeline, None) as call:
                call.held.append(union._memory)
                union._start_empty(call, other._precision)
            union.merge(self)
        union.merge(other)
        return union

    def __ior__(self, other: "HyperLogLog") -> "HyperLogLog":
        self.merge(other)
        return self

    def __repr__(self) -> str:
        state = "closed" if self._timeline.closed else f"precision={self._precision}"
        return f"<cuhash.HyperLogLog of {self._key} on {self.device}, {state}>"

    def _registers(self, call: Call) -> int:
        call.held.append(self._memory)
        return self._memory.address

    def _ref_fields(self) -> tuple[int, ...]:
        return self._memory.address, self._precision, SCHEMES.index(self._scheme)

    def _after_kernel(self, call: Call) -> None:
        call.held.append(self._memory)

    def _copy_memory(self, call: Call) -> None:
        self._memory = call.duplicate(self._memory)

    def _release_memory(self, call: Call) -> None:
        call.stream.release(self._memory)
