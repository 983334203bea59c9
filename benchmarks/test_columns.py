"""Strings and wide rows, and work in the shape of the H2O db-benchmark's, on generated data."""

import functools
import time

import numpy as np
import pytest
from workloads import drawn_keys, median_seconds, torch

import cuhash

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
SIZES = [10_000_000, 100_000_000]
# A peer that takes longer is timed once.
SLOW_SECONDS = 1


@functools.cache
def generator():
    return torch.Generator("cuda").manual_seed(0)


def drawn(rows, choices):
    return torch.randint(choices, (rows,), device="cuda", generator=generator()).int() + 1


def as_text(numbers, digits, prefix=b"id"):
    """Each padded with zeros."""
    cells = torch.empty((len(numbers), len(prefix) + digits), dtype=torch.uint8, device="cuda")
    cells[:, : len(prefix)] = torch.tensor(list(prefix), device="cuda")
    for place in range(digits):
        cells[:, -1 - place] = numbers.long() // 10**place % 10 + ord("0")
    offsets = torch.arange(len(numbers) + 1, device="cuda") * cells.shape[1]
    return cuhash.Strings(offsets.int() if cells.numel() < 2**31 else offsets, cells.view(-1))


def on_the_host(column):
    """In ordinary, pageable memory."""
    if not isinstance(column, cuhash.Strings):
        return pa.array(column.cpu().numpy())
    kind = pa.string() if column.offsets.dtype == torch.int32 else pa.large_string()
    buffers = [pa.py_buffer(array.cpu().numpy()) for array in (column.offsets, column.data)]
    return pa.Array.from_buffers(kind, len(column), [None, *buffers])


def timed(run):
    """The quickest of three runs, and its result."""
    times = []
    while len(times) < 3 and min(times, default=0) < SLOW_SECONDS:
        result, start = None, time.perf_counter()
        result = run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times), result


def compare(benchmark, report, section, work, runs):
    """`runs` has each contestant's job, and what makes a checksum of its result."""
    sums = []

    def measure():
        for name, (run, checksum) in runs.items():
            if name.startswith("cuhash"):
                run()  # it may compile
            seconds, result = timed(run)
            report(section, work, name, 1e3 * seconds)
            sums.append(checksum(result))

    benchmark.pedantic(measure)
    np.testing.assert_allclose(sums, [sums[0]] * len(sums), rtol=1e-9)


QUESTIONS = {
    "sum by 100 strings": (["id1"], [("v1", "sum")]),
    "sum by two of those": (["id1", "id2"], [("v1", "sum")]),
    "sum and mean by n/100 strings": (["id3"], [("v1", "sum"), ("v3", "mean")]),
    "three means by 100 integers": (["id4"], [(name, "mean") for name in ("v1", "v2", "v3")]),
    "three sums by n/100 integers": (["id6"], [(name, "sum") for name in ("v1", "v2", "v3")]),
}


