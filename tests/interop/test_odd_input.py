"""Lists of arrays, sets, odd booleans, the other byte order and outputs that overlap."""

import collections
import datetime

import numpy as np
import pytest
from containers import every_use
from support import contents, needs_gpu, numpy_dtype, to_numpy

import cuhash

MASKED = np.ma.array([1, 2], mask=[False, True])


class GivesMasked:
    def __array__(self, dtype=None, copy=None):
        return MASKED


@every_use
@pytest.mark.parametrize(
    "masked",
    [
        [MASKED, MASKED],
        ([[1, 2]], (MASKED,)),
        collections.deque([MASKED]),
        [1, np.ma.masked],
        GivesMasked(),
        [GivesMasked()],
    ],
    ids=["list", "nested", "deque", "element", "__array__", "listed __array__"],
)
def test_a_mask_is_never_dropped(use, masked):
    with pytest.raises(TypeError, match="masked array is ambiguous"):
        use(masked, device="cpu")


@pytest.mark.parametrize(
    "durations",
    [
        [datetime.timedelta(1)],
        [np.timedelta64(1, "s")],
        [np.timedelta64(1, "ns"), np.timedelta64(1, "ps")],
        [np.array([1], "timedelta64[ns]")],
        [np.array([1], "datetime64[ns]")],
        np.timedelta64(1, "ns"),
    ],
    ids=repr,
)
def test_times_are_not_taken_for_numbers(durations):
    m = cuhash.HashMap("int64", "int64", device="cpu")
    for call in (m.contains, lambda values: m.insert(1, values)):
        with pytest.raises(TypeError, match=r"must be .*(timedelta|datetime)"):
            call(durations)


def test_a_list_of_arrays_is_checked_by_value(torch, device):
    rows = [np.array([2**63, 1], "uint64"), torch.tensor([1, 2]), (np.array(1), torch.tensor(2))]
    unique = cuhash.unique_values(rows, axis=0, device=device)
    assert (unique.dtype, unique.tolist()) == ("uint64", [[2**63, 1], [1, 2]])
    loop = []
    loop += [loop, loop]
    for bad, cause in [([np.ones((2, 2)), np.ones((2, 3))], "shapes"), (loop, "deep")]:
        with pytest.raises(TypeError, match=cause):
            cuhash.unique_values(bad, device=device)


@needs_gpu
def test_a_list_of_gpu_arrays(gpu_torch, cupy):
    for array in (gpu_torch.arange(2).cuda(), cupy.arange(2)):
        with pytest.raises(TypeError, match="stack"):
            cuhash.unique_values([array, array])
    own = cuhash.KeyIndex("int64")
    own.add([4, 2])
    assert cuhash.unique_counts([own.keys(), own.keys()]).counts.tolist() == [2, 2]


@every_use
def test_a_dicts_keys_and_values_are_sequences(use, device):
    pairs = {70: 70, 3: 3, 5: 5}
    expected = use([70, 3, 5], device=device)
    assert use(pairs.keys(), device=device) == use(pairs.values(), device=device) == expected


def test_a_set_serves_as_keys_but_is_never_paired_with_rows(device):
    x, m = np.array([4, 5, 6]), cuhash.HashMap("int64", "int64", device=device)
    for test in ({4, 6}, frozenset([6.0, 4, 0.5]), {4: 5, 6: 5}.keys()):
        assert cuhash.isin(x, test, device=device).tolist() == [True, False, True]
    assert cuhash.isin([[1, 2], [2, 1]], {(2, 1)}, axis=0, device=device).tolist() == [False, True]
    m.insert({4, 5, 6}, 1)
    m.erase({5})
    assert (contents(m), m.count({4, 5}), m.get(set()).shape) == ({4: 1, 6: 1}, 1, (0,))
    for refused in (
        lambda: m.assign(x, {7, 8, 9}),
        lambda: m.assign({7, 8, 9}, x),
        lambda: m.get({7, 8, 9}, x),
        lambda: cuhash.atomics.add(np.zeros(9, "int64"), {8, 1, 2}, x, device=device),
        lambda: cuhash.group_reduce(x, {7, 8, 9}, device=device),
        lambda: cuhash.approx_distinct(x, by={0, 1, 2}, device=device),
    ):
        with pytest.raises(TypeError, match="no order"):
            refused()


@pytest.fixture(params=["numpy", "strided", "torch", pytest.param("cupy", marks=needs_gpu)])
def odd_booleans(request, device):
    """False, and then three that are true."""
    raw = np.array([0, 1, 2, 255], "uint8")
    if request.param == "torch":
        torch = request.getfixturevalue("gpu_torch" if device == "cuda" else "torch")
        return torch.tensor(raw, device=device).view(torch.bool)
    if request.param == "cupy":
        if device == "cpu":
            pytest.skip("CuPy's arrays are on the GPU")
        return request.getfixturevalue("cupy").array(raw).view(bool)
    return raw.view(bool) if request.param == "numpy" else raw.repeat(2).view(bool)[::2]


