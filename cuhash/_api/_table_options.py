"""What a table is made from: its options, checked, and its modules."""

import hashlib
import numbers
import secrets
from typing import Any, NamedTuple

from cuhash._api._table import Table
from cuhash._core import _arguments, _settings
from cuhash._core._dtypes import INT32, DType
from cuhash._interop import Buffers
from cuhash._jit._modules import bulk_parts, map_module
from cuhash._keys import KeyType
from cuhash._ops.table._layout import Layout
from cuhash._ops.table._paths import PATHS
from cuhash._ops.table._settings import Settings


class Options(NamedTuple):
    capacity: int
    max_load: float
    grow: bool
    seed: int
    scratch_limit: int | None
    path: str

    @classmethod
    def checked(
        cls, capacity: Any, max_load: Any, grow: Any, seed: Any, scratch_limit: Any
    ) -> "Options":
        capacity = _arguments.integer("capacity", capacity, 0)
        max_load = checked_load(max_load)
        grow = _arguments.flag("grow", grow)
        if scratch_limit is not None:
            scratch_limit = _arguments.integer("scratch_limit", scratch_limit, 0)
        return cls(capacity, max_load, grow, hash_seed(seed), scratch_limit, chosen_path())


def chosen_path() -> str:
    return _arguments.choice("CUHASH_PATH", _settings.text("CUHASH_PATH") or "auto", PATHS)


def checked_load(max_load: Any) -> float:
    if not isinstance(max_load, numbers.Real):
        raise TypeError(f"max_load must be a number, not {max_load!r}")
    if not 0.1 <= float(max_load) <= 0.95:
        raise ValueError(f"max_load must be from 0.1 to 0.95, not {max_load}")
    return float(max_load)


def open_table(buffers: Buffers, key: KeyType, value: DType | None, options: Options) -> Table:
    """With no `value` it is a set."""
    spec, parts, limit = map_module(key, value), bulk_parts(key), options.scratch_limit
    path = options.path if parts else "direct"
    settings = Settings(
        loader=buffers.loader,
        spec=spec,
        module=buffers.loader(spec),
        bulk_parts=parts,
        key_bytes=key.width,
        value_bytes=value.width if value else 0,
        seed=options.seed,
        path=path,
        scratch_limit=buffers.device.total_memory // 3 if limit is None else limit,
        parts={},
    )
    word_bytes = 8 if max(key.width, settings.value_bytes) > 4 else 4
    layout = Layout(
        word_bytes, bool(value), options.max_load, options.grow, key.width * key.is_wide
    )
    return Table(buffers, key, value or INT32, settings, layout.holding(options.capacity))


def hash_seed(seed: int | None) -> int:
    """Spread over 64 bits, so that neighbouring seeds give unrelated tables."""
    number = secrets.randbits(64) if seed is None else _arguments.integer("seed", seed)
    digest = hashlib.blake2b(hex(number).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
