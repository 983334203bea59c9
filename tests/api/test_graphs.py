"""Calls captured in a CUDA graph."""

import contextlib

import numpy as np
import pytest
from support import ROOT, contents, drawn, in_order, needs_gpu

import cuhash

pytestmark = needs_gpu

FIXED = {"grow": False, "device": "cuda"}


@pytest.fixture
def torch(gpu_torch):
    return gpu_torch


def test_a_captured_graph_replays_and_reports_a_full_table(torch, atomics):
    m = cuhash.HashMap("int64", "int64", capacity=250, grow=False, atomics=atomics, device="cuda")
    keys = torch.arange(100, device="cuda")
    out = torch.empty_like(keys)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        m.accumulate(keys)
        m.get(keys, -1, out=out)
        for waiting in (lambda: m.count(keys), m.check):
            with pytest.raises(ValueError, match="captured"):
                waiting()
    assert len(m) == 0
    graph.replay()
    graph.replay()
    assert out.tolist() == [2] * 100
    for _ in range(2):
        keys += 100
        graph.replay()
    with pytest.raises(cuhash.CapacityError):
        m.check()
    assert len(m) == 250


def test_a_growing_map_cannot_be_captured(torch):
    m = cuhash.HashMap("int64", "int64", device="cuda")
    keys = torch.arange(100, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        keys += 1
        with pytest.raises(ValueError, match="grow=False"):
            m.insert(keys, 1)


@pytest.mark.parametrize("key", ["int32", "int64", ("int32", 3)], ids=str)
def test_calls_that_need_scratch_replay_on_new_keys(torch, atomics, key):
    options = {"capacity": 50_000, "atomics": atomics, **FIXED}
    index, seen = cuhash.KeyIndex(key, **options), cuhash.HashSet(key, **options)
    last, every = cuhash.HashMap(key, "int64", **options), cuhash.MultiMap(key, "int64", **options)
    sketch = cuhash.HyperLogLog(key, atomics=atomics, device="cuda")
    batches = [drawn(10_000, 4000 * turn, key, turn) for turn in (1, 2, 3)]
    keys, rows = torch.from_numpy(batches[0]).cuda(), torch.arange(20_000, device="cuda")[::2]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ids = index.add(keys)
        is_new = seen.insert(keys, keep="first", return_new=True)
        last.assign(keys, rows, keep="last")
        every.insert(keys, rows)
        counts = every.count_each(keys)
        sketch.add(keys)
    numbered, values = {}, {}
    for batch in batches:
        keys.copy_(torch.from_numpy(batch))
        graph.replay()
        expected = []
        for row, one in enumerate(map(str, batch.tolist())):
            expected.append((one not in numbered, numbered.setdefault(one, len(numbered))))
            values.setdefault(one, []).append(2 * row)
        assert list(zip(is_new.tolist(), ids.tolist(), strict=True)) == expected
        assert counts.tolist() == [len(values[str(one)]) for one in batch.tolist()]
    assert {str(k): v for k, v in in_order(*last.items())} == {k: v[-1] for k, v in values.items()}
    assert (len(index), len(seen), len(every)) == (len(numbered), len(numbered), 30_000)
    assert sketch.count() == cuhash.approx_distinct(np.concatenate(batches), axis=0, device="cuda")


def test_a_replay_that_overfills_a_multimap_is_refused_whole(torch):
    every, keys = cuhash.MultiMap("int64", "int64", capacity=5, **FIXED), torch.arange(3).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        every.insert(keys, 7)
    graph.replay()
    keys += 1
    graph.replay()
    with pytest.raises(cuhash.CapacityError, match="refused whole"):
        every.check()
    assert every.contains([0, 3]).tolist() == [True, False]
    every.insert([3, 0], 8)
    assert in_order(*every.items()) == [(0, 7), (0, 8), (1, 7), (2, 7), (3, 8)]


def test_a_users_kernel_and_an_erase_replay(torch):
    defines = {"KEY": "long long", "VALUE": "long long"}
    kernel = cuhash.compile_kernel(ROOT / "tests/kernels/refs.cu", "apply", defines=defines)
    m, keys = cuhash.HashMap("int64", "int64", capacity=4, **FIXED), torch.arange(4).cuda()
    adding, answers = torch.full_like(keys, 2, dtype=torch.int8), keys.int()
    ref, graph = m.ref(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel.launch(1, 32, ref, adding, keys, keys, answers, 4)
        m.erase(keys[2:])
    for _ in range(2000):
        graph.replay()
    assert contents(m) == {0: 0, 1: 2000}


def test_what_needs_the_host_is_refused_and_the_capture_goes_on(torch):
    index, keys = cuhash.KeyIndex("int64", capacity=9, **FIXED), torch.arange(3).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        index.add(keys)
        for refused in (
            lambda: index.add([7]),
            lambda: index.add(keys + 5, out=np.zeros(3, "int64")),
            lambda: cuhash.unique_values(keys),
            index.keys,
        ):
            with pytest.raises(ValueError, match="captured"):
                refused()
    graph.replay()
    assert index.keys().tolist() == [0, 1, 2]


def test_a_launch_with_no_array_joins_its_containers_capture(torch):
    source = 'extern "C" __global__ void k(cuhash::MapRef<long, long> m) { m.accumulate(5, 1); }'
    kernel = cuhash.compile_kernel(source, "k", device="cuda")
    m, keys = cuhash.HashMap("int64", "int64", capacity=4, **FIXED), torch.arange(1).cuda()
    ref, graph = m.ref(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        m.insert(keys, 0)
        kernel.launch(1, 1, ref)
    for _ in range(3):
        graph.replay()
    assert contents(m) == {0: 0, 5: 3}


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_call_that_waits_is_refused_though_nothing_ties_it_to_the_capture(
    torch, library, request
):
    xp = request.getfixturevalue(library)
    fixed, growing = cuhash.HashMap("int64", "int64", capacity=9, **FIXED), cuhash.KeyIndex("int64")
    pairs, sketch = cuhash.MultiMap("int64", "int64", capacity=9, **FIXED), cuhash.HyperLogLog()
    fixed.insert([1], 2)
    listed, counter = fixed.keys(), torch.zeros(1, device="cuda")
    calls = [
        *(container.__len__ for container in (fixed, growing, pairs)),
        *(fixed.check, fixed.items, fixed.copy, fixed.close, fixed.ref, sketch.count),
        *(lambda: fixed.get([1]), lambda: 1 in fixed, lambda: fixed.reserve(10**6), listed.tolist),
        lambda: cuhash.unique_values([1]),
        lambda: cuhash.atomics.add(np.zeros(1), [0], 1),
        lambda: cuhash.HashSet("int64"),
    ]
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=stream):
        counter += 1
        # In CuPy's turn only its own current stream is the one being captured.
        with contextlib.ExitStack() as scopes:
            if library == "cupy":
                scopes.enter_context(torch.cuda.stream(torch.cuda.default_stream()))
                scopes.enter_context(xp.cuda.Stream.from_external(stream))
            for call in calls:
                with pytest.raises(ValueError, match="captured"):
                    call()
        counter += 1
    graph.replay()
    assert (counter.item(), contents(fixed)) == (2, {1: 2})


def test_a_clear_that_comes_first_is_captured(torch):
    m, keys = cuhash.HashMap("int64", "int64", capacity=9, **FIXED), torch.arange(2).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        m.clear()
        m.accumulate(keys)
    for _ in range(3):
        graph.replay()
    assert contents(m) == {0: 1, 1: 1}


@pytest.mark.parametrize("is_on_a_side_stream", [False, True])
def test_a_clear_between_replays_follows_the_current_stream(torch, is_on_a_side_stream):
    m = cuhash.HashMap("int64", "int64", capacity=10**6, **FIXED)
    keys, graph = torch.arange(10**6).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # the warm-up that torch's manual advises
        m.accumulate(keys)
    with torch.cuda.graph(graph):
        m.accumulate(keys)
    with torch.cuda.stream(torch.cuda.Stream() if is_on_a_side_stream else None):
        torch.cuda._sleep(100_000_000)
        for _ in range(200):
            m.clear()
            graph.replay()
        assert (len(m), m.get(keys).unique().tolist()) == (10**6, [1])
