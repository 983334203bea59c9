"""KeyCache, and embeddings beside torch's table of fixed size."""

import gc
import itertools
import statistics
import time

import pytest
from workloads import distinct_keys, median_seconds, torch

import cuhash
import cuhash.torch

CAPACITY, STEPS = 1 << 25, 200
# HierarchicalKV's time for unique keys, and ours to beat, in microseconds.
ADDS = {
    (1 << 20, 100): (481, 161),
    (1 << 20, 90): (589, 233),
    (1 << 20, 0): (1638, 655),
    (65_536, 100): (54, 40),
    (65_536, 90): (83, 70),
    (65_536, 0): (152, 100),
}


class Traffic:
    """Batches for a full cache, whose hits are spread evenly over the keys that it has."""

    def __init__(self, capacity, **options):
        self.cache = cuhash.KeyCache("int64", capacity, **options)
        self.generator, self.made = torch.Generator("cuda").manual_seed(0), capacity
        self.keys_by_id = distinct_keys(capacity, "int64")
        for keys in self.keys_by_id.split(1 << 20):
            add(self.cache, keys.repeat(self.cache.admit_after))
        # It takes each batch ahead of time, which tells what the next may hit.
        self.twin = self.cache.copy()

    def batch(self, rows, hits):
        old = rows * hits // 100
        chosen = torch.randint(self.cache.capacity, (old,), device="cuda", generator=self.generator)
        keys = torch.cat([self.keys_by_id[chosen], distinct_keys(rows - old, "int64", self.made)])
        keys = keys[torch.randperm(rows, device="cuda", generator=self.generator)]
        self.made += rows - old
        ids, fresh = add(self.twin, keys)
        self.keys_by_id[ids[fresh]] = keys[fresh]
        return keys

    def seconds(self, rows, hits, steps=STEPS):
        """Of each of so many adds, with a wait after each."""
        batches, times = [self.batch(rows, hits) for _ in range(steps)], []
        before, stream = self.cache.stats().hits, torch.cuda.current_stream()
        stream.synchronize()
        for keys in batches:
            start = time.perf_counter()
            add(self.cache, keys)
            stream.synchronize()
            times.append(time.perf_counter() - start)
        assert self.cache.stats().hits - before == steps * (rows * hits // 100)
        assert len(self.cache) == self.cache.capacity
        return times


def add(cache, keys):
    return cache.add(keys, keys if cache.policy == "score" else None)


@pytest.mark.parametrize(
    "options", [{}, {"policy": "lfu"}, {"policy": "score"}, {"admit_after": 2}], ids=str
)
def test_adds_to_a_full_cache(benchmark, report, options):
    traffic = Traffic(CAPACITY, **options)
    column = ", ".join(f"`{name}={value!r}`" for name, value in options.items()).replace("'", '"')
    means = benchmark.pedantic(
        lambda: {case: statistics.fmean(traffic.seconds(*case)) for case in ADDS}
    )
    for (rows, hits), (theirs, target) in ADDS.items():
        section, work = "KeyCache.add into a full cache of 2^25, us", f"{rows:,} keys, {hits}% hits"
        report(section, work, column or "Default", 1e6 * means[rows, hits], target=target)
        if "admit_after" in options:
            report(section, work, "HierarchicalKV", theirs)


def test_churn(benchmark, report):
    traffic, section = Traffic(1 << 22), "10,000 adds of 65,536 keys to 2^22, half of them new"

    def run():
        for fifth in range(5):
            work = f"Adds {2000 * fifth + 1:,} to {2000 * fifth + 2000:,}"
            times = [1e6 * seconds for _ in range(10) for seconds in traffic.seconds(65_536, 50)]
            free, total = torch.cuda.mem_get_info()
            report(section, work, "Mean, us", statistics.fmean(times))
            report(section, work, "99th percentile, us", statistics.quantiles(times, n=100)[-1])
            report(section, work, "The process's memory on the card, MB", (total - free) / 1e6)

    benchmark.pedantic(run)
    assert traffic.cache.stats().evictions == 10_000 * 65_536 // 2


ROWS, DIM = 1 << 24, 128
OPTIMIZERS = {"SGD": torch.optim.SGD, "Adam": torch.optim.SparseAdam}
TARGETS = {("SGD", 1 << 20): 1.1, ("Adam", 1 << 20): 1.45, ("SGD", 4096): 0.25, ("Adam", 4096): 0.3}


def power_law(count, choices, generator):
    """The chance of each falls as its rank to the power 1.05."""
    draws = torch.rand(count, dtype=torch.float64, device="cuda", generator=generator)
    return ((draws * (choices**-0.05 - 1) + 1) ** -20).long().clamp_(1, choices) - 1


def step_seconds(table, optimizer, batches, *offsets):
    gradient = torch.randn(len(offsets[0] if offsets else batches[0]), DIM, device="cuda")
    upcoming = itertools.cycle(batches)

    def step():
        table(next(upcoming), *offsets).backward(gradient)
        optimizer.step()
        optimizer.zero_grad()

    return median_seconds(step, len(batches) - 5, warm_ups=5)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
def test_an_embedding_step(benchmark, report, kind, name):
    """Ours are full, and have a row for every key unless the keys are from 64 times as many."""
    section = "A training step on 16M rows of 128 floats, ms"
    gc.collect()  # the card has no room for the tables of two cases
    generator = torch.Generator("cuda").manual_seed(0)
    ours = getattr(cuhash.torch, kind)(ROWS, DIM)
    theirs = getattr(torch.nn, kind)(ROWS, DIM, sparse=True, device="cuda")
    optimizers = getattr(cuhash.torch.optim, name), OPTIMIZERS[name]
    optimizers = [
        one(table.parameters()) for one, table in zip(optimizers, (ours, theirs), strict=True)
    ]
    scattered = torch.randperm(ROWS, device="cuda", generator=generator)
    with torch.no_grad():
        for keys in scattered.split(1 << 20):
            ours.cache.add(keys * 0x2C1B3C6D297A2D39)

    def run():
        for count, (column, choices) in itertools.product(
            (4096, 65_536, 1 << 20), {"cuhash": ROWS, "cuhash, evicting": 64 * ROWS}.items()
        ):
            ranks = [
                power_law(count, choices, generator) for _ in range(35 if count > 1e5 else 205)
            ]
            offsets = [torch.arange(0, count, 8, device="cuda")] * (kind == "EmbeddingBag")
            work = f"{name}, {count:,} ids" + " in bags of 8" * len(offsets)
            keys = [batch * 0x2C1B3C6D297A2D39 for batch in ranks]
            target = None if offsets else TARGETS.get((name, count))
            seconds = step_seconds(ours, optimizers[0], keys, *offsets)
            report(section, work, column, 1e3 * seconds, target=target)
            if choices > ROWS:
                rows = [scattered[batch % ROWS] for batch in ranks[:20]]
                seconds = step_seconds(theirs, optimizers[1], rows, *offsets)
                report(section, work, "torch, by a modulo", 1e3 * seconds)

    benchmark.pedantic(run)
    assert ours.cache.stats().refused == 0 < ours.cache.stats().evictions


def test_rows_on_the_host(benchmark, report):
    generator = torch.Generator("cuda").manual_seed(0)
    table = cuhash.torch.Embedding(ROWS // 8, DIM, storage="host")
    for name, count in itertools.product(OPTIMIZERS, (4096, 1 << 20)):
        batches = [power_law(count, ROWS, generator) for _ in range(15)]
        optimizer = getattr(cuhash.torch.optim, name)(table.parameters())
        figure = 1e3 * step_seconds(table, optimizer, batches)
        report("The same on 2M rows in host memory, ms", name, f"{count:,} ids", figure)
    assert benchmark.pedantic(table.weight.is_pinned)
