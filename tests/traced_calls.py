"""A use of every call that has a torch operator, and random programs of them."""

import random
from types import SimpleNamespace

from support import in_order

import cuhash

KEYS = 50


def containers(torch, grow=True, device="cpu"):
    """With cells for the atomics."""
    options = {} if grow else {"capacity": 20_000, "grow": False}
    return SimpleNamespace(
        torch=torch,
        map=cuhash.HashMap("int64", "int64", **options),
        set=cuhash.HashSet("int64", **options),
        index=cuhash.KeyIndex("int64", "int32", **options),
        cache=cuhash.KeyCache("int64", 12, policy="lfu"),
        scored=cuhash.KeyCache(("int64", 2), 12, policy="score"),
        filter=cuhash.BloomFilter("int64", 20, 0.2),
        other_filter=cuhash.BloomFilter("int64", 20, 0.2),
        multimap=cuhash.MultiMap("int64", "int64", **options),
        sketch=cuhash.HyperLogLog(precision=6),
        other=cuhash.HyperLogLog(precision=8),
        cells=torch.zeros(KEYS, dtype=torch.int64, device=device),
    )


def contents(c):
    listed = (c.map.items(), (c.set.keys(),), c.multimap.items())
    return [
        *(in_order(*arrays) for arrays in listed),
        c.index.keys().tolist(),
        *([array.tolist() for array in cache.items()] for cache in (c.cache, c.scored)),
        c.filter.bitset(),
        c.sketch.registers().tolist(),
        c.cells.tolist(),
    ]


def _set_item(c, x):
    c.map[x] = x.flip(0)


def _delete_item(c, x):
    c.map.insert(x[:1], 0)
    del c.map[x[:1]]


def _get_item(c, x):
    c.map.insert(x, 0)
    return c.map[x]


def _merge(c, x):
    c.other.add(x * 7)
    c.sketch.merge(c.other)


def _add_distinct(c, x):
    values, inverse = cuhash.unique_inverse(x)
    return c.index.add(values + 1)[inverse]


def _aggregate(c, x):
    groups = cuhash.group_by(x % 4)
    found = groups.agg(total=(x, "sum"), users=(x[:, None].expand(-1, 2), "nunique"))
    return groups.keys, groups.first_rows, groups.sizes, *found.values()


def _sorted(arrays):
    return [array.sort().values if array.ndim else array for array in arrays]


# Each takes the containers and keys below KEYS. No result depends on a race or a seed.
QUEUED = {
    "insert": lambda c, x: c.map.insert(x, x.flip(0), "first"),
    "insert with a mask": lambda c, x: c.map.insert(x, 3, "last", True, where=x > 5),
    "assign": _set_item,
    "accumulate": lambda c, x: c.map.accumulate(x),
    "maximum": lambda c, x: c.map.accumulate(x, x.flip(0), "max", where=x % 2 == 0),
    "erase": lambda c, x: c.map.erase(x[::2]),
    "clear": lambda c, x: c.map.clear(),
    "get": lambda c, x: c.map.get(x, -1),
    "get with defaults": lambda c, x: c.map.get(x + 1, x),
    "find": lambda c, x: c.map.find(x),
    "sized items": lambda c, x: _sorted(c.map.items(like=x, size=2 * KEYS, fill_value=-1)),
    "sized values": lambda c, x: _sorted(c.map.values(like=c.torch, size=2 * KEYS)),
    "set insert": lambda c, x: c.set.insert(x),
    "set insert with a mask": lambda c, x: c.set.insert(x, "first", return_new=True),
    "set erase": lambda c, x: c.set.erase(x, where=x < 30),
    "contains": lambda c, x: c.set.contains(x),
    "index add": lambda c, x: c.index.add(x),
    "index get": lambda c, x: c.index.get(x - 1),
    "index clear": lambda c, x: c.index.clear(),
    "sized keys": lambda c, x: c.index.keys(like=c.torch, size=9),
    "cache add": lambda c, x: c.cache.add(x, protect=2, where=x > 2),
    "cache add with scores": lambda c, x: c.scored.add(x[:, None].repeat(1, 2), -x, 1, True),
    "cache add with one score": lambda c, x: c.scored.add(x[:, None].repeat(1, 2), 5),
    "cache get": lambda c, x: c.cache.get(x),
    "cache erase": lambda c, x: c.cache.erase(x[:2]),
    "cache expire": lambda c, x: c.cache.expire(2),
    "sized cache items": lambda c, x: c.cache.items(1, like=x, size=5),
    "multimap insert": lambda c, x: c.multimap.insert(x, 1),
    "count_each": lambda c, x: c.multimap.count_each(x),
    "sized find_all": lambda c, x: c.multimap.find_all(x, size=7).length,
    "filter add": lambda c, x: c.filter.add(x, where=x < 40),
    "filter add with a mask": lambda c, x: c.filter.add(x, return_new=True),
    "filter contains": lambda c, x: c.filter.contains(x + 1),
    "sketch add": lambda c, x: c.sketch.add(x),
    "sketch clear": lambda c, x: c.sketch.clear(),
    "isin": lambda c, x: cuhash.isin(x, x[:2] + 1, invert=True),
    "sized unique_values": lambda c, x: cuhash.unique_values(x, size=x.shape[0], order="sorted"),
    "sized unique_counts": lambda c, x: cuhash.unique_counts(x, size=5, fill_value=-1),
    "sized unique_inverse": lambda c, x: cuhash.unique_inverse(x, size=5, where=x > 9),
    "sized unique_all": lambda c, x: cuhash.unique_all(c.torch.stack([x, x], 1), axis=0, size=60),
    "sized group_reduce": lambda c, x: cuhash.group_reduce(x, x.flip(0), "min", size=8),
    "sized unique_all of wide rows": lambda c, x: cuhash.unique_all(
        x.expand(2, 5, -1), axis=-1, size=4, order="sorted"
    ),
    "sized semi join": lambda c, x: cuhash.join(x, x[1:], "semi", size=4, nulls_equal=False),
    "xxh64": lambda c, x: cuhash.xxh64(x, 2**64 - 1),
    "sized join": lambda c, x: cuhash.join(x, x[:1], size=3).length,
}


