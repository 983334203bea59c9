"""Strings, xxh64, and the containers that take strings."""

import copy
import io
import pickle
import random

import numpy as np
import pytest
import xxhash
from support import needs_gpu, numpy_dtype, random_bits

import cuhash


def random_strings(seed, lengths):
    draw = random.Random(seed)
    return [draw.randbytes(length) for length in lengths]


def hashed(items, seed=0):
    return (
        np.array([xxhash.xxh64_intdigest(item, seed) for item in items], "u8").view("i8").tolist()
    )


def test_strings_use_the_arrays_as_they_are(device):
    offsets, data = np.int32([1, 3, 3, 5, 7]), np.frombuffer(bytearray("-toétoo".encode()), "u1")
    strings = cuhash.Strings(offsets, data)
    assert (strings.offsets is offsets, strings.data is data, len(strings)) == (True, True, 4)
    assert (strings.tolist(), list(strings), strings.device) == (["to", "", "é", "to"],) * 2 + (
        "cpu",
    )
    values, counts = cuhash.unique_counts(strings, device=device)
    assert (type(values.data), values.tolist(), counts.tolist()) == (
        np.ndarray,
        ["to", "", "é"],
        [2, 1, 1],
    )
    offsets[1:3] = 10**9, -5
    assert cuhash.unique_values(strings, device=device).tolist() == ["", "to"]


@pytest.mark.parametrize("items", [["a", None, "é" * 50, ""], [b"\xff", b""], [None], []])
def test_a_column_goes_to_a_device_and_back(device, items):
    strings = cuhash.Strings.from_column(items, device)
    assert (strings.device.partition(":")[0], strings.tolist()) == (device, items)
    assert pickle.loads(pickle.dumps(strings)).tolist() == items
    assert pytest.importorskip("pyarrow").array(strings).to_pylist() == items


@needs_gpu
def test_tensors_of_strings_stay_on_the_gpu_and_can_be_captured(gpu_torch):
    torch = gpu_torch
    offsets, data = (
        torch.tensor([0, 2, 4, 6]).cuda(),
        torch.tensor(list(b"totobe"), dtype=torch.uint8).cuda(),
    )

    def step():
        strings = cuhash.Strings(offsets, data)
        return cuhash.unique_inverse(strings, size=3, order="sorted"), cuhash.xxh64(strings)

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        (values, inverse, length), hashes = step()
    data.copy_(torch.tensor(list(b"zzabzz"), dtype=torch.uint8))
    graph.replay()
    assert (values.data.is_cuda, values.tolist(), inverse.tolist(), length) == (
        True,
        ["ab", "zz", None],
        [1, 0, 1],
        2,
    )
    assert hashes.tolist() == hashed([b"zz", b"ab", b"zz"])
    with pytest.raises(ValueError, match=r"row 1 .* descend"):
        cuhash.Strings(offsets.flip(0).roll(1), data)


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_xxh64_of_every_length_and_alignment(device, atomics, seed):
    items = random_strings(0, [*range(140), 16_384, 16_385, 50_001, 7, 300_000])
    options = {"device": device, "atomics": atomics}
    assert cuhash.xxh64(items, seed, **options).tolist() == hashed(items, seed)
    assert cuhash.xxh64(np.array(["é", "\U0001f600b"]), **options).tolist() == hashed(
        ["é".encode(), "\U0001f600b".encode()]
    )


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "uint64"])
def test_xxh64_of_numbers_and_rows(device, dtype):
    rows = random_bits(60, dtype).reshape(4, 15)
    assert cuhash.xxh64(rows, 7, device=device).ravel().tolist() == hashed(
        map(np.ndarray.tobytes, rows.reshape(-1, 1)), 7
    )
    assert cuhash.xxh64(rows, axis=1, device=device).tolist() == hashed(
        map(np.ndarray.tobytes, rows.T)
    )
    if dtype != "bfloat16":
        swapped = rows.astype(numpy_dtype(dtype).newbyteorder())
        assert cuhash.xxh64(swapped, axis=0, device=device).tolist() == hashed(
            map(np.ndarray.tobytes, rows)
        )