@functools.lru_cache(maxsize=1)
def grouping_data(rows):
    columns = {name: as_text(drawn(rows, 100), 3) for name in ("id1", "id2")}
    columns["id3"] = as_text(drawn(rows, rows // 100), 10)
    choices = {"id4": 100, "id6": rows // 100, "v1": 5, "v2": 15}
    columns |= {name: drawn(rows, count) for name, count in choices.items()}
    columns["v3"] = drawn(rows, 10**8).double() / 1e6
    table = pa.table({name: on_the_host(column) for name, column in columns.items()})
    return columns, table, pl.DataFrame(table)


def grouped(columns, keys, aggregates):
    groups = cuhash.group_by({name: columns[name] for name in keys})
    return groups.agg({name: (columns[name], op) for name, op in aggregates})


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("rows", SIZES)
def test_group_by(benchmark, report, rows, question):
    (keys, aggregates), (columns, table, frame) = QUESTIONS[question], grouping_data(rows)

    def checksum(result, spelled="{name}"):
        found = [result[spelled.format(name=name, op=op)] for name, op in aggregates]
        found = [np.asarray(one.cpu() if torch.is_tensor(one) else one, float) for one in found]
        return [len(found[0]), *((one**2).sum() for one in found)]

    ways = [getattr(pl.col(name), op)() for name, op in aggregates]
    runs = {
        "cuhash, device": (lambda: grouped(columns, keys, aggregates), checksum),
        "cuhash, host": (lambda: grouped(table, keys, aggregates), checksum),
        "pyarrow": (
            lambda: table.group_by(keys).aggregate(aggregates),
            functools.partial(checksum, spelled="{name}_{op}"),
        ),
        "polars": (lambda: frame.group_by(keys).agg(ways), checksum),
    }
    compare(benchmark, report, "Group-by, ms", f"{rows // 10**6}M, {question}", runs)


# How many left rows there are for each right one, the kind of join, and whether on strings.
JOINS = {
    "inner with n/1M integers": (10**6, "inner", False),
    "inner with n/1,000 integers": (1000, "inner", False),
    "left with n/1,000 integers": (1000, "left", False),
    "inner with n/1,000 strings": (1000, "inner", True),
    "inner with n integers": (1, "inner", False),
}


@pytest.mark.parametrize("question", JOINS)
@pytest.mark.parametrize("rows", SIZES)
def test_join(benchmark, report, rows, question):
    """Every contestant gives the pairs' row numbers. Nine in ten keys of each side are the other's
    too."""
    grouping_data.cache_clear()
    ratio, how, is_text = JOINS[question]
    keys = rows // ratio
    left, right = (
        torch.randperm(n, device="cuda", generator=generator()).int() for n in (rows, keys)
    )
    sides = [as_text(side, 9) if is_text else side for side in (left % keys, right + keys // 10)]
    tables = [
        pa.table({"key": on_the_host(side), name: np.arange(len(side))})
        for side, name in zip(sides, ("left", "right"), strict=True)
    ]
    frames = list(map(pl.DataFrame, tables))

    def checksum(left_rows):
        return [len(left_rows), float(left_rows.sum())]

    runs = {
        "cuhash, device": (lambda: cuhash.join(*sides, how), lambda pairs: checksum(pairs[0])),
        "cuhash, host": (
            lambda: cuhash.join(*(table["key"] for table in tables), how),
            lambda pairs: checksum(pairs[0]),
        ),
        "pyarrow": (
            lambda: tables[0].join(tables[1], "key", join_type=how.replace("left", "left outer")),
            lambda table: checksum(table["left"].to_numpy()),
        ),
        "polars": (
            lambda: frames[0].lazy().join(frames[1].lazy(), "key", how).drop("key").collect(),
            lambda frame: checksum(frame["left"]),
        ),
    }
    compare(benchmark, report, "Join, ms", f"{rows // 10**6}M, {question}", runs)


def with_one_of(nbytes, rows):
    short = as_text(drawn(rows, rows), 14)
    offsets = torch.cat([short.offsets, short.offsets[-1:] + nbytes])
    return cuhash.Strings(offsets, torch.cat([short.data, short.data.new_full((nbytes,), 120)]))


def of_uneven_lengths(rows, choices):
    """From 8 to 71 bytes, by a Zipf law."""
    ranks = (choices ** torch.rand(rows, device="cuda", generator=generator())).long()
    cells = as_text(ranks, 8, b"/" * 63).data.view(rows, -1)
    lengths = 8 + ranks * 37 % 64
    data = cells[torch.arange(71, device="cuda") >= 71 - lengths[:, None]]
    return cuhash.Strings(torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]), data)


STRINGS = {
    "10M of 16 bytes from 1M values": lambda: as_text(drawn(10**7, 10**6), 14),
    "The same, sorted": lambda: as_text(drawn(10**7, 10**6).sort().values, 14),
    "10M of 13 bytes from 100 values": lambda: as_text(drawn(10**7, 100), 11),
    "10M of 16 bytes, all distinct": lambda: as_text(torch.randperm(10**7, device="cuda"), 14),
    "10M of 8 to 71 bytes, Zipf": lambda: of_uneven_lengths(10**7, 10**6),
    "1M that share their first 1,000 bytes": lambda: as_text(drawn(10**6, 10**6), 8, b"p" * 1000),
    "1M of 16 bytes, and one of 100 MB": lambda: with_one_of(10**8, 10**6),
    "1,000 of 16 bytes": lambda: as_text(drawn(1000, 1000), 14),
}


@pytest.mark.parametrize("work", STRINGS)
def test_strings(benchmark, report, work):
    strings = STRINGS[work]()
    column, index = on_the_host(strings), cuhash.KeyIndex("string")
    runs = {
        "unique_inverse": lambda: cuhash.unique_inverse(strings),
        "sorted": lambda: cuhash.unique_inverse(strings, order="sorted"),
        "from the host": lambda: cuhash.unique_inverse(column),
        "a new index's add": lambda: (index.clear(), index.add(strings)),
        "its get": lambda: index.get(strings),
        "xxh64": lambda: cuhash.xxh64(strings),
    }
    target = 2.5 if work == next(iter(STRINGS)) else None

    def measure():
        for name, run in runs.items():
            report("Strings, ms", work, name, 1e3 * median_seconds(run), target=target)
        seconds, encoded = timed(column.dictionary_encode)
        report("Strings, ms", work, "pyarrow", 1e3 * seconds)
        return encoded

    expected = benchmark.pedantic(measure).indices.to_numpy()
    assert np.array_equal(cuhash.unique_inverse(strings)[1].cpu(), expected)
    assert np.array_equal(index.get(strings).cpu(), expected)


@pytest.mark.parametrize(("dtype", "columns"), [("uint8", 16), ("int32", 13), ("float32", 128)])
def test_wide_rows(benchmark, report, dtype, columns):
    pool = drawn(10**6 * columns, 200).view(-1, columns).to(getattr(torch, dtype))
    rows = pool[drawn_keys(10**7, 10**6) % 10**6]
    index, work = cuhash.KeyIndex((dtype, columns)), f"{columns} of {dtype}"
    runs = {
        "unique_inverse": lambda: cuhash.unique_inverse(rows, axis=0),
        "sorted": lambda: cuhash.unique_inverse(rows, axis=0, order="sorted"),
        "a new index's add": lambda: (index.clear(), index.add(rows)),
        "torch.unique": lambda: torch.unique(rows, dim=0, return_inverse=True),
    }

    def measure():
        for name, run in runs.items():
            seconds = timed(run)[0] if name == "torch.unique" else median_seconds(run)
            report("10M wide rows from 1M values, ms", work, name, 1e3 * seconds)

    benchmark.pedantic(measure)
    values, inverse = cuhash.unique_inverse(rows, axis=0)
    assert torch.equal(values[inverse], rows)
    assert len(values) == len(index)
