"""KeyCache: its arguments, admission, and what happens only in long runs or large caches."""

import io
import json
import zipfile

import numpy as np
import pytest
from cache_model import Model
from numpy.testing import assert_array_equal
from support import distinct, drawn, needs_gpu

import cuhash


@pytest.fixture
def make(device, atomics):
    return lambda capacity, key="int64", **options: cuhash.KeyCache(
        key, capacity, **options, device=device, atomics=atomics
    )


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr("cuhash._ops.cache._add.MOST_EXACT_IDS", 1)
    monkeypatch.setattr("cuhash._ops.cache._add.LEAST_WINDOW", 64)


def everything(cache):
    return [array.tolist() for array in cache.items()], cache.clock, cache.stats()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"capacity": 0}, ValueError, "capacity must be at least 1"),
        ({"capacity": 2**31 + 1}, ValueError, "capacity must be at most"),
        ({"capacity": 10.0}, TypeError, "capacity"),
        ({"policy": "fifo"}, ValueError, "'lru', 'lfu', 'score'"),
        ({"admit_after": 0}, ValueError, "admit_after"),
        ({"key_dtype": "string"}, TypeError, "KeyIndex"),
    ],
)
def test_bad_settings_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        cuhash.KeyCache(**{"key_dtype": "int64", "capacity": 10, "device": "cpu"} | arguments)


@pytest.mark.parametrize(
    ("policy", "arguments", "error", "message"),
    [
        ("lru", {"protect": 0}, ValueError, "protect"),
        ("lru", {"protect": 2**63}, ValueError, "protect"),
        ("lru", {"protect": 1.5}, TypeError, "protect"),
        (" LFU ", {"scores": [1, 2]}, ValueError, 'this one is "lfu"'),
        ("score", {}, ValueError, "needs scores"),
        ("score", {"scores": [1]}, ValueError, "shape"),
        ("score", {"scores": np.ones(2)}, TypeError, "int64"),
        ("lru", {"keys": np.ones(2)}, TypeError, "int64"),
        ("lru", {"return_evicted": 1}, TypeError, "return_evicted"),
        ("lru", {"out": np.empty(2, "int64")}, TypeError, "tuple of 2"),
        ("lru", {"out": (np.empty(2, "int64"), np.empty(3, bool))}, ValueError, "shape"),
    ],
)
def test_a_bad_add_changes_nothing(device, policy, arguments, error, message):
    cache = cuhash.KeyCache("int64", 2, policy=policy, device=device)
    cache.add([1, 2], 5 if policy == "score" else None)
    before = everything(cache)
    with pytest.raises(error, match=message):
        cache.add(**{"keys": [3, 4]} | arguments)
    assert everything(cache) == before


def test_results_have_the_keys_shape_and_may_go_to_out(make):
    cache, keys = make(4, ("int32", 3)), np.arange(18, dtype="int32").reshape(2, 3, 3)
    assert cache.add(keys).ids.tolist() == [[0, 1, 2], [3, -1, -1]]
    newer = keys + 100
    out = np.empty((2, 3), "int64"), np.empty((2, 3), bool), np.empty((2, 3), bool), newer
    results = cache.add(newer, return_evicted=True, out=out)
    assert all(one is other for one, other in zip(results, out, strict=True))
    assert_array_equal(newer, keys * results.evicted[..., None])
    assert cache.get(keys + 100).tolist() == [[0, 1, 2], [3, -1, -1]]
    assert cache.add(np.empty((0, 5, 3), "int32")).fresh.shape == (0, 5)
    assert (cache.clock, [100, 101, 102] in cache) == (3, True)


def test_equal_floats_are_one_key(device):
    cache = cuhash.KeyCache("float32", 2, device=device)
    keys = np.array([-0.0, np.nan, 0.0, -np.nan], "float32")
    assert cache.add(keys).ids.tolist() == [0, 1, 0, 1]
    assert cache.items(like=np).keys.tobytes() == keys[[2, 1]].tobytes()