def test_xxh64_chains_columns_and_passes_over_nulls(device):
    first = xxhash.xxh64_intdigest(b"a", 42)
    columns = {"s": ["a", None, "a", "a"], "n": np.ma.array([1, 1, 1, 1], "i1", mask=[0, 0, 1, 0])}
    found = cuhash.xxh64(columns, 42, where=[True, True, True, False], device=device)
    assert found.tolist() == [*hashed([b"\1"], first), *hashed([b"\1"], 42), *hashed([b"a"], 42), 0]


def test_long_strings_that_differ_anywhere(device, any_hash):
    (base,) = random_strings(1, [70_001])
    places = [0, 8, 255, 256, 2047, 2048, 4100, 65_536, 69_990, 70_000]
    items = [base[:n] + bytes([base[n] ^ 1]) + base[n + 1 :] for n in places] + [
        base,
        base[:-1],
        b"s",
    ]
    rows = random.Random(2).choices(items, k=70)
    values, counts = cuhash.unique_counts(
        cuhash.Strings.from_column(rows, device), order="sorted", device=device
    )
    assert (values.tolist(), counts.tolist()) == (
        sorted(set(rows)),
        list(map(rows.count, sorted(set(rows)))),
    )
    assert cuhash.isin(items, [b"odd", base], device=device).tolist() == [
        item == base for item in items
    ]


def test_one_huge_string_and_many_with_a_long_prefix(device):
    huge = "h" * 20_000_000
    items = [f"{'p' * 300}{n % 9000}" for n in range(20_000)] + [huge, "", huge]
    assert cuhash.unique_values(items, order="sorted", device=device) == sorted(set(items))


@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_an_index_of_strings_is_a_dict(device, atomics, any_hash, id_dtype):
    draw, model = random.Random(id_dtype), {}
    pool = [None, "", *(f"{'k' * draw.choice([0, 9, 400])}{n}" for n in range(300))]
    index = cuhash.KeyIndex("String", id_dtype, max_load=0.9, device=device, atomics=atomics)
    for step in range(40):
        keys = draw.choices(pool, k=draw.choice([0, 1, 50]))
        where = np.array([draw.random() < 0.9 for _ in keys], bool)
        known = [
            model.get(key, -1) if chosen else -1 for key, chosen in zip(keys, where, strict=True)
        ]
        assert index.get(keys, where=where).tolist() == known
        assert index.contains(keys, where=where).tolist() == [number >= 0 for number in known]
        assert index.count(keys, where=where) == sum(number >= 0 for number in known)
        ids = [
            model.setdefault(key, len(model)) if chosen else -1
            for key, chosen in zip(keys, where, strict=True)
        ]
        found = index.add(keys, where=where)
        assert (found.dtype, found.tolist(), len(index)) == (id_dtype, ids, len(model))
        assert index.keys(like=np).tolist() == list(model)
        if step % 7 == 3:
            index = draw.choice([copy.copy, lambda one: pickle.loads(pickle.dumps(one))])(index)
        if step == 25:
            index.clear()
            model.clear()


def test_nan_among_strings_is_an_indexs_null(device):
    index = cuhash.KeyIndex("string", device=device)
    assert [index.add(["a", np.nan, None]).tolist() for _ in range(2)] == [[0, 1, 1]] * 2
    assert index.keys().tolist() == ["a", None]


def test_only_sound_arrow_data_goes_out():
    offsets = np.array([0, 1, 2])
    for data, cause in ((b"a\xff", "utf-8"), ("é".encode(), "inside a character")):
        with pytest.raises(ValueError, match=cause):
            cuhash.Strings(offsets, data).__arrow_c_array__()
    strings, offsets[1] = cuhash.Strings(offsets, b"ab"), 99
    with pytest.raises(ValueError, match="outside the data"):
        strings.__arrow_c_array__()


def test_the_rest_of_an_index(device):
    index = cuhash.KeyIndex(str, capacity=2, grow=False, device=device)
    out = np.zeros((1, 2), "int64")
    assert index.add(np.array([["a", "b"]]), out=out) is out
    twin = index.copy()
    with pytest.raises(cuhash.CapacityError, match="none was added"):
        index.add(["a", "c"])
    index.reserve(3)
    assert (index.add([b"\xff", b"a"]).tolist(), index.keys().tolist()) == (
        [2, 0],
        [b"a", b"b", b"\xff"],
    )
    assert ("b" in twin, b"b" in twin, "c" in twin, None in twin, twin.capacity) == (
        True,
        True,
        False,
        False,
        2,
    )
    assert (
        isinstance(index, cuhash.KeyIndex),
        index.key_dtype,
        "KeyIndex of string" in repr(index),
    ) == (True, "string", True)
    for call, cause in [
        (lambda: index.add([1]), "must be strings"),
        (index.ref, "strings"),
        (lambda: index.keys(size=3), "size"),
    ]:
        with pytest.raises(TypeError, match=cause):
            call()
    with pytest.raises(cuhash.OutOfMemoryError):
        index.reserve(10**400)
    assert index.nbytes > 0
    index.close()
    assert (index.nbytes, len(twin)) == (0, 2)
    with pytest.raises(ValueError, match="closed"):
        index.get(["a"])


