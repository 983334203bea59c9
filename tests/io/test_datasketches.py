"""scheme="datasketches", against the real package."""

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import distinct, random_bits

import cuhash

datasketches = pytest.importorskip("datasketches")
TYPES = [datasketches.HLL_4, datasketches.HLL_6, datasketches.HLL_8]


def theirs(keys, precision, kind=datasketches.HLL_8, dense=True):
    sketch = datasketches.hll_sketch(precision, kind, dense)
    for key in keys.tolist() if isinstance(keys, np.ndarray) else keys:
        sketch.update(key)
    return sketch


def their_registers(keys, precision):
    return np.frombuffer(theirs(keys, precision).serialize_updatable()[40:], np.uint8)


def ours(keys, precision, dtype=None, **options):
    sketch = cuhash.HyperLogLog(dtype or keys.dtype, precision, scheme="datasketches", **options)
    sketch.add(keys)
    return sketch


def imported(blob, dtype="int64"):
    return cuhash.HyperLogLog.from_datasketches(blob, dtype, device="cpu")


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "float32", "float64"])
def test_registers_are_theirs(device, dtype):
    keys = random_bits(40_000, dtype)
    if keys.dtype.kind == "f":
        keys[:4] = [-0.0, np.nan, -np.inf, np.finfo(dtype).smallest_subnormal]
    for precision in (4, 9, 18):
        sketch = ours(keys, precision, device=device)
        assert_array_equal(sketch.registers(), their_registers(keys, precision))


@pytest.mark.parametrize("precision", [16, 18])
def test_long_batches_take_the_other_kernels(device, atomics, precision):
    keys = distinct(1 << 18)
    sketch = ours(np.tile(keys, 65 << precision >> 18), precision, device=device, atomics=atomics)
    assert_array_equal(sketch.registers(), their_registers(keys, precision))


def test_a_row_hashes_as_its_bytes(device):
    letters = np.random.default_rng(0).integers(65, 91, (3000, 24), "uint8")
    sketch = ours(letters.view("int64"), 8, ("int64", 3), device=device)
    assert_array_equal(sketch.registers(), their_registers([bytes(r).decode() for r in letters], 8))


@pytest.mark.parametrize("dtype", ["int64", "float64"])
@pytest.mark.parametrize("count", [0, 1, 500, 100_000])
def test_they_read_estimate_and_union_ours(device, dtype, count):
    keys = np.arange(2 * count).astype(dtype)
    sketch = ours(keys[:count], 12, device=device)
    read = datasketches.hll_sketch.deserialize(sketch.to_datasketches())
    assert read.is_empty() == (count == 0)
    assert read.get_estimate() == pytest.approx(count, rel=0.05)
    union = datasketches.hll_union(12)
    union.update(read)
    union.update(theirs(keys[count // 2 :], 12, datasketches.HLL_4, dense=False))
    assert union.get_estimate() == pytest.approx(2 * count, rel=0.05)
    back = imported(union.get_result().serialize_compact(), dtype)
    assert_array_equal(back.registers(), their_registers(keys, 12))


@pytest.mark.parametrize("kind", TYPES, ids=str)
@pytest.mark.parametrize(
    ("precision", "count", "mode"),
    [
        *((10, count, mode) for count, mode in [(0, 0), (5, 0), (50, 1), (400, 2), (60_000, 2)]),
        (4, 30_000, 2),
        (21, 3000, 1),
        (19, 200_000, 2),
    ],
)
def test_we_read_every_form_of_theirs(kind, precision, count, mode):
    keys = distinct(count)
    sketch, kept = theirs(keys, precision, kind, dense=False), min(precision, 18)
    for blob in (sketch.serialize_compact(), sketch.serialize_updatable()):
        assert blob[7] & 3 == mode, "the list, the set and the dense form were all meant to come up"
        read = imported(blob)
        assert (read.precision, read.scheme) == (kept, "datasketches")
        assert_array_equal(read.registers(), their_registers(keys, kept))
        assert read.count() == pytest.approx(count, rel=3 * read.relative_error)


def test_the_exceptions_of_hll_4():
    keys = distinct(300_000)
    sketch = theirs(keys, 16, datasketches.HLL_4)
    for blob in (sketch.serialize_compact(), sketch.serialize_updatable()):
        assert int.from_bytes(blob[36:40], "little") > 0
        assert_array_equal(imported(bytearray(blob)).registers(), their_registers(keys, 16))


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_an_empty_sketch_that_starts_dense(kind):
    assert imported(theirs([], 7, kind).serialize_updatable()).count() == 0


def test_all_integers_merge_and_nothing_else_does():
    narrow, wide = (
        ours(np.int8([-1, n]), 9, d, device="cpu") for n, d in [(2, "int8"), (3, "int64")]
    )
    assert_array_equal((narrow | wide).registers(), their_registers([-1, 2, 3], 9))
    with pytest.raises(ValueError, match="integers and floats"):
        narrow.merge(ours(np.zeros(1), 9, device="cpu"))
    plain = cuhash.HyperLogLog("int8", 9, device="cpu")
    with pytest.raises(ValueError, match="scheme"):
        plain.merge(narrow)
    with pytest.raises(ValueError, match='scheme="datasketches"'):
        plain.to_datasketches()


def test_other_bytes_are_refused():
    theta = datasketches.update_theta_sketch().compact().serialize()
    with pytest.raises(cuhash.FormatError, match="family"):
        imported(theta)
    with pytest.raises(TypeError, match="serialize_compact"):
        imported(theirs([], 4))
    for count in (3, 30, 3000):
        blob = theirs(range(count), 9, datasketches.HLL_4, dense=False).serialize_compact()
        for length in range(len(blob)):
            with pytest.raises(cuhash.FormatError, match="ends early"):
                imported(blob[:length])


@given(st.sampled_from([3, 30, 3000]), st.sampled_from(TYPES), st.integers(0, 2**32))
def test_changed_bytes_raise_only_our_error(count, kind, seed):
    generator = np.random.default_rng(seed)
    whole = theirs(range(count), 9, kind, dense=False).serialize_updatable()
    for position in range(min(len(whole), 44)):
        blob = bytearray(whole)
        blob[position] = generator.integers(256)
        try:
            sketch = imported(blob)
        except cuhash.FormatError:
            continue
        assert sketch.registers().max() <= 63
