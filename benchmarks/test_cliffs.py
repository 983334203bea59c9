"""Inputs on which a careless table takes far more time or memory than on their neighbours."""

import contextlib

import pytest
from workloads import KEYS, distinct_keys, drawn_keys, median_seconds, peak_bytes, shuffled, torch

import cuhash

TIMES, MEMORY = "Cliffs, ms", "Peak memory besides the inputs, MB"
FIFTH = KEYS // 5


@pytest.fixture(autouse=True)
def empty_cache():
    yield
    torch.cuda.empty_cache()


@pytest.fixture
def compare(benchmark, report):
    def run(work, hard, easy, target, setup=None):
        taken = benchmark.pedantic(median_seconds, (hard,), {"setup": setup})
        report(TIMES, work, "This", 1e3 * taken, target=target)
        if easy:
            report(TIMES, work, "That", 1e3 * median_seconds(easy, setup=setup))

    return run


@pytest.fixture
def weigh(benchmark, report):
    def run(work, call, target, theirs=None):
        call()
        report(MEMORY, work, "cuhash", benchmark.pedantic(peak_bytes, (call,)) / 1e6, target=target)
        if theirs:
            report(MEMORY, work, "torch", peak_bytes(theirs) / 1e6)
        report(MEMORY, work, "cuhash, ms", 1e3 * median_seconds(call, runs=1, warm_ups=0))

    return run


