"""BloomFilter, against the filters that pyarrow writes and one made by the specification."""

import io
import pickle

import numpy as np
import pytest
import xxhash
from numpy.testing import assert_array_equal
from support import KEY_DTYPES, ROOT, distinct, drawn, factorized, needs_gpu, random_bits

import cuhash

SALTS = np.uint32(
    [0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31]
)


def places(encoded, blocks):
    """For the bytes of each key: its block, and its bit in each word."""
    hashes = np.uint64([xxhash.xxh64_intdigest(one) for one in encoded])
    chosen = (hashes >> np.uint64(32)) * np.uint64(blocks) >> np.uint64(32)
    return chosen, np.uint32(1) << (hashes.astype("uint32")[:, None] * SALTS >> np.uint32(27))


def specified(keys, blocks):
    words = np.zeros((blocks, 8), "uint32")
    np.bitwise_or.at(words, *places(map(np.ndarray.tobytes, keys[:, None]), blocks))
    return words


def passes(words, keys):
    chosen, bits = places(map(np.ndarray.tobytes, keys[:, None]), len(words))
    return (words[chosen] & bits).all(1)


def written_by_pyarrow(column):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    options = {"k": {"ndv": len(column), "fpp": 0.01}}
    try:
        parquet.write_table(
            pa.table({"k": column}), file := io.BytesIO(), bloom_filter_options=options
        )
    except TypeError:
        pytest.skip("this pyarrow writes no Bloom filter")
    chunk = parquet.read_metadata(file).row_group(0).column(0)
    # The header before it is shorter than a block.
    end = chunk.bloom_filter_offset + chunk.bloom_filter_length
    return file.getvalue()[end - chunk.bloom_filter_length // 32 * 32 : end]


@pytest.mark.parametrize("key", [*KEY_DTYPES, "string", "binary", "fixed", "rows"])
def test_the_bits_are_those_of_a_parquet_file(device, key):
    pa = pytest.importorskip("pyarrow")
    if key in ("string", "binary"):
        texts = [None, "", *("é" * (n % 90) + str(n) for n in range(3000)), "x" * 20_000]
        key, keys = "string", pa.array(texts, key)
        column = keys
    elif key in ("fixed", "rows"):
        rows = random_bits(13 * 3000, "uint8").reshape(-1, 13)
        column = pa.array(map(bytes, rows), pa.binary(13))
        key, keys = ("string", column) if key == "fixed" else (("uint8", 13), rows)
    else:
        keys = np.append(random_bits(3000, key), np.array([-0.0], key))
        column = pa.array(keys)
    theirs = written_by_pyarrow(column)
    ours = cuhash.BloomFilter.from_bitset(bytes(len(theirs)), key, device=device)
    ours.add(keys)
    assert ours.bitset() == theirs
    assert all(cuhash.BloomFilter.from_bitset(theirs, key, device=device).contains(keys).tolist())


@pytest.mark.parametrize("key", ["int64", ("int32", 3)])
def test_every_path_follows_the_specification(where, monkeypatch, key):
    monkeypatch.setattr("cuhash._ops._filter.CHUNK_ROWS", 30_001)
    monkeypatch.setattr("cuhash._ops._filter._BIN_SHARE", 1e-5)
    seen, generator = cuhash.BloomFilter(key, 9000, 0.05, **where), np.random.default_rng(0)
    words = np.zeros((len(seen.bitset()) // 32, 8), "uint32")
    for rows, choices in [(1, 9), (4097, 40_000), (0, 9), (70_000, 5000), (9000, 2)]:
        keys, mask = drawn(rows, choices, key, seed=rows), generator.random(rows) < 0.8
        absent = np.flatnonzero(mask & ~passes(words, keys))
        is_new = seen.add(keys, return_new=True, where=mask)
        assert_array_equal(np.flatnonzero(is_new), absent[factorized(keys[absent])[1]])
        words |= specified(keys[mask], len(words))
        assert seen.bitset() == words.tobytes()
    keys, mask = drawn(40_000, 60_000, key), generator.random(40_000) < 0.8
    assert_array_equal(seen.contains(keys, where=mask), mask & passes(words, keys))


@pytest.mark.parametrize("rate", [0.5, 0.1, 0.01, 0.001, 0.0001])
def test_the_false_positive_rate_at_capacity(device, rate):
    capacity, strangers = 300_000, distinct(int(min(2000 / rate, 2e7)) + 10**6, start=10**6)

    def measured(seen):
        seen.add(distinct(capacity))
        assert seen.count() == pytest.approx(capacity, rel=0.01)
        return seen.contains(strangers).mean()

    seen = cuhash.BloomFilter("int64", capacity, rate, device=device)
    smaller = bytes(int(seen.nbytes / 32 / 1.05) * 32)
    assert measured(seen) <= rate < measured(seen.from_bitset(smaller, "int64", device=device))


@pytest.mark.parametrize("key", ["float32", "float64"])
def test_a_zero_or_nan_is_found_with_either_sign(device, path, key):
    for added in (0.0, -0.0, np.nan, -np.nan):
        seen = cuhash.BloomFilter(key, 1000, device=device)
        seen.add(keys := np.array([added], key))
        assert seen.bitset() == specified(keys, seen.nbytes // 32).tobytes()
        asked = np.array([0.0, -0.0, np.nan, -np.nan, 1], key)
        assert seen.contains(asked).tolist() == [added == 0] * 2 + [added != 0] * 2 + [False]


def test_equal_floats_in_a_row_are_one_key(device):
    seen = cuhash.BloomFilter(("float32", 3), 100, device=device)
    seen.add([[-0.0, np.nan, 1]])
    assert [0.0, -np.nan, 1] in seen


def test_strings_and_their_null(device, path):
    seen = cuhash.BloomFilter("string", 100, device=device)
    assert seen.add(["a", "", "a"], return_new=True).tolist() == [True, True, False]
    before = seen.bitset()
    assert ("" in seen, b"a" in seen, "b" in seen, None in seen) == (True, True, False, False)
    assert seen.add([None, "a", None], return_new=True).tolist() == [True, False, False]
    assert seen.bitset() == before
    assert None in pickle.loads(pickle.dumps(seen))
    assert None in cuhash.BloomFilter("string", 100, device="cpu") | seen
    seen.clear()
    assert (None in seen, seen.count()) == (False, 0)


def test_a_union_equals_a_filter_of_all_the_keys(device, atomics):
    one, other, whole = (
        cuhash.BloomFilter("int64", 5000, device=place, atomics=atomics)
        for place in (device, "cpu", device)
    )
    one.add(distinct(3000)), other.add(distinct(3000, start=2000)), whole.add(distinct(5000))
    before = one.bitset()
    assert (
        (one | other).bitset() == (other | one).bitset() == whole.bitset() != one.bitset() == before
    )
    one |= other
    one.merge(one)
    assert one.bitset() == whole.bitset()


@pytest.mark.parametrize("blocks", [1, 2, 41, 64, 1 << 15])
def test_a_bitsets_capacity_makes_a_filter_that_merges_with_it(blocks):
    read = cuhash.BloomFilter.from_bitset(bytes(32 * blocks), "int64", device="cpu")
    twin = cuhash.BloomFilter("int64", read.capacity, read.error_rate, device="cpu")
    assert (read | twin).nbytes == 32 * blocks


def test_an_overfull_filter_still_counts(device):
    seen = cuhash.BloomFilter("int64", 0, device=device)
    seen.add(distinct(10_000))
    assert (seen.bitset(), seen.count() > 100) == (b"\xff" * 32, True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        *(
            (
                lambda f, rate=rate: cuhash.BloomFilter("int64", 9, rate),
                ValueError,
                "between 0 and 1",
            )
            for rate in (0, 1, -0.1, float("nan"))
        ),
        (lambda f: cuhash.BloomFilter("int64", 9, "1%"), TypeError, "error_rate"),
        (lambda f: cuhash.BloomFilter("int64", -1), ValueError, "capacity"),
        (lambda f: cuhash.BloomFilter("int64", 10**12), ValueError, "64 GB"),
        (lambda f: cuhash.BloomFilter("int64", 9, 1e-300), ValueError, "64 GB"),
        (lambda f: f.from_bitset(b"", "int64"), ValueError, "blocks of 32 bytes"),
        (lambda f: f.from_bitset(bytes(48), "int64"), ValueError, "48 bytes"),
        (lambda f: f.from_bitset("0" * 32, "int64"), TypeError, "bytes-like"),
        (lambda f: f.merge(cuhash.BloomFilter("int64", 900, device="cpu")), ValueError, "the same"),
        (lambda f: f | cuhash.BloomFilter("float64", 90, device="cpu"), ValueError, "float64"),
        (lambda f: f.merge(cuhash.HyperLogLog(device="cpu")), TypeError, "HyperLogLog"),
        (lambda f: f.add([1.5]), TypeError, "int64"),
        (lambda f: f.add([1], out=np.empty(1, bool)), ValueError, "return_new"),
        (lambda f: [1, 2] in f, TypeError, "one key"),
        (len, TypeError, "len"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    seen = cuhash.BloomFilter("int64", 90, device="cpu")
    seen.add([7])
    before = seen.bitset()
    with pytest.raises(error, match=message):
        call(seen)
    assert seen.bitset() == before


def test_a_kernel_sets_and_reads_the_same_bits(device, atomics):
    where, keys = {"device": device, "atomics": atomics}, distinct(6000)
    source, defines = (
        ROOT / "tests" / "kernels" / "refs.cu",
        {"KEY": "long long", "VALUE": "long long"},
    )
    sieve = cuhash.compile_kernel(source, "sieve", defines=defines, **where)
    seen, found = cuhash.BloomFilter("int64", 3000, 0.1, **where), np.zeros(6000, bool)
    for added in (3000, 0):
        sieve.launch(24, 256, seen.ref(), keys, found, added, 6000)
        assert found[:3000].all()
    words = specified(keys[:3000], seen.nbytes // 32)
    assert seen.bitset() == words.tobytes()
    assert_array_equal(found, passes(words, keys))
    with pytest.raises(TypeError, match=r"BloomFilterRef<int64>.*BloomFilterRef<int32>"):
        sieve.launch(
            1, 1, (other := cuhash.BloomFilter("int32", 9, **where)).ref(), keys, found, 1, 1
        )
    assert other.count() == 0


@needs_gpu
def test_replayed_calls_equal_eager_ones(gpu_torch, path):
    torch, keys = gpu_torch, gpu_torch.from_numpy(drawn(9000, 20_000)).cuda()
    seen, eager = (cuhash.BloomFilter("int64", 30_000) for _ in range(2))
    for one in (seen, eager):
        one.add(keys, return_new=True)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = seen.add(keys, return_new=True), seen.contains(keys + 1)
    for step in range(1, 4):
        keys.copy_(torch.from_numpy(drawn(9000, 20_000, seed=step)))
        graph.replay()
        expected = eager.add(keys, return_new=True), eager.contains(keys + 1)
        assert all(map(torch.equal, results, expected))
    assert seen.bitset() == eager.bitset()
