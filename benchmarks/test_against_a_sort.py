"""The functions with default arguments beside torch.unique, by row order."""

import pytest
from workloads import KEYS, distinct_keys, drawn_keys, median_seconds, torch

import cuhash

CALLS = {
    "unique_inverse": (cuhash.unique_inverse, {}, "return_inverse"),
    "unique_counts, order any": (cuhash.unique_counts, {"order": "any"}, "return_counts"),
    "unique_counts": (cuhash.unique_counts, {}, "return_counts"),
}


def zipf(n):
    generator = torch.Generator("cuda").manual_seed(0)
    return (n ** torch.rand(n, dtype=torch.float64, device="cuda", generator=generator)).long()


def drifting(n):
    generator = torch.Generator("cuda").manual_seed(0)
    recent = torch.randint(1000, (n,), device="cuda", generator=generator)
    return torch.arange(n, device="cuda") // 100_000 * 1000 + recent


def padded(n):
    keys = distinct_keys(n, "int64")
    keys[n // 2 :] = -1
    return keys


ORDERS = {
    "Drawn from 1M values": lambda n: drawn_keys(n, n // 100),
    "Drawn from 50M values": lambda n: drawn_keys(n, n // 2),
    "All distinct": lambda n: distinct_keys(n, "int64"),
    "Zipf 1": zipf,
    "Drifting: 1,000 new keys every 100,000 rows": drifting,
    "Distinct, then half the batch one padding key": padded,
}


@pytest.fixture
def times_torch(benchmark):
    def measure(call, keys):
        function, options, flag = CALLS[call]
        (values, second), expected = function(keys, **options), torch.unique(keys, **{flag: True})
        assert values.sort().values.equal(expected[0])
        if flag == "return_counts":
            assert second[values.argsort()].equal(expected[1])
        else:
            assert values[second].equal(keys)
        ours = benchmark.pedantic(median_seconds, (lambda: function(keys, **options),))
        return median_seconds(lambda: torch.unique(keys, **{flag: True})) / ours

    return measure


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("order", ORDERS)
def test_by_order(times_torch, report, order, call):
    ratio = times_torch(call, ORDERS[order](KEYS))
    report("100M int64 rows, times torch", order, call, ratio)