@pytest.mark.parametrize("choices", [10**6, KEYS // 2])
def test_a_key_that_turns_hot_late(compare, choices):
    keys = drawn_keys(KEYS, choices)
    keys[KEYS // 2 :] = -1
    mixed, m = shuffled(keys), cuhash.HashMap("int64", "int64", capacity=choices + 1)
    work = f"accumulate from {choices // 10**6}M values, then half one key; shuffled"
    compare(work, lambda: m.accumulate(keys), lambda: m.accumulate(mixed), "2 x", m.clear)
    assert m[-1] == KEYS // 2


def test_equal_wide_rows(compare):
    def rows(choices):
        return torch.stack([drawn_keys(FIFTH, choices).int()] * 3, 1)

    equal, varied = rows(1), rows(10_000)
    m = cuhash.HashMap(("int32", 3), "int64", capacity=FIFTH)
    work = "accumulate of 20M equal rows of 3; of 10,000 keys"
    compare(work, lambda: m.accumulate(equal), lambda: m.accumulate(varied), "2 x", m.clear)
    assert m.values(like=equal).sum() == FIFTH


def test_a_multimap_of_few_keys(compare):
    few, many, rows = drawn_keys(FIFTH, 8), drawn_keys(FIFTH, 10_000), torch.arange(FIFTH).cuda()
    m = cuhash.MultiMap("int64", "int64", capacity=FIFTH)
    work = "A multimap of 20M rows with 8 keys; with 10,000"
    compare(work, lambda: m.insert(few, rows), lambda: m.insert(many, rows), "2 x", m.clear)
    assert len(m) == FIFTH


def test_a_left_join_on_few_keys(compare):
    def joining(choices):
        left, right = distinct_keys(choices, "int64"), drawn_keys(FIFTH, choices)
        assert left[cuhash.join(left, right, "left")[0]].sort().values.equal(right.sort().values)
        return lambda: cuhash.join(left, right, "left")

    compare("A left join to 20M rows with 8 keys; with 10,000", joining(8), joining(10_000), "2 x")


@pytest.mark.parametrize("choices", [10**6, KEYS // 2])
def test_a_growing_map_that_has_every_key(compare, choices):
    keys = drawn_keys(KEYS, choices)
    growing, fixed = (
        cuhash.HashMap("int64", "int64", capacity=choices, grow=grow) for grow in (True, False)
    )
    work = f"accumulate of {choices // 10**6}M values, all present; with grow=False"
    compare(work, lambda: growing.accumulate(keys), lambda: fixed.accumulate(keys), "1.2 x")
    assert growing.get(keys[:1000]).equal(fixed.get(keys[:1000]))


@pytest.mark.parametrize("call", ["insert", "accumulate"])
def test_a_refusal(compare, call):
    keys = distinct_keys(KEYS, "int64")
    m = cuhash.HashMap("int64", "int64", capacity=10**6, max_load=0.95, grow=False)

    def refuse():
        with contextlib.suppress(cuhash.CapacityError):
            getattr(m, call)(keys, keys)

    compare(f"{call} of 100M keys, refused by a map of 1M at load 0.95", refuse, None, 20, m.clear)
    assert len(m) == 10**6


@pytest.mark.parametrize("groups", [10**6, 10**7])
def test_estimates_for_many_groups(compare, groups):
    keys, by = drawn_keys(KEYS, 1000), torch.randint(groups, (KEYS,), device="cuda")
    estimates = cuhash.approx_distinct(keys, by=by)
    assert [int(estimates[group]) for group in range(5)] == [
        cuhash.approx_distinct(keys[by == group]) for group in range(5)
    ]
    work = f"approx_distinct by {groups // 10**6}M groups"
    compare(work, lambda: cuhash.approx_distinct(keys, by=by), None, 12)


def test_the_inverse_of_distinct_keys(weigh):
    keys = distinct_keys(KEYS, "int64")
    weigh(
        "unique_inverse, all distinct",
        lambda: cuhash.unique_inverse(keys),
        "1.25 x torch",
        lambda: torch.unique(keys, return_inverse=True),
    )


def test_the_inverse_while_torch_holds_the_free_memory():
    keys = distinct_keys(KEYS, "int64")
    torch.empty(torch.cuda.mem_get_info()[0] - (64 << 20), dtype=torch.uint8, device="cuda")
    assert cuhash.unique_inverse(keys).values.equal(keys)


def test_the_inverse_of_a_billion_and_a_half_keys(weigh):
    keys = distinct_keys(15 * KEYS, "int64")
    values, inverse = cuhash.unique_inverse(keys)
    assert values.equal(keys)
    assert (inverse[0], *inverse.diff().aminmax()) == (0, 1, 1)
    del values, inverse
    torch.cuda.empty_cache()
    weigh("unique_inverse, 1.5B distinct", lambda: cuhash.unique_inverse(keys), None)


@pytest.fixture
def many_bytes():
    keys = torch.arange(4, dtype=torch.int8, device="cuda").repeat(1 << 30)
    keys[-2:] = 9
    return keys


def test_the_values_of_many_bytes(weigh, many_bytes):
    assert cuhash.unique_values(many_bytes).tolist() == [0, 1, 2, 3, 9]
    weigh("unique_values, 2^32 int8", lambda: cuhash.unique_values(many_bytes), None)


def test_a_join_of_many_bytes(weigh, many_bytes):
    other = torch.tensor([7, 9], dtype=torch.int8, device="cuda")
    assert sorted(cuhash.join(many_bytes, other).left_rows.tolist()) == [2**32 - 2, 2**32 - 1]
    weigh("join, 2^32 int8 with 2 pairs", lambda: cuhash.join(many_bytes, other), None)


def test_isin_of_a_few_among_many(weigh):
    few, many = distinct_keys(1000, "int64", KEYS - 500), distinct_keys(KEYS, "int64")
    assert cuhash.isin(few, many).tolist() == [True] * 500 + [False] * 500
    weigh("isin, 1,000 against 100M", lambda: cuhash.isin(few, many), None)


def test_a_left_join_of_a_few_to_many(weigh):
    few, many = distinct_keys(1000, "int64", KEYS - 500), distinct_keys(KEYS, "int64")
    expected = [-1] * 500 + list(range(KEYS - 500, KEYS))
    assert sorted(cuhash.join(few, many, "left").right_rows.tolist()) == expected
    weigh("A left join, 1,000 to 100M", lambda: cuhash.join(few, many, "left"), None)


def test_an_assignment_within_a_limit(weigh):
    keys, rows = drawn_keys(KEYS, KEYS // 2), torch.arange(KEYS, device="cuda")
    m = cuhash.HashMap("int64", "int64", capacity=KEYS, grow=False, scratch_limit=10**8)
    weigh("m[keys] = values, scratch_limit=100 MB", lambda: m.__setitem__(keys, rows), 100)
    assert (m[keys] >= rows).all()