def test_an_index_that_finds_no_memory_stays_as_it_was(device, monkeypatch):
    index = cuhash.KeyIndex("string", device=device)
    index.add(["a"])
    allocate = cuhash._interop.Buffers.allocate

    def allocate_little(buffers, nbytes):
        if nbytes > 5000:
            raise buffers.device.out_of_memory(nbytes)
        return allocate(buffers, nbytes)

    monkeypatch.setattr(cuhash._interop.Buffers, "allocate", allocate_little)
    for batch in (["b", "c" * 6000], list(map(str, range(1000)))):
        with pytest.raises(cuhash.OutOfMemoryError):
            index.add(batch)
    assert (index.add(["c", "a"]).tolist(), index.keys().tolist()) == ([1, 0], ["a", "c"])


def test_an_index_of_strings_in_a_model(traced, device):
    module = cuhash.torch.as_module(cuhash.KeyIndex("string", device=device))
    other = copy.deepcopy(module)
    module.add(["tea", "jam"])
    traced.save(module.state_dict(), file := io.BytesIO())
    file.seek(0)
    other.load_state_dict(traced.load(file))
    step = traced.compile(
        lambda x: x + traced.as_tensor(other.add(["jam", "egg"])), backend="eager"
    )
    assert step(traced.tensor(10)).tolist() == [11, 12]
    with pytest.raises(RuntimeError, match="of string"):
        cuhash.torch.as_module(cuhash.KeyIndex("int64", device=device)).load_state_dict(
            module.state_dict()
        )


@pytest.mark.parametrize(
    "make",
    [
        cuhash.HashSet,
        lambda key: cuhash.HashMap(key, "int64"),
        lambda key: cuhash.MultiMap(key, "int64"),
    ],
)
def test_other_containers_point_to_an_index(make):
    with pytest.raises(TypeError, match=r'KeyIndex\("string"\)'):
        make("string")


def test_a_sketch_of_strings_has_sparks_registers(device, atomics):
    items, expected = random_strings(3, [*range(80)] * 30 + [20_000]), np.zeros(256, "u1")
    for digest in (xxhash.xxh64_intdigest(item, 42) for item in items):
        rank = 65 - ((digest << 8 | 128) % 2**64).bit_length()
        expected[digest >> 56] = max(expected[digest >> 56], rank)
    halves = [cuhash.HyperLogLog("string", 8, device=device, atomics=atomics) for _ in range(2)]
    halves[0].add(items[:999])
    halves[1].add([*items, b"left out"], where=np.arange(len(items) + 1) < len(items))
    assert (halves[0] | halves[1]).registers().tolist() == expected.tolist()
    with pytest.raises(ValueError, match="dtype"):
        halves[0].merge(cuhash.HyperLogLog("uint8", 8, device=device))
    with pytest.raises(TypeError, match="must be strings"):
        halves[0].add(np.uint8([1]))


def test_a_sketch_of_strings_has_datasketches_registers(device):
    datasketches = pytest.importorskip("datasketches")
    items = ["", *(f"{'é' * (n % 40)}{n}" for n in range(3000))]
    theirs, ours = (
        datasketches.hll_sketch(9, datasketches.HLL_8, True),
        cuhash.HyperLogLog("string", 9, scheme="datasketches", device=device),
    )
    for item in items:
        theirs.update(item)
    ours.add([None, *items])
    assert ours.registers().tobytes() == theirs.serialize_updatable()[40:]
    ours.clear()
    ours.add([""])
    assert ours.count() == 0
    assert (
        cuhash.HyperLogLog.from_datasketches(
            theirs.serialize_compact(), "string", device=device
        ).dtype
        == "string"
    )
