"""An embedding's entries in a state dict, which docs/formats.md describes. They hold every rank's
part, so that any number of ranks can load them."""

import io
import warnings
from typing import Any

import numpy as np
import torch

from cuhash import _io
from cuhash._api import _cache_files
from cuhash._api._cache_store import SAVED_COUNTS, Snapshot
from cuhash._api._keycache import KeyCache
from cuhash._core._errors import FormatError
from cuhash._core._signals import HeldSignals
from cuhash._ops.cache._layout import CacheLayout
from cuhash.torch import _handles
from cuhash.torch._sharding import Shards, by_owner, divided
from cuhash.torch._weights import Notes

ENTRIES = ("weight", "saved", "saved_lengths")
# Rows are picked from a checkpoint so many bytes at a time.
_PIECE_BYTES = 1 << 26


def saved(weight: Any, cache: KeyCache, shards: Shards | None) -> dict[str, Any]:
    files = _handles.saved(cache)
    lengths = [len(files)]
    if shards:
        (weight, _), (files, lengths) = shards.joined(weight), shards.joined(files)
    return dict(zip(ENTRIES, (weight, files, torch.tensor(lengths, device="cpu")), strict=True))


def load(weight: Any, cache: KeyCache, capacity: int, notes: Notes, *entries: Any) -> None:
    """Raises FormatError or ValueError, with nothing changed, if they do not fit."""
    table, files, lengths = entries
    check_table(table, (capacity, weight.shape[1]))
    layout, shards = cache._store.layout, notes.shards
    parts = [_read(file, layout, len(rows)) for file, rows in _split(files, lengths, capacity)]
    rank, ranks = (shards.peers.rank, shards.peers.size) if shards else (0, 1)
    if len(parts) == ranks:
        own = divided(capacity, ranks)[rank]
        snapshot, origins = parts[rank], slice(own.start, own.stop)
    else:
        snapshot, origins = _share_of(parts, cache, capacity, rank, ranks)
    options = {"atomics": cache.atomics, "bundle": cache._loader.bundle, "device": cache.device}
    with KeyCache._holding(layout, snapshot, **options) as source, HeldSignals():
        cache._refill(source)
        copy_rows(weight, table, origins)
        weight.grad, notes.origins = None, origins
        notes.release()


def check_table(table: Any, shape: tuple[int, ...]) -> None:
    if not (isinstance(table, torch.Tensor) and table.is_floating_point()):
        raise ValueError(f"its rows are a {getattr(table, 'dtype', type(table).__name__)}")
    if table.shape != shape:
        raise ValueError(f"it has the shape {tuple(table.shape)}, not {shape}")


@torch.no_grad()  # type: ignore[untyped-decorator]
def copy_rows(target: Any, table: Any, origins: Any) -> None:
    """`origins` is a slice of the table, or else has a row of it for each of the target's."""
    if isinstance(origins, slice):
        target.copy_(table[origins])
        return
    if target.untyped_storage().data_ptr() == table.untyped_storage().data_ptr():
        table = table.clone()
    step = max(_PIECE_BYTES // target[0].nbytes, 1)
    for first in range(0, len(target), step):
        target[first : first + step] = table[origins[first : first + step].to(table.device)]


def _split(files: Any, lengths: Any, capacity: int) -> list[tuple[Any, range]]:
    """Each shard's saved file, and its rows."""
    for tensor, dtype in ((files, torch.uint8), (lengths, torch.int64)):
        if not (isinstance(tensor, torch.Tensor) and tensor.dtype == dtype and tensor.ndim == 1):
            raise FormatError(
                "Its keys are saved as uint8, and their lengths as int64, each with one axis. "
                "Leave both out when you cast a checkpoint."
            )
    counts = lengths.tolist()
    if not counts or min(counts) < 0 or sum(counts) != len(files):
        raise FormatError("The lengths of its saved keys do not add up.")
    pieces = files.cpu().contiguous().split(counts)
    return list(zip(pieces, divided(capacity, len(counts)), strict=True))


def _read(file: Any, ours: CacheLayout, capacity: int) -> Snapshot:
    with _io.opened(io.BytesIO(file.numpy())) as opened:
        if opened.kind != KeyCache._kind:
            raise ValueError(f"its keys are a {opened.kind}")
        layout, snapshot = _cache_files.read(opened)
    if layout != ours._replace(capacity=capacity):
        raise ValueError(
            f"it has {layout.capacity:,} keys of {layout.key}, policy={layout.policy!r} and "
            f"admit_after={layout.admit_after}"
        )
    return snapshot


def _share_of(
    parts: list[Snapshot], cache: KeyCache, capacity: int, rank: int, ranks: int
) -> tuple[Snapshot, Any]:
    """This rank's keys, numbered anew, and the origins of its rows. Statistics and the counts of
    admission start again."""
    starts = [rows.start for rows in divided(capacity, len(parts))]
    rows = np.concatenate([p.arrays["ids"] + start for p, start in zip(parts, starts, strict=True)])
    names = [name for name in parts[0].arrays if name not in ("ids", "sketch")]
    arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in names}
    _, places, counts = by_owner(cache, torch.from_numpy(arrays["keys"]), ranks)
    place = places.cpu().numpy() - sum(counts[:rank])
    own = np.flatnonzero((place >= 0) & (place < counts[rank]))
    if (excess := len(own) - cache.capacity) > 0:
        warnings.warn(
            f"Rank {rank} of {ranks} owns {len(own):,} keys of the checkpoint and has room for "
            f"{cache.capacity:,}, so the {excess:,} least worth keeping are evicted.",
            stacklevel=2,
        )
        worth = [arrays[name][own] for name in ("clocks", "scores") if name in arrays]
        own = np.sort(own[np.lexsort(worth)[excess:]])
    clock = max(part.counts["clock"] for part in parts)
    kept = {name: array[own] for name, array in arrays.items()} | {"ids": np.arange(len(own))}
    # A row with no key is started before it is used, so any origin will do.
    origins = np.pad(rows[own], (0, cache.capacity - len(own)))
    counts_kept = dict.fromkeys(SAVED_COUNTS, 0) | {"clock": clock}
    return Snapshot(counts_kept, kept), torch.from_numpy(origins)
