"""Calls of the sizes that training steps have, with default arguments, beside torch."""

import pytest
from workloads import distinct_keys, drawn_keys, median_seconds, shuffled, torch

import cuhash

WARM_UPS = 4
SIZES = [10**power for power in range(3, 9)]
BETWEEN = [
    2_500,
    5_000,
    30_000,
    131_072,
    131_073,
    300_000,
    600_000,
    2 * 10**6,
    3_500_000,
    6 * 10**6,
]
KINDS = {
    "n/10 values": lambda n: drawn_keys(n, n // 10),
    "all distinct": lambda n: distinct_keys(n, "int64"),
}


def unique_inverse(keys):
    values, inverse = cuhash.unique_inverse(keys)
    assert values[inverse].equal(keys)
    assert len(values) == len(keys.unique())
    return lambda: cuhash.unique_inverse(keys), lambda: torch.unique(keys, return_inverse=True)


def unique_counts(keys):
    values, counts = cuhash.unique_counts(keys)
    assert counts[values.argsort()].equal(keys.unique(return_counts=True)[1])
    return lambda: cuhash.unique_counts(keys), lambda: torch.unique(keys, return_counts=True)


def unique_rows(keys):
    rows = torch.stack([keys >> shift for shift in (0, 16, 32)], 1).int()
    values, inverse = cuhash.unique_inverse(rows, axis=0)
    assert values[inverse].equal(rows)
    return (
        lambda: cuhash.unique_inverse(rows, axis=0),
        lambda: torch.unique(rows, dim=0, return_inverse=True),
    )


def isin(keys):
    test = shuffled(keys)[: len(keys) // 2]
    assert cuhash.isin(keys, test).equal(torch.isin(keys, test))
    return lambda: cuhash.isin(keys, test), lambda: torch.isin(keys, test)


def insert(keys):
    m, values = cuhash.HashMap("int64", "int64", capacity=2 * len(keys)), ~keys
    m.insert(keys, values)
    assert m.get(keys).equal(values)
    return lambda: m.insert(keys, values), keys.sort, m.clear


def get(keys):
    m, ordered, asked = cuhash.HashMap("int64", "int64"), keys.unique(), shuffled(keys)
    values = ~ordered
    m.insert(ordered, values)

    def by_bisecting():
        places = torch.searchsorted(ordered, asked).clamp_(max=len(ordered) - 1)
        return torch.where(ordered[places] == asked, values[places], 0)

    assert m.get(asked).equal(by_bisecting())
    return lambda: m.get(asked), by_bisecting


def index_add(keys):
    index = cuhash.KeyIndex("int64", capacity=2 * len(keys))
    assert index.add(keys).equal(cuhash.unique_inverse(keys).inverse_indices)
    return lambda: index.add(keys), lambda: torch.unique(keys, return_inverse=True), index.clear


def scatter(keys):
    values, indices = keys.unique(return_inverse=True)
    cells, ones = torch.zeros(len(values), device="cuda"), torch.ones(len(keys), device="cuda")
    cuhash.atomics.add(cells, indices, ones, check=False)
    assert cells.equal(torch.bincount(indices).float())
    return (
        lambda: cuhash.atomics.add(cells, indices, ones, check=False),
        lambda: cells.index_add_(0, indices, ones),
    )


# Each gives our call, torch's, and perhaps what comes before each of ours. The targets go by size.
CALLS = {
    "unique_inverse": (unique_inverse, "1.4, 2.4, 2.5, 2, 1.5"),
    "unique_counts": (unique_counts, "0.9, 2, 2, 1.5, 0.5"),
    "unique_inverse, int32 rows of 3": (unique_rows, "3, 3.5, 4, 5, 7"),
    "isin, against n/2": (isin, "5, 5, 5, 5, 5"),
    "insert, capacity 2n": (insert, "2.3, 4, 4.5, 2.7, 2"),
    "get": (get, "2.4, 2.5, 2.5, 2.7, 4.5"),
    "KeyIndex.add, all new": (index_add, "1.5, 2.5, 2.5, 1.8, 1.2"),
    "atomics.add, unchecked": (scatter, "0.6, 0.6, 0.6, 0.75, 0.95"),
}


def times_torch(benchmark, rows, ours, theirs, setup=None):
    runs = 101 if rows <= 10**6 else 15 if rows <= 10**7 else 5
    our_time = benchmark.pedantic(median_seconds, (ours, runs, setup, WARM_UPS))
    their_time = median_seconds(theirs, runs, warm_ups=WARM_UPS)
    benchmark.extra_info["microseconds"] = [1e6 * our_time, 1e6 * their_time]
    return their_time / our_time


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_by_size(benchmark, report, call, kind, rows):
    make_calls, target = CALLS[call]
    ratio = times_torch(benchmark, rows, *make_calls(KINDS[kind](rows)))
    report(
        "Calls of n int64 keys, times torch", f"{call}; {kind}", f"{rows:,}", ratio, target=target
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", BETWEEN)
def test_between_those_sizes(benchmark, report, kind, rows):
    ratio = times_torch(benchmark, rows, *unique_inverse(KINDS[kind](rows)))
    report("unique_inverse between those sizes, times torch", f"{rows:,}", kind, ratio)