def _scatter(op, check):
    def scatter(c, x):
        return getattr(cuhash.atomics, op)(c.cells, x, x.flip(0), check=check)

    def fetch(c, x):
        operands = (0, x[:1]) if op == "compare_exchange" else (x[:1],)
        return getattr(cuhash.atomics, op)(c.cells, x[:1], *operands, check=check)

    return fetch if op in ("fetch_add", "exchange", "compare_exchange") else scatter


_SCATTERS = [name for name in cuhash.atomics.__all__ if name != "support"]
QUEUED |= {f"unchecked {op}": _scatter(op, False) for op in _SCATTERS}

WAITING = {
    "[]": _get_item,
    "del": _delete_item,
    "merge": _merge,
    "filter merge": lambda c, x: (c.other_filter.add(x * 3), c.filter.merge(c.other_filter))[1],
    "check": lambda c, x: c.map.check(),
    "items": lambda c, x: _sorted(c.map.items(like=c.torch)),
    "values": lambda c, x: c.map.values(like=x).sum(),
    "keys": lambda c, x: c.index.keys(like=x),
    "cache items": lambda c, x: c.cache.items(like=c.torch),
    "find_all": lambda c, x: c.multimap.find_all(x),
    "multimap items": lambda c, x: c.multimap.items(like=c.torch),
    "unique_values": lambda c, x: cuhash.unique_values(x),
    "unique_counts": lambda c, x: cuhash.unique_counts(x, order="sorted"),
    "unique_inverse": lambda c, x: cuhash.unique_inverse(x),
    "unique_all": lambda c, x: cuhash.unique_all(x),
    "ids by way of the distinct keys": _add_distinct,
    "group_reduce": lambda c, x: cuhash.group_reduce(x, 2, dtype="int32"),
    "join": lambda c, x: _sorted(cuhash.join(x, x[:3], "left")),
    "group_by": lambda c, x: cuhash.group_by(x, "sorted", where=x > 3).ids,
    "aggregates": _aggregate,
    "approx_distinct": lambda c, x: x + cuhash.approx_distinct(x),
    "approx_distinct by": lambda c, x: cuhash.approx_distinct(x, 8, x % 3),
    **{f"checked {op}": _scatter(op, True) for op in _SCATTERS},
}
STEPS = QUEUED | WAITING


def program(c, names, kept):
    """It returns the results of the steps that are `kept`."""
    steps = [STEPS[name] for name in names]

    def run(x):
        results = []
        for number, (step, is_kept) in enumerate(zip(steps, kept, strict=True)):
            # Equal arguments come up often, which tempts a compiler to merge calls.
            result = step(c, x if number % 3 else (x + number) % KEYS)
            if is_kept:
                results.append(result)
        return results

    return run


def random_steps(seed, among, count=14):
    """Most are on the map, where their order shows."""
    draw = random.Random(seed)
    on_the_map = list(QUEUED)[:10]
    names = [draw.choice(draw.choice([on_the_map, list(among)])) for _ in range(count)]
    return names, [draw.random() < 0.7 for _ in names]


def as_lists(results):
    if isinstance(results, list | tuple):
        return list(map(as_lists, results))
    return None if results is None else (results.dtype, results.device.type, results.tolist())
