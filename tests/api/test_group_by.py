"""group_by, against Python, pandas, polars and DuckDB."""

import math
import random
import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from column_layouts import (
    KINDS,
    NAN,
    B,
    any_layout,
    any_table,
    as_key,
    drawn,
    groups_of,
    listed,
    pa,
)

import cuhash

# What each gives for a group's values, of which there is at least one.
PICKS = {
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "min": lambda values: NAN if any(one != one for one in values) else min(values, key=as_key),
    "max": lambda values: max(values, key=as_key),
}
COUNTS = {"count": len, "nunique": lambda values: len(set(map(as_key, values)))}
OPS = ["sum", "mean", "var", "std", *PICKS, *COUNTS]


@pytest.mark.parametrize("seed", range(24))
def test_the_groups_of_any_keys(device, any_hash, seed):
    draw = random.Random(seed)
    kinds = dict(zip("ab", [list(KINDS)[seed % 12], "float32"][: 1 + seed // 12], strict=False))
    columns = {name: drawn(draw, kind, 70) for name, kind in kinds.items()}
    for order in ("first", "any", "sorted"):
        for dropna in (False, True):
            is_table = draw.random() < 0.3 or len(kinds) > 1
            keys = list(zip(*columns.values(), strict=True)) if is_table else columns["a"]
            given = (
                any_table(draw, columns, kinds, device)
                if is_table
                else any_layout(draw, keys, kinds["a"], device)
            )
            where = np.array([draw.random() < 0.8 for _ in keys])
            is_whole = [
                all(one is not None and one == one for one in row)
                for row in zip(*columns.values(), strict=True)
            ]
            expected = groups_of(keys, where & (np.array(is_whole) | (not dropna)), order)
            groups = cuhash.group_by(given, order, dropna, where, device=device)
            found = listed(groups.keys)
            assert sorted(found) == sorted(expected) if order == "any" else found == list(expected)
            ids = np.full(len(keys), -1)
            for number, key in enumerate(found):
                ids[expected[key]] = number
            assert (len(groups), groups.ids.tolist()) == (len(expected), ids.tolist())
            assert groups.first_rows.tolist() == [expected[key][0] for key in found]
            assert groups.sizes.tolist() == [len(expected[key]) for key in found]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("skipna", [False, True])
def test_picks_and_counts_of_every_kind_of_value(device, any_hash, kind, skipna):
    draw = random.Random(f"{kind}{skipna}")
    for _ in range(12):
        keys, values = draw.choices(range(12), k=30), drawn(draw, kind, 30)
        kept = [
            [
                values[row]
                for row in rows
                if values[row] is not None and not (skipna and values[row] != values[row])
            ]
            for rows in groups_of(keys).values()
        ]
        column = any_layout(draw, values, kind, device)
        found = cuhash.group_by(keys, device=device).agg(
            {op: (column, op) for op in PICKS | COUNTS}, skipna=skipna
        )
        for op, count in COUNTS.items():
            assert found[op].tolist() == list(map(count, kept)), op
        for op, pick in PICKS.items():
            expected = listed([pick(group) if group else None for group in kept])
            is_array = isinstance(found[op], cuhash.Array)
            assert listed(found[op]) == (
                [(1,) if one == (2,) else one for one in expected] if is_array else expected
            ), op


def by_pandas(table):
    frame = table.to_pandas(types_mapper=pd.ArrowDtype).astype({"v": "Float64"})
    return frame.groupby(["a", "b"], dropna=False)["v"].agg(OPS).reset_index()


def by_polars(table):
    pl = pytest.importorskip("polars")
    values = pl.col("v").drop_nulls()
    ways = [getattr(values, op.replace("nunique", "n_unique"))().alias(op) for op in OPS]
    return pl.DataFrame(table).group_by("a", "b").agg(ways).to_arrow()


def by_duckdb(table):
    spelled = {
        "var": "var_samp(v)",
        "std": "stddev_samp(v)",
        "nunique": "count(DISTINCT v)",
        "sum": "coalesce(sum(v), 0)",
    }
    spelled |= {op: f"{op}(v ORDER BY n) FILTER (v IS NOT NULL)" for op in ("first", "last")}
    ways = ", ".join(f'{spelled.get(op, op + "(v)")} AS "{op}"' for op in OPS)
    database = pytest.importorskip("duckdb").connect().register("t", table)
    return pa.table(database.sql(f"SELECT a, b, {ways} FROM t GROUP BY a, b"))


@pytest.mark.parametrize("peer", [by_pandas, by_polars, by_duckdb])
@pytest.mark.parametrize(
    "kind", ["string", "binary", "int64", "bool", "date", "timestamp", "decimal"]
)
def test_every_aggregate_against_a_peer(device, atomics, any_hash, peer, kind):
    draw, kinds = random.Random(kind), {"a": kind, "b": "string"}
    columns = {name: drawn(draw, kind, 200) for name, kind in kinds.items()}
    values = pa.array(draw.choices([None, None, 0.5, -3.25, 7.0, 1e3], k=200))
    table = pa.table(
        {name: pa.array(columns[name], KINDS[kinds[name]][0]) for name in kinds}
        | {"v": values, "n": range(200)}
    )
    theirs = peer(table)
    groups = cuhash.group_by(
        any_table(draw, columns, kinds, device), device=device, atomics=atomics
    )
    order = list(map(listed({name: theirs[name] for name in kinds}).index, listed(groups.keys)))
    assert sorted(order) == list(range(len(theirs)))
    for op, found in groups.agg(**{op: (values, op) for op in OPS}).items():
        expected = np.array([key[-1] if len(key) > 1 else NAN for key in listed(theirs[op])], float)
        np.testing.assert_allclose(
            np.ma.filled(np.ma.asarray(found, float), NAN),
            expected[order],
            1e-12,
            1e-12,
            err_msg=op,
        )


@pytest.mark.parametrize("groups", [3, 3000, 30_000])
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float64", "bool"])
def test_rows_of_values_in_few_groups_and_in_many(device, groups, dtype):
    draw = np.random.default_rng(groups)
    keys, values = draw.integers(0, groups, 50_000), draw.integers(0, 9, (50_000, 3)).astype(dtype)
    expected = pd.DataFrame(values.astype(float)).groupby(keys, sort=False)
    found = cuhash.group_by(keys, device=device).agg({op: (values[:, ::-1], op) for op in OPS})
    for op in OPS:
        np.testing.assert_allclose(found[op][:, ::-1], expected.agg(op), 1e-6, 1e-9, err_msg=op)
    wide = {"int8": "int64", "float16": "float32", "bool": "int64"}.get(dtype, dtype)
    moments = wide if "float" in dtype else "float64"
    assert [found[op].dtype for op in OPS] == [wide, *[moments] * 3, *[dtype] * 4, "int64", "int64"]


@pytest.mark.parametrize("offset", [1e9, -1e15, B, -(2**63), 2**64 - 10])
def test_a_variance_far_from_zero_keeps_its_digits(device, offset):
    steps = np.random.default_rng(2).integers(0, 10, 20_000).tolist()
    values = np.array(
        [offset + step for step in steps], float if isinstance(offset, float) else None
    )
    found = cuhash.group_by(np.arange(20_000) % 2, device=device).reduce(values, "var")
    exact = [float(statistics.variance(map(Fraction, steps[start::2]))) for start in (0, 1)]
    np.testing.assert_allclose(found, exact, 1e-13)


def test_the_widest_range_and_an_outlier_in_the_first_row(device):
    groups = cuhash.group_by([0, 0, 0], device=device)
    for values in ([-(2**63), 2**63 - 1, 0], [1e18, 1.0, 2.0]):
        assert groups.reduce(values, "var")[0] == pytest.approx(statistics.variance(values), 1e-14)
    many = np.full(3_000_000, 0.1, "float32")
    assert cuhash.group_by(many, device=device).reduce(many, "mean")[0] == many[0]


def test_nan_is_a_value_unless_it_is_skipped(device):
    groups, values = cuhash.group_by([0, 0, 1, 2], device=device), np.array([NAN, 2, NAN, 5])
    assert listed(groups.reduce(values, "sum")) == listed([NAN, NAN, 5])
    assert groups.reduce(values, "count").tolist() == [2, 1, 1]
    assert groups.reduce(values, "sum", skipna=True).tolist() == [2, 0, 5]
    assert groups.reduce(values, "first", skipna=True).tolist() == [2, None, 5]
    assert listed(groups.reduce(values, "std", skipna=True)) == listed([NAN, None, NAN])
    assert groups.reduce(np.ma.array([[1, 2]] * 4, mask=np.eye(4, 2, -2)), "max").tolist() == [
        [1, 2],
        [None, 2],
        [1, None],
    ]


def test_tensors_give_tensors_and_nan_for_an_empty_group(device, torch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    for place in {device, "cpu"}:
        keys = {"a": torch.tensor([7, 3, 7], device=place), "b": torch.zeros(3, 2, device=place)}
        groups = cuhash.group_by(keys, device=device)
        means = groups.reduce(torch.tensor([1, NAN, 2], device=place), "mean", skipna=True)
        arrays = [*groups.keys.values(), groups.ids, groups.first_rows, groups.sizes, means]
        assert {array.device.type for array in arrays} == {place}
        assert listed(means) == listed([1.5, NAN])
    groups.ids[0] = 1 << 40
    assert groups.reduce(2, "sum").tolist() in ([2, 2], [4, 2])


def test_a_frame_of_values_with_nulls(device):
    groups = cuhash.group_by([0, 0, 1], device=device)
    frame = pa.table({"a": [1, None, None], "b": [0.5, 1, 2]})
    assert groups.reduce(frame, "mean").tolist() == [[1, 0.75], [None, 2]]
    assert groups.reduce(pa.table({"s": ["a", "b", None]}), "nunique").tolist() == [2, 0]
    with pytest.raises(TypeError, match="lose digits"):
        groups.reduce(frame.append_column("id", [[B + 1, 0, 0]]), "max")


def test_keys_of_any_shape_and_none_at_all(device):
    groups = cuhash.group_by(np.array([[1, 2], [1, 2]]), device=device)
    assert (groups.ids.tolist(), groups.reduce(np.eye(2), "SUM ").tolist()) == (
        [[0, 1], [0, 1]],
        [1, 1],
    )
    assert cuhash.group_by(np.eye(2), axis=1, device=device).reduce(
        pd.DataFrame(np.eye(2)), "max"
    ).shape == (2, 2)
    for keys, where in (([], None), (["a"], [False])):
        empty = cuhash.group_by(keys, where=where, device=device)
        assert [len(empty.reduce([1.5] * len(keys), op)) for op in OPS] == [0] * len(OPS)
        assert (len(empty), len(empty.keys), empty.sizes.tolist()) == (0, 0, [])


def test_aggregates_share_their_passes(device, launched):
    groups, table = (
        cuhash.group_by(["a", "b", "a"], device=device),
        pa.table({"v": [1.0, 2, 4], "w": [1.0, 1, 1]}),
    )
    launched.clear()
    found = groups.agg({name + op: (table[name], op) for name in "vw" for op in ("sum", "mean")})
    names = [name for name, _ in launched]
    assert (names.count("aggregate_values"), names.count("add_keys")) == (3, 0)
    assert [sums.tolist() for sums in found.values()] == [[5, 2], [2.5, 2], [2, 1], [1, 1]]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda g: g.reduce([1, 2], "sum"), ValueError, r"shape \(2,\).*\(3,\)"),
        (lambda g: g.reduce([1, 2, 3], "median"), ValueError, "op must be one of"),
        (lambda g: g.reduce(["a", "b", "c"], "sum"), TypeError, "no sum of strings"),
        (lambda g: g.reduce({1, 2, 3}, "sum"), TypeError, "set has no order"),
        (lambda g: g.reduce({"a": [1, 2, 3]}, "sum"), TypeError, "not a dict"),
        (lambda g: g.reduce(np.full((3, 2), "a"), "min"), ValueError, "one value for each key"),
        (lambda g: g.reduce([1, 2, 3], "sum", skipna="yes"), TypeError, "skipna"),
        (lambda g: g.agg(total=[1, 2, 3]), TypeError, "total must be a pair"),
        (lambda g: cuhash.group_by([1], dropna=1.5), TypeError, "dropna"),
        (lambda g: cuhash.group_by([1], sort=True), TypeError, "no argument 'sort'"),
    ],
)
def test_bad_arguments(call, error, cause):
    with pytest.raises(error, match=cause):
        call(cuhash.group_by([7, 3, 7], device="cpu"))


def test_an_infinite_value_has_no_variance(device):
    groups = cuhash.group_by([0, 0, 1, 1], device=device)
    assert listed(groups.reduce([math.inf, 1, 1, 3], "var")) == listed([NAN, 2])
