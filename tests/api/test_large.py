"""Counts past 32 bits, and a card that is really full."""

import numpy as np
import pytest
from containers import keys_of, make, put
from support import assert_holds, in_order, needs_gpu, python_output

import cuhash

pytestmark = [needs_gpu, pytest.mark.exclusive]


@pytest.fixture
def torch(gpu_torch):
    # First, since it empties cuhash's pool and lets the arrays that it held go to torch's cache.
    cuhash.HashMap("int64", "int64").close()
    gpu_torch.cuda.empty_cache()
    if gpu_torch.cuda.mem_get_info()[0] < 70e9:
        pytest.skip("needs 70 GB of free GPU memory")
    yield gpu_torch
    gpu_torch.cuda.empty_cache()


@pytest.fixture
def keys(torch):
    """2**31 + 1 of them: 0 to 65,535 over and over, and last of all -7."""
    keys = torch.arange(2**16, dtype=torch.int32, device="cuda").repeat(2**15 + 1)[: 2**31 + 1]
    keys[-1] = -7
    return keys


def assert_each_once(torch, listed, count):
    seen = torch.zeros(count, dtype=torch.bool, device="cuda")
    for chunk in listed.split(2**27):
        seen[chunk] = True
    assert len(listed) == count
    assert seen.all()


def test_more_than_2_to_the_31_slots(torch, atomics):
    count = 1_200_000_000
    keys = torch.arange(count, dtype=torch.int32, device="cuda")
    with cuhash.HashMap("int32", "int32", capacity=count, max_load=0.5, atomics=atomics) as m:
        m.insert(keys, keys)
        assert len(m) == m.count(keys) == count
        listed_keys, listed_values = m.items(like=keys)
    assert torch.equal(listed_keys, listed_values)
    assert_each_once(torch, listed_keys, count)


def test_a_batch_of_more_than_2_to_the_31_keys(keys, atomics):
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


def test_functions_on_more_than_2_to_the_31_keys(keys):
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


@pytest.mark.parametrize("kind", ["HashSet", "KeyIndex", "MultiMap"])
def test_the_other_containers_past_32_bits(torch, kind, atomics):
    # A multimap's pairs take more memory than its slots, so it reaches as many slots with fewer.
    count, max_load = (220_000_000, 0.1) if kind == "MultiMap" else (1_200_000_000, 0.5)
    keys = torch.arange(count, dtype=torch.int32, device="cuda")
    with make(kind, "int32", capacity=count, max_load=max_load, atomics=atomics) as container:
        assert container._table.slots.layout.slots > 2**31
        for chunk in keys.split(2**26):
            put(container, chunk)
        assert len(container) == count
        listed = keys_of(container, like=keys)
    assert_each_once(torch, listed, count)


def test_that_batch_in_a_set_and_an_index(keys, atomics):
    with cuhash.HashSet("int32", atomics=atomics) as s:
        is_new = s.insert(keys, keep="first", return_new=True)
        assert is_new[: 2**16].all()
        assert (is_new[-2:].tolist(), len(s), s.count(keys)) == (
            [False, True],
            2**16 + 1,
            len(keys),
        )
    with cuhash.KeyIndex("int32", atomics=atomics) as index:
        assert index.add(keys)[-2:].tolist() == [2**16 - 1, 2**16]
        assert index.keys().tolist() == [*range(2**16), -7]


def test_that_batch_in_a_multimap(keys, atomics):
    with cuhash.MultiMap("int32", "int8", atomics=atomics) as pairs:
        pairs.insert(keys, 3)
        assert len(pairs) == 2**31 + 1
        assert pairs.count_each([0, 2**16 - 1, -7]).tolist() == [2**15, 2**15, 1]
        assert in_order(*pairs.find_all([-7])) == [(0, 3)]


def test_that_batch_as_indices(torch, keys, atomics):
    cells = torch.zeros(2**16, dtype=torch.int32, device="cuda")
    with pytest.raises(IndexError, match=f"index -7, at position {2**31}"):
        cuhash.atomics.add(cells, keys, 1, atomics=atomics)
    keys[-1] = 0
    cuhash.atomics.add(cells, keys, 1, atomics=atomics)
    assert cells.tolist() == [2**15 + 1] + [2**15] * (2**16 - 1)


def test_that_batch_in_a_sharded_map(torch, keys):
    dist = torch.distributed
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with cuhash.distributed.ShardedMap("int32", "int32") as m:
            m.accumulate(keys)
            assert (len(m), m.get([0, -7]).tolist()) == (2**16 + 1, [2**15, 1])
    finally:
        dist.destroy_process_group()


def test_a_card_with_no_room_for_new_code(torch):
    code = """
import numpy as np, torch, cuhash
m = cuhash.HashMap("int16", "uint16", capacity=60_000)
m.insert([1], 2)
ballast, size = [], 2**36
while size >= 2**21:
    try:
        ballast.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    except torch.cuda.OutOfMemoryError:
        size //= 2
for dtype in ("int8", "int32", "int64", "float16", "float32", "float64"):
    try:
        cuhash.HashMap("int64", dtype).accumulate(np.arange(2**20))
    except cuhash.OutOfMemoryError:
        print("refused", end=" ")
del ballast
torch.cuda.empty_cache()
print(m.get([1]), len(cuhash.unique_values(np.arange(2**20))))
"""
    assert python_output(code) == "refused " * 6 + f"[2] {2**20}"
