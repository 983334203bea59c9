"""What accurate float sums cost, on random values, whose additions all round."""

import pytest
from workloads import KEYS, drawn_keys, torch

import cuhash

every_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def random_values(count, dtype):
    generator = torch.Generator("cuda").manual_seed(0)
    return torch.rand(count, dtype=getattr(torch, dtype), device="cuda", generator=generator)


def assert_sums(sums, ids, values, tolerance):
    exact = torch.zeros(len(sums), dtype=torch.float64, device="cuda")
    assert sums.double().allclose(exact.index_add_(0, ids, values.double()), tolerance, 0)


@every_float
@pytest.mark.parametrize("choices", [100, 10**6, 50 * 10**6])
def test_accumulate(seconds, report, dtype, choices):
    keys, values = drawn_keys(KEYS, choices), random_values(KEYS, dtype)
    with cuhash.HashMap("int64", dtype, capacity=choices) as m:
        taken = seconds(lambda: m.accumulate(keys, values), setup=m.clear)
        unique, ids = keys.unique(return_inverse=True)
        assert_sums(m.get(unique), ids, values, 1e-6)
    work = f"accumulate, 100M int64 keys from {choices:,} values"
    report("Float sums, G rows/s", work, dtype, KEYS / taken / 1e9)


@every_float
@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("cells", [2**10, 2**20, 2**26])
def test_scatter(seconds, report, dtype, check, cells):
    values = random_values(2**24, dtype)
    indices, target = (random_values(2**24, "float64") * cells).long(), values.new_zeros(cells)
    taken = seconds(lambda: cuhash.atomics.add(target, indices, values, check=check), target.zero_)
    assert_sums(target, indices, values, 1e-6 if check else 1e-5)
    work = f"atomics.add, 2^24 updates of {cells:,} cells, check={check}"
    report("Float sums, G rows/s", work, dtype, len(values) / taken / 1e9)