def test_every_byte_but_zero_is_true(device, odd_booleans):
    x, where = odd_booleans, {"device": device}
    for order in ("first", "any"):
        values, counts = map(to_numpy, cuhash.unique_counts(x, order=order, **where))
        assert dict(zip(values.view("uint8"), counts, strict=True)) == {0: 1, 1: 3}
    assert len(cuhash.unique_values(x[1:].reshape(3, 1), axis=0, **where)) == 1
    for test in ([True], np.array([1]), np.array([1.0])):
        assert cuhash.isin(x, test, **where).tolist() == [False, True, True, True]
    assert len(cuhash.join(x, x, **where).left_rows) == 10
    assert cuhash.approx_distinct(x, **where) == 2
    assert cuhash.approx_distinct(np.arange(4), by=x, **where).tolist() == [1, 3]
    for op, dtype, total in [("add", None, 3), ("add", "float16", 3), ("max", None, 1)]:
        assert cuhash.group_reduce([7] * 4, x, op, dtype, **where).values.tolist() == [total]
    m, cells = cuhash.HashMap("uint8", "uint8", **where), np.zeros(1, "float32")
    m.accumulate(x, x)
    cuhash.atomics.add(cells, [0] * 4, x, **where)
    assert (contents(m), m.get([9] * 4, x).tolist(), cells[0]) == ({0: 0, 1: 3}, [0, 1, 1, 1], 3)


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float32", "float64"])
@pytest.mark.parametrize("cut", [np.s_[:3], np.s_[::-2]], ids=["packed", "strided"])
def test_an_array_in_the_other_byte_order_can_be_written(device, dtype, cut):
    swapped, where = numpy_dtype(dtype).newbyteorder(), {"device": device}
    target, out = (np.ones(6, swapped)[cut] for _ in range(2))
    indices, values = np.array([2, 0, 2], ">i8"), np.array([3, 4, 5], swapped)
    cuhash.atomics.add(target, indices, values, **where)
    cuhash.atomics.max(target, [1], 2, **where)
    assert target.tolist() == [5, 2, 9]
    assert cuhash.atomics.exchange(target, [2, 1, 0], target, out=out, **where) is out
    assert (out.tolist(), target.tolist(), target.base.sum()) == ([9, 2, 5], [9, 2, 5], 19)
    m = cuhash.HashMap("float32" if dtype == "float16" else dtype, dtype, **where)
    m.insert([9, 5], [1, 7])
    assert m.get(out, out=out).tolist() == [1, 0, 7]


def test_a_kernel_writes_one_too_but_not_two_copies_of_the_same_memory(device):
    source = 'extern "C" __global__ void k(int* a, int* b) { a[0] += 1; b[1] += 2; }'
    kernel, cells = cuhash.compile_kernel(source, "k", device=device), np.zeros(4, ">i4")
    kernel.launch(1, 1, cells[::2], cells[1::2])
    assert cells.tolist() == [1, 0, 0, 2]
    with pytest.raises(ValueError, match="overlap"):
        kernel.launch(1, 1, cells[:3], cells[1:])
    assert cells.tolist() == [1, 0, 0, 2]


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=needs_gpu)])
def test_two_outputs_may_not_overlap(library):
    xp = pytest.importorskip(library)
    m = cuhash.HashMap("int64", "int64", device="cpu" if xp is np else "cuda")
    m.insert([1], 7)
    keys, memory = xp.arange(4), xp.full(8, 5)
    for values in (memory[:4], memory[::-1][1::2]):
        with pytest.raises(ValueError, match="overlap"):
            m.find(keys, out=(values, memory.view(bool)[:4]))
    assert memory.tolist() == [5] * 8
    values, found = m.find(keys, out=(memory[::2], memory.view(bool)[8::16]))
    assert (values.tolist(), found.tolist()) == ([0, 7, 0, 0], [False, True, False, False])


class OnDevice:
    def __init__(self, inner, kind, ordinal):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, lambda: (kind, ordinal)


def test_dlpack_memory_of_another_makers_device_is_not_read_as_the_hosts():
    with pytest.raises(TypeError, match="kind 10"):
        cuhash.unique_values(OnDevice(np.arange(3), 10, 0), device="cpu")


@needs_gpu
def test_managed_memory_is_on_the_gpu_that_the_driver_names(cupy, monkeypatch):
    managed = cupy.ndarray(3, "int64", cupy.cuda.malloc_managed(24))
    managed[:] = cupy.array([4, 4, 2])
    lent = OnDevice(managed, 13, 0)
    assert cuhash.unique_values(lent).tolist() == [4, 2]
    monkeypatch.setattr("cuhash._interop._libraries.ordinal_of_address", lambda _: 1)
    with pytest.raises(ValueError, match=r"cuda:1.*cuda:0"):
        cuhash.unique_values(lent, device="cuda:0")
