"""The functions with default arguments beside torch.unique, by row order."""

import statistics

import pytest
from row_orders import RowOrder
from workloads import KEYS, cupy, distinct_keys, drawn_keys, median_seconds, torch

import cuhash

CALLS = {
    "unique_inverse": (cuhash.unique_inverse, {}, "return_inverse"),
    "unique_counts, order any": (cuhash.unique_counts, {"order": "any"}, "return_counts"),
    "unique_counts": (cuhash.unique_counts, {}, "return_counts"),
    "unique_inverse, sorted": (cuhash.unique_inverse, {"order": "sorted"}, "return_inverse"),
    "unique_counts, sorted": (cuhash.unique_counts, {"order": "sorted"}, "return_counts"),
}
SEARCHED_ORDERS = 200
# By call, in that order.
TARGETS = {"int64": (2, 2.2, 1.3, 0.85, 0.85), "int32": (1.5, 1.4, 0.9, 0.85, 0.85)}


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


def with_peak_bytes(run):
    """A function on tensors takes all its memory from torch's allocator."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return run(), torch.cuda.max_memory_allocated() - before


def beside_torch(call, keys):
    """Our speed and our peak memory, each as a multiple of torch's."""
    function, options, flag = CALLS[call]
    runs = lambda: function(keys, **options), lambda: torch.unique(keys, **{flag: True})
    ((values, second), our_bytes), (expected, their_bytes) = map(with_peak_bytes, runs)
    ordered, places = values.sort()
    assert ordered.equal(expected[0])
    assert (
        second[places].equal(expected[1]) if flag == "return_counts" else values[second].equal(keys)
    )
    ours, theirs = (median_seconds(run, warm_ups=0) for run in runs)
    return theirs / ours, our_bytes / their_bytes


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("order", ORDERS)
def test_by_order(benchmark, report, order, call):
    speed, _ = benchmark.pedantic(beside_torch, (call, ORDERS[order](KEYS)))
    report("100M int64 rows, times torch", order, call, speed)


@pytest.mark.parametrize(
    ("dtype", "rows"), [("int64", KEYS // 10), ("int64", KEYS), ("int32", KEYS)]
)
def test_search_for_the_worst_order(benchmark, report, dtype, rows):
    def search():
        found = {call: [] for call in CALLS}
        for seed in range(SEARCHED_ORDERS):
            keys = torch.from_dlpack(RowOrder(seed).keys(cupy, rows, dtype))
            for call in CALLS:
                found[call].append(beside_torch(call, keys))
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
        report(section, work, "Slower, %", 100 * statistics.mean(speed < 1 for speed in speeds))
        report(section, work, "Most memory", max(peaks))
        if (dtype, rows) == ("int64", KEYS):
            order = f"{call}; seed {worst}: {RowOrder(worst)}"
            report("The worst of those for 100M int64 rows", order, "Times torch", speeds[worst])
