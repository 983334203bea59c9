"""One small container of each kind. tests/fixtures holds them as each format version saved them."""

import numpy as np
from support import ROOT

import cuhash


def hash_map(device):
    m = cuhash.HashMap("int64", "bfloat16", capacity=9, max_load=0.75, grow=False, device=device)
    m.insert([0, 1, -1, -(2**63), 2**63 - 1], [0.5, -0.0, np.inf, 3, -7])
    return m


def hash_set(device):
    rows = cuhash.HashSet(("int32", 3), device=device)
    rows.insert([[1, 2, 3], [0, 0, 0], [3, 2, 1]])
    return rows


def key_index(device):
    index = cuhash.KeyIndex("float64", id_dtype="int32", device=device)
    index.add([2.5, np.nan, 0.0, -1.0])
    return index


def multi_map(device):
    pairs = cuhash.MultiMap("int64", "uint8", device=device)
    pairs.insert([7, 8, 7, 7], [255, 1, 0, 0])
    return pairs


def sketch(device):
    seen = cuhash.HyperLogLog("int32", 5, device=device)
    seen.add(range(100))
    return seen


def datasketches_sketch(device):
    seen = cuhash.HyperLogLog("float32", 4, scheme="datasketches", device=device)
    seen.add(range(100))
    return seen


def string_index(device):
    index = cuhash.KeyIndex("string", "int32", capacity=5, grow=False, device=device)
    index.add(["tea", "", None, "café", "tea"])
    return index


def string_sketch(device):
    seen = cuhash.HyperLogLog("string", 5, device=device)
    seen.add(list(map(str, range(100))))
    return seen


def wide_set(device):
    rows = cuhash.HashSet(("int32", 13), device=device)
    rows.insert(np.arange(39, dtype="int32").reshape(3, 13))
    return rows


def key_cache(device):
    cache = cuhash.KeyCache("int64", 3, policy="lfu", device=device)
    cache.add([7, 8, 9, 7, 6]), cache.add([-1, 9]), cache.erase([7])
    return cache


def bloom_filter(device):
    seen = cuhash.BloomFilter("string", 50, 0.1, device=device)
    seen.add(["tea", "", None, "café"])
    return seen


def fixture_of(sample):
    (saved,) = (ROOT / "tests" / "fixtures").glob(f"version_*/{sample.__name__}.npz")
    return saved


SAMPLES = [hash_map, hash_set, key_index, multi_map, sketch, datasketches_sketch]
SAMPLES += [string_index, string_sketch, wide_set, key_cache, bloom_filter]
_SETTINGS = ("key_dtype", "value_dtype", "id_dtype", "max_load", "dtype", "precision", "scheme")


def state(container):
    """Everything that a saved file should keep, in a form that compares bit for bit."""
    settings = [type(container), *(getattr(container, name, None) for name in _SETTINGS)]
    if isinstance(container, cuhash.HyperLogLog):
        return settings, container.registers().tolist()
    if isinstance(container, cuhash.BloomFilter):
        return (
            settings,
            container.capacity,
            container.error_rate,
            container.bitset(),
            None in container,
        )
    if isinstance(container, cuhash.KeyCache):
        settings += [container.capacity, container.policy, container.clock, container.stats()]
        return settings, [array.tolist() for array in container.items()]
    settings.append(container._grows() or container.capacity)
    if str(container.key_dtype) == "string":
        return settings, container.keys().tolist()
    arrays = container.items(like=np) if hasattr(container, "items") else [container.keys(like=np)]
    rows = [b"".join(item.tobytes() for item in row) for row in zip(*arrays, strict=True)]
    return settings, rows if isinstance(container, cuhash.KeyIndex) else sorted(rows)
