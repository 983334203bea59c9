"""BloomFilter, and sets."""

import pytest
from workloads import KEYS, distinct_keys, median_seconds, shuffled, torch

import cuhash

# By the filter's megabytes: cuCollections' rates and the targets, for add and for contains.
KNOWN = {20: ((15.2, 45), (72.9, 80)), 200: ((12.4, 35), (32.3, 40))}


@pytest.mark.parametrize("megabytes", [2, 20, 60, 200, 1000])
@pytest.mark.parametrize("call", ["add", "contains"])
def test_a_filter_at_16_bits_a_key(seconds, report, megabytes, call):
    section, work = "BloomFilter at 16 bits a key, G int64 keys/s", f"{megabytes:,} MB, {call}"
    keys = distinct_keys(megabytes * 500_000, "int64")
    seen = cuhash.BloomFilter.from_bitset(bytes(megabytes * 10**6), "int64")
    seen.add(keys)
    run, setup = getattr(seen, call), seen.clear if call == "add" else None
    peer, target = KNOWN.get(megabytes, [(None, None)] * 2)[call == "contains"]
    rate = len(keys) / seconds(lambda: run(keys), setup, is_short=megabytes <= 20) / 1e9
    report(section, work, "Distinct", rate, cuco=peer, target=target)
    assert seen.contains(keys).all()
    draws = torch.rand(len(keys), device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    for column, skewed in {
        "Zipf 1": keys[(len(keys) ** draws).long().clamp_(1, len(keys)) - 1],
        "One key": keys[:1].expand_as(keys).contiguous(),
    }.items():
        taken = median_seconds(lambda skewed=skewed: run(skewed), 7, setup)
        report(section, work, column, len(keys) / taken / 1e9)


@pytest.mark.parametrize("rate", [0.1, 0.01, 0.001, 0.0001])
def test_false_positives(benchmark, report, rate):
    section, capacity = "A filter at its capacity of 10M, on 100M strangers", 10**7
    seen = cuhash.BloomFilter("int64", capacity, rate)
    seen.add(distinct_keys(capacity, "int64"))
    found = benchmark.pedantic(seen.contains, (distinct_keys(KEYS, "int64", capacity),))
    work, measured = f"`error_rate={rate}`", int(found.sum()) / KEYS
    report(section, work, "False positives, %", 100 * measured)
    report(section, work, "Bits a key", 8 * seen.nbytes / capacity)
    report(section, work, "Error of `count()`, %", 100 * abs(seen.count() / capacity - 1))
    assert measured <= rate


@pytest.mark.parametrize("count", [10**6, KEYS])
@pytest.mark.parametrize("key", ["int32", "int64", ("int64", 2)], ids=str)
def test_a_set_beside_a_map(benchmark, report, key, count):
    section, is_wide = "HashSet, and a map of the same keys, G keys/s", isinstance(key, tuple)
    dtype = "int64" if is_wide else key
    keys = distinct_keys(count, dtype)
    batches = [keys, shuffled(keys), distinct_keys(count, dtype, count)]
    keys, present, absent = (torch.stack([one, ~one], 1) if is_wide else one for one in batches)

    def run(name, container, *values):
        work = f"{'128 bits' if is_wide else key}, {count // 10**6}M, {name}"
        for column, call, setup in [
            ("insert", lambda: container.insert(keys, *values), container.clear),
            ("contains, present", lambda: container.contains(present), None),
            ("contains, absent", lambda: container.contains(absent), None),
        ]:
            report(section, work, column, count / median_seconds(call, 21, setup) / 1e9)
        report(section, work, "Bytes a key", container.nbytes / count)
        assert (container.count(present), container.count(absent)) == (count, 0)

    benchmark.pedantic(run, ("set", cuhash.HashSet(key, capacity=count)))
    run("map", cuhash.HashMap(key, dtype, capacity=count), 0)
