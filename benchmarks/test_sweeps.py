"""The map against size, load, hit rate, skew and repeats, on its own path and on each forced."""

import functools

import pytest
from figures import HITS, LOAD, SIZE, SKEW
from workloads import KEYS, distinct_keys, drawn_keys, shuffled, torch

import cuhash

SIZES = {"1k": 10**3, "10k": 10**4, "100k": 10**5, "1M": 10**6, "3M": 3 * 10**6, "10M": 10**7}
SIZES |= {"30M": 3 * 10**7, "100M": 10**8, "1B": 10**9}
SKEWS = [
    "distinct",
    "Zipf 0.8",
    "Zipf 0.9",
    "Zipf 1.0",
    "Zipf 1.2",
    "Zipf 1.5",
    "sorted",
    "one key",
]

# As the first decorator it varies fastest, so the three paths run one after another.
PATHS = pytest.mark.parametrize("path", ["auto", "direct", "partitioned"], indirect=True)


@functools.lru_cache(maxsize=1)
def keys_and_queries(count, dtype):
    torch.cuda.empty_cache()
    keys = distinct_keys(count, dtype)
    return keys, shuffled(keys)


@functools.lru_cache(maxsize=1)
def skewed(kind):
    """Rows drawn from 100M keys. Sorted ones come in runs of about 100."""
    # The shuffled ones, or the hottest keys would be those that a map received first.
    _, keys = keys_and_queries(KEYS, "int64")
    if kind == "distinct":
        return keys
    if kind == "one key":
        return keys[5].repeat(KEYS)
    generator = torch.Generator("cuda").manual_seed(1)
    uniform = torch.rand(KEYS, dtype=torch.float64, device="cuda", generator=generator)
    if kind == "sorted":
        return keys[(uniform * KEYS / 100).long()].sort().values
    power = 1 - float(kind.split()[1])
    ranks = (1 + uniform * (KEYS**power - 1)) ** (1 / power) if power else KEYS**uniform
    return keys[ranks.long() - 1]


def filled(m, keys):
    m.insert(keys, ~keys)
    return m


@functools.lru_cache(maxsize=1)
def map_of_all_keys():
    keys, _ = keys_and_queries(KEYS, "int64")
    return filled(cuhash.HashMap("int64", "int64", capacity=KEYS, seed=1), keys)


def time_insert(seconds, m, keys):
    values = ~keys
    taken = seconds(lambda: m.insert(keys, values), setup=m.clear, is_short=len(keys) <= 10**7)
    assert torch.equal(m.get(keys, 0), values)
    return len(keys) / taken / 1e9


def time_get(seconds, m, queries, is_present):
    out = torch.zeros_like(queries)
    taken = seconds(lambda: m.get(queries, -1, out=out), calls=100 if len(queries) < 10**7 else 1)
    assert torch.equal(out, torch.where(is_present, ~queries, -1))
    return len(queries) / taken / 1e9


def everywhere(flag):
    return torch.tensor(flag, device="cuda")


@PATHS
@pytest.mark.parametrize("call", ["insert", "get"])
@pytest.mark.parametrize("size", SIZES)
def test_size(seconds, report, size, call, path):
    keys, queries = keys_and_queries(SIZES[size], "int32")
    m = cuhash.HashMap("int32", "int32", capacity=len(keys))
    if call == "insert":
        rate = time_insert(seconds, m, keys)
    else:
        rate = time_get(seconds, filled(m, keys), queries, everywhere(True))
    report(SIZE, f"{size}, {call}", path, rate, call=call, x=size)


@PATHS
@pytest.mark.parametrize("call", ["insert", "get present", "get absent"])
@pytest.mark.parametrize("load", [0.4, 0.5, 0.6, 0.8, 0.9, 0.95])
def test_load(seconds, report, load, call, path):
    keys, queries = keys_and_queries(KEYS, "int64")
    m = cuhash.HashMap("int64", "int64", capacity=KEYS, max_load=load)
    if call == "insert":
        rate = time_insert(seconds, m, keys)
    elif call == "get present":
        rate = time_get(seconds, filled(m, keys), queries, everywhere(True))
    else:
        rate = time_get(
            seconds, filled(m, keys), distinct_keys(KEYS, "int64", KEYS), everywhere(False)
        )
    report(LOAD, f"{load}, {call}", path, rate, call=call, x=load)


