"""Runs every kernel, on every path, at a size that suits a sanitizer. It checks the results, and
fails if nvrtc_src has a kernel that it did not reach.

Usage: sanitizer_workload.py DEVICE STRATEGY
"""

import ctypes
import itertools
import os
import pickle
import re
import sys
import weakref
from pathlib import Path

import numpy as np
from launches import note_launches

import cuhash
from cuhash._api import _partitions
from cuhash._api._codes import Placed
from cuhash._api._functions import run_on_columns
from cuhash._core._dtypes import FLOAT32
from cuhash._interop import _column, as_keys, on_device, read_keys
from cuhash._ops import _cells, _convert, _filter, _routing, _row_table, _scatter, _sketch
from cuhash._ops.cache import _add
from cuhash._ops.embedding import _grouping, _rows
from cuhash._ops.partition import _geometry, _steps
from cuhash._ops.table import _paths
from cuhash._runtime import Memory, _cpu, get_device, ordinal_of, shared_loader

WHERE = {"device": sys.argv[1], "atomics": sys.argv[2]}
ROWS = 24_001
DISTINCT = np.arange(ROWS) * 7 % 2**15
SKEWED = np.where(np.arange(ROWS) % 3, DISTINCT, 5)


def scale_down():
    """So that small batches take the steps of large ones."""
    _paths.COMBINED_ROWS = _paths._FEWEST_OTHER_WRITES = _paths._FEWEST_INSERTS = 2000
    _paths._FEWEST_LOOKUPS = {4: 2000, 8: 2000}
    _paths._FEWEST_SLOTS_PER_PROCESSOR = 0
    _paths._MOST_BINS = 16
    _partitions.LONG_BATCH, _partitions._LATER_WITH_A_TRIAL = 2000, 8
    _sketch._KEYS_PER_REGISTER_FOR_BLOCKS = 1
    _cpu._WORK_PER_THREAD = 256
    _scatter._has_pair_instruction = lambda *_: True
    # Few blocks, each with several tiles to loop over.
    device = get_device(WHERE["device"])
    device.cache_bytes, device.processors = 1 << 17, 4


def allocate_exactly(_, nbytes):
    """With no slack for an overrun to hide in, and no zeros for a kernel to rely on."""
    libc, address, owner = ctypes.CDLL(None), ctypes.c_void_p(), set()
    assert libc.posix_memalign(ctypes.byref(address), 256, ctypes.c_size_t(nbytes)) == 0
    ctypes.memset(address, 0xA5, nbytes)
    weakref.finalize(owner, libc.free, address)
    return Memory(address.value, nbytes, owner)


def a_growing_map(key, value, keys):
    keys, zeros = keys.astype(key), np.zeros(ROWS, value)
    unique, counts = np.unique(keys, return_counts=True)
    m = cuhash.HashMap(key, value, **WHERE)
    m.insert(keys, zeros)
    m.assign(keys, zeros - 1)
    m.accumulate(keys, zeros, "max")
    m.accumulate(keys)
    m.reserve(2 * m.capacity)
    assert (m.find(unique).values == counts.astype(value)).all()
    assert m.contains(keys).all()
    m.erase(unique[1:])
    assert m.insert(keys, zeros, keep="first", return_new=True).sum() == len(unique) - 1
    assert m.count(m.copy().keys()) == len(unique)


