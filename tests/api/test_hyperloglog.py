"""The sketch's registers exactly, against the xxhash package, and its estimate against theory."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KEY_DTYPES, needs_gpu, random_bits, reference_hashes, reference_registers

import cuhash
from cuhash._ops import _estimator
from cuhash._runtime import get_device

KEYS = random_bits(100_000, "int64")


@functools.cache
def expected_registers(precision):
    return reference_registers(reference_hashes(KEYS), precision)


@pytest.mark.parametrize("precision", range(4, 19))
def test_registers_at_every_precision(make_sketch, precision):
    in_small_batches = make_sketch("int64", precision)
    for batch in np.array_split(KEYS, 101):
        in_small_batches.add(batch)
    # Long enough to go through shared memory.
    at_once = make_sketch("int64", precision)
    at_once.add(np.resize(KEYS, max(len(KEYS), 64 << precision)))
    for sketch in (in_small_batches, at_once):
        np.testing.assert_array_equal(
            sketch.registers(), expected_registers(precision), strict=True
        )


@pytest.mark.parametrize("precision", [13, 14, 16, 17])
def test_registers_with_48_kb_of_shared_memory(make_sketch, device, precision, monkeypatch):
    sketch = make_sketch("int64", precision)
    monkeypatch.setattr(get_device(device), "shared_memory", 48 * 1024)
    sketch.add(np.resize(KEYS, 64 << precision))
    np.testing.assert_array_equal(sketch.registers(), expected_registers(precision))


@pytest.mark.parametrize("shared_memory", [48 * 1024, 16 * 1024])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_skipping_keys_below_the_floor_changes_no_register(
    make_sketch, device, dtype, shared_memory, monkeypatch
):
    keys = random_bits(1100 << 16, dtype) if device == "cuda" else random_bits(300 << 16, dtype)
    in_short_batches = make_sketch(dtype, 16)
    for batch in np.array_split(keys, len(keys) // (63 << 16) + 1):
        in_short_batches.add(batch)
    monkeypatch.setattr(get_device(device), "shared_memory", shared_memory)
    sketch = make_sketch(dtype, 16)
    sketch.add(keys)
    assert sketch.registers().min() >= 3
    np.testing.assert_array_equal(sketch.registers(), in_short_batches.registers())
    sketch.clear()
    sketch.add(keys[:1000])
    expected = reference_registers(reference_hashes(keys[:1000]), 16)
    np.testing.assert_array_equal(sketch.registers(), expected)


@pytest.mark.parametrize("precision", [14, 18])
def test_ranks_beyond_the_top_half_of_the_hash(make_sketch, precision):
    keys = np.arange(1_500_000)
    expected = reference_registers(reference_hashes(keys), precision)
    assert expected.max() > 32 - precision
    sketch = make_sketch("int64", precision)
    sketch.add(np.resize(keys, 64 << precision | len(keys)))
    np.testing.assert_array_equal(sketch.registers(), expected)


@pytest.mark.parametrize("dtype", KEY_DTYPES)
def test_registers_for_every_dtype(make_sketch, dtype):
    keys = np.concatenate([np.array([0.0, -0.0]).astype(dtype), random_bits(20_001, dtype)])
    for start in (0, 1, 3):
        sketch = make_sketch(dtype, 8)
        sketch.add(keys[start:])
        expected = reference_registers(reference_hashes(keys[start:]), 8)
        np.testing.assert_array_equal(sketch.registers(), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_equal_floats_count_once(make_sketch, dtype):
    drawn = random_bits(100_000, dtype)
    sketch = make_sketch(dtype)
    sketch.add([0.0, -0.0])
    sketch.add(drawn[np.isnan(drawn)])
    assert sketch.count() == 2


def test_keys_are_hashed_in_the_dtype_of_the_sketch(make_sketch):
    narrow = random_bits(1000, "int16")
    sketch = make_sketch("int64", 10)
    sketch.add(narrow)
    expected = reference_registers(reference_hashes(narrow.astype("int64")), 10)
    np.testing.assert_array_equal(sketch.registers(), expected)


@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=40), min_size=2, max_size=2))
def test_a_merge_equals_adding_everything(make_sketch, batches):
    left, right = make_sketch("int64", 5), make_sketch("int64", 5)
    left.add(batches[0])
    right.add(batches[1])
    before = left.registers()
    expected = reference_registers(reference_hashes(np.array(batches[0] + batches[1], "i8")), 5)
    np.testing.assert_array_equal((left | right).registers(), expected)
    np.testing.assert_array_equal(left.registers(), before)
    left.merge(right)
    left |= left
    np.testing.assert_array_equal(left.registers(), expected)


@needs_gpu
@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_merge_across_devices(devices):
    left, right = (cuhash.HyperLogLog(device=device) for device in devices)
    left.add(KEYS[:500])
    right.add(KEYS[500:])
    np.testing.assert_array_equal((left | right).registers(), expected_registers(14))


def test_clear_and_copy(make_sketch):
    sketch = make_sketch()
    sketch.add([])
    assert sketch.count() == 0
    sketch.add([1, 2, 3, 3])
    twin = sketch.copy()
    sketch.clear()
    assert (sketch.count(), twin.count()) == (0, 3)
    assert type(twin.count()) is int


@pytest.mark.parametrize(
    ("options", "message"),
    [({"precision": 12}, "14 and 12"), ({"dtype": "int32"}, "int64 and int32")],
)
def test_unlike_sketches_do_not_merge(device, options, message):
    sketch, other = cuhash.HyperLogLog(device=device), cuhash.HyperLogLog(device=device, **options)
    other.add([1])
    with pytest.raises(ValueError, match=message):
        sketch.merge(other)
    with pytest.raises(TypeError):
        sketch.merge([1])
    assert sketch.count() == 0


@pytest.mark.parametrize("options", [{"precision": 3}, {"precision": 19}, {"scheme": "md5"}])
def test_a_bad_sketch_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cuhash.HyperLogLog(device="cpu", **options)


def test_the_estimate_is_unbiased_through_the_middle_range(device):
    sketch, runs = cuhash.HyperLogLog("int64", 10, device=device), 200
    sizes = [1, 10, 100, 512, 1024, 2048, 2560, 3072, 4096, 5120, 7168, 10240]
    errors = np.empty((runs, len(sizes)))
    for run in range(runs):
        sketch.clear()
        for column, size in enumerate(sizes):
            sketch.add(np.arange(size) + (run << 32))
            errors[run, column] = sketch.count() / size - 1
    theory = 1.04 / 32
    assert sketch.relative_error == theory
    assert np.abs(errors.mean(axis=0)).max() < 3.5 * theory / np.sqrt(runs)
    assert errors.std(axis=0).max() < 1.15 * theory
    assert errors.std(axis=0)[-1] > 0.75 * theory


@pytest.mark.parametrize("count", [1e9, 1e15, 2.0**63, 2.0**65])
def test_the_estimate_for_counts_too_large_to_add(count):
    # Registers drawn from their distribution: P(register <= k) = exp(-count / size / 2**k).
    size = 2**14
    draws = np.random.default_rng(0).exponential(size=size)
    registers = np.clip(np.ceil(np.log2(count / size / draws)), 0, 51).astype(np.uint8)
    assert _estimator.estimate(registers) == pytest.approx(count, rel=0.03)


@pytest.mark.parametrize("scheme", ["xxh64", "datasketches"])
@pytest.mark.parametrize(("fine", "coarse"), [(13, 11), (18, 4), (5, 4)])
def test_sketches_of_two_precisions_merge_at_the_coarser(make_sketch, scheme, fine, coarse):
    def sketch_of(keys, precision):
        sketch = make_sketch("int64", precision, scheme=scheme)
        sketch.add(keys)
        return sketch

    for keys in (KEYS, KEYS[:40]):
        a, b = sketch_of(keys[5:], fine), sketch_of(keys[:5], coarse)
        unions = [a | b, b | a]
        with pytest.raises(ValueError, match=f"{fine} and {coarse}"):
            a.merge(b)
        b.merge(a)
        for union in (*unions, b):
            assert union.precision == coarse
            np.testing.assert_array_equal(union.registers(), sketch_of(keys, coarse).registers())
        np.testing.assert_array_equal(a.registers(), sketch_of(keys[5:], fine).registers())
