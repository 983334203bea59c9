"""Scatters into arrays that live on the GPU, and through the older targets' code."""

import numpy as np
import pytest
from scatter_oracles import (
    FETCH_CHECKS,
    assert_same,
    check_reduction,
    operands,
    reduced,
    reductions_of,
)
from support import needs_gpu, needs_nvrtc_for, to_numpy

import cuhash

pytestmark = needs_gpu


@pytest.fixture(params=["torch", "cupy"])
def to_gpu(request):
    if request.param == "cupy":
        return request.getfixturevalue("cupy").asarray
    torch = request.getfixturevalue("gpu_torch")
    return lambda array: torch.as_tensor(array, device="cuda")


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("index_dtype", ["int16", "int32", "int64"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_in_place(to_gpu, atomics, dtype, index_dtype, check):
    for op in reductions_of(dtype):

        def through_gpu(target, indices, values, op=op):
            there = [to_gpu(array) for array in (target, indices.astype(index_dtype), values)]
            getattr(cuhash.atomics, op)(*there, check=check, atomics=atomics)
            target[:] = to_numpy(there[0])

        check_reduction(through_gpu, op, dtype, 30_001, 300_000)


@pytest.mark.parametrize("check", [True, False])
def test_strided_and_shared_memory(to_gpu, check):
    whole, indices = to_gpu(np.zeros((3, 4), "int64")), to_gpu(np.array([1, 1, 0]))
    cuhash.atomics.add(whole[:, 1], indices, indices, check=check)
    old = cuhash.atomics.fetch_add(whole.T[2:], [1], [[1, 2, 3]], check=check)
    assert type(old) is type(whole)
    assert whole.tolist() == [[0, 0, 0, 1], [0, 2, 0, 2], [0, 0, 0, 3]]
    ring = np.roll(np.arange(3_000_000), 1_500_001)
    there = to_gpu(ring)
    cuhash.atomics.add(there, there, there, check=check)
    np.testing.assert_array_equal(to_numpy(there), ring + np.arange(len(ring)))


@pytest.mark.parametrize("count", [5, 5000])
@pytest.mark.parametrize("dtype", ["int8", "float16", "int64"])
def test_negative_strides(cupy, dtype, count):
    part, indices = np.s_[::-3, ::-1], np.arange(count) * 7 % 10
    expected = operands("add", 30 * 5, dtype, 1).reshape(30, 5)
    values = operands("add", count * 5, dtype, 2).reshape(count, 5)
    whole = cupy.asarray(expected)
    cuhash.atomics.add(whole[part], indices, values)
    expected[part] = reduced("add", expected[part], indices, values)
    assert_same(whole.get(), expected)


def test_out_may_be_another_column_but_not_the_target(to_gpu):
    table = to_gpu(np.array([[1, 0], [2, 0]]))
    with pytest.raises(ValueError, match="out overlaps target"):
        cuhash.atomics.fetch_add(table[:, 0], [1, 0], 10, out=table[:, 0])
    cuhash.atomics.fetch_add(table[:, 0], [1, 0], 10, out=table[:, 1])
    assert table.tolist() == [[11, 2], [12, 1]]


def test_a_narrow_array_ends_in_the_middle_of_a_word(to_gpu):
    whole = to_gpu(np.full(8, -1, "int8"))
    cuhash.atomics.add(whole[1:6], [0, 4, 4], 1)
    cuhash.atomics.add(whole[1:6], [0, 4] * 20, 1)
    assert whole.tolist() == [-1, 20, -1, -1, -1, 21, -1, -1]


def test_unchecked_calls_still_refuse_what_cannot_be_done(gpu_torch):
    target, ones = gpu_torch.zeros(4, device="cuda"), gpu_torch.ones(2, device="cuda")
    indices = gpu_torch.tensor([-1, 4], device="cuda")
    for op, arguments, error in [
        ("xor", (target, indices, ones), cuhash.UnsupportedError),
        ("add", (target[:1].expand(4), indices, ones), ValueError),
        ("add", (target, indices, ones[:1]), ValueError),
        ("add", (target, ones, ones), TypeError),
        ("add", (target, indices, ones.double()), TypeError),
    ]:
        with pytest.raises(error):
            getattr(cuhash.atomics, op)(*arguments, check=False)
    cuhash.atomics.add(target, indices, ones, check=False)
    assert not target.any()


def test_a_numba_array_and_our_own():
    cuda = pytest.importorskip("numba.cuda")
    target = cuda.to_device(np.zeros(3, "int64"))
    old = cuhash.atomics.exchange(target, [2, 0], [5, 6])
    cuhash.atomics.add(old, [1], 4)
    assert (to_numpy(target).tolist(), old.tolist()) == ([6, 0, 5], [0, 4])


@pytest.mark.parametrize("values", ["array", "scalar"])
def test_an_unchecked_call_follows_its_stream_and_does_not_wait(gpu_torch, values):
    torch, side = gpu_torch, gpu_torch.cuda.Stream()
    target, indices = torch.zeros(9, device="cuda"), torch.full((9,), -1, device="cuda")
    values = torch.ones(9, device="cuda") if values == "array" else 1
    # A kernel's first launch loads it, which waits for every stream.
    cuhash.atomics.add(target, indices, values, check=False)
    torch.cuda._sleep(1)
    indices.fill_(-1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(400_000_000)
        indices.fill_(3)
        cuhash.atomics.add(target, indices, values, check=False)
        assert not side.query(), "the call waited"
        assert target[3] == 9


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_unchecked_call_can_be_captured(gpu_torch, dtype):
    torch, graph = gpu_torch, gpu_torch.cuda.CUDAGraph()
    target = torch.zeros(2, dtype=getattr(torch, dtype), device="cuda")
    indices, values = torch.ones(10, dtype=int, device="cuda"), target.new_ones(10)
    cuhash.atomics.add(target, indices, values, check=False)
    with torch.cuda.graph(graph):
        cuhash.atomics.add(target, indices, values, check=False)
        with pytest.raises(ValueError, match="check=False"):
            cuhash.atomics.add(target, indices, values)
    graph.replay()
    graph.replay()
    assert target.tolist() == [0, 30]


@needs_nvrtc_for("compute_52")
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
@pytest.mark.parametrize(
    ("target", "atomics"), [("compute_52", "cas"), ("compute_61", "atomic_ref")]
)
def test_an_older_image(target, atomics, dtype, monkeypatch):
    monkeypatch.setenv("CUHASH_TARGET", target)
    monkeypatch.setenv("CUHASH_ATOMICS", atomics)
    for op in reductions_of(dtype):
        for cells in (301, 70_001):
            check_reduction(getattr(cuhash.atomics, op), op, dtype, cells, 70_000)
    for op, check in FETCH_CHECKS.items():
        check(getattr(cuhash.atomics, op), dtype, 3001)


@needs_nvrtc_for("compute_52")
def test_the_float64_loop_of_the_oldest_image_is_atomic(monkeypatch):
    monkeypatch.setenv("CUHASH_TARGET", "compute_52")
    assert cuhash.atomics.support("add", "float64") == "emulated"
    target, indices = np.zeros(1), np.zeros(1_000_000, "int32")
    cuhash.atomics.add(target, indices, 1)
    old = cuhash.atomics.fetch_add(target, indices[:100_000], 1)
    np.testing.assert_array_equal(np.sort(old), np.arange(1_000_000, 1_100_000))
    with pytest.raises(cuhash.UnsupportedError, match="atomic_ref"):
        cuhash.atomics.add(target, [0], 1, atomics="atomic_ref")
