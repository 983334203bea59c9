"""The whole-job functions beside torch and pandas, with allocation included."""

import statistics

import numpy as np
import pytest
from workloads import KEYS, distinct_keys, drawn_keys, median_seconds, peak_bytes, torch

import cuhash

SECTION = "Whole jobs"
CHOICES = {"100": 100, "10,000": 10_000, "1M": 10**6, "50M": 50 * 10**6}


@pytest.fixture
def compare(benchmark, report):
    def run(work, ours, theirs, target=None, section=SECTION, peer="torch"):
        times = []
        benchmark.pedantic(lambda: times.append(median_seconds(ours)), rounds=3)
        taken, their_time = statistics.median(times), median_seconds(theirs)
        figures = {"cuhash, ms": 1e3 * taken, f"{peer}, ms": 1e3 * their_time}
        figures["Times faster"] = their_time / taken
        if peer == "torch":
            figures |= {"cuhash, MB": peak_bytes(ours) / 1e6, "torch, MB": peak_bytes(theirs) / 1e6}
        for column, figure in figures.items():
            report(section, work, column, figure, target=target)

    return run


def keys_of(values, dtype):
    keys = drawn_keys(KEYS, CHOICES[values])
    return keys.to(getattr(torch, dtype))


@pytest.mark.parametrize("values", CHOICES)
@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_unique_inverse(compare, dtype, values):
    keys = keys_of(values, dtype)
    unique, inverse = cuhash.unique_inverse(keys)
    assert unique[inverse].equal(keys)
    assert len(unique) == len(keys.unique())
    # In first order, no id is more than one above all before it.
    assert inverse[: 10**6].cummax(0).values.diff().max() == 1
    compare(
        f"unique_inverse, {dtype}, {values} values",
        lambda: cuhash.unique_inverse(keys),
        lambda: torch.unique(keys, return_inverse=True),
        dtype == "int64" and (1.5 if values == "50M" else 4),
    )


@pytest.mark.parametrize("values", CHOICES)
@pytest.mark.parametrize(
    ("dtype", "order"), [("int64", "any"), ("int32", "any"), ("int64", "first")]
)
def test_unique_counts(compare, dtype, order, values):
    keys = keys_of(values, dtype)
    unique, counts = cuhash.unique_counts(keys, order=order)
    expected, ascending = keys.unique(return_counts=True), unique.argsort()
    assert unique[ascending].equal(expected[0])
    assert counts[ascending].equal(expected[1])
    target = 1 if dtype == "int32" else 1.2 if values == "50M" else 2.5
    compare(
        f"unique_counts, order {order}, {dtype}, {values} values",
        lambda: cuhash.unique_counts(keys, order=order),
        lambda: torch.unique(keys, return_counts=True),
        order == "any" and target,
    )


@pytest.mark.parametrize("values", [*CHOICES, "100M"])
def test_isin(compare, values):
    if values in CHOICES:
        keys, test = drawn_keys(KEYS, 2 * CHOICES[values]), keys_of(values, "int64").flip(0)
    else:
        keys, test = distinct_keys(KEYS, "int64"), distinct_keys(KEYS, "int64", KEYS // 2)
    assert cuhash.isin(keys, test).equal(torch.isin(keys, test))
    compare(
        f"isin, int64, {values} values",
        lambda: cuhash.isin(keys, test),
        lambda: torch.isin(keys, test),
        5,
    )


@pytest.mark.parametrize("values", CHOICES)
@pytest.mark.parametrize("order", ["any", "first"])
def test_group_reduce(compare, order, values):
    keys, terms = keys_of(values, "int64"), torch.rand(KEYS, device="cuda")

    def by_sorting(dtype=torch.float32):
        unique, inverse = torch.unique(keys, return_inverse=True)
        return torch.zeros_like(unique, dtype=dtype).index_add_(0, inverse, terms.to(dtype))

    unique, sums = cuhash.group_reduce(keys, terms, order=order)
    assert sums[unique.argsort()].allclose(by_sorting(torch.float64).float())
    compare(
        f"group_reduce, order {order}, float32 sums, {values} values",
        lambda: cuhash.group_reduce(keys, terms, order=order),
        by_sorting,
    )


@pytest.mark.parametrize("side", [10, 100, 1000])
def test_rows(compare, side):
    generator = torch.Generator("cuda").manual_seed(0)
    rows = torch.randint(side, (10**7, 3), dtype=torch.int32, device="cuda", generator=generator)
    unique, inverse = cuhash.unique_inverse(rows, axis=0)
    assert unique[inverse].equal(rows)
    assert len(unique) == len(rows.unique(dim=0))
    compare(
        f"unique_inverse, 10M rows of 3 int32 below {side:,}",
        lambda: cuhash.unique_inverse(rows, axis=0),
        lambda: torch.unique(rows, dim=0, return_inverse=True),
        5,
    )


def test_join(compare):
    right = distinct_keys(KEYS // 10, "int64")
    left = drawn_keys(KEYS, len(right))

    def by_sorting():
        ordered, rows = right.sort()
        return rows[torch.searchsorted(ordered, left)]

    left_rows, right_rows = cuhash.join(left, right)
    assert len(left_rows) == len(left)
    assert by_sorting()[left_rows].equal(right_rows)
    compare("join, 100M keys to 10M distinct ones", lambda: cuhash.join(left, right), by_sorting)


@pytest.mark.parametrize("choices", [100, 10_000, 10**6, 10**9])
def test_on_the_cpu(compare, choices):
    pandas = pytest.importorskip("pandas")
    keys = np.random.default_rng(0).integers(choices, size=10**7) * 0x2C1B3C6D
    ids, unique = pandas.factorize(keys)
    for ours, theirs in zip(cuhash.unique_inverse(keys, device="cpu"), (unique, ids), strict=True):
        assert np.array_equal(ours, theirs)
    compare(
        f"unique_inverse, 10M int64 from {choices:,} values",
        lambda: cuhash.unique_inverse(keys, device="cpu"),
        lambda: pandas.factorize(keys),
        1,
        "The CPU device",
        "pandas",
    )
