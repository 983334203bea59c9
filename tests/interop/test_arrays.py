"""Arrays of every library and layout, in and out."""

import array
import pickle

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_holds,
    contents,
    needs_gpu,
    reference_hashes,
    reference_registers,
    to_numpy,
)

import cuhash
from cuhash._runtime import get_device


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__

    def __array__(self, dtype=None, copy=None):
        return to_numpy(self.inner)


class OnlyInterfaceVersion2:
    def __init__(self, inner):
        self.inner = inner
        self.__cuda_array_interface__ = inner.__cuda_array_interface__ | {"version": 2}
        del self.__cuda_array_interface__["stream"]

    def __array__(self, dtype=None, copy=None):
        return to_numpy(self.inner)


def converter(name, request):
    """How to make that kind of array from NumPy's, and the type of the results for it."""
    if name in ("numpy", "dlpack"):
        return (np.array, np.ndarray) if name == "numpy" else (OnlyDLPack, cuhash.Array)
    if name.startswith("torch"):
        torch = request.getfixturevalue("torch" if name == "torch-cpu" else "gpu_torch")
        return lambda a: torch.tensor(a, device=name.removeprefix("torch-")), torch.Tensor
    if name.startswith("jax"):
        jax = pytest.importorskip("jax")
        return lambda a: jax.device_put(a, jax.devices(name.removeprefix("jax-"))[0]), cuhash.Array
    if name == "numba":
        return pytest.importorskip("numba.cuda").to_device, cuhash.Array
    cupy = request.getfixturevalue("cupy")
    if name == "cupy":
        return cupy.array, cupy.ndarray
    wrapper = OnlyDLPack if name == "dlpack-cuda" else OnlyInterfaceVersion2
    return lambda a: wrapper(cupy.array(a)), cuhash.Array


ON_HOST = ["numpy", "dlpack", "torch-cpu", "jax-cpu"]
ON_GPU = ["torch-cuda", "cupy", "jax-cuda", "numba", "dlpack-cuda", "interface-2"]
PLACES = [
    *((name, "cpu") for name in ON_HOST),
    *(pytest.param(name, "cuda", marks=needs_gpu) for name in ON_HOST + ON_GPU),
]


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_results_come_in_the_library_of_the_keys(library, device, request):
    make, result_type = converter(library, request)
    keys = np.arange(600, dtype="int32").reshape(20, 30)
    m = cuhash.HashMap("int64", "float32", device=device)
    m.insert(make(keys[:10]), make(keys[:10].astype("float16")))
    m.accumulate(make(keys[:10]), make(np.array(1, "int8")))
    values, found = m.find(make(keys))
    assert type(values) is type(found) is result_type
    np.testing.assert_array_equal(to_numpy(found), keys < 300, strict=True)
    expected = np.where(keys < 300, keys + 1, 0).astype("float32")
    np.testing.assert_array_equal(to_numpy(values), expected, strict=True)
    listed = m.keys(like=make(keys))
    assert type(listed) is result_type
    assert sorted(to_numpy(listed)) == list(range(300))
    if library.startswith("torch"):
        assert values.device.type == listed.device.type == library.removeprefix("torch-")
    empty = m.get(make(keys[:0]), 0)
    assert (type(empty), tuple(empty.shape)) == (result_type, (0, 30))


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_out(library, device, request):
    make, _ = converter(library, request)
    m = cuhash.HashMap("int32", "int32", device=device)
    m.insert([1, 3], [10, 30])
    keys = make(np.array([1, 2, 3], "int32"))
    out = make(np.full(3, 7, "int32")), make(np.array([False, True, False]))
    if library.startswith("jax"):
        with pytest.raises(TypeError, match="writable"):
            m.find(keys, out=out)
        return
    result = m.find(keys, out=out)
    assert result.values is out[0]
    assert result.found is out[1]
    assert [to_numpy(part).tolist() for part in out] == [[10, 0, 30], [True, False, True]]
    assert m.get([3, 3, 9], -1, out=out[0]) is out[0]
    assert to_numpy(out[0]).tolist() == [30, 30, -1]


@pytest.mark.parametrize(
    ("library", "device"),
    [("numpy", "cpu"), *(pytest.param(name, "cuda", marks=needs_gpu) for name in ON_GPU)],
)
def test_contiguous_arrays_are_not_copied(library, device, request, monkeypatch):
    make, _ = converter(library, request)
    keys = make(np.arange(1000, dtype="int32"))
    m = cuhash.HashMap("int32", "int32", capacity=1000, device=device)
    sketch = cuhash.HyperLogLog("int32", device=device)
    monkeypatch.setattr(get_device(device), "total_memory", 0)
    m.insert(keys, keys)
    sketch.add(keys)
    assert m.count(keys) == 1000


