"""Inputs that slow other hash tables down. Each row should read like the first of its group."""

import pytest
from workloads import distinct_keys, shuffled, torch

import cuhash

SECTION = "Hard inputs, int64, ms"
COUNT = 20_000_000


@pytest.mark.parametrize("step", [None, 1, 2**20, 2**32, COUNT])
def test_regular_keys(seconds, report, step):
    keys = torch.arange(COUNT, device="cuda") * step if step else distinct_keys(COUNT, "int64")
    out = torch.empty_like(keys)
    with cuhash.HashMap("int64", "int64", capacity=COUNT, max_load=0.8) as m:
        taken = seconds(lambda: (m.insert(keys, keys), m.get(keys, -1, out=out)), setup=m.clear)
    assert torch.equal(out, keys)
    kind = f"multiples of {step:,}" if step else "random"
    report(
        SECTION,
        f"Insert and get 20M keys: {kind}",
        "cas",
        taken * 1e3,
        target="1.5 x random" if step else "",
    )


@pytest.mark.parametrize("order", ["shuffled", "as listed"])
def test_copying_into_a_growing_map_with_the_same_seed(seconds, report, order):
    with cuhash.HashMap("int64", "int64", seed=1) as source:
        source.insert(distinct_keys(COUNT, "int64"), 0)
        keys = source.keys(like=torch)
    chunks = (shuffled(keys) if order == "shuffled" else keys).chunk(40)

    def copy():
        target = cuhash.HashMap("int64", "int64", seed=1)
        for chunk in chunks:
            target.insert(chunk, 0)
        return target

    taken = seconds(copy)
    assert copy().count(keys) == COUNT
    target = "2 x shuffled" if order == "as listed" else ""
    report(SECTION, f"Copy 20M keys in 40 chunks: {order}", "cas", taken * 1e3, target=target)


@pytest.mark.parametrize("key", ["2.5", "NaN"])
def test_one_hot_key(seconds, report, key):
    keys = torch.full((1_000_000,), float(key), dtype=torch.float64, device="cuda")
    if key == "NaN":
        keys.view(torch.int64).add_(torch.arange(len(keys), device="cuda"))
    with cuhash.HashMap("float64", "int64") as m:
        taken = seconds(lambda: m.accumulate(keys), setup=m.clear)
        assert m.values().tolist() == [len(keys)]
    report(
        SECTION,
        f"Count one key 1M times: {key}",
        "cas",
        taken * 1e3,
        target="as 2.5" if key == "NaN" else "",
    )


@pytest.mark.parametrize("earlier_rounds", [0, 1000])
def test_churn(seconds, report, earlier_rounds):
    batches = iter(distinct_keys(512 * 2000, "int64").split(512))
    with cuhash.HashMap("int64", "int64", capacity=1024, grow=False) as m:

        def churn():
            batch = next(batches)
            m.insert(batch, 1)
            m.erase(batch)

        for _ in range(earlier_rounds):
            churn()
        taken = seconds(churn, calls=20)
        assert len(m) == 0
    work = f"512 keys in and out, after {earlier_rounds:,} rounds"
    report(SECTION, work, "cas", taken * 1e3, target="as after 0" if earlier_rounds else "")
