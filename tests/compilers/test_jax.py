"""cuhash.jax against NumPy and dicts, eagerly and under JAX's transformations."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import drawn, factorized, in_order, python_output

import cuhash

HIGHEST = 2**31 - 1


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def word(request, jax):
    """The dtype of positions."""
    jax.config.update("jax_enable_x64", request.param)
    yield "int64" if request.param else "int32"
    jax.config.update("jax_enable_x64", False)


@pytest.fixture(autouse=True)
def on_the_device(jax, device, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", device)


def padded(array, size, fill):
    return np.concatenate([array, np.full((size, *array.shape[1:]), fill, array.dtype)])[:size]


def a_map(dtype="int32"):
    m = cuhash.HashMap(dtype, dtype)
    m.insert(np.arange(0, 100, 2, dtype=dtype), np.arange(0, 1000, 20, dtype=dtype))
    return m


def looked_up(keys, default):
    return np.where((keys % 2 == 0) & (keys < 100), keys * 10, default)


@pytest.mark.parametrize(("rows", "size"), [(0, 3), (5, 0), (300, 300), (300, 20), (40_000, 900)])
def test_the_distinct_keys(jax, word, rows, size):
    x = drawn(rows, 70, word)
    ids, firsts = factorized(x)
    expected = {
        "values": padded(x[firsts], size, -7),
        "indices": padded(firsts, size, -1),
        "inverse_indices": ids,
        "counts": padded(np.bincount(ids), size, 0),
        "length": len(firsts),
    }
    for name in ("unique_values", "unique_counts", "unique_inverse", "unique_all"):
        function = getattr(cuhash.jax, name)
        found = jax.jit(lambda x, f=function: f(x, size=size, fill_value=-7))(x)
        for field, array in found._asdict().items():
            assert isinstance(array, jax.Array)
            assert array.dtype == word
            assert_array_equal(array, expected[field])


def test_a_batch_that_is_partitioned(jax, word, force_path, monkeypatch):
    monkeypatch.setattr("cuhash._api._partitions.LONG_BATCH", 2000)
    force_path("partitioned")
    x = drawn(50_000, 9000, word)
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    found = cuhash.jax.unique_all(x, size=len(values), order="sorted")
    for ours, theirs in zip(found[:1] + found[2:4], (values, inverse, counts), strict=True):
        assert_array_equal(ours, theirs)


def test_rows_masks_and_other_dtypes(jax):
    jnp = jax.numpy
    rows, where = jnp.array([[2, 1], [0, 9], [2, 1], [1, 1]]), jnp.array([True, False, True, True])
    found = cuhash.jax.unique_inverse(rows, axis=0, order="sorted", where=where, size=3)
    assert [one.tolist() for one in found] == [[[1, 1], [2, 1], [0, 0]], [1, -1, 1, 0], 2]
    assert cuhash.jax.unique_inverse(rows.T, size=9).inverse_indices.tolist() == [
        [0, 1, 0, 2],
        [2, 3, 2, 2],
    ]
    for dtype in ("bool", "uint8", "bfloat16", "float32"):
        values, counts, _ = cuhash.jax.unique_counts(where.astype(dtype), size=2)
        assert (values.dtype, values.tolist(), counts.tolist()) == (dtype, [1, 0], [3, 1])


@pytest.mark.parametrize("op", ["sum", "mean", "max"])
def test_group_reduce(jax, word, op):
    keys, values = drawn(500, 9, word), np.arange(500, dtype="int32")
    ids, firsts = factorized(keys)
    found = jax.jit(lambda k, v: cuhash.jax.group_reduce(k, v, op, size=12))(keys, values)
    expected = np.array([getattr(values[ids == group], op)() for group in range(9)])
    assert found.values.dtype == {"sum": word, "mean": f"float{word[3:]}", "max": "int32"}[op]
    assert_allclose(found.values, padded(expected, 12, 0), rtol=1e-6)
    assert_array_equal(found.keys, padded(keys[firsts], 12, 0))
    assert_array_equal(cuhash.jax.group_reduce(keys, 1, size=9).values, np.bincount(ids))


@pytest.mark.parametrize("lengths", [(30, 7), (7, 30)])
def test_join_and_isin(jax, word, lengths):
    left, right = (np.arange(length, dtype=word) * 7 % (length // 2 + 3) for length in lengths)
    pairs = [(i, j) for i, one in enumerate(left) for j, other in enumerate(right) if one == other]
    *found, length = jax.jit(lambda a, b: cuhash.jax.join(a, b, size=99))(left, right)
    assert in_order(*found) == [(-1, -1)] * (99 - int(length)) + pairs
    found = jax.jit(lambda a, b: cuhash.jax.isin(a, b, invert=True))(left, right.astype("float32"))
    assert_array_equal(found, ~np.isin(left, right))


def test_a_length_that_int32_lacks_does_not_wrap(jax, word):
    same = np.zeros(1 << 16, word)
    assert cuhash.jax.join(same, same, size=1).length == (HIGHEST if word == "int32" else 1 << 32)


def test_lookups(jax, word):
    m, keys = a_map(word), np.arange(120, dtype=word).reshape(3, 40)

    @jax.jit
    def look_up(keys):
        return (
            cuhash.jax.get(m, keys),
            cuhash.jax.get(m, keys, -1, where=keys != 4),
            cuhash.jax.get(m, keys, keys),
            cuhash.jax.get(m, keys, keys.max()),
            *cuhash.jax.find(m, keys),
            cuhash.jax.contains(m, keys),
        )

    present = looked_up(keys, -1) >= 0
    expected = [looked_up(keys, 0), np.where(keys != 4, looked_up(keys, -1), -1)]
    expected += [looked_up(keys, keys), looked_up(keys, 119), looked_up(keys, 0), present, present]
    for ours, theirs in zip(look_up(keys), expected, strict=True):
        assert_array_equal(ours, theirs)


def test_the_other_containers(jax, word):
    index, voxels = cuhash.KeyIndex("int64"), cuhash.HashSet(("int32", 2))
    edges = cuhash.MultiMap("int32", "float64")
    index.add([70, 30])
    voxels.insert([[1, 2]])
    edges.insert([7, 7], 1)
    ids = cuhash.jax.get(index, [30, 5])
    assert (ids.tolist(), ids.dtype) == ([1, -1], word)
    assert cuhash.jax.get(index, [30, 5], 2).tolist() == [1, 2]
    assert cuhash.jax.contains(voxels, [[2, 1], [1, 2]]).tolist() == [False, True]
    assert cuhash.jax.contains(edges, [7, 3]).tolist() == [True, False]


def test_defaults(jax, word):
    m, index = cuhash.HashMap("int32", "float32"), cuhash.KeyIndex("int32")
    keys = np.array([7, 3], "int32")
    m.insert([7], 0.5)
    index.add([7])
    get = jax.jit(lambda default: [cuhash.jax.get(one, keys, default) for one in (m, index)])
    assert [one.tolist() for one in get(-2)] == [[0.5, -2], [0, -2]]
    assert cuhash.jax.get(index, keys, [8, 9]).tolist() == [0, 9]
    for default in (0.5, jax.numpy.float32(1), [[1], [2]], 2**63):
        with pytest.raises((TypeError, ValueError, OverflowError), match="default"):
            cuhash.jax.get(index, keys, default)


def test_a_gradient_under_shard_map():
    pytest.importorskip("jax")
    code = """
