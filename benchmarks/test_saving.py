"""Saving and loading 100M int64 pairs, beside numpy.savez and numpy.load on the same arrays."""

import statistics
import time
import tracemalloc

import numpy as np
from workloads import KEYS, distinct_keys

import cuhash

SECTION = "100M int64 pairs, 1,600 MB"


def test_save_and_load(benchmark, report, tmp_path):
    keys = distinct_keys(KEYS, "int64")
    m = cuhash.HashMap("int64", "int64")
    m.insert(keys, ~keys)
    arrays = dict(zip(("keys", "values"), m.items(like=np), strict=True))
    ours, theirs = tmp_path / "ours", tmp_path / "theirs.npz"
    calls = {
        ("save", "cuhash, s"): lambda: m.save(ours),
        ("save", "NumPy, s"): lambda: np.savez(theirs, **arrays),
        ("load", "cuhash, s"): lambda: cuhash.load(ours),
        ("load", "NumPy, s"): lambda: dict(np.load(theirs)),
    }
    times = {name: [] for name in calls}

    def one_round():
        for file in (ours, theirs):
            file.unlink(missing_ok=True)
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)

    benchmark.pedantic(one_round, rounds=3)
    assert cuhash.load(ours).get(keys).equal(~keys)
    for (work, column), taken in times.items():
        report(SECTION, work, column, statistics.median(taken), target="2 x NumPy; 2,400 MB")
    for work in ("save", "load"):
        tracemalloc.start()
        calls[work, "cuhash, s"]()
        report(SECTION, work, "Host memory, MB", tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
