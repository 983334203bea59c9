"""Small calls on a GPU: their launches, their waits, their memory, and their capture."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import needs_gpu, python_output

import cuhash
from cuhash._runtime import LEGACY_STREAM, get_device

pytestmark = needs_gpu

FUNCTIONS = {
    "unique_values": cuhash.unique_values,
    "unique_counts": cuhash.unique_counts,
    "unique_inverse": cuhash.unique_inverse,
    "unique_all": cuhash.unique_all,
    "group_reduce": lambda x, **options: cuhash.group_reduce(x, x, "mean", **options),
    "join": lambda x, **options: cuhash.join(x, x[:1], **options),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture
def torch(gpu_torch):
    return gpu_torch


@pytest.fixture
def events(monkeypatch):
    """Each launch and each wait, in order."""
    from cuda.bindings import driver

    def noting(name, event):
        call = getattr(driver, name)
        monkeypatch.setattr(
            driver, name, lambda *arguments: noted.append(event) or call(*arguments)
        )

    noted = []
    for name in ("cuLaunchKernel", "cuLaunchCooperativeKernel"):
        noting(name, "launch")
    for name in ("cuStreamSynchronize", "cuCtxSynchronize", "cuEventSynchronize"):
        noting(name, "wait")
    # Or a short wait would not reach the driver.
    monkeypatch.setattr("cuhash._interop._words._POLLS", ())
    monkeypatch.setattr("cuhash._runtime._cuda._QUERIES", 0)
    return noted


def listed(results):
    return [array.tolist() for array in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_a_small_call_is_one_launch(torch, events, rows):
    x, index = torch.arange(rows, device="cuda") // 3, cuhash.KeyIndex("int64", capacity=rows)
    if rows > 2048 and index.image.target == "compute_52":
        pytest.skip("this image has no grid barrier")
    for name, function in FUNCTIONS.items():
        if name != "join":
            function(x)
            function(x, size=9)
            assert events == ["launch", "wait", "launch"], name
        events.clear()
    cuhash.isin(x, x)
    index.add(x)
    assert events == ["launch"] * 2


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("rows", [2**21, 3_000_000])
def test_the_waits_of_a_long_call(torch, events, name, rows):
    FUNCTIONS[name](torch.arange(rows, device="cuda"))
    # These first hear that a table has overflowed, and how many rows have a match.
    asks_first = rows > 2**21 and name in ("group_reduce", "join")
    assert events.count("wait") == 1 + asks_first


def test_a_short_result_does_not_pin_a_long_buffer(torch):
    for array in cuhash.unique_counts(torch.zeros(10**6, dtype=torch.int64, device="cuda")):
        assert array.untyped_storage().nbytes() < 1000


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_the_workspace_is_the_callers_librarys(torch, library, request, monkeypatch):
    x, device = torch.arange(300_000, device="cuda") // 3, get_device("cuda")
    expected = {name: listed(function(x)) for name, function in FUNCTIONS.items()}
    x = request.getfixturevalue(library).asarray(x)
    with device.active():
        monkeypatch.delattr(type(device.stream(LEGACY_STREAM)), "_try_allocate")
    assert {
        name: listed(function(x)) for name, function in FUNCTIONS.items()
    }.keys() == expected.keys()
    assert listed(cuhash.unique_all(x)) == expected["unique_all"]


BESIDE_A_FULL_CACHE = """
import os
import cupy, numpy, torch, cuhash
hoard = {
    "torch": lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),
    "cupy": lambda size: cupy.empty(size, dtype=cupy.uint8),
}[os.environ["HOARDER"]]
rows = 20_000_000
arrays = [torch.arange(rows, device="cuda"), cupy.arange(rows), numpy.arange(rows)]
calls = [lambda x=x: cuhash.unique_inverse(x).values for x in arrays]
def number():
    with cuhash.KeyIndex("int64") as index:
        index.add(arrays[0][:rows // 4])
        ids = index.add(arrays[0])
    assert (ids.cpu().numpy() == arrays[2]).all()
    return ids
calls.append(number)
cuhash.unique_inverse([1])
cuhash.KeyIndex("int64").add([1])
for call in calls:
    cuhash.HashSet("int64").close()
    spare = torch.cuda.mem_get_info()[0] - 2**26
    if spare > 0:
        hoard(spare)
    print(len(call()), end=" ")
"""


@pytest.mark.exclusive
@pytest.mark.parametrize("hoarder", ["torch", "cupy"])
def test_calls_succeed_while_a_cache_holds_the_cards_memory(torch, cupy, hoarder):
    assert python_output(BESIDE_A_FULL_CACHE, HOARDER=hoarder).split() == ["20000000"] * 4


@every_function
@pytest.mark.parametrize("rows", [500, 200_000])
def test_with_a_size_every_function_replays(torch, function, rows):
    x, graph = torch.zeros(rows, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results, found = function(x, size=700), cuhash.isin(x, x[:5])
    for choices in (rows // 3, rows):
        x.copy_(torch.randint(choices, (rows,), generator=torch.Generator().manual_seed(choices)))
        graph.replay()
        assert listed(results) == listed(function(x, size=700))
        assert found.equal(torch.isin(x, x[:5]))


def test_the_first_call_of_a_process_may_be_captured(torch):
    code = """
import torch, cuhash
x, graph = torch.arange(9000).cuda() // 2, torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    length = cuhash.unique_values(x, size=1).length
graph.replay()
print(length.item())
"""
    assert python_output(code) == "4500"


def test_a_capture_on_cupys_stream(cupy):
    x, stream = cupy.arange(50_000) // 5, cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        cuhash.unique_inverse(x, size=3)
        stream.begin_capture()
        values, inverse, length = cuhash.unique_inverse(x, size=3)
        graph = stream.end_capture()
        x += 1
        graph.launch()
        assert (values.tolist(), int(inverse[-1]), int(length)) == ([1, 2, 3], 9999, 10_000)


def test_a_graph_that_torch_did_not_capture_keeps_its_scratch_apart_from_torchs(torch, cupy):
    index, stream = (
        cuhash.KeyIndex("int64", capacity=10**5, grow=False),
        cupy.cuda.Stream(non_blocking=True),
    )
    x = torch.arange(50_000, device="cuda") // 5
    ids = index.add(x)
    index.clear()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        stream.begin_capture()
        index.add(x, out=ids)
        graph = stream.end_capture()
        bystanders = [
            torch.ones(1 << bits, dtype=torch.uint8, device="cuda") for bits in range(14, 23)
        ]
        graph.launch(stream)
        assert ids.equal(x)
        assert all(one.eq(1).all() for one in bystanders)


def test_a_thousand_replays_of_a_step_equal_eager_calls(torch, atomics):
    fixed = {"capacity": 5000, "grow": False, "atomics": atomics}
    tables = [
        (cuhash.HashMap("int64", "int64", **fixed), cuhash.KeyIndex("int64", **fixed))
        for _ in range(2)
    ]

    def step(counts, index):
        counts.accumulate(x, where=x % 3 > 0)
        values, inverse, length = cuhash.unique_inverse(x, size=2048, atomics=atomics)
        return (
            values,
            inverse,
            length,
            counts.get(x),
            index.add(x, where=x > 9),
            *index.keys(size=99, like=x),
        )

    x, graph = torch.zeros(10_000, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step(*tables[0])
    generator = torch.Generator("cuda").manual_seed(0)
    for turn in range(1000):
        x.random_(5 * turn + 1, generator=generator)
        graph.replay()
        assert all(map(torch.equal, replayed, step(*tables[1]))), turn
    assert [len(table) for table in tables[0]] == [len(table) for table in tables[1]]


def test_a_masked_insert_into_a_multimap_replays(torch):
    pairs, keys = cuhash.MultiMap("int64", "int64", capacity=5, grow=False), torch.arange(9).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        pairs.insert(keys, 7, where=keys < 2)
        found = pairs.find_all(keys, size=5)
    graph.replay()
    graph.replay()
    assert (len(pairs), listed(found)) == (4, [[0, 0, 1, 1, -1], [7, 7, 7, 7, 0], 4])


AT_ONCE = """
import sys, torch, cuhash
x = torch.arange(400_000, device="cuda")
cuhash.unique_inverse(x // 2, size=9)
print(flush=True), sys.stdin.readline()
lengths = [cuhash.unique_inverse(x // n, size=9).length for n in [2, 4] * 500]
print(torch.stack(lengths).tolist() == [200_000, 100_000] * 500)
"""


def test_two_processes_at_once(torch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", AT_ONCE], **pipes) for _ in range(2)]
    try:
        for process in both:
            process.stdout.readline()
        for process in both:
            print(file=process.stdin, flush=True)
        assert [process.communicate(timeout=200)[0] for process in both] == ["True\n"] * 2
    finally:
        for process in both:
            process.kill()


@pytest.mark.parametrize("rows", [20_000, 400_000])
def test_several_streams_at_once(torch, rows):
    def work(divisor):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.arange(rows, device="cuda") // divisor
            results = [cuhash.unique_inverse(x, size=9).inverse_indices.sum() for _ in range(300)]
            return torch.stack(results).unique().tolist() == [x.sum().item()]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, (1, 2, 5), timeout=200)) == [True] * 3
