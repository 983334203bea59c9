"""The containers and functions behind one interface, for tests of what holds for them all."""

import numpy as np
import pytest
from support import in_order, to_numpy

import cuhash

ERASABLE = ["HashMap", "HashSet"]
KINDS = [*ERASABLE, "KeyIndex", "MultiMap"]
every_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, key, **options):
    """Values and ids are as wide as the key, so the key chooses the size of a slot."""
    word = "int32" if np.dtype(key).itemsize <= 4 else "int64"
    if kind == "KeyIndex":
        return cuhash.KeyIndex(key, id_dtype=word, **options)
    return getattr(cuhash, kind)(key, *[word] * (kind != "HashSet"), **options)


def put(container, keys):
    if hasattr(container, "add"):
        return container.add(keys)
    return container.insert(keys, *[1] * hasattr(container, "value_dtype"))


def keys_of(container, like=np):
    """A multimap's come once for each value."""
    return (
        container.items(like=like)[0] if hasattr(container, "items") else container.keys(like=like)
    )


def _filling(kind):
    def use(keys, **where):
        container = make(kind, "int64", capacity=200_000, **where)
        put(container, keys)
        return in_order(keys_of(container))

    return use


def _asking(kind, call):
    def use(keys, **where):
        container = make(kind, "int64", **where)
        put(container, np.arange(0, 3000, 3))
        answer = getattr(container, call)(keys)
        if call == "erase":
            return in_order(keys_of(container))
        return in_order(*answer) if call == "find_all" else _listed(answer)

    return use


def _sketching(scheme):
    def use(keys, **where):
        sketch = cuhash.HyperLogLog("int64", 6, scheme=scheme, **where)
        sketch.add(keys)
        return sketch.registers().tolist()

    return use


def _caching(keys, **where):
    cache = cuhash.KeyCache("int64", 100, **where)
    cache.add(np.arange(0, 300, 3))
    return _listed((*cache.add(keys, return_evicted=True), cache.get(keys)))


def _filtering(keys, **where):
    seen = cuhash.BloomFilter("int64", 1000, **where)
    return _listed((seen.add(keys, return_new=True), seen.contains(keys))), seen.bitset()


def _scattering(keys, **where):
    cells = np.zeros(3000, "int64")
    cuhash.atomics.add(cells, keys, keys, check=False, **where)
    return cells.tolist()


def _listed(answer):
    return list(map(_listed, answer)) if isinstance(answer, tuple) else to_numpy(answer).tolist()


# Each takes int64 keys and a container's options, and gives a list that follows from the keys.
USES = {
    **{f"into a {kind}": _filling(kind) for kind in KINDS},
    **{
        f"{kind}.{call}": _asking(kind, call)
        for kind, calls in [
            ("HashMap", ["find", "count", "erase"]),
            ("HashSet", ["contains", "erase"]),
            ("KeyIndex", ["get"]),
            ("MultiMap", ["contains", "count_each", "find_all"]),
        ]
        for call in calls
    },
    **{f"a sketch by {scheme}": _sketching(scheme) for scheme in ("xxh64", "datasketches")},
    "a KeyCache": _caching,
    "a BloomFilter": _filtering,
    "unique_all": lambda keys, **where: _listed(cuhash.unique_all(keys, **where)),
    "isin": lambda keys, **where: _listed(cuhash.isin(keys, [3, 70], **where)),
    "join": lambda keys, **where: in_order(*cuhash.join(keys, [3, 70, 70], **where)),
    "group_reduce": lambda keys, **where: _listed(cuhash.group_reduce(keys, keys, **where)),
    "approx_distinct": lambda keys, **where: cuhash.approx_distinct(keys, **where),
    "atomics": _scattering,
}
every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)
