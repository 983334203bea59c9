"""Calls of every kind, each on something that already holds data, for a fault to strike."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from support import drawn

import cuhash

KEYS = drawn(12_000, 9000)
ROWS = drawn(12_000, 9000, ("int32", 3))
VALUES = np.arange(len(KEYS)) - 20_000
WORDS = KEYS[:1500].astype(str)


class Scene(NamedTuple):
    """make(where) gives the subject, and call(subject, where) a result that does not vary."""

    make: Callable
    call: Callable


def holding(kind, *dtypes, keys=KEYS[:400], **options):
    def make(where):
        container = kind(*dtypes, **options, **where)
        if hasattr(container, "add"):
            container.add(keys)
        else:
            container.insert(keys, *[1] * (len(dtypes) - 1))
        return container

    return make


def saved_and_loaded(container, where):
    container.save(file := io.BytesIO())
    return cuhash.load(file, **where)


def merge_another(sketch, where):
    sketch.merge(holding(cuhash.HyperLogLog, keys=KEYS)(where))


def two_aggregates(keys, **where):
    groups = cuhash.group_by({"word": keys, "digit": KEYS[: len(keys)] % 10}, **where)
    values = VALUES[: len(keys)]
    return tuple(groups.agg(sum=(values, "sum"), distinct=(values, "nunique")).values())


def function(call, *arrays, **options):
    return Scene(lambda _: arrays[0].copy(), lambda x, at: call(x, *arrays[1:], **options, **at))


a_map = holding(cuhash.HashMap, "int64", "int64")
a_full_map = holding(cuhash.HashMap, "int64", "int64", keys=KEYS, max_load=0.9)
a_multimap = holding(cuhash.MultiMap, "int64", "int64")

SCENES = {
    "accumulate": Scene(a_map, lambda m, _: m.accumulate(KEYS, VALUES, "max")),
    "float sum": Scene(
        holding(cuhash.HashMap, "int64", "float64"), lambda m, _: m.accumulate(KEYS, 0.5)
    ),
    "assign last": Scene(a_map, lambda m, _: m.assign(KEYS, VALUES, keep="last")),
    "erase": Scene(a_full_map, lambda m, _: m.erase(KEYS[:6000])),
    "reserve": Scene(a_full_map, lambda m, _: m.reserve(50_000)),
    "find": Scene(a_full_map, lambda m, _: m.find(KEYS[::-1])),
    "save and load": Scene(a_full_map, saved_and_loaded),
    "set": Scene(
        holding(cuhash.HashSet, ("int32", 3), keys=ROWS[:400]),
        lambda s, _: s.insert(ROWS, keep="first", return_new=True),
    ),
    "index": Scene(holding(cuhash.KeyIndex, "int64"), lambda x, _: x.add(KEYS)),
    "string index": Scene(
        holding(cuhash.KeyIndex, "string", keys=WORDS[:400]), lambda x, _: x.add(WORDS)
    ),
    "cache": Scene(
        holding(cuhash.KeyCache, "int64", 5000, policy="lfu"),
        lambda c, _: c.add(KEYS, None, 1, True),
    ),
    "multimap": Scene(a_multimap, lambda mm, _: mm.insert(KEYS, VALUES)),
    "multimap reserve": Scene(a_multimap, lambda mm, _: mm.reserve(50_000)),
    "multimap copy": Scene(a_multimap, lambda mm, _: mm.copy().find_all(KEYS)),
    "filter": Scene(holding(cuhash.BloomFilter, "int64", 20_000), lambda f, _: f.add(KEYS, True)),
    "merge": Scene(holding(cuhash.HyperLogLog), merge_another),
    "scatter": Scene(
        lambda _: np.zeros(50, "int8"),
        lambda cells, where: cuhash.atomics.add(cells, KEYS % 50, 1, **where),
    ),
    "unique": function(cuhash.unique_all, ROWS, axis=0),
    "group_reduce": function(cuhash.group_reduce, KEYS, VALUES),
    "join": function(lambda *a, **k: np.sort(cuhash.join(*a, **k)), KEYS, KEYS[:3000]),
    "group_by": function(two_aggregates, WORDS),
    "outer join": function(lambda *a, **k: np.sort(cuhash.join(*a, "outer", **k)), WORDS, ["7"]),
    "approx_distinct": function(cuhash.approx_distinct, KEYS, by=KEYS % 3),
}

every_scene = pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)


def state(thing):
    """Of a container, an array or a tuple of them, in a form that compares."""
    if isinstance(thing, tuple):
        return tuple(map(state, thing))
    if isinstance(thing, cuhash.HyperLogLog):
        return state(thing.registers())
    if isinstance(thing, cuhash.BloomFilter):
        return thing.bitset()
    if not hasattr(thing, "key_dtype"):
        return np.asarray(thing).tobytes() if thing is not None else None
    if thing.key_dtype == "string":
        return thing.keys().tolist(), state(thing.get(WORDS))
    rows = np.column_stack(
        thing.items(like=np) if hasattr(thing, "items") else [thing.keys(like=np)]
    )
    listed = rows if isinstance(thing, cuhash.KeyIndex) else rows[np.lexsort(rows.T)]
    keys = ROWS if thing.key_dtype.shape else KEYS
    return len(thing), state(listed), state(thing.contains(keys))


def outcomes(scene, where):
    """With no fault: the subject's state before and after the call, and the result's."""
    subject = scene.make(where)
    before, result = state(subject), state(scene.call(subject, where))
    return before, state(subject), result