import jax, cuhash.jax
from jax.sharding import Mesh, PartitionSpec as P
m = cuhash.HashMap("int32", "float32")
m.insert([1, 2], [10, 20])
def total(w, keys):
    return jax.lax.psum((w * (cuhash.jax.get(m, keys) + cuhash.jax.isin(keys, [3]))).sum(), "x")
sharded = jax.shard_map(total, mesh=Mesh(jax.devices(), "x"), in_specs=(P(), P("x")), out_specs=P())
print(*jax.value_and_grad(sharded)(1.0, jax.numpy.array([1, 2, 1, 3])))
"""
    two = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": 2, "CUHASH_DEVICE": "cpu"}
    assert python_output(code, **two) == "41.0 41.0"


def test_a_process_may_end_before_its_program(jax, device):
    code = """
import jax, cuhash.jax
run = jax.jit(lambda a: cuhash.jax.unique_values((a @ a).astype(int), size=4).length)
a = jax.numpy.ones((1500, 1500))
print(run(a))
run(a), run(a)
"""
    assert python_output(code, JAX_PLATFORMS=device) == "1"


def test_a_lookup_sees_the_container_as_it_is_when_it_runs(jax):
    m, keys, traces = a_map(), np.array([2, 5000], "int32"), []
    look_up = jax.jit(lambda keys: (traces.append(1), cuhash.jax.get(m, keys, -1))[1])
    assert look_up(keys).tolist() == [20, -1]
    m.assign(np.arange(100_000, dtype="int32"), 9)
    assert (look_up(keys).tolist(), len(traces)) == ([9, 9], 1)
    m.insert(look_up(keys) + 100_000, 4)
    assert m[100_009] == 4


def test_scan_and_vmap(jax, word):
    m, batches = a_map(word), np.arange(60, dtype=word).reshape(4, 15) * 7 % 23

    def work(x):
        found = (cuhash.jax.get(m, x, x[0]), cuhash.jax.unique_counts(x // 3, size=9))
        return *found, cuhash.jax.isin(x, batches[0]), cuhash.jax.get(m, batches[0], x)

    one_by_one = jax.tree.map(lambda *each: np.stack(each), *map(work, jax.numpy.asarray(batches)))
    assert_array_equal(one_by_one[0], looked_up(batches, batches[:, :1]))
    for found in (
        jax.jit(jax.vmap(work))(batches),
        jax.vmap(work, in_axes=1)(batches.T),
        jax.lax.scan(lambda _, x: (None, work(x)), None, batches)[1],
    ):
        jax.tree.map(assert_array_equal, found, one_by_one)


def test_a_gradient_goes_round_keys_and_ids(jax):
    def loss(x):
        return (x * cuhash.jax.unique_inverse(x, size=2).inverse_indices).sum()

    assert jax.grad(loss)(jax.numpy.array([0.5, 1.5, 0.5])).tolist() == [0, 1, 0]


def test_several_threads(jax, device):
    m = a_map()
    look_up = jax.jit(lambda keys: cuhash.jax.get(m, keys, -1))
    batches = [np.arange(5000, dtype="int32") % modulus for modulus in range(50, 150)]
    batches = jax.device_put(batches, jax.devices(device)[0])
    with ThreadPoolExecutor(4) as pool:
        for keys, found in zip(batches, pool.map(look_up, batches), strict=True):
            assert_array_equal(found, looked_up(keys, -1))


def test_an_exported_function_runs(jax):
    import jax.export

    function = jax.jit(lambda x: cuhash.jax.unique_counts(x, size=2).counts)
    checks, x = [jax.export.DisabledSafetyCheck.custom_call("cuhash")], np.array([7, 3, 7], "int32")
    platforms = [next(iter(function(x).devices())).platform.replace("gpu", "cuda")]
    exported = jax.export.export(function, platforms=platforms, disabled_checks=checks)(x)
    assert exported.call(x).tolist() == [2, 1]


def test_no_bits_are_lost_with_x64_off(jax):
    wide = a_map("int64")
    assert cuhash.jax.contains(wide, np.array([2, 3])).tolist() == [True, False]
    for error, call in [
        (TypeError, lambda: cuhash.jax.get(wide, [2])),
        (TypeError, lambda: cuhash.jax.find(wide, [2])),
        (TypeError, lambda: cuhash.jax.group_reduce([2], 1, dtype="int64", size=1)),
        (ValueError, lambda: cuhash.jax.contains(wide, np.array([2**40 + 2]))),
        (ValueError, lambda: cuhash.jax.isin([0.1], [1])),
    ]:
        with pytest.raises(error, match="jax_enable_x64"):
            call()


def test_a_wrong_argument_is_refused_when_traced(jax):
    for error, message, call in [
        (TypeError, "size", lambda x: cuhash.jax.unique_values(x)),
        (TypeError, "size must be", lambda x: cuhash.jax.join(x, x, size=None)),
        (TypeError, "traced array", lambda x: cuhash.jax.join(x, x, size=x[0])),
        (TypeError, "when the call is traced", lambda x: cuhash.jax.isin(x, x, invert=x[0] > 0)),
        (ValueError, "order", lambda x: cuhash.jax.unique_values(x, size=1, order="up")),
        (TypeError, "not a dict", lambda x: cuhash.jax.get({}, x)),
        (ValueError, "columns", lambda x: cuhash.jax.contains(cuhash.HashSet(("int32", 3)), x)),
    ]:
        with pytest.raises(error, match=message):
            jax.jit(call)(np.arange(2, dtype="int32"))


def test_an_error_in_the_running_program_has_our_message(jax):
    m, held, keys = a_map(), [a_map()], np.arange(2, dtype="int32")
    look_up = jax.jit(lambda keys: cuhash.jax.get(m, keys))
    in_held = jax.jit(lambda keys: cuhash.jax.get(held[0], keys))
    with pytest.raises(jax.errors.JaxRuntimeError, match="TypeError: keys must be int32"):
        look_up(keys / 2).block_until_ready()
    assert look_up(keys + 1).tolist() == in_held(keys + 1).tolist() == [0, 20]
    m.close()
    held.clear()
    gc.collect()
    for run, message in [(look_up, "HashMap is closed"), (in_held, "is gone")]:
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
            run(keys).block_until_ready()


def test_ctrl_c_is_never_swallowed(jax, signals_raise, monkeypatch):
    m, keys, swallowed = a_map(), jax.numpy.zeros(2000, "int32"), []
    monkeypatch.setattr("sys.unraisablehook", swallowed.append)

    @jax.jit
    def loop(keys, steps):
        return jax.lax.fori_loop(0, steps, lambda _, x: cuhash.jax.get(m, x.sort()), keys)

    def run_until_interrupted():
        timer.start()
        for _ in range(1000):
            loop(keys, 300).block_until_ready()

    loop(keys, 1)
    for _ in range(5):
        timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises((KeyboardInterrupt, Exception)) as raised:
            run_until_interrupted()
        assert "KeyboardInterrupt" in repr(raised.value)
    assert swallowed == []


def test_a_cache_and_a_filter_are_read(jax, device):
    cache, seen = (
        kind("int32", 100, device=device) for kind in (cuhash.KeyCache, cuhash.BloomFilter)
    )
    cache.add([70, 30]), seen.add([30])
    read = jax.jit(lambda x: (cuhash.jax.get(cache, x), cuhash.jax.contains(seen, x)))
    ids, found = read(jax.numpy.array([30, 5]))
    assert (ids.tolist(), found.tolist()) == ([1, -1], [True, False])