@PATHS
@pytest.mark.parametrize("percent", [0, 25, 50, 75, 100])
def test_hit_rate(seconds, report, percent, path):
    keys, queries = keys_and_queries(KEYS, "int64")
    is_present = queries % 100 < percent
    queries = torch.where(is_present, queries, distinct_keys(KEYS, "int64", KEYS))
    m = cuhash.HashMap("int64", "int64", capacity=KEYS)
    rate = time_get(seconds, filled(m, keys), queries, is_present)
    report(HITS, f"{percent}%", path, rate, call="get", x=f"{percent}%")


@PATHS
@pytest.mark.parametrize("call", ["insert", "accumulate", "get"])
@pytest.mark.parametrize("kind", SKEWS)
def test_skew(seconds, report, kind, call, path):
    rows = skewed(kind)
    m = cuhash.HashMap("int64", "int64", capacity=KEYS, seed=1)
    if call == "insert":
        rate = time_insert(seconds, m, rows)
    elif call == "get":
        # The same slots on every path: a race decides which keys lie away from home, and a hot one
        # there costs up to a quarter of the rate.
        original = map_of_all_keys()
        with m._timeline.turn() as buffers:
            m._table.slots.copy_from(buffers.stream, original._table.slots)
        rate = time_get(seconds, m, rows, everywhere(True))
    else:
        rate = KEYS / seconds(lambda: m.accumulate(rows), setup=m.clear) / 1e9
        assert m.values(like=torch).sum() == KEYS
        assert m.get(rows[:1]) == (rows == rows[0]).sum()
    report(SKEW, f"{kind}, {call}", path, rate, call=call, x=kind)


@pytest.mark.parametrize("path", ["auto", "direct", "partitioned", "binned"], indirect=True)
@pytest.mark.parametrize("choices", [3000, 10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6])
def test_repeats(seconds, report, choices, path):
    rows = drawn_keys(KEYS, choices)
    m = cuhash.HashMap("int64", "int64", capacity=choices)
    taken = seconds(lambda: m.accumulate(rows), setup=m.clear)
    unique, counts = torch.unique(rows, return_counts=True)
    assert torch.equal(m.get(unique), counts)
    section = "Counting 100M int64 rows against distinct keys, G keys/s"
    report(section, f"{choices:,}", path, KEYS / taken / 1e9)


@pytest.mark.parametrize("capacity", [KEYS, 0])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_creating_and_filling(seconds, report, dtype, capacity):
    keys, _ = keys_and_queries(KEYS, dtype)

    def fill():
        m = cuhash.HashMap(dtype, dtype, capacity=capacity)
        m.insert(keys, keys)
        return m

    taken = seconds(fill)
    assert fill().count(keys) == KEYS
    column = "presized" if capacity else "no capacity"
    report(
        "Creating a map and inserting 100M keys, ms",
        dtype,
        column,
        taken * 1e3,
        target="1.5 x presized",
    )


@PATHS
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_rehash(seconds, report, dtype, path):
    keys, _ = keys_and_queries(KEYS, dtype)
    maps = []

    def fill():
        maps[:] = [cuhash.HashMap(dtype, dtype, capacity=KEYS)]
        maps[0].insert(keys, keys)

    taken = seconds(lambda: maps[0].reserve(2 * maps[0].capacity), setup=fill)
    assert torch.equal(maps.pop().get(keys, 0), keys)
    report("Doubling a map of 100M keys, G keys/s", dtype, path, KEYS / taken / 1e9)


@pytest.fixture(scope="module", autouse=True)
def _forget_the_keys():
    yield
    keys_and_queries.cache_clear()
    skewed.cache_clear()
    map_of_all_keys.cache_clear()
