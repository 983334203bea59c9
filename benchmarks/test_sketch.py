"""Adding keys to a sketch, beside torch and CuPy, which sort to count distinct keys."""

import pytest
from workloads import cupy, distinct_keys, torch

import cuhash

SECTION = "HyperLogLog, 2^29 keys, G keys/s"
COUNT = 2**29
TARGETS = {("int32", 14): 400, ("int64", 14): 300}
DTYPES = pytest.mark.parametrize("dtype", ["int32", "int64"])


@pytest.mark.parametrize("precision", [14, 16, 18])
@DTYPES
def test_add(seconds, report, atomics, dtype, precision):
    keys = distinct_keys(COUNT, dtype)
    with cuhash.HyperLogLog(dtype, precision, atomics=atomics) as sketch:
        taken = seconds(lambda: sketch.add(keys), setup=sketch.clear)
        assert sketch.count() == pytest.approx(COUNT, rel=4 * sketch.relative_error)
    target = TARGETS.get((dtype, precision), "")
    report(SECTION, f"{dtype}, precision {precision}", atomics, COUNT / taken / 1e9, target)


@pytest.mark.parametrize("library", ["torch", "CuPy"])
@DTYPES
def test_distinct_by_sorting(seconds, report, library, dtype):
    keys = distinct_keys(COUNT, dtype)
    xp, keys = (torch, keys) if library == "torch" else (cupy, cupy.asarray(keys))
    taken = seconds(lambda: xp.unique(keys))
    assert len(xp.unique(keys)) == COUNT
    cupy.get_default_memory_pool().free_all_blocks()
    report(SECTION, f"{dtype}, precision 14", library, COUNT / taken / 1e9)
