"""The keys that all benchmarks share."""

import statistics
import time

import pytest
from cuda.bindings import driver

from cuhash._runtime import get_device

torch = pytest.importorskip("torch")
cupy = pytest.importorskip("cupy")
if not torch.cuda.is_available():
    pytest.skip("the benchmarks need a GPU", allow_module_level=True)

KEYS = 100_000_000
_IN_USE = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
_HIGH_WATER = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_HIGH


def distinct_keys(count, dtype, start=0):
    """Random-looking keys. Calls whose ranges of start..start+count do not meet share none."""
    dtype = getattr(torch, dtype)
    half = dtype.itemsize * 4
    keys = torch.arange(start, start + count, dtype=dtype, device="cuda")
    # Each step is a bijection on the dtype's bits.
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x5BD1E995):
        keys *= multiplier
        keys ^= keys >> half & (1 << half) - 1
    return keys


def shuffled(keys):
    if len(keys) > KEYS:  # a permutation of a billion would take several times their memory
        return keys.view(KEYS // 1000, -1).T.flip(0).reshape(-1)
    return keys[torch.randperm(len(keys), device="cuda", generator=_generator())]


def drawn_keys(count, choices):
    """`count` int64 keys, each drawn from `choices` values."""
    rows = torch.randint(choices, (count,), device="cuda", generator=_generator())
    return distinct_keys(choices, "int64")[rows]


def median_seconds(run, runs=3, setup=None, warm_ups=1):
    """By the host's clock, which serves a call that ends by waiting."""
    times = []
    for _ in range(warm_ups + runs):
        if setup:
            setup()
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_ups:])


def peak_bytes(run):
    """Besides the inputs: the peak of torch's allocator plus that of cuhash's pool."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before, pool = torch.cuda.memory_allocated(), get_device("cuda").allocator.handle
    driver.cuMemPoolSetAttribute(pool, _HIGH_WATER, driver.cuuint64_t(0))
    held = int(driver.cuMemPoolGetAttribute(pool, _IN_USE)[1])
    run()
    torch.cuda.synchronize()
    own = max(int(driver.cuMemPoolGetAttribute(pool, _HIGH_WATER)[1]) - held, 0)
    return torch.cuda.max_memory_allocated() - before + own


def _generator():
    return torch.Generator("cuda").manual_seed(0)
