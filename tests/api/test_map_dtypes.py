"""Every key and value dtype, bit for bit, and every reduction."""

import functools

import numpy as np
import pytest
from support import (
    INTEGERS,
    KEY_DTYPES,
    UFUNCS,
    VALUE_DTYPES,
    assert_holds,
    bits,
    contents,
    needs_gpu,
    numpy_dtype,
    random_bits,
    skip_if_the_target_lacks,
)

import cuhash

FLOATS = ["float16", "bfloat16", "float32", "float64"]


WAYS = ["cas-direct", "cas-partitioned", "atomic_ref-direct"]
# Each pairing is several modules for a slow compiler, so on the CPU a slot size takes one way. With
# 16 bytes that one is the protocol of two steps.
each_slot = pytest.mark.parametrize(
    ("device", "make_map", "word"),
    [
        ("cpu", "cas-partitioned", "int32"),
        ("cpu", "atomic_ref-direct", "int64"),
        *(
            pytest.param("cuda", way, word, marks=needs_gpu)
            for way in WAYS
            for word in ("int32", "int64")
        ),
    ],
    indirect=True,
)


@pytest.fixture(params=WAYS)
def make_map(request, device, force_path):
    """Other files take the fourth pairing of strategy and path."""
    atomics, path = request.param.split("-")
    skip_if_the_target_lacks(atomics)
    force_path(path)
    return functools.partial(cuhash.HashMap, device=device, atomics=atomics)


@pytest.mark.parametrize("dtype", KEY_DTYPES)
def test_every_key_dtype(make_map, dtype):
    drawn = random_bits(20_000, dtype)
    keys = np.unique(drawn[drawn == drawn])
    present, absent = keys[::2], keys[1::2]
    m = make_map(dtype, "int32")
    m.insert(present, np.arange(len(present), dtype="int32"))
    assert_holds(m, present, np.arange(len(present)))
    assert not m.contains(absent).any()


@each_slot
@pytest.mark.parametrize("dtype", VALUE_DTYPES)
def test_values_come_back_with_the_same_bits(make_map, word, dtype):
    keys = np.arange(2**16, dtype=word)
    is_narrow = numpy_dtype(dtype).itemsize == 2
    values = keys.astype("u2").view(numpy_dtype(dtype)) if is_narrow else random_bits(2**16, dtype)
    m = make_map(word, dtype)
    m.insert(keys, values)
    assert_holds(m, keys, values)
    m.assign(keys, values[::-1])
    assert_holds(m, keys, values[::-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_equal_floats_are_one_key(make_map, dtype):
    nans = random_bits(100_000, dtype)
    nans = nans[np.isnan(nans)]
    m = make_map(dtype, "int32")
    m.accumulate(np.concatenate([np.array([0.0, -0.0], dtype), nans]))
    assert len(m) == 2
    assert m.get([-0.0, 0.0, float("nan"), float("inf")], -1).tolist() == [2, 2, len(nans), -1]
    m.accumulate(np.full(1_000_000, np.nan, dtype))
    assert m.get(-np.nan, -1) == len(nans) + 1_000_000
    m.erase([-0.0, float("nan")])
    assert len(m) == 0


def reduce_by_key(keys, values, op):
    order = np.argsort(keys, kind="stable")
    unique, starts = np.unique(keys[order], return_index=True)
    return unique, UFUNCS[op].reduceat(values[order], starts, dtype=values.dtype)


@each_slot
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_reductions(make_map, word, dtype):
    keys = np.random.default_rng(1).integers(0, 20_000, 70_000).astype(word)
    values = random_bits(len(keys), dtype)
    for op in UFUNCS:
        m = make_map(word, dtype)
        m.accumulate(keys[:500], values[:500], op)
        m.accumulate(keys[500:], values[500:], op)
        assert_holds(m, *reduce_by_key(keys, values, op))


@each_slot
@pytest.mark.parametrize("dtype", FLOATS)
def test_float_reductions(make_map, word, dtype):
    rng = np.random.default_rng(2)
    keys = rng.integers(0, 20_000, 70_000).astype(word)
    # Quarters sum exactly in float32, so the only rounding is the last one, to a half.
    values = rng.integers(1, 128, len(keys)) * rng.choice([-0.25, 0.25], len(keys))
    for op in ("add", "min", "max"):
        m = make_map(word, dtype)
        m.accumulate(keys, values.astype(numpy_dtype(dtype)), op)
        assert_holds(m, *reduce_by_key(keys, values, op))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_sums_round_once_to_nearest_even(make_map, dtype):
    first, second = (random_bits(50_000, dtype, seed).astype("f4") for seed in (3, 4))
    with np.errstate(all="ignore"):
        total = first + second
        # A GPU's float32 add flushes subnormals, which only bfloat16 reaches.
        usable = np.minimum.reduce([abs(first), abs(second), abs(total)]) > 1e-37
        expected = total[usable].astype(numpy_dtype(dtype))
    keys = np.arange(len(expected), dtype="int32")
    m = make_map("int32", dtype)
    for addend in (first, second):
        m.accumulate(keys, addend[usable].astype(numpy_dtype(dtype)))
    assert_holds(m, keys, expected)


@pytest.mark.parametrize(("dtype", "wrapped"), [("int8", -56), ("uint8", 44)])
def test_a_wrapped_sum_compares_as_wrapped(make_map, dtype, wrapped):
    m = make_map("int32", dtype)
    m.accumulate([7] * (2 if dtype == "int8" else 3), 100)
    assert contents(m) == {7: wrapped}
    m.accumulate([7], 50, "max")
    assert contents(m) == {7: 50}


@each_slot
@pytest.mark.parametrize("dtype", FLOATS)
def test_float_corner_cases(make_map, word, dtype):
    nan, lowest = float("nan"), -65280.0
    cases = [
        ("add", [-0.0], -0.0),
        ("add", [nan, 2], nan),
        ("max", [lowest, -0.0], -0.0),
        ("max", [-np.inf], -np.inf),
        ("max", [0.0, -0.0], 0.0),
        ("min", [0.0, -0.0], -0.0),
        ("min", [nan, -np.inf], nan),
        ("max", [-nan, np.inf], nan),
    ]
    m = make_map(word, dtype)
    for op, values, expected in cases:
        for ordered in (values, values[::-1]):
            m.clear()
            for value in ordered:
                m.accumulate([3], value, op)
            assert repr(float(m.get(3, 1))) == repr(expected), (op, ordered)


def test_min_and_max_across_signs(make_map):
    m = make_map("int64", "int64")
    m.accumulate([1, 1], [-1, 511], "max")
    m.accumulate([2, 2], [-1, 511], "min")
    assert contents(m) == {1: 511, 2: -1}


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_a_reduction_does_not_race_the_first_write(make_map, dtype):
    keys = np.full(1_000_000, 12345)
    m = make_map("int64", dtype)
    m.accumulate(keys, 1)
    assert contents(m) == {12345: 1_000_000}
    m.accumulate(keys, -1)
    assert contents(m) == {12345: 0}


def test_scalars_are_broadcast(make_map):
    m = make_map("int32", "uint64")
    for key, value in enumerate([2**64 - 1, np.uint8(7), np.array(9, "uint16"), True]):
        m.insert([key, key + 10], value)
    assert m.get([10, 11, 12, 13, 99], 2**63).tolist() == [2**64 - 1, 7, 9, 1, 2**63]
    floats = make_map("int32", "float32")
    assert bits(np.stack([floats.get(1, zero) for zero in (0.0, -0.0)])).tolist() == [0, 2**31]