def tables_at_their_limit(key):
    keys = DISTINCT.astype(np.dtype(key).base)
    keys = np.stack([keys, keys % 3, -keys], 1) if np.dtype(key).shape else keys
    fixed = cuhash.HashSet(key, capacity=ROWS // 2, max_load=0.95, grow=False, **WHERE)
    try:
        fixed.insert(keys)
    except cuhash.CapacityError:
        fixed.erase(keys[::2])
    assert 0 < fixed.count(keys) == len(fixed) < ROWS // 2
    # An estimate that is far too low, so that the table grows in the middle of the batch.
    growing = cuhash.HashSet(key, **WHERE)
    growing._table._new_keys = lambda *_: (1, 1)
    growing.insert(keys)
    assert len(growing) == ROWS


def tables_on_every_path():
    for path in ("direct", "partitioned", "binned", "auto"):
        os.environ["CUHASH_PATH"] = path
        for key, value in (("int32", "int32"), ("int64", "int64"), ("int16", "float16")):
            for keys in (SKEWED, DISTINCT) if path == "auto" else (SKEWED,):
                a_growing_map(key, value, keys)
        for key in ("int32", "int64", ("int32", 3)):
            tables_at_their_limit(key)
        index = cuhash.KeyIndex("int32", id_dtype="int32", **WHERE)
        ids = np.concatenate([index.add(half) for half in np.array_split(SKEWED.astype("i4"), 2)])
        assert (index.keys(like=np)[ids] == SKEWED).all()


def functions_and_multimaps():
    counts = np.unique(SKEWED, return_counts=True)[1]
    for keys in (SKEWED, np.stack([SKEWED, SKEWED % 3, -SKEWED], 1).astype("int32")):
        options = {"axis": 0, **WHERE}
        assert sorted(cuhash.unique_all(keys, **options).counts) == sorted(counts)
        assert cuhash.group_reduce(keys, 1, "max", **options).values.all()
        assert len(cuhash.join(keys[:9], keys, "left", **options)[0]) == 3 * counts.max() + 6
        assert cuhash.approx_distinct(keys, by=SKEWED % 2, **options).min() > ROWS // 4
        pairs = cuhash.MultiMap((keys.dtype, 3) if keys.ndim > 1 else "int64", "int8", **WHERE)
        for half in np.array_split(keys, 2):
            pairs.insert(half, 1)
        assert pairs.count_each(keys[:1])[0] == counts.max()
        assert pairs.copy().items(like=np)[1].sum() == ROWS
    assert cuhash.unique_inverse(SKEWED.astype("int32") % 9, **WHERE).inverse_indices.max() == 8
    assert cuhash.unique_all(SKEWED.astype("int8"), **WHERE).counts.sum() == ROWS
    assert cuhash.isin(SKEWED, np.array([5, 0.5]), **WHERE).sum() == counts.max()
    assert cuhash.isin(DISTINCT[:9], DISTINCT, **WHERE).all()
    assert len(cuhash.join(DISTINCT[:9], DISTINCT, **WHERE).left_rows) == 9
    # A table so large that a float sum's remainders are hashed.
    sums = cuhash.HashMap("int64", "float64", capacity=10 * ROWS, **WHERE)
    sums.accumulate(SKEWED, 0.1)
    assert abs(sums[5] - 0.1 * counts.max()) < 1e-12


def long_batches():
    """By a partition, with whole bins and with pieces, or by a sort."""
    os.environ["CUHASH_PATH"] = "partitioned"
    _geometry._STRETCH_ROWS_PER_SLOT = 0
    # In the last, the bins stay whole though their keys do not fit.
    cases = [(8192, 0.5, SKEWED), (32, 0.5, SKEWED), (32, 0.5, DISTINCT % 999), (32, 999, DISTINCT)]
    for slots, load, keys in cases:
        _geometry.MOST_SLOTS, _geometry._WHOLE_BIN_LOAD = slots, load
        _geometry._STRETCH_BYTES = max(24 * slots, 4096)
        _steps.plan.cache_clear()
        values, indices, inverse, counts = np.unique(keys, True, True, True)
        found = cuhash.unique_all(keys, order="sorted", **WHERE)
        assert all(map(np.array_equal, found, (values, indices, inverse, counts)))
        assert cuhash.unique_counts(keys, order="any", **WHERE).counts.sum() == ROWS
        assert cuhash.group_reduce(keys, 1, **WHERE).values.sum() == ROWS
        assert cuhash.isin(keys, values, **WHERE).all()
        assert len(cuhash.join(keys, values, **WHERE).left_rows) == ROWS
        assert cuhash.approx_distinct(keys, by=DISTINCT, **WHERE).sum() == ROWS
    assert len(cuhash.unique_values(DISTINCT.astype("int32"), order="sorted", **WHERE)) == ROWS


def masks_and_sizes():
    where, keys = DISTINCT % 3 > 0, SKEWED.astype("int32")
    unique, counts = np.unique(keys[where], return_counts=True)
    for size in (9, ROWS):
        assert cuhash.unique_all(keys, where=where, size=size, **WHERE).length == len(unique)
        means = cuhash.group_reduce(keys, 0.5, "mean", where=where, size=size, **WHERE).values
        assert (means[: len(unique)] == 0.5).all()
        assert cuhash.join(keys, keys[1:3], size=size, **WHERE).length == 2
    assert cuhash.unique_counts(keys, order="any", **WHERE).counts.sum() == ROWS
    assert cuhash.isin(keys, unique, invert=True, where=where, **WHERE).sum() == 0
    m = cuhash.HashMap("int32", "int32", **WHERE)
    m.accumulate(keys, where=where)
    assert m.values(like=np, size=ROWS)[0].sum() == m.count(keys, where=where) == counts.sum()
    pairs, sketch = cuhash.MultiMap("int64", "int8", **WHERE), cuhash.HyperLogLog("int32", **WHERE)
    pairs.insert(keys, 1, where=where)
    sketch.add(keys, where=where)
    assert len(pairs) == counts.sum() > sketch.count()
    cells = np.zeros(6)
    cuhash.atomics.add(cells, keys, 1, where=keys == 5, **WHERE)
    assert cells[5] == (keys == 5).sum()


def sketches():
    keys = np.resize(DISTINCT.astype("int32"), 70_003)[1:]
    for scheme in ("xxh64", "datasketches"):
        for precision in (8, 16, 18):
            sketch = cuhash.HyperLogLog("int32", precision, scheme=scheme, **WHERE)
            sketch.add(keys)
            coarse = cuhash.HyperLogLog("int32", 8, scheme=scheme, **WHERE)
            assert abs((sketch | coarse).count() / ROWS - 1) < 0.3


def scatters():
    chosen = np.arange(5000) % 50
    for dtype in ("int8", "float16", "float64"):
        for shape in (51, ROWS, (ROWS, 2)):
            cells = np.zeros(shape, dtype)
            cuhash.atomics.add(cells, chosen, 1, **WHERE)
            cuhash.atomics.max(cells, chosen, 101, **WHERE)
            cuhash.atomics.fetch_add(cells, chosen, -1, **WHERE)
            assert (cells[:50] == 1).all()
            cuhash.atomics.compare_exchange(cells, chosen, 1, 2, **WHERE)
            assert (cuhash.atomics.exchange(cells, [49, len(cells) - 1], 3, **WHERE)[0] == 2).all()
    # Only an unchecked sum on a GPU goes without remainders.
    _scatter.ScatterPlan.keeping = lambda plan, _: plan
    for dtype in ("float16", "float64"):
        cells = np.zeros((ROWS, 2), dtype)
        cuhash.atomics.add(cells, chosen, 1, **WHERE)
        assert (cells[:50] == 100).all()


def routing():
    """As a ShardedMap does it, without the time that torch takes to load under a sanitizer."""
    m = cuhash.HashMap("int64", "int64", **WHERE)
    keys = as_keys(DISTINCT, m._key)
    with m._timeline.turn(None, keys) as buffers:
        places, starts, *ordered = (buffers.scratch(8 * ROWS) for _ in range(4))
        batch, stream = _row_table.Batch(buffers.read(keys, m._value), ROWS), buffers.stream
        plan = _routing.plan(m._loader, m._key, batch, 40)
        _routing.run(
            plan, stream, buffers.scratch(plan.workspace_bytes), batch, places, ordered[0], starts
        )
        _cells.put(m._loader, stream, places, ROWS, (batch.keys, 1, 0), 8, ordered[1])
        assert np.array_equal(*(buffers.download(array, ROWS, "int64") for array in ordered))


def strides():
    """A GPU does this only to arrays that are on it already."""
    m = cuhash.HashMap("int64", "int64", **WHERE)
    keys, half = as_keys(DISTINCT, m._key), ROWS // 2
    with m._timeline.turn(None, keys) as buffers:
        source, packed = buffers.read(keys, m._value), buffers.scratch(8 * half)
        _convert.run(m._loader, buffers.stream, source, m._value, [(half, 16)], packed, m._value)
        assert np.array_equal(buffers.download(packed, half, "int64"), DISTINCT[: 2 * half : 2])


def columns():
    words = [f"{'x' * (n % 11 * 7 if n % 499 else 20_000)}{n % 700}" for n in range(3000)]
    ids, short = dict.fromkeys(words), np.array([word[-9:] + "é" for word in words])
    strings = cuhash.Strings.from_column(words, **WHERE)
    # NumPy's own memory ends where the strings do.
    exact = cuhash.Strings(strings.offsets.numpy().astype("i4"), strings.data.numpy())
    assert cuhash.unique_values(exact, order="sorted", **WHERE).tolist() == sorted(ids)
    assert len(cuhash.unique_values(short, **WHERE)) == len(set(short))
    assert np.array_equal(cuhash.xxh64(strings, **WHERE), cuhash.xxh64(words, **WHERE))
    views = np.array([[2, 0x6261, 0, 0], [14, 0x61616161, 0, 1]], "i4").view("u1").ravel()
    values = _column.Piece(2, _column.Views(views, [np.full(15, 0x61, "u1")]))
    encoded = _column.looked_up(values, _column.STRINGS, np.int8([1, 0, 9]), np.arange(3) == 2)
    keys = read_keys(["", "", ""], "x")
    keys.parts[0].columns[0] = _column.Column("x", _column.STRINGS, [encoded])
    run_on_columns(lambda buffers: Placed(buffers, keys).encode(), WHERE, keys)

    index, sketch = cuhash.KeyIndex("string", **WHERE), cuhash.HyperLogLog("string", **WHERE)
    for batch in (words[:9], strings):
        index.add(batch)
        sketch.add(batch)
    assert (index.copy().keys().tolist(), sketch.count()) == (
        list(ids),
        cuhash.approx_distinct(strings, **WHERE),
    )
    for how, length in (("outer", 3001), ("anti", 2999)):
        assert (
            len(cuhash.join(strings, [words[0], None], how, nulls_equal=False, **WHERE)[0])
            == length
        )
    for keys in (SKEWED % 7, SKEWED):
        rows = np.ma.masked_equal(DISTINCT[:, None].repeat(2, 1), 7)
        groups = cuhash.group_by({"a": keys, "b": np.zeros((ROWS, 9))}, dropna=True, **WHERE)
        found = groups.agg({op: (rows, op) for op in ("sum", "var", "min", "last", "nunique")})
        assert found["sum"].sum() == rows.sum()


def refs():
    source, rows = Path(__file__).parent / "kernels" / "refs.cu", 3000
    fixed = {"capacity": rows, "grow": False, **WHERE}
    for dtype, c_type in (("int32", "int"), ("int64", "long long")):
        keys, defines = SKEWED[:rows].astype(dtype), {"KEY": c_type, "VALUE": c_type}
        apply = cuhash.compile_kernel(source, "apply", defines=defines, **WHERE)
        m, answers = cuhash.HashMap(dtype, dtype, **fixed), np.zeros(rows, "int32")
        # min, insert, assign and add; then find, and erase
        for step in (3, 0, 1, 2, 5, 4):
            apply.launch(
                24, 128, m.ref(), np.full(rows, step, "int8"), keys, keys + 1, answers, rows
            )
            assert len(m) == (0 if step == 4 else len(set(keys)))
    seen, index = cuhash.HashSet(dtype, **fixed), cuhash.KeyIndex(dtype, **fixed)
    sketch, ids = cuhash.HyperLogLog(dtype, **WHERE), np.zeros(rows, "int64")
    expected = index.add(keys)
    observe = cuhash.compile_kernel(source, "observe", defines=defines, **WHERE)
    observe.launch(24, 128, seen.ref(), index.ref(), sketch.ref(), keys, ids, rows)
    sieve, found = cuhash.compile_kernel(source, "sieve", defines=defines, **WHERE), ids == 0
    sieve.launch(
        24, 128, (bits := cuhash.BloomFilter(dtype, rows, **WHERE)).ref(), keys, found, rows, rows
    )
    assert found.all()
    assert bits.contains(keys).all()
    assert (len(seen), ids.tolist()) == (len(index), expected.tolist())


def sets():
    for path, key in itertools.product(("direct", "partitioned"), ("int32", "int64")):
        os.environ["CUHASH_PATH"] = path
        seen, keys = cuhash.HashSet(key, max_load=0.9, **WHERE), SKEWED.astype(key)
        seen.insert(keys)
        seen.erase(keys[::2])
        seen.reserve(2 * seen.capacity)
        assert (seen.contains(keys) != np.isin(keys, keys[::2])).all()
    del os.environ["CUHASH_PATH"]


def caches():
    _add.MOST_EXACT_IDS = _add.LEAST_WINDOW = 64
    for policy, admit_after in (("lru", 1), ("lfu", 2), ("score", 1)):
        cache = cuhash.KeyCache("int64", 4001, policy=policy, admit_after=admit_after, **WHERE)
        for step, rows in enumerate([3000, ROWS, 100, ROWS, 0, ROWS, 2500, 2500]):
            keys = np.tile(SKEWED[: rows // 2], 2) + step * 1500
            scores = keys * 0x2C1B3C6D297A2D39 if policy == "score" else None
            ids = cache.add(keys, scores, return_evicted=True, where=keys % 7 > 0).ids
            assert (cache.get(keys) == ids)[keys % 7 > 0].all()
            if step == 3:
                cache.erase(keys[::9])
        cache.expire(cache.clock - 2)
        assert cache.contains(cache.items().keys).tolist() == [True] * len(cache)
        assert pickle.loads(pickle.dumps(cache)).items(size=9).length.tolist() == len(cache)


def filters():
    _filter.CHUNK_ROWS, keys = 15_000, (SKEWED - 5).astype("float64")
    for path in ("direct", "partitioned"):
        os.environ["CUHASH_PATH"] = path
        seen = cuhash.BloomFilter("float64", 100_000, 1e-6, **WHERE)
        is_new = seen.add(keys, return_new=True, where=keys != 2)
        assert is_new.sum() == len(set(keys) - {2})
        assert ((seen | seen).contains(keys) == (keys != 2)).all()
        assert abs(seen.count() / is_new.sum() - 1) < 0.02
    del os.environ["CUHASH_PATH"]


def embeddings():
    """By the ops, since torch does not run under every sanitizer."""
    loader, capacity, count = shared_loader(ordinal_of(WHERE["device"]), "cas", None), 700, 5001
    ids, offsets = SKEWED[:count] % (capacity + 1) - 1, np.array([0, 0, 7, 4000])
    is_first = np.isin(np.arange(count), np.unique(ids, return_index=True)[1]) & (ids >= 0)

    def run(buffers, dim):
        def put(array):
            buffers.stream.upload(address := buffers.scratch(array.nbytes), array)
            return address

        rows, stream, room = _rows.Rows.load(loader, FLOAT32, dim), buffers.stream, buffers.scratch
        table, first, second = (put(np.zeros(capacity * dim, "f4")) for _ in range(3))
        ids_at, states, found = put(ids), _rows.States(first, second), room(4 * dim * count)
        scatter = _rows.Scatter(_rows.bits_of(1), 0)
        rows.start(stream, table, scatter, states, ids_at, ids_at, put(is_first), count)
        rows.gather(stream, table, ids_at, count, found)
        _cells.pack(loader, stream, put(is_first), count, only := room(_cells.mask_bytes(count)))
        rows.put(stream, found, ids_at, count, only, table)
        bags, shares, fault = room(8 * count), room(4 * count), put(np.zeros(1, "i8"))
        rows.find_bags(stream, put(offsets), 4, False, count, bags, shares, fault)

        plan, distinct, length = _grouping.plan(loader, count), room(8 * count), room(8)
        workspace = room(plan.workspace_bytes)
        order, runs, *_ = _grouping.run(
            plan, stream, workspace, ids_at, count, capacity, distinct, length
        )
        (length,), plan = buffers.download(length, 1, "i8").tolist(), _rows.plan_sum(rows, count)
        terms, sums = _rows.Terms(runs, order, bags, shares, count), room(4 * dim * length)
        rows.sum(
            plan, stream, room(plan.workspace_bytes), terms, put(np.ones(4 * dim, "f4")), dim, sums
        )
        how = _rows.update_by("adam", 0.1, 1, 1e-8, 1, 1)
        rows.update(stream, table, capacity, states, distinct, sums, length, how)
        weights = np.repeat(1 / np.array([7, 3993, 1001]), [7, 3993, 1001])
        expected = np.bincount(ids + 1, weights, capacity + 1)[1:].repeat(dim)
        assert np.allclose(buffers.download(first, capacity * dim, "f4"), expected)

    for dim in (8, 5):
        on_device(run, loader, None, None, (dim,))


def main():
    sources = "".join(
        file.read_text() for file in Path(cuhash.get_include()).glob("kernels/*/*.cu")
    )
    kernels = set(re.findall(r"CUHASH_ENTRY\((\w+),", sources))
    launched = note_launches(setattr)
    _cpu._CpuStream.allocate = allocate_exactly
    scale_down()
    for part in (
        tables_on_every_path,
        functions_and_multimaps,
        masks_and_sizes,
        sketches,
        scatters,
        routing,
        strides,
        columns,
        refs,
        caches,
        filters,
    ):
        part()
    if WHERE["atomics"] != "cas":
        return
    # The images of the first two serve both strategies, and a set has no atomic that a map lacks.
    long_batches()
    embeddings()
    sets()
    reached = {name for name, _ in launched}
    assert kernels <= reached, f"never reached: {sorted(kernels - reached)}"
    print(f"All {len(kernels)} kernels were launched.")


main()
