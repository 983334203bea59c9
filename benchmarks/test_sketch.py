"""Adding keys to a sketch, beside torch and CuPy, which sort to count distinct keys."""

import pytest
from workloads import cupy, distinct_keys, torch

import cuhash

SECTION = "HyperLogLog, 2^29 keys, G keys/s"
COUNT = 2**29
# cuCollections, and the target.
BESIDE = {
    ("int32", 14): (584, 585),
    ("int32", 16): (50, 400),
    ("int32", 18): (60, 340),
    ("int64", 14): (381, 370),
    ("int64", 16): (47, 300),
    ("int64", 18): (57, 275),
}
DTYPES = pytest.mark.parametrize("dtype", ["int32", "int64"])


@pytest.mark.parametrize("precision", [14, 16, 18])
@DTYPES
def test_add(seconds, report, atomics, dtype, precision):
    keys = distinct_keys(COUNT, dtype)
    with cuhash.HyperLogLog(dtype, precision, atomics=atomics) as sketch:
        taken = seconds(lambda: sketch.add(keys), setup=sketch.clear)
        assert sketch.count() == pytest.approx(COUNT, rel=4 * sketch.relative_error)
    cuco, target = BESIDE[dtype, precision]
    report(
        SECTION,
        f"{dtype}, precision {precision}",
        atomics,
        COUNT / taken / 1e9,
        cuco=cuco,
        target=target,
    )


@pytest.mark.parametrize("library", ["torch", "CuPy"])
@DTYPES
def test_distinct_by_sorting(seconds, report, library, dtype):
    keys = distinct_keys(COUNT, dtype)
    xp, keys = (torch, keys) if library == "torch" else (cupy, cupy.asarray(keys))
    taken = seconds(lambda: xp.unique(keys))
    assert len(xp.unique(keys)) == COUNT
    cupy.get_default_memory_pool().free_all_blocks()
    report(SECTION, f"{dtype}, precision 14", library, COUNT / taken / 1e9)
