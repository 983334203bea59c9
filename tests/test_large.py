"""Counts past 32 bits, and a card that is really full."""

import numpy as np
import pytest
from support import assert_holds, in_order, needs_gpu

import cuhash

pytestmark = [needs_gpu, pytest.mark.exclusive]


@pytest.fixture
def torch(gpu_torch):
    # First, since it empties cuhash's pool and lets the arrays that it held go to torch's cache.
    cuhash.HashMap("int64", "int64").close()
    gpu_torch.cuda.empty_cache()
    if gpu_torch.cuda.mem_get_info()[0] < 60e9:
        pytest.skip("needs 60 GB of free GPU memory")
    yield gpu_torch
    gpu_torch.cuda.empty_cache()


def test_more_than_2_to_the_31_slots(torch, atomics):
    count = 1_200_000_000
    keys = torch.arange(count, dtype=torch.int32, device="cuda")
    with cuhash.HashMap("int32", "int32", capacity=count, max_load=0.5, atomics=atomics) as m:
        m.insert(keys, keys)
        assert len(m) == m.count(keys) == count
        listed_keys, listed_values = m.items(like=keys)
    assert torch.equal(listed_keys, listed_values)
    seen = torch.zeros(count, dtype=torch.bool, device="cuda")
    for chunk in listed_keys.split(2**27):
        seen[chunk] = True
    assert len(listed_keys) == count
    assert seen.all()


def test_a_batch_of_more_than_2_to_the_31_keys(torch, atomics):
    keys = torch.arange(2**16, dtype=torch.int32, device="cuda").repeat(2**15 + 1)[: 2**31 + 1]
    keys[-1] = -7
    with cuhash.HashMap("int32", "int32", atomics=atomics) as m:
        m.accumulate(keys)
        assert_holds(m, np.array([*range(2**16), -7], "int32"), [2**15] * 2**16 + [1])
        assert m.count(keys) == 2**31 + 1
        assert m.get(keys, 0)[-2:].tolist() == [2**15, 1]
    keys[:-1] = 0
    sketch = cuhash.HyperLogLog("int32", atomics=atomics)
    sketch.add(keys)
    assert sketch.count() == 2


def test_a_full_card_loses_nothing(torch):
    keys = torch.arange(300_000_000, device="cuda")
    m = cuhash.HashMap("int64", "int64")
    m.insert(keys[:1000], 1)
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**30, dtype=torch.uint8, device="cuda")
    for call in (m.accumulate, m.get):
        with pytest.raises(cuhash.OutOfMemoryError):
            call(keys)
    assert_holds(m, np.arange(1000), 1)
    del ballast
    torch.cuda.empty_cache()
    m.accumulate(keys)
    assert len(m) == len(keys)


def test_close_gives_the_memory_back(torch):
    free = torch.cuda.mem_get_info()[0]
    with cuhash.HashMap("int64", "int64", capacity=50_000_000):
        assert torch.cuda.mem_get_info()[0] < free - 1e9
    assert torch.cuda.mem_get_info()[0] > free - 1e8


def test_functions_on_more_than_2_to_the_31_keys(torch):
    keys = torch.arange(2**16, dtype=torch.int32, device="cuda").repeat(2**15 + 1)[: 2**31 + 1]
    keys[-1] = -7
    values, indices, inverse, counts = cuhash.unique_all(keys)
    assert values.tolist() == [*range(2**16), -7]
    assert indices.tolist() == [*range(2**16), 2**31]
    assert counts.tolist() == [2**15] * 2**16 + [1]
    assert inverse[-2:].tolist() == [2**16 - 1, 2**16]
    del inverse
    assert in_order(*cuhash.join(keys, [-7])) == [(2**31, 0)]


def test_a_join_that_fits_the_card_but_not_its_free_memory(torch):
    keys = torch.zeros(20_000, dtype=torch.int64, device="cuda")
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**31, dtype=torch.uint8, device="cuda")
    with pytest.raises(cuhash.OutOfMemoryError, match="400,000,000 pairs"):
        cuhash.join(keys, keys)
    del ballast
