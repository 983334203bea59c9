"""Stream order and lifetimes. A spinning kernel holds a stream back."""

import time
import weakref

import numpy as np
import pytest
from containers import every_use
from support import assert_holds, contents, needs_gpu

import cuhash
from cuhash._runtime import LEGACY_STREAM

pytestmark = needs_gpu

COUNT = 100_000
SPIN_CYCLES = 400_000_000


@pytest.fixture
def torch(gpu_torch):
    # A kernel's first launch loads it, which waits for every stream and would hide a missing wait.
    keys = gpu_torch.zeros(COUNT, dtype=gpu_torch.int64, device="cuda")
    gpu_torch.arange(COUNT, out=keys).fill_(-1).clone()
    gpu_torch.cuda._sleep(1)
    return gpu_torch


@pytest.fixture
def m(torch, atomics):
    m = cuhash.HashMap("int64", "int64", capacity=10 * COUNT, atomics=atomics, device="cuda")
    m.insert([1], 1)
    m.erase(m.get([1], 0))
    m.clear()
    torch.cuda.synchronize()
    return m


def late_keys(torch, stream):
    """0 to COUNT, but all -1 until `stream` has spun for a while."""
    keys = torch.full((COUNT,), -1, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SPIN_CYCLES)
        torch.arange(COUNT, out=keys)
    return keys


def test_the_current_torch_stream_is_used_and_dropped_input_is_held(torch, m):
    side = torch.cuda.Stream()
    keys = late_keys(torch, side)
    with torch.cuda.stream(side):
        m.insert(keys, keys)
    del keys
    # On the default stream, this would take the freed block.
    torch.full((COUNT,), -1, device="cuda")
    assert not side.query(), "the insert waited"
    assert_holds(m, np.arange(COUNT), np.arange(COUNT))


@every_use
def test_so_it_is_by_every_container_and_function(torch, use, atomics):
    expected, side = use(torch.arange(COUNT, device="cuda"), atomics=atomics), torch.cuda.Stream()
    assert use(torch.full((COUNT,), -1, device="cuda"), atomics=atomics) != expected
    keys = [late_keys(torch, side)]
    with torch.cuda.stream(side):
        assert use(keys.pop(), atomics=atomics) == expected


def test_the_current_cupy_stream_is_used(torch, cupy, m):
    side = cupy.cuda.Stream(non_blocking=True)
    keys = cupy.from_dlpack(cupy.full(COUNT, -1))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
        torch.cuda._sleep(SPIN_CYCLES)
        torch.arange(COUNT, out=torch.as_tensor(keys, device="cuda"))
    with side:
        m.insert(keys, keys)
        values = m.get(keys, -1)
        assert not side.done, "a call waited"
        np.testing.assert_array_equal(values.get(), np.arange(COUNT))


@pytest.mark.parametrize("kind", ["torch", "cupy", "cuda.core"])
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_an_explicit_stream(torch, cupy, m, kind, library):
    from cuda.core import Device

    Device(0).set_current()
    make = {
        "torch": torch.cuda.Stream,
        "cupy": lambda: cupy.cuda.Stream(non_blocking=True),
        "cuda.core": Device(0).create_stream,
    }
    stream = make[kind]()
    handle = stream.cuda_stream if kind == "torch" else int(stream.__cuda_stream__()[1])
    as_torch = torch.cuda.ExternalStream(handle)
    tensor = late_keys(torch, as_torch)
    keys = tensor if library == "torch" else cupy.asarray(tensor)
    m.insert(keys, keys, stream=stream)
    values = m.get(keys, -1, stream=stream)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert cupy.cuda.get_current_stream().ptr == 0
    as_torch.synchronize()
    assert values.tolist() == list(range(COUNT))


def test_an_explicit_stream_waits_for_the_stream_that_made_the_input(torch, m):
    m.insert(late_keys(torch, torch.cuda.current_stream()), 1, stream=torch.cuda.Stream())
    assert_holds(m, np.arange(COUNT), 1)


