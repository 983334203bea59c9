"""The functions with default arguments beside torch.unique, by row order."""

import functools
import statistics

import pytest
from row_orders import RowOrder
from workloads import KEYS, cupy, distinct_keys, drawn_keys, median_seconds, peak_bytes, torch

import cuhash

CALLS = {
    "unique_inverse": (cuhash.unique_inverse, {}, "return_inverse"),
    "unique_counts, order any": (cuhash.unique_counts, {"order": "any"}, "return_counts"),
    "unique_counts": (cuhash.unique_counts, {}, "return_counts"),
    "unique_inverse, sorted": (cuhash.unique_inverse, {"order": "sorted"}, "return_inverse"),
    "unique_counts, sorted": (cuhash.unique_counts, {"order": "sorted"}, "return_counts"),
}
BATCHES = [("int64", KEYS // 10), ("int64", KEYS), ("int32", KEYS)]
SEARCHED_ORDERS = 200
# By call, in that order.
TARGETS = {"int64": (2, 2.2, 1.3, 0.85, 0.85), "int32": (1.5, 1.4, 0.9, 0.85, 0.85)}


def zipf(n, dtype):
    generator = torch.Generator("cuda").manual_seed(0)
    return (n ** torch.rand(n, dtype=torch.float64, device="cuda", generator=generator)).to(
        getattr(torch, dtype)
    )


def drifting(n, dtype):
    generator = torch.Generator("cuda").manual_seed(0)
    recent = torch.randint(1000, (n,), device="cuda", generator=generator)
    return (torch.arange(n, device="cuda") // 100_000 * 1000 + recent).to(getattr(torch, dtype))


def padded(n, dtype):
    keys = distinct_keys(n, dtype)
    keys[n // 2 :] = -1
    return keys


ORDERS = {
    "Drawn from n/100 values": lambda n, dtype: drawn_keys(n, n // 100).to(getattr(torch, dtype)),
    "Drawn from n/2 values": lambda n, dtype: drawn_keys(n, n // 2).to(getattr(torch, dtype)),
    "All distinct": distinct_keys,
    "Zipf 1": zipf,
    "Drifting: 1,000 new keys every 100,000 rows": drifting,
    "Distinct, then half the batch one padding key": padded,
}


def beside_torch(keys):
    """For each call, our speed and our peak memory as multiples of torch's."""
    found = {}
    for flag in ("return_inverse", "return_counts"):
        theirs = functools.partial(torch.unique, keys, **{flag: True})
        values, second = theirs()
        their_bytes, their_time = peak_bytes(theirs), median_seconds(theirs, warm_ups=0)
        for call, (function, options, own_flag) in CALLS.items():
            if own_flag == flag:
                ours = functools.partial(function, keys, **options)
                assert_agree(*ours(), values, second, flag, options.get("order") == "sorted")
                speed = their_time / median_seconds(ours, warm_ups=0)
                found[call] = speed, peak_bytes(ours) / their_bytes
    return found


def assert_agree(values, second, sorted_values, their_second, flag, is_sorted):
    ordered, places = values.sort()
    assert (values if is_sorted else ordered).equal(sorted_values)
    if flag == "return_counts":
        assert second[places].equal(their_second)
    else:
        assert places[their_second].equal(second)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("dtype", "rows"), BATCHES)
def test_by_order(benchmark, report, dtype, rows, order):
    found = benchmark.pedantic(beside_torch, (ORDERS[order](rows, dtype),))
    for call in CALLS:
        report(f"{rows // 10**6}M {dtype} rows, times torch", order, call, found[call][0])


@pytest.mark.parametrize(("dtype", "rows"), BATCHES)
def test_search_for_the_worst_order(benchmark, report, dtype, rows):
    def search():
        found = {call: [] for call in CALLS}
        for seed in range(SEARCHED_ORDERS):
            keys = torch.from_dlpack(RowOrder(seed).keys(cupy, rows, dtype))
            for call, figures in beside_torch(keys).items():
                found[call].append(figures)
        cupy.get_default_memory_pool().free_all_blocks()
        return found

    section = f"{SEARCHED_ORDERS} random orders, times torch"
    for (call, found), target in zip(
        benchmark.pedantic(search).items(), TARGETS[dtype], strict=True
    ):
        speeds, peaks = zip(*found, strict=True)
        benchmark.extra_info[call] = found
        work, worst = f"{call}; {rows // 10**6}M {dtype}", speeds.index(min(speeds))
        report(section, work, "Median", statistics.median(speeds), target=target)
        report(section, work, "Worst", speeds[worst])
        report(
            section,
            work,
            "Under target, %",
            100 * statistics.mean(speed < target for speed in speeds),
        )
        report(section, work, "Slower, %", 100 * statistics.mean(speed < 1 for speed in speeds))
        report(section, work, "Most memory", max(peaks))
        if (dtype, rows) == ("int64", KEYS):
            order = f"{call}; seed {worst}: {RowOrder(worst)}"
            report("The worst of those for 100M int64 rows", order, "Times torch", speeds[worst])
