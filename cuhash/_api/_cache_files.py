"""A KeyCache's settings and contents, to and from a saved file. docs/formats.md describes it."""

from typing import Any

import numpy as np

from cuhash._api._cache_store import SAVED_COUNTS, Snapshot
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, UINT8
from cuhash._io import Contents, SavedFile
from cuhash._keys import KeyType
from cuhash._ops.cache._layout import MOST_ADMITTING_ROWS, MOST_IDS, POLICIES, CacheLayout

LARGEST_COUNT = (1 << 63) - 1


def checked_layout(key: KeyType, capacity: Any, policy: Any, admit_after: Any) -> CacheLayout:
    return CacheLayout(
        key,
        _arguments.integer("capacity", capacity, 1, MOST_IDS),
        _arguments.choice("policy", policy, POLICIES),
        _arguments.integer("admit_after", admit_after, 1, MOST_ADMITTING_ROWS),
    )


def contents_of(layout: CacheLayout, snapshot: Snapshot) -> Contents:
    settings = {name: getattr(layout, name) for name in ("capacity", "policy", "admit_after")}
    fields = layout.key.saved_fields() | settings | {"length": len(snapshot.arrays["ids"])}
    return Contents(fields | snapshot.counts, snapshot.arrays)


def read(saved: SavedFile) -> tuple[CacheLayout, Snapshot]:
    """Checks all but that the keys are distinct."""
    key, settings = saved.key(), (saved.integer("capacity"), saved.field("policy", str))
    with saved.checking():
        layout = checked_layout(key, *settings, saved.integer("admit_after"))
    length = saved.integer("length", 0, layout.capacity)
    counts = {name: saved.integer(name, 0, LARGEST_COUNT) for name in SAVED_COUNTS}
    arrays = {"keys": saved.whole("keys", key.dtype, length, key.axes)}
    for name in ("ids", "clocks", *["scores"] * layout.has_scores):
        arrays[name] = saved.whole(name, INT64, length)
    if layout.sketch_bytes:
        arrays["sketch"] = saved.whole("sketch", UINT8, layout.sketch_bytes)

    if (np.diff(arrays["ids"].clip(-1, MOST_IDS), prepend=-1, append=layout.capacity) <= 0).any():
        raise saved.damaged("its ids do not ascend from 0 to below its capacity")
    if ((arrays["clocks"] < 0) | (arrays["clocks"] >= counts["clock"])).any():
        raise saved.damaged("a key's clock is not below its own")
    if counts["hand"] >= layout.runs:
        raise saved.damaged("its hand is past its capacity")
    return layout, Snapshot(counts, arrays)
