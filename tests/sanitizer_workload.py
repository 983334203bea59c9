"""Runs the kernels whose threads work together, at a size that suits compute-sanitizer."""

import os

import numpy as np

import cuhash
from cuhash._table import _paths, _temporary

ROWS = 40_000
keys = np.where(np.arange(ROWS) % 3, np.arange(ROWS) * 7, 5)
unique, counts = np.unique(keys, return_counts=True)

_paths.COMBINED_ROWS = _paths._FEWEST_OTHER_WRITES = 4000
_paths._FEWEST_SLOTS_PER_PROCESSOR = 0
_paths._MOST_BINS = 8
_temporary.SMALL_BATCH = 4000

for atomics in ("cas", "atomic_ref"):
    for dtype in ("int32", "int64"):
        for path in ("partitioned", "auto"):
            os.environ["CUHASH_PATH"] = path
            batch = keys.astype(dtype)
            m = cuhash.HashMap(dtype, dtype, capacity=ROWS, atomics=atomics, device="cuda")
            m.insert(batch, batch * 0)
            m.assign(batch, batch * 0 - 1)
            m.accumulate(batch, batch * 0, "max")
            m.accumulate(batch)
            m.reserve(2 * ROWS)
            assert (m.find(unique.astype(dtype)).values == counts).all()
    for precision in (8, 16):
        sketch = cuhash.HyperLogLog("int32", precision, atomics=atomics, device="cuda")
        sketch.add(np.resize(keys.astype("int32"), ROWS + (64 << precision)))
        assert abs(sketch.count() / len(unique) - 1) < 0.3
    for batch in (keys, np.stack([keys, keys % 3, -keys], 1).astype("int32")):
        options = {"axis": 0, "atomics": atomics, "device": "cuda"}
        assert sorted(cuhash.unique_all(batch, **options).counts) == sorted(counts)
        assert len(cuhash.join(batch[:9], batch, "left", **options)[0]) == 3 * counts.max() + 6
        assert cuhash.approx_distinct(batch, by=keys % 2, **options).min() > ROWS // 4
        pairs = cuhash.MultiMap(
            (batch.dtype, 3) if batch.ndim > 1 else "int64", "int8", atomics=atomics
        )
        for half in np.split(batch, 2):
            pairs.insert(half, 1)
        assert pairs.items(like=np)[1].sum() == ROWS
    for dtype in ("int8", "float16", "float64"):
        for rows in (5, ROWS):
            target, chosen = np.zeros(rows, dtype), np.arange(200) % 5
            options = {"atomics": atomics, "device": "cuda"}
            cuhash.atomics.add(target, chosen, 1, **options)
            cuhash.atomics.max(target, chosen, 50, **options)
            cuhash.atomics.fetch_add(target, chosen, 1, **options)
            assert target[:5].tolist() == [90] * 5
print("The workload ran to its end.")
