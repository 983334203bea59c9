"""What a small call costs the host, and how long the first one takes."""

import os
import statistics
import subprocess
import sys

import pytest
from workloads import cupy, distinct_keys

import cuhash

SECTION = "Latency"

# CUDA's own start-up is its driver and its context. Importing cuhash and cuda.core is timed.
FIRST_USE = """
import ctypes, time
import numpy
libcuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert libcuda.cuInit(0) == libcuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
start = time.perf_counter()
import cuhash
m = cuhash.HashMap("int64", "int64", device="cuda")
m.insert([1, 2], [10, 20])
assert m.get([2, 3], -1).tolist() == [20, -1]
print(time.perf_counter() - start, m.image.source)
"""


@pytest.mark.parametrize("library", ["torch", "CuPy"])
def test_small_get(seconds, report, atomics, library):
    keys = distinct_keys(1000, "int64")
    keys = keys if library == "torch" else cupy.asarray(keys)
    out = keys * 0
    with cuhash.HashMap("int64", "int64", atomics=atomics) as m:
        m.insert(keys, ~keys)
        # Each kernel is shorter than the call that queues it, so this is the host's time.
        taken = seconds(lambda: m.get(keys, -1, out=out), calls=10_000)
    assert (out == ~keys).all()
    report(SECTION, f"get of 1,000 {library} keys with out=, us", atomics, taken * 1e6, target=15)


@pytest.mark.parametrize(
    ("cache", "source", "target"), [("cold", "jit", 3), ("warm", "cache", 0.3)]
)
def test_first_use(benchmark, report, tmp_path, atomics, cache, source, target):
    runs = []

    def first_use():
        folder = tmp_path / (str(len(runs)) if cache == "cold" else "kept")
        # NVRTC keeps a cache of its own.
        variables = {
            "CUHASH_CACHE_DIR": str(folder),
            "CUHASH_ATOMICS": atomics,
            "CUDA_CACHE_DISABLE": "1",
            # Bytecode is kept, as it is for an installed package.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(tmp_path.parent / "bytecode"),
        }
        output = subprocess.check_output(
            [sys.executable, "-c", FIRST_USE], env=os.environ | variables, text=True
        )
        runs.append(output.split())

    benchmark.pedantic(first_use, rounds=3, warmup_rounds=1)
    assert [origin for _, origin in runs[-3:]] == [source] * 3
    taken = statistics.median(float(duration) for duration, _ in runs[-3:])
    report(SECTION, f"First use with a {cache} cache, s", atomics, taken, target=target)
