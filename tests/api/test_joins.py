"""Every kind of join, against Python, pandas, polars and DuckDB."""

import random

import numpy as np
import pytest
from column_layouts import KINDS, any_layout, any_table, drawn, pa, pairs_of

import cuhash

HOWS = ("inner", "left", "right", "outer", "semi", "anti")
every_how = pytest.mark.parametrize("how", HOWS)


def joined(left, right, how, **options):
    pairs = list(
        zip(*(rows.tolist() for rows in cuhash.join(left, right, how, **options)), strict=True)
    )
    return pairs if how in ("semi", "anti") else sorted(pairs)


@every_how
@pytest.mark.parametrize("kind", KINDS)
def test_one_column_in_any_two_layouts(device, any_hash, how, kind):
    draw = random.Random(how + kind)
    for nulls_equal in (True, False) * 3:
        left, right = (drawn(draw, kind, draw.choice([0, 2, 9, 30])) for _ in range(2))
        sides = (any_layout(draw, side, kind, device) for side in (left, right))
        found = joined(*sides, how, nulls_equal=nulls_equal, device=device)
        assert found == pairs_of(left, right, how, nulls_equal)


def by_pandas(left, right, names, how, nulls_equal):
    if not nulls_equal or how in ("semi", "anti"):
        pytest.skip("pandas has no such join")
    pandas = pytest.importorskip("pandas")
    one, other = (side.to_pandas(types_mapper=pandas.ArrowDtype) for side in (left, right))
    return one.merge(other, how, on=names)[["left", "right"]].fillna(-1).to_numpy().tolist()


def by_polars(left, right, names, how, nulls_equal):
    one, other = map(pytest.importorskip("polars").DataFrame, (left, right))
    found = one.join(other, names, {"outer": "full"}.get(how, how), nulls_equal=nulls_equal)
    return (
        found.select(["left", "right"][: 1 if how in ("semi", "anti") else 2]).fill_null(-1).rows()
    )


def by_duckdb(left, right, names, how, nulls_equal):
    database = pytest.importorskip("duckdb").connect()
    database.register("l", left).register("r", right)
    equal = " AND ".join(
        f"l.{name} {'IS NOT DISTINCT FROM' if nulls_equal else '='} r.{name}" for name in names
    )
    rows = (
        'l."left"' if how in ("semi", "anti") else 'coalesce(l."left", -1), coalesce(r."right", -1)'
    )
    return database.sql(
        f"SELECT {rows} FROM l {how.replace('outer', 'full')} JOIN r ON {equal}"
    ).fetchall()


@every_how
@pytest.mark.parametrize("nulls_equal", [True, False])
@pytest.mark.parametrize("peer", [by_pandas, by_polars, by_duckdb])
def test_several_columns_against_a_peer(device, any_hash, how, nulls_equal, peer):
    draw = random.Random(f"{how}{nulls_equal}{peer.__name__}")
    # pandas makes NaN a null, and orders the keys of an outer join, which it cannot do for all.
    known = ["string", "int64", "uint8", "date", "timestamp"] if peer is by_pandas else list(KINDS)
    for _ in range(4):
        kinds = {
            "a": draw.choice(known),
            "b": draw.choice(["string", "decimal"][: len(known) // 5]),
        }
        sides = [
            {name: drawn(draw, kind, rows) for name, kind in kinds.items()} for rows in (60, 45)
        ]
        if peer is by_pandas:  # before 3.1 it compares strings only as far as a zero
            sides = [
                {
                    name: [
                        key and key.replace("\0", "0") if kinds[name] == "string" else key
                        for key in side[name]
                    ]
                    for name in side
                }
                for side in sides
            ]
        tables = [
            pa.table(
                {name: pa.array(side[name], KINDS[kinds[name]][0]) for name in side}
                | {role: range(len(side["a"]))}
            )
            for side, role in zip(sides, ("left", "right"), strict=True)
        ]
        expected = sorted(map(tuple, peer(*tables, list(kinds), how, nulls_equal)))
        given = (any_table(draw, side, kinds, device) for side in sides)
        found = joined(*given, how, nulls_equal=nulls_equal, device=device)
        assert ([pair[:1] for pair in found] if how in ("semi", "anti") else found) == expected


@every_how
@pytest.mark.parametrize("rows", [(0, 5), (5, 0), (9000, 9000), (70_000, 40), (40, 70_000)])
def test_plain_numbers_on_every_path(where, how, rows):
    draw = np.random.default_rng(rows)
    left, right = (draw.integers(0, 20_000, count) for count in rows)
    assert joined(left, right, how, **where) == pairs_of(left.tolist(), right.tolist(), how)


@every_how
def test_numbers_of_two_dtypes_and_rows(device, how):
    left, right = [-1, 2**63 - 1, 4, 5, 4], [2**64 - 1, 4, 2**64 - 2, 4]
    assert joined(np.array(left), np.array(right, "u8"), how, device=device) == pairs_of(
        left, right, how
    )
    for width in (2, 13):
        one, other = (
            np.random.default_rng(seed).integers(0, 5, (9, 1)).repeat(width, 1) for seed in (0, 1)
        )
        expected = pairs_of(one[:, 0].tolist(), other[:, 0].tolist(), how)
        assert joined(one, other.astype("f4"), how, axis=0, device=device) == expected


@every_how
@pytest.mark.parametrize("size", [0, 2, 30])
@pytest.mark.parametrize("kind", [int, str])
def test_a_size_keeps_some_pairs_and_counts_all(device, how, size, kind):
    left, right = list(map(kind, [1, 2, 2, 7, 8, 9])), list(map(kind, [2, 3, 2, 1, 4]))
    ours, theirs, length = cuhash.join(left, right, how, size=size, device=device)
    pairs, expected = (
        list(zip(ours.tolist(), theirs.tolist(), strict=True)),
        pairs_of(left, right, how),
    )
    kept = pairs[: len(expected)]
    assert (length, len(set(kept))) == (len(expected), min(size, len(expected)))
    assert set(kept) <= set(expected)
    assert pairs[len(expected) :] == [(-1, -1)] * (size - len(expected))
