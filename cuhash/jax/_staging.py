"""Puts a call of _api/_calls.py into the program that JAX is tracing."""

import atexit
import functools
import json
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cuhash._api._calls import CALLS, as_returned, described
from cuhash._api._container import Container
from cuhash._core._dtypes import INT64, DType
from cuhash._interop import as_array
from cuhash._runtime import HOST
from cuhash.jax._handler import TARGET, Request, id_of


def is_too_wide(dtype: DType) -> bool:
    """Whether JAX lacks it, as it does those of 64 bits while x64 is off."""
    return bool(jax.dtypes.canonicalize_dtype(dtype.numpy) != dtype.numpy)


def as_jax(array: Any, role: str, dtype: DType | None = None, may_round: bool = True) -> Any:
    """Python numbers take the `dtype`. JAX itself would cut 64 bits short without a word."""
    if isinstance(array, jax.Array):
        return array
    view = as_array(array, dtype, role)
    if view.ordinal != HOST:
        raise TypeError(
            f"{role} is another library's GPU array: pass jax.numpy.from_dlpack() of it"
        )
    numbers, is_float = view.as_numpy(), view.dtype.is_float
    narrowed = numbers.astype(jax.dtypes.canonicalize_dtype(view.dtype.numpy))
    if not ((is_float and may_round) or np.array_equal(narrowed, numbers, equal_nan=is_float)):
        raise ValueError(
            f"{role} has numbers that {narrowed.dtype} cannot hold: turn on jax_enable_x64"
        )
    return jnp.asarray(narrowed)


def as_keys(array: Any, role: str, dtype: DType | None = None) -> Any:
    return jax.lax.stop_gradient(as_jax(array, role, dtype, may_round=False))


def as_mask(where: Any) -> Any:
    return None if where is None else as_jax(where, "where")


def stage(name: str, container: Container | None, arrays: dict[str, Any], **options: Any) -> Any:
    """An array that is None is left out. The results are those of the plain call."""
    call = CALLS[name]
    arrays = {role: array for role, array in arrays.items() if array is not None}
    types = None if container is None else (container._key, container._value)
    results = described(call, arrays | options, options.get("size"), types)
    halved = [dtype is INT64 and is_too_wide(dtype) for _, dtype in results]
    request = Request(
        name,
        None if container is None else id_of(container),
        options,
        {role: array.dtype.name for role, array in arrays.items()},
        [(dtype.name, is_halved) for (_, dtype), is_halved in zip(results, halved, strict=True)],
    )
    shapes = tuple(
        ((*shape, 2), np.int32) if is_halved else (shape, dtype.numpy)
        for (shape, dtype), is_halved in zip(results, halved, strict=True)
    )
    text = json.dumps(request, default=_plain)
    found = _program(text, shapes, tuple(halved), container is not None)(*arrays.values())
    if container is not None:
        # Outside a trace the lookup is then over before the container can change or be dropped.
        jax.block_until_ready([one for one in found if not isinstance(one, jax.core.Tracer)])
    return as_returned(call, found, "size" in options)


def _plain(option: Any) -> Any:
    is_concrete = isinstance(option, jax.Array) and not isinstance(option, jax.core.Tracer)
    if is_concrete or isinstance(option, np.generic | np.ndarray):
        return option.item()
    if isinstance(path := getattr(option, "path", option), os.PathLike):
        return os.fspath(path)
    raise TypeError(f"an option must be known when the call is traced, and {option!r} is not")


@functools.lru_cache(maxsize=256)
def _program(text: str, shapes: tuple[Any, ...], halved: tuple[bool, ...], is_lookup: bool) -> Any:
    """Under vmap a lookup is one call on all the rows, and a function is one for each batch."""
    target = jax.ffi.ffi_call(
        TARGET,
        [jax.ShapeDtypeStruct(*shape) for shape in shapes],
        vmap_method="broadcast_all" if is_lookup else "sequential",
    )

    def cuhash(*arrays: Any) -> list[Any]:
        found = target(*arrays, request=text)
        # Under shard_map a foreign call's results lose the axes over which its arguments vary, and
        # gradients then go wrong. This says that they depend on those, and XLA removes it.
        never = jnp.stack([array.ravel()[:0].any() for array in arrays]).any()
        found = [jnp.where(never, one, one) for one in found]
        return [
            _narrowed(one) if is_halved else one
            for one, is_halved in zip(found, halved, strict=True)
        ]

    return jax.jit(cuhash)


@atexit.register
def _finish_programs() -> None:
    """One that calls into an interpreter that is shutting down hangs it. Each device runs its
    programs in order, and one on a long array is not run ahead of them."""
    for device in jax.local_devices() if _program.cache_info().currsize else ():
        jnp.zeros(1 << 16, device=device).sum().block_until_ready()


def _narrowed(halves: Any) -> Any:
    """What int32 cannot hold, as may be a join's length, becomes its highest number."""
    low, high = halves[..., 0], halves[..., 1]
    return jnp.where(high == low >> 31, low, np.iinfo(np.int32).max)