LAYOUTS = {
    "offset 1": lambda x: x[1:],
    "offset 3": lambda x: x[3:],
    "every other": lambda x: x[::2],
    "reversed": lambda x: x[::-1],
    "column": lambda x: x.reshape(-1, 8)[:, 5],
    "transposed": lambda x: x.reshape(64, -1).T,
    "corner": lambda x: x.reshape(8, 16, -1)[::-2, 3:9, 1::3],
    "nine axes": lambda x: x.reshape((2,) * 8 + (-1,)).T,
    "unaligned": lambda x: x.view("uint8")[1:-3].view("int32"),
    "no axes": lambda x: x[5:6].reshape(()),
}
SLICEABLE = [
    ("numpy", "cpu"),
    *(pytest.param(name, "cuda", marks=needs_gpu) for name in ("numpy", "cupy")),
]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("library", "device"), SLICEABLE)
def test_any_layout_gives_the_result_of_a_copy(library, device, layout, word, request):
    make, _ = converter(library, request)
    base = np.arange(-512, 512, dtype="int32") * 7
    keys, clean = layout(make(base)), layout(base).copy()
    m = cuhash.HashMap(word, "int32", device=device)
    m.insert(keys, keys)
    assert_holds(m, clean.ravel(), clean.ravel())
    np.testing.assert_array_equal(to_numpy(m.get(keys, 1)), clean, strict=True)

    whole, expected = make(np.ones_like(base)), np.ones_like(base)
    m.get(keys, 1, out=layout(whole))
    layout(expected)[...] = clean
    np.testing.assert_array_equal(to_numpy(whole), expected)

    sketch = cuhash.HyperLogLog(word, 6, device=device)
    sketch.add(keys)
    hashes = reference_hashes(clean.ravel().astype(word))
    np.testing.assert_array_equal(sketch.registers(), reference_registers(hashes, 6))


@pytest.mark.parametrize("shift", [0, 1, -1])
@pytest.mark.parametrize(("library", "device"), SLICEABLE)
def test_out_may_overlap_the_keys(library, device, shift, request):
    base = np.arange(1_000_002)
    m = cuhash.HashMap("int64", "int64", device=device)
    m.insert(base, -base)
    shared = converter(library, request)[0](base)
    out = m.get(shared[1:-1], 0, out=shared[1 + shift :][:1_000_000])
    np.testing.assert_array_equal(to_numpy(out), -base[1:-1])


@pytest.mark.parametrize(
    "keys",
    [
        (3, 1, 2),
        range(1, 4),
        [np.int8(1), np.uint64(2), 3],
        np.array([1, 2, 3], ">i2"),
        np.broadcast_to(np.array([1, 2, 3]), (1, 3)),
        pd.Series([1, 2, 3]),
        array.array("h", [1, 2, 3]),
        b"\x01\x02\x03",
    ],
    ids=lambda keys: type(keys).__name__,
)
def test_other_host_input(device, keys):
    m = cuhash.HashMap("int64", "int64", device=device)
    m.accumulate(keys)
    assert contents(m) == {1: 1, 2: 1, 3: 1}
    assert type(m.contains(keys)) is np.ndarray


def test_torch_specifics(device, torch, request):
    if device == "cuda":
        request.getfixturevalue("gpu_torch")
    m = cuhash.HashMap(torch.int32, torch.bfloat16, device=torch.device(device))
    keys = torch.arange(6, dtype=torch.int32, device=device).reshape(2, 3).T
    values = torch.linspace(-1, 1, 6, dtype=torch.bfloat16, device=device).reshape(3, 2)
    m.insert(keys, values.clone().requires_grad_())
    assert torch.equal(m.get(keys, 9), values)
    m.assign(keys, torch._neg_view(values))
    assert torch.equal(m.get(keys, 9), -values)
    assert torch.equal(torch.from_dlpack(m.values()), m.values(like=torch))
    with pytest.raises(TypeError, match="dense"):
        m.erase(keys.to_sparse())


def test_the_own_array_type(device):
    m = cuhash.HashMap("int32", "int32", device=device)
    m.insert([4], [40])
    keys, values = m.items()
    assert (type(keys), keys.shape, keys.dtype, len(keys)) == (cuhash.Array, (1,), "int32", 1)
    assert m.get(keys, 0).numpy().tolist() == list(values) == np.asarray(values).tolist() == [40]
    m.get([5], -1, out=keys)
    assert keys.tolist() == [-1]
    assert ((keys == [-1]).tolist(), (keys != keys).tolist()) == ([True], [False])
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(keys)
    assert hasattr(keys, "__cuda_array_interface__") == (device == "cuda")
    if device == "cpu":
        np.from_dlpack(keys)[0] = 8
        assert keys.tolist() == [8]


@needs_gpu
def test_other_libraries_take_the_own_array_without_a_copy(gpu_torch, cupy):
    jax = pytest.importorskip("jax")
    m = cuhash.HashMap("int32", "bfloat16", device="cuda")
    m.insert([4], [1.5])
    keys, values = m.items()
    address = keys.__cuda_array_interface__["data"][0]
    assert gpu_torch.from_dlpack(keys).data_ptr() == address
    assert cupy.asarray(keys).data.ptr == cupy.from_dlpack(keys).data.ptr == address
    assert jax.numpy.from_dlpack(keys).tolist() == [4]
    borrowed = gpu_torch.from_dlpack(values)
    del values
    assert (borrowed.dtype, borrowed.tolist()) == (gpu_torch.bfloat16, [1.5])
    assert gpu_torch.from_dlpack(cuhash.HashMap("i4", "i4", device="cuda").keys()).shape == (0,)


@needs_gpu
def test_a_cuda_core_buffer_through_a_view():
    from cuda.core import Device
    from cuda.core.utils import StridedMemoryView

    gpu = Device(0)
    gpu.set_current()
    stream = gpu.create_stream()
    buffer = gpu.allocate(400, stream=stream)
    buffer.fill(1, stream=stream)
    view = StridedMemoryView.from_buffer(buffer, (100,), dtype=np.dtype("int32"))
    m = cuhash.HashMap("int32", "int32", device="cuda")
    m.accumulate(view, stream=stream)
    assert contents(m) == {0x01010101: 100}


@needs_gpu
def test_a_gpu_array_is_refused_by_a_cpu_container(cupy):
    with pytest.raises(ValueError, match=r"cuda:0.*cpu"):
        cuhash.HashMap("int64", "int64", device="cpu").insert(cupy.arange(3), 1)
