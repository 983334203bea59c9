"""Building a map and looking keys up, beside torch and CuPy, which sort and bisect."""

import pytest
from workloads import KEYS, cupy, distinct_keys, drawn_keys, shuffled, torch

import cuhash

SECTION = "HashMap, 100M keys, G keys/s"
COUNTING = "Counting 100M int64 keys, G keys/s"

# (dtype, load): insert, get of present keys, get of absent ones.
TARGETS = {
    ("int32", 0.5): (30, 37, 35),
    ("int32", 0.8): (21, 33, 24),
    ("int64", 0.5): (21, 27, 25),
    ("int64", 0.8): (17, 24, 17),
}
# The same for cuCollections: see docs/performance.md.
CUCO = {
    ("int32", 0.5): (11.0, 24.2, 24.7),
    ("int32", 0.8): (10.5, 20.1, 11.8),
    ("int64", 0.5): (10.2, 20.7, 20.6),
    ("int64", 0.8): (9.3, 17.5, 10.6),
}
# For keys drawn from so many values: cuCollections, and the target.
COUNTS = {
    1: (138, 200),
    100: (153, 200),
    10**4: (24.7, 50),
    10**6: (22.3, 45),
    5 * 10**7: (10.0, 20),
}
SETTINGS = pytest.mark.parametrize(("dtype", "load"), TARGETS)
LIBRARIES = pytest.mark.parametrize("library", ["torch", "CuPy"])
PRESENCE = pytest.mark.parametrize("presence", ["present", "absent"])


def beside(dtype, load, call):
    return {"cuco": CUCO[dtype, load][call], "target": TARGETS[dtype, load][call]}


def queries_and_answers(keys, dtype, presence):
    if presence == "present":
        queries = shuffled(keys)
        return queries, ~queries
    return distinct_keys(len(keys), dtype, start=len(keys)), torch.full_like(keys, -1)


@SETTINGS
def test_insert(seconds, report, atomics, dtype, load):
    keys = distinct_keys(KEYS, dtype)
    values = ~keys
    with cuhash.HashMap(dtype, dtype, capacity=KEYS, max_load=load, atomics=atomics) as m:
        taken = seconds(lambda: m.insert(keys, values), setup=m.clear)
        assert len(m) == KEYS
        assert torch.equal(m.get(keys, 0), values)
    report(
        SECTION,
        f"{dtype}, load {load}, insert",
        atomics,
        KEYS / taken / 1e9,
        **beside(dtype, load, 0),
    )


@PRESENCE
@SETTINGS
def test_get(seconds, report, atomics, dtype, load, presence):
    keys = distinct_keys(KEYS, dtype)
    queries, answers = queries_and_answers(keys, dtype, presence)
    out = torch.zeros_like(keys)
    with cuhash.HashMap(dtype, dtype, capacity=KEYS, max_load=load, atomics=atomics) as m:
        m.insert(keys, ~keys)
        taken = seconds(lambda: m.get(queries, -1, out=out))
    assert torch.equal(out, answers)
    notes = beside(dtype, load, 1 if presence == "present" else 2)
    report(SECTION, f"{dtype}, load {load}, get {presence}", atomics, KEYS / taken / 1e9, **notes)


def sort_pairs(library, keys, values):
    if library == "torch":
        ordered, order = torch.sort(keys)
        return ordered, values[order]
    order = cupy.argsort(keys)
    return keys[order], values[order]


def in_library(library, *tensors):
    return tensors if library == "torch" else [cupy.asarray(tensor) for tensor in tensors]


@LIBRARIES
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_build_by_sorting(seconds, report, library, dtype):
    keys = distinct_keys(KEYS, dtype)
    pairs = in_library(library, keys, ~keys)
    taken = seconds(lambda: sort_pairs(library, *pairs))
    ordered, values = sort_pairs(library, *pairs)
    assert (ordered[1:] > ordered[:-1]).all()
    assert (values == ~ordered).all()
    report(SECTION, f"{dtype}, load 0.5, insert", library, KEYS / taken / 1e9)


@LIBRARIES
@PRESENCE
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_get_by_bisecting(seconds, report, library, dtype, presence):
    keys = distinct_keys(KEYS, dtype)
    ordered, values = sort_pairs(library, *in_library(library, keys, ~keys))
    queries, answers = in_library(library, *queries_and_answers(keys, dtype, presence))
    xp = torch if library == "torch" else cupy

    def get():
        rows = xp.searchsorted(ordered, queries).clip(0, KEYS - 1)
        return xp.where(ordered[rows] == queries, values[rows], -1)

    taken = seconds(get)
    assert (get() == answers).all()
    report(SECTION, f"{dtype}, load 0.5, get {presence}", library, KEYS / taken / 1e9)


def test_get_a_million(seconds, report, atomics):
    keys = distinct_keys(1_000_000, "int32")
    queries, answers = queries_and_answers(keys, "int32", "present")
    out = torch.zeros_like(keys)
    with cuhash.HashMap("int32", "int32", capacity=len(keys), max_load=0.5, atomics=atomics) as m:
        m.insert(keys, ~keys)
        taken = seconds(lambda: m.get(queries, -1, out=out), calls=1000)
    assert torch.equal(out, answers)
    report(
        SECTION,
        "int32, 1M keys, get present",
        atomics,
        len(keys) / taken / 1e9,
        cuco=39.4,
        target=45,
    )


CHOICES = pytest.mark.parametrize("choices", COUNTS)


@CHOICES
def test_count(seconds, report, atomics, choices):
    keys = drawn_keys(KEYS, choices)
    unique, counts = torch.unique(keys, return_counts=True)
    with cuhash.HashMap("int64", "int64", capacity=choices, atomics=atomics) as m:
        taken = seconds(lambda: m.accumulate(keys), setup=m.clear)
        assert len(m) == len(unique)
        assert torch.equal(m.get(unique, 0), counts)
    cuco, target = COUNTS[choices]
    report(
        COUNTING, f"drawn from {choices:,}", atomics, KEYS / taken / 1e9, cuco=cuco, target=target
    )


@LIBRARIES
@CHOICES
def test_count_by_sorting(seconds, report, library, choices):
    (keys,) = in_library(library, drawn_keys(KEYS, choices))
    xp = torch if library == "torch" else cupy
    taken = seconds(lambda: xp.unique(keys, return_counts=True))
    unique, counts = xp.unique(keys, return_counts=True)
    assert counts.sum() == KEYS
    assert counts[0] == (keys == unique[0]).sum()
    report(COUNTING, f"drawn from {choices:,}", library, KEYS / taken / 1e9)
