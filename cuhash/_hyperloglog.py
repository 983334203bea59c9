"""The HyperLogLog sketch."""

import itertools
from typing import Any

import numpy as np

from cuhash import _arguments, _estimator, _refs
from cuhash._arrays import Call, Result, as_input, as_keys
from cuhash._compile._modules import sketch_module
from cuhash._container import Container
from cuhash._dtypes import UINT32
from cuhash._keys import named_key

_BYTES_PER_THREAD = 32

# Below so many keys a register, clearing and flushing each block's own registers does not pay.
_KEYS_PER_REGISTER_FOR_BLOCKS = 64

# Where a long batch pauses to raise the floor, in keys a register. No register is below 3 after the
# first stretch of distinct keys, or below 5 after the second.
_FLOOR_STOPS = (128, 512)


class HyperLogLog(Container):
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
        self._precision = _arguments.integer("precision", precision, 4, 18)
        self._scheme = _arguments.choice("scheme", scheme, ("xxh64",))
        self._size = 1 << self._precision
        super().__init__(sketch_module(self._key), atomics, device, bundle, capturable=True)
        with Call(self._timeline, stream) as call:
            # The registers, and their floor: see nvrtc_src/kernels/hyperloglog.cu.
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
        return round(_estimator.estimate(self.registers(stream=stream)))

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
        """Adds everything that `other` has seen. It may be on another device."""
        self._check_mergeable(other)
        # A snapshot, so that no call holds two containers' locks.
        snapshot = other._snapshot(stream) if other.device == self.device else other.registers()
        theirs = as_input(snapshot, UINT32, "registers")
        with Call(self._timeline, stream, theirs) as call:
            arguments = (self._registers(call), call.read(theirs, UINT32), self._size)
            self._module.kernel("sketch_merge").launch(call.stream, self._size, arguments)

    def _check_mergeable(self, other: Any) -> None:
        if not isinstance(other, HyperLogLog):
            raise TypeError(f"only a HyperLogLog can be merged, not a {type(other).__name__}")
        for setting in ("scheme", "dtype", "precision"):
            ours, theirs = getattr(self, setting), getattr(other, setting)
            if ours != theirs:
                raise ValueError(
                    f"the sketches differ in {setting}, {ours} and {theirs}, so their registers "
                    f"mean different things: make both with the same {setting}"
                )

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
        union = self.copy()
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
        return self._memory.address, self._precision

    def _after_kernel(self, call: Call) -> None:
        call.held.append(self._memory)

    def _copy_memory(self, call: Call) -> None:
        self._memory = call.duplicate(self._memory)

    def _release_memory(self, call: Call) -> None:
        call.stream.release(self._memory)
