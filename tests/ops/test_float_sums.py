"""A float sum's error does not grow with the number of its terms. math.fsum is the oracle."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import bits, distinct, needs_gpu, numpy_dtype

import cuhash
from cuhash._runtime import get_device

# Plain addition is out by hundreds of times these, on the rows below.
TOLERANCE = {"float32": 3e-7, "float64": 6e-16}
every_float = pytest.mark.parametrize("dtype", TOLERANCE)
every_path = pytest.mark.parametrize("forced", ["auto", "direct", "partitioned", "binned"])


def crowded_ids(rows=400_000, others=40_000):
    """Many ids once, which fill every cache, and only then three that take turns."""
    ids = others + np.arange(rows) % 3
    ids[:others] = np.arange(others)
    return ids


def exact_sums(ids, values):
    sums = np.bincount(ids, values)
    for crowded in np.flatnonzero(np.bincount(ids) > 1):
        sums[crowded] = math.fsum(values[ids == crowded].tolist())
    return sums


def keys_for(ids, key):
    numbers = distinct(ids.max() + 1, np.dtype(key).base)[ids]
    return np.stack([numbers, numbers * 0, ~numbers], 1) if np.dtype(key).shape else numbers


@pytest.mark.parametrize("order", ["first", "any"])
def test_millions_of_rows_in_one_group(device, order):
    def total(rows, value):
        keys, values = np.zeros(rows, "int32"), np.full(rows, value, "float32")
        return cuhash.group_reduce(keys, values, order=order, device=device).values.item()

    assert total(5_000_000, 0.1) == pytest.approx(500_000, rel=1e-6)
    assert total(40_000_000, 1) == 40_000_000


@every_path
def test_a_map_counts_in_float32_past_2_to_the_24(device, forced, force_path):
    force_path(forced)
    m = cuhash.HashMap("int32", "float32", device=device)
    m.insert([7], 2.0**24)
    m.accumulate(np.full(100_000, 7, "int32"))
    assert m[7] == 2**24 + 100_000


@every_float
@every_path
@pytest.mark.parametrize("key", ["int32", ("int32", 3)], ids=str)
def test_a_map(device, atomics, force_path, forced, key, dtype):
    if forced != "auto" and np.dtype(key).shape:
        pytest.skip("wide keys have one path")
    force_path(forced)
    ids = crowded_ids()
    keys, values = keys_for(ids, key), np.full(len(ids), 0.1, dtype)
    expected = exact_sums(ids, values)[ids]
    # The first is too large for a remainder in every slot, and the second grows.
    for capacity in (1_500_000, 0):
        m = cuhash.HashMap(key, dtype, capacity=capacity, device=device, atomics=atomics)
        for turns in (1, 2):
            m.accumulate(keys, values)
            assert_allclose(m.get(keys), turns * expected, TOLERANCE[dtype])


@every_float
@pytest.mark.parametrize("order", ["first", "any"])
@pytest.mark.parametrize("key", ["int32", ("int32", 3)], ids=str)
def test_group_reduce(device, key, order, dtype):
    ids = crowded_ids()
    values = np.random.default_rng(0).choice([0.1, 0.3], len(ids)).astype(dtype)
    keys, sums = cuhash.group_reduce(keys_for(ids, key), values, axis=0, order=order, device=device)
    index = cuhash.KeyIndex(key, device=device)
    index.add(keys_for(np.arange(ids.max() + 1), key))
    assert_allclose(sums, exact_sums(ids, values)[index.get(keys)], TOLERANCE[dtype])


@every_float
@pytest.mark.parametrize("cells", [40_003, 3_000_000])
def test_a_scatter(scatter, dtype, cells):
    ids = crowded_ids()
    values, target = np.full((len(ids), 2), 0.1, dtype), np.zeros((cells, 2), dtype)[::-1]
    scatter("add")(target, ids, values)
    assert_allclose(target[:40_003].T, [exact_sums(ids, values[:, 0])] * 2, TOLERANCE[dtype])
    assert not target[40_003:].any()


@every_float
@pytest.mark.parametrize("cells", [3, 6000])
def test_an_unchecked_scatter_into_few_or_crowded_cells(device, dtype, cells):
    """On a GPU each block rounds a few cells once, and there are some hundreds of those."""
    xp = pytest.importorskip("cupy") if device == "cuda" else np
    target, rows = xp.zeros(cells, dtype), 6_000_000
    options = {"check": False, "device": device if xp is np else None}
    cuhash.atomics.add(target, xp.arange(rows) % cells, xp.full(rows, 0.1, dtype), **options)
    allowed = TOLERANCE[dtype] * (30 if (device, cells) == ("cuda", 3) else 1)
    assert_allclose(target.tolist(), rows // cells * float(np.array(0.1, dtype)), allowed)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_rounded_once(device, dtype):
    ids = crowded_ids(100_000)
    values = np.full(len(ids), 0.1, numpy_dtype(dtype))
    expected = exact_sums(ids, values.astype("float64")).astype(values.dtype)
    target, m = np.zeros(10**6, values.dtype), cuhash.HashMap("int64", dtype, device=device)
    cuhash.atomics.add(target, ids, values, device=device)
    m.accumulate(ids, values)
    grouped = cuhash.group_reduce(ids, values, dtype=dtype, device=device).values
    for sums in (target[: len(expected)], m.get(np.arange(len(expected))), grouped):
        assert_array_equal(bits(sums), bits(expected))


@every_float
@every_path
def test_infinities_nan_and_zeros_survive(device, force_path, forced, dtype):
    force_path(forced)
    large = np.finfo(dtype).max
    terms = [
        [np.inf, 0.1],
        [np.inf, -np.inf],
        [0.1, np.nan],
        [large] * 2,
        [-0.0] * 2,
        [-0.0, 0],
        [1, -1],
    ]
    expected = np.array([np.inf, np.nan, np.nan, np.inf, -0.0, 0, 0], dtype)
    values, ids = (
        np.tile(np.array(terms, dtype).ravel(), 1000),
        np.arange(14_000, dtype="i4") // 2 % 7,
    )
    m, target = cuhash.HashMap("int32", dtype, device=device), np.full(7, -0.0, dtype)
    m.accumulate(ids, values)
    cuhash.atomics.add(target, ids, values, device=device)
    for sums in (m.get(ids[:14:2]), target, cuhash.group_reduce(ids, values, device=device).values):
        assert_array_equal(sums, expected)
        assert np.signbit(sums[4:]).tolist() == [True, False, False]


def test_a_limit_on_scratch_cuts_the_batch_into_pieces(device, monkeypatch):
    monkeypatch.setattr("cuhash._ops.table._write._SHORTEST_PIECE", 1000)
    ids, limit = crowded_ids(), 4_000_000
    m = cuhash.HashMap("int32", "float32", capacity=10**6, scratch_limit=limit, device=device)
    stream, taken = type(m._timeline.stream), []
    allocate = stream.allocate
    monkeypatch.setattr(stream, "allocate", lambda s, n, *a: taken.append(n) or allocate(s, n, *a))
    m.accumulate(ids.astype("int32"), 0.1)
    assert limit // 4 < max(taken) <= limit
    expected = exact_sums(ids, np.full(len(ids), 0.1, "float32"))
    assert_allclose(m.get(np.arange(len(expected), dtype="int32")), expected, 1e-6)


def test_with_48_kb_of_shared_memory(device, force_path, monkeypatch):
    force_path("partitioned")
    m, ids = cuhash.HashMap("int32", "float32", device=device), crowded_ids().astype("int32")
    monkeypatch.setattr(get_device(device), "shared_memory", 48 * 1024)
    m.accumulate(ids, 0.1)
    expected = exact_sums(ids, np.full(len(ids), 0.1, "float32"))
    assert_allclose(m.get(ids), expected[ids], TOLERANCE["float32"])


def test_a_refused_batch_sums_the_keys_that_got_in(device, path):
    ids = np.arange(300_000, dtype="int32") % 3000
    m = cuhash.HashMap("int32", "float32", capacity=2000, grow=False, device=device)
    with pytest.raises(cuhash.CapacityError):
        m.accumulate(ids, 0.1)
    assert_allclose(m.values(like=np), [100 * float(np.float32(0.1))] * 2000, 2e-7)


@needs_gpu
def test_a_replayed_sum(gpu_torch):
    m = cuhash.HashMap("int32", "float32", capacity=10, grow=False, device="cuda")
    keys, graph = gpu_torch.zeros(10**6, dtype=gpu_torch.int32).cuda(), gpu_torch.cuda.CUDAGraph()
    with gpu_torch.cuda.graph(graph):
        m.accumulate(keys, 0.1)
    graph.replay()
    graph.replay()
    assert m[0] == pytest.approx(200_000, rel=2e-7)


def test_with_little_memory_to_spare(device, monkeypatch):
    ids, target = crowded_ids(others=400).astype("int32"), np.zeros(10**5, "float32")
    m = cuhash.HashMap("int32", "float32", capacity=10**6, device=device)
    stream = type(m._timeline.stream)
    allocate = stream.allocate

    def refusing(self, nbytes, *rest):
        # A GPU also needs copies of the arrays.
        if nbytes > 500_000 and nbytes != ids.nbytes:
            raise cuhash.OutOfMemoryError
        return allocate(self, nbytes, *rest)

    monkeypatch.setattr(stream, "allocate", refusing)
    m.accumulate(ids, 0.1)
    cuhash.atomics.add(target, ids, 0.1, device=device)
    expected = exact_sums(ids, np.full(len(ids), 0.1, "float32"))
    for sums in (m.get(np.arange(403, dtype="int32")), target[:403]):
        assert_allclose(sums, expected, 3e-6)