def test_a_numba_array_is_read_and_written_in_the_order_of_its_stream(torch, m):
    cuda = pytest.importorskip("numba.cuda")
    side = torch.cuda.Stream()
    stream = cuda.external_stream(side.cuda_stream)
    out = cuda.device_array(COUNT, "int64", stream=stream)
    tensor = late_keys(torch, side)
    interface = tensor.__cuda_array_interface__ | {"version": 3, "stream": side.cuda_stream}
    keys = cuda.from_cuda_array_interface(interface, owner=tensor, sync=False)
    m.insert(keys, keys)
    torch.cuda._sleep(SPIN_CYCLES)
    m.get(keys, -1, out=out)
    host = out.copy_to_host(stream=stream)
    stream.synchronize()
    np.testing.assert_array_equal(host, np.arange(COUNT))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_like_a_library_means_its_current_stream(torch, m, library, request):
    m.insert([1], 1, stream=torch.cuda.Stream())
    assert m.keys(like=request.getfixturevalue(library)).tolist() == [1]
    assert m._timeline.stream.handle == LEGACY_STREAM


def test_small_lookups_into_out_keep_their_order_and_hold_their_keys(torch, m):
    side = torch.cuda.Stream()
    out = torch.empty(COUNT, dtype=torch.int64, device="cuda")
    m.insert(np.arange(COUNT), 7)
    keys = late_keys(torch, side)
    with torch.cuda.stream(side):
        for _ in range(2):  # the second finds the container already on this stream
            m.get(keys, -1, out=out)
    del keys
    torch.full((COUNT,), -1, device="cuda")
    m.clear(stream=torch.cuda.Stream())
    torch.cuda.synchronize()
    assert out.unique().tolist() == [7]


def test_calls_on_the_same_large_arrays_do_not_wait(torch, m):
    keys = torch.zeros(2**26, dtype=torch.int64, device="cuda")
    out = torch.empty_like(keys)
    torch.cuda._sleep(SPIN_CYCLES)
    spun = torch.cuda.current_stream().record_event()
    for _ in range(10):
        m.get(keys, -1, out=out)
    assert not spun.query()


def test_calls_keep_their_order_across_streams(torch, m):
    first, second, third = (torch.cuda.Stream() for _ in range(3))
    keys = torch.arange(COUNT, device="cuda")
    m.insert(late_keys(torch, first), 1, stream=first)
    m.accumulate(keys, 10, stream=second)
    twin = m.copy(stream=third)
    m.clear(stream=first)
    assert_holds(twin, np.arange(COUNT), 11)
    assert len(m) == 0


def test_a_merge_follows_the_other_sketchs_stream(torch):
    slow, union, expected = (cuhash.HyperLogLog(device="cuda") for _ in range(3))
    expected.add(np.arange(COUNT))
    union.merge(slow)
    side = torch.cuda.Stream()
    slow.add(late_keys(torch, side), stream=side)
    union.merge(slow)
    np.testing.assert_array_equal(union.registers(), expected.registers())


def test_pinned_input_may_be_changed_as_soon_as_the_call_returns(torch, m):
    pinned = torch.arange(COUNT).pin_memory()
    torch.cuda._sleep(SPIN_CYCLES)
    m.insert(pinned, 1)
    pinned.fill_(-1)
    assert_holds(m, np.arange(COUNT), 1)


def test_held_input_is_let_go_without_another_call(torch, m):
    keys = torch.arange(COUNT, device="cuda")
    m.insert(keys, 1)
    alive = weakref.ref(keys)
    del keys
    deadline = time.monotonic() + 30
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alive() is None


def test_held_input_does_not_pile_up_behind_a_busy_gpu(torch):
    sketch = cuhash.HyperLogLog(device="cuda")
    torch.cuda.reset_peak_memory_stats()
    for _ in range(40):
        torch.cuda._sleep(SPIN_CYCLES // 20)
        sketch.add(torch.zeros(2**24, dtype=torch.int64, device="cuda"))
    assert torch.cuda.max_memory_allocated() < 2**31
    assert sketch.count() == 1


def test_the_last_stream_may_be_closed(m):
    from cuda.core import Device

    Device(0).set_current()
    stream = Device(0).create_stream()
    m.insert([1], 2, stream=stream)
    stream.close()
    assert contents(m) == {1: 2}
    with pytest.raises(ValueError, match="closed"):
        m.insert([1], 2, stream=stream)