def test_items_of_a_fixed_size(make):
    cache = make(100, policy="lfu")
    cache.add([7, 8, 9]), cache.add([9, 7])
    padded = cache.items(1, size=3, fill_value=-5)
    assert [array.tolist() for array in padded] == [[7, 9, -5], [0, 2, -1], [2, 2, 0], 2]
    assert [array.tolist() for array in cache.items(size=1)] == [[7], [0], [2], 3]


def test_keys_whose_hashes_agree_in_the_table_stay_apart(device):
    """Among so many, about ten pairs share the 32 bits that a slot holds."""
    keys, cache = distinct(300_000), cuhash.KeyCache("int64", 300_000, device=device)
    assert_array_equal(cache.add(keys).ids, np.arange(len(keys)))
    assert_array_equal(cache.get(keys), np.arange(len(keys)))
    assert not cache.contains(distinct(300_000, start=len(keys))).any()
    cache.erase(keys[::2])
    assert_array_equal(
        cache.get(keys), np.where(np.arange(len(keys)) % 2, np.arange(len(keys)), -1)
    )


@pytest.mark.parametrize("admit_after", [2, 7, 8, 128, 40_000])
def test_a_key_is_admitted_by_its_nth_row(device, admit_after):
    cache = cuhash.KeyCache("int64", 10, admit_after=admit_after, device=device)
    assert (cache.add(np.repeat([5, 6], admit_after - 1)).ids == -1).all()
    assert cache.add([7, 6]).ids.tolist() == [-1, 0]
    assert cache.add(np.full(admit_after, 8)).fresh.tolist() == [True] + [False] * (admit_after - 1)
    assert cache.get([5, 6, 7, 8]).tolist() == [-1, 0, -1, 1]


def test_the_counts_of_admission_fade_but_never_between_near_rows(device):
    cache, rows = cuhash.KeyCache("int64", 60_000, admit_after=2, device=device), 20_000
    early = 0
    for step in range(30):
        strangers = distinct(rows, start=step * rows)
        early += np.count_nonzero(cache.add(strangers).fresh)
        # Each comes once, and again three adds later.
        ids = cache.add(distinct(100, start=10**9 + 100 * step)).ids
        if step >= 3:
            assert (cache.add(distinct(100, start=10**9 + 100 * (step - 3))).ids >= 0).all()
        assert np.count_nonzero(ids >= 0) < 5
    assert early < 0.01 * 30 * rows
    assert np.mean(cache.add(distinct(rows)).fresh) < 0.02


def test_old_uses_fade(device):
    cache = cuhash.KeyCache("int64", 100, policy="lfu", device=device)
    cache.add(np.repeat(np.arange(100), 30))
    generator = np.random.default_rng(0)
    for _ in range(600):
        cache.add(1000 + generator.integers(100, size=40))
    assert cache.contains(1000 + np.arange(100)).all()


def test_endless_churn_keeps_probes_short(make):
    capacity, rows = 16_384, 4096
    cache, nbytes, sealed = make(capacity), None, []
    for step in range(80):
        keys = distinct(rows, start=step * rows)
        results = cache.add(keys, return_evicted=True)
        if step >= 4:
            assert_array_equal(results.evicted_keys, distinct(rows, start=(step - 4) * rows))
        assert_array_equal(cache.get(keys), results.ids)
        sealed.append(cache._timeline.run(cache._store.counts, None)["sealed"])
        assert cache.nbytes == (nbytes := nbytes or cache.nbytes)
    assert (np.diff(sealed) < 0).any()
    assert max(sealed) < 0.4 * cache._store._cache.buckets
    assert len(cache) == capacity


def test_a_window_of_protected_ids_gives_way_to_the_whole(make, small_window):
    cache, model, keys = make(5000), Model(5000, "lru"), distinct(5000)
    for batch in (keys, np.append(np.delete(keys, [17, 4000]), [-5, -6, -7])):
        model.add(batch, results := cache.add(batch, return_evicted=True))
    assert results.ids[-3:].tolist() == [17, 4000, -1]


