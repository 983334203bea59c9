"""Python threads that share a container."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT, assert_holds, distinct, needs_gpu, run_python, skip_if_the_target_lacks

import cuhash


def test_threads_share_a_growing_map(make_map):
    keys = distinct(40_000)
    m = make_map("int64", "int64")

    def count_all(seed):
        for chunk in np.array_split(np.random.default_rng(seed).permutation(keys), 10):
            m.accumulate(chunk)
            assert m.contains(chunk).all()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count_all, range(8)))
    assert_holds(m, keys, 8)


def test_sketches_merging_into_each_other_do_not_deadlock(make_sketch):
    left, right = make_sketch(), make_sketch()
    left.add([1, 2])
    right.add([3])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(cuhash.HyperLogLog.merge, [left, right] * 100, [right, left] * 100))
    assert left.count() == right.count() == 3


@needs_gpu
def test_a_thread_is_left_with_the_context_it_had():
    from cuda.bindings import driver

    def context_after_use():
        cuhash.HashMap("int64", "int64", device="cuda").insert([1], 1)
        return int(driver.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(context_after_use).result() == 0


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[needs_gpu, pytest.mark.exclusive])]
)
def test_a_short_soak(device, torch, request):
    if device == "cuda":
        request.getfixturevalue("gpu_torch")
    skip_if_the_target_lacks("atomic_ref")
    sizes = ("--rows", 4_000_000, "--keys", 300_000)
    finished = run_python(ROOT / "tests" / "soak.py", *sizes, "--device", device)
    assert "nothing was lost" in finished.stdout, finished.stdout + finished.stderr