def churn(cache, steps):
    results = []
    for step in steps:
        keys = drawn(40_000 if step % 5 == 4 else 400, 200_000, seed=step)
        scores = distinct(len(keys), start=step) if cache.policy == "score" else None
        results += [array.tolist() for array in cache.add(keys, scores, 1 + step % 3, True)]
        if step % 7 == 6:
            cache.erase(keys[::9])
    return results


@pytest.mark.parametrize("policy", ["lru", "lfu", "score"])
def test_ids_are_the_same_on_every_grid_and_after_loading(make, monkeypatch, small_window, policy):
    options = {"policy": policy, "admit_after": 1 + (policy == "lfu")}
    cache = make(30_000, **options)
    found = churn(cache, range(18))
    cache.save(file := io.BytesIO())
    found += churn(cache := cuhash.load(file, device=cache.device), range(18, 30))
    monkeypatch.setattr("cuhash._ops._row_table._ONE_BLOCK_ROWS", 10**9)
    cuhash._ops.cache._add.plan.cache_clear()
    on_one_thread = cuhash.KeyCache("int64", 30_000, **options, device="cpu")
    assert found == churn(on_one_thread, range(30))
    assert everything(cache) == everything(on_one_thread)
    assert cache.stats().evictions > 10_000
    cuhash._ops.cache._add.plan.cache_clear()


def rewritten(cache, fields=None, **arrays):
    cache.save(source := io.BytesIO())
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target := io.BytesIO(), "w") as new:
        new.writestr(
            "header.json", json.dumps(json.loads(old.read("header.json")) | (fields or {}))
        )
        for name in old.namelist()[1:]:
            with new.open(name, "w") as member:
                given = arrays.get(name.removesuffix(".npy"))
                member.write(old.read(name)) if given is None else np.save(member, np.array(given))
    return target


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keys": [5, 5]}, "a key twice"),
        ({"ids": [1, 1]}, "ids do not ascend"),
        ({"ids": [0, 4]}, "ids do not ascend"),
        ({"ids": [-(2**63), 1]}, "ids do not ascend"),
        ({"clocks": [0, 1]}, "clock"),
        ({"fields": {"hand": 1}}, "hand"),
        ({"fields": {"capacity": 1}}, "length"),
        ({"fields": {"policy": "lfu"}}, "scores"),
        ({"fields": {"admit_after": 0}}, "admit_after"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(changes, message):
    cache = cuhash.KeyCache("int64", 4, device="cpu")
    cache.add([5, 6])
    assert len(cuhash.load(rewritten(cache), "cpu")) == 2
    with pytest.raises(cuhash.FormatError, match=message):
        cuhash.load(rewritten(cache, **changes), "cpu")


def test_the_clock_passes_32_bits(device):
    cache = cuhash.KeyCache("int64", 2, device="cpu")
    cache.add([5, 6])
    cache = cuhash.load(rewritten(cache, {"clock": 2**32 - 1}), device)
    assert [cache.add([key]).ids[0] for key in (7, 8, 9)] == [0, 1, 0]
    assert cache.items(since=2**32).scores.tolist() == [2**32 + 1, 2**32]


@needs_gpu
@pytest.mark.parametrize("policy", ["lru", "score"])
def test_a_replayed_add_equals_an_eager_one(gpu_torch, atomics, policy):
    torch = gpu_torch
    cache, eager = (
        cuhash.KeyCache("int64", 5000, policy=policy, atomics=atomics) for _ in range(2)
    )
    keys = torch.from_numpy(drawn(3000, 20_000)).cuda()
    scores = keys if policy == "score" else None
    for one in (cache, eager):
        one.add(keys, scores)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = cache.add(keys, scores, 2, return_evicted=True)
    for step in range(1, 8):
        keys.copy_(torch.from_numpy(drawn(3000, 20_000, seed=step)))
        graph.replay()
        assert all(map(torch.equal, results, eager.add(keys, scores, 2, return_evicted=True)))
    assert everything(cache) == everything(eager)
