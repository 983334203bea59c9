"""The functions on every kind of key and layout, against Python's dict and pandas."""

import datetime
import itertools
import random
from decimal import Decimal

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
    layouts,
    listed,
    pa,
    pl,
)

import cuhash

ORDERS = ("first", "any", "sorted")
every_kind = pytest.mark.parametrize("kind", KINDS)


def assert_lists_all(make, keys, draw, **options):
    """make() gives the same keys anew, since a stream can be read only once."""
    order = draw.choice(ORDERS)
    where = draw.choice([None, np.array([draw.random() < 0.7 for _ in keys], bool)])
    groups, options = groups_of(keys, where, order), {"order": order, "where": where, **options}
    values, firsts, inverse, counts = cuhash.unique_all(make(), **options)
    found = listed(values)
    assert (sorted(found) == sorted(groups)) if order == "any" else (found == list(groups))
    assert firsts.tolist() == [groups[key][0] for key in found]
    assert counts.tolist() == [len(groups[key]) for key in found]
    skipped = [False] * len(keys) if where is None else ~where
    ids = [
        -1 if skip else found.index(as_key(key)) for key, skip in zip(keys, skipped, strict=True)
    ]
    assert inverse.tolist() == ids
    distinct, sums = cuhash.group_reduce(make(), np.arange(len(keys)), **options)
    assert dict(zip(listed(distinct), sums.tolist(), strict=True)) == {
        key: sum(rows) for key, rows in groups.items()
    }
    assert order == "any" or listed(distinct) == found


@every_kind
def test_every_layout_of_one_column(device, any_hash, kind):
    for seed, rows in enumerate([0, 1, 7, 90]):
        draw = random.Random(f"{kind}{seed}")
        values = drawn(draw, kind, rows)
        for name, make in layouts(values, kind, device).items():
            print(name)
            assert_lists_all(make, values, draw, device=device)
            assert cuhash.approx_distinct(make(), device=device) == len(groups_of(values))


@pytest.mark.parametrize("seed", range(25))
def test_several_columns(device, atomics, any_hash, seed):
    draw = random.Random(seed)
    kinds = dict(zip("abc", ["string", *draw.choices(list(KINDS), k=seed % 3)][::-1], strict=False))
    columns = {name: drawn(draw, kind, 150) for name, kind in kinds.items()}
    rows = list(zip(*columns.values(), strict=True))
    assert_lists_all(
        lambda: any_table(draw, columns, kinds, device), rows, draw, device=device, atomics=atomics
    )


@every_kind
def test_isin_between_any_two_layouts(device, any_hash, kind):
    draw = random.Random(kind)
    for _ in range(25):
        x, test = (drawn(draw, kind, draw.choice([0, 3, 40])) for _ in range(2))
        where, invert = np.array([draw.random() < 0.8 for _ in x], bool), draw.random() < 0.5
        sides = (any_layout(draw, side, kind, device) for side in (x, test))
        found = cuhash.isin(*sides, invert=invert, where=where, device=device)
        expected = [(as_key(key) in groups_of(test)) != invert for key in x]
        assert found.tolist() == (where & np.array(expected, bool)).tolist()


@pytest.mark.parametrize("order", ORDERS)
def test_long_batches_of_strings_agree_with_pandas(where, order):
    numbers = np.random.default_rng(0).zipf(1.3, 60_000)
    column = pd.Series(
        [f"{'u' * (n % 23)}{n}" if n % 50 else None for n in numbers.tolist()], dtype="string"
    )
    ids, distinct = pd.factorize(column, sort=order == "sorted", use_na_sentinel=False)
    values, _, inverse, counts = cuhash.unique_all(column, order=order, **where)
    pd.testing.assert_series_equal(values[inverse].reset_index(drop=True), column)
    assert sorted(counts) == sorted(np.bincount(ids))
    if order != "any":
        assert (listed(values), inverse.tolist()) == (listed(distinct), ids.tolist())


def test_null_nan_and_the_empty_string_are_three_keys(device):
    strings = pd.Series([None, NAN, "", "a", NAN, pd.NA], dtype=object)
    values, counts = cuhash.unique_counts(strings, order="sorted", device=device)
    assert (listed(values), counts.tolist()) == (listed(["", "a", NAN, None]), [1, 1, 2, 2])
    floats = cuhash.unique_values(
        pa.array([None, -0.0, NAN, -NAN, 0.0]), order="sorted", device=device
    )
    assert (floats.mask.tolist(), floats.data[:2].tobytes()) == (
        [False, False, True],
        np.array([0, NAN]).tobytes(),
    )
    assert cuhash.unique_counts(
        pd.Series(["a", NAN, None], dtype="str"), device=device
    ).counts.tolist() == [1, 2]


def test_keys_come_back_in_their_own_type(device):
    times = pd.Series(
        pd.to_datetime(["2020-01-02", None, "2020-01-02"]).tz_localize("Europe/Oslo"), name="t"
    )
    frame = pd.DataFrame(
        {
            "t": times,
            "id": [B + 1, 7, B + 1],
            "kind": pd.Categorical(["b", "a", "b"], ["z", "b", "a"]),
        }
    )
    pd.testing.assert_series_equal(
        cuhash.unique_values(times.set_axis([5, 6, 7]), device=device), times[:2]
    )
    pd.testing.assert_frame_equal(cuhash.unique_values(frame, device=device), frame[:2])
    table = pa.Table.from_pandas(frame)
    for whole in (
        table,
        table.to_batches()[0],
        table["t"],
        table["kind"].chunk(0),
        *([pl.DataFrame(table)] if pl else []),
    ):
        assert cuhash.unique_values(whole, device=device).equals(whole[:2])
    found = cuhash.unique_values(
        {"t": times, "n": np.int8([1, 1, 1]), "s": ["a", "b", "a"]}, device=device
    )
    assert (found["t"].dtype, found["n"].dtype, found["s"]) == (times.dtype, np.int8, ["a", "b"])
    for numbers in (
        pa.array([B + 1, None, B + 1]),
        pd.Series([B + 1, None], dtype="Int64"),
        [B + 1, None],
    ):
        masked = cuhash.unique_values(numbers, device=device)
        assert (type(masked), masked.dtype, masked.tolist()) == (
            np.ma.MaskedArray,
            np.int64,
            [B + 1, None],
        )


def test_a_frame_of_plain_numbers_is_still_flattened(device):
    frame = pd.DataFrame({"a": [1, 1], "b": [2, 3]})
    assert cuhash.unique_values(frame, device=device).tolist() == [1, 2, 3]
    assert listed(cuhash.unique_values(dict(frame), device=device)) == listed([(1, 2), (1, 3)])
    pd.testing.assert_frame_equal(cuhash.group_by(frame, device=device).keys, frame)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.cut([1, 5, 1, 9, NAN], [0, 2, 6])),
        pd.period_range("2020", periods=3, freq="M").take([1, 0, 1]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("a", 1)]),
        pd.Series(pd.to_datetime([1, 2, 1])).astype(object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_the_rarer_columns_of_pandas(device, column):
    values, inverse = cuhash.unique_inverse(column, device=device)
    assert inverse.tolist() == pd.factorize(column, use_na_sentinel=False)[0].tolist()
    assert list(map(str, values)) == list(map(str, column.drop_duplicates()))


def test_half_a_character_is_a_string_too(device):
    halves = ["\ud83d", "\ud83e", "\ud83d"]
    assert cuhash.isin(np.array(halves), halves[:1], device=device).tolist() == [True, False, True]


def test_numpy_strings_times_and_records_of_any_shape(device):
    draw = np.random.default_rng(1)
    digits = draw.integers(0, 2, (6, 2, 3))
    records = np.rec.fromarrays([digits, digits.astype("U")[::-1]], names="a,b").view(np.ndarray)
    for array in (
        digits.astype("U3"),
        digits.astype(">U1"),
        digits.astype("S2"),
        digits.astype("M8[Y]"),
        records,
    ):
        for axis in (None, 0, -1):
            found = cuhash.unique_all(array, axis=axis, order="sorted", device=device)
            expected = np.unique(array, True, True, True, axis=axis)
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_array_equal(ours, theirs.reshape(ours.shape))
            assert found.values.dtype == array.dtype


def test_strings_of_one_width_keep_their_last_zeros(device):
    digests = [b"a\0\0", b"a\0b", b"a\0\0"]
    for column in (pa.array(digests, pa.binary(3)), np.array(digests, "V3")):
        assert cuhash.isin(column, [b"a", b"a\0b"], device=device).tolist() == [False, True, False]
        assert cuhash.unique_counts(column, device=device).counts.tolist() == [2, 1]


def test_a_masked_array_has_a_null_for_each_element(device):
    rows = np.ma.array([[1, 2], [1, 3], [4, 2], [1, 2]], mask=[[0, 1], [0, 1], [1, 0], [0, 0]])
    assert cuhash.unique_values(rows, axis=0, device=device).tolist() == [
        [1, None],
        [None, 2],
        [1, 2],
    ]
    assert cuhash.unique_inverse(rows, device=device)[1].tolist() == [
        [0, 1],
        [0, 1],
        [1, 2],
        [0, 2],
    ]


def test_a_size_pads_with_nulls_or_the_fill_value(device):
    for make in layouts(["b", "a", "b"], "string", device).values():
        values, counts, length = cuhash.unique_counts(make(), size=3, device=device)
        assert listed(values) == listed(["b", "a", None])
        assert (counts.tolist(), int(length)) == ([2, 1, 0], 2)
        assert listed(cuhash.unique_values(make(), size=1, device=device).values) == listed(["b"])
    assert cuhash.unique_values([None, 4], size=3, fill_value=9, device=device)[0].tolist() == [
        None,
        4,
        9,
    ]
    masked = cuhash.unique_values(
        np.ma.masked_equal([1, 4], 1), size=3, fill_value=9, device=device
    )
    assert masked.values.tolist() == [None, 4, 9]
    with pytest.raises(TypeError, match="padded with nulls"):
        cuhash.unique_values(["a"], size=2, fill_value="?", device=device)
    frame = cuhash.unique_values(
        pd.DataFrame({"s": ["a"], "n": [B + 1]}), size=2, device=device
    ).values
    assert listed(frame) == listed([("a", B + 1), (None, None)])


def test_two_sides_meet_exactly_or_not_at_all(device):
    def isin(x, test):
        return cuhash.isin(x, test, device=device).tolist()

    noon, days = datetime.datetime(2020, 1, 1, 12), np.array(["2020-01-01", "NaT"], "M8[D]")
    fine = np.array(["2020-01-01", "2020-01-01T00:00:00.000000001"], "M8[ns]")
    assert (isin(fine, days), isin(days, [noon, None])) == ([True, False], [False, True])
    oslo = pd.Series([noon]).dt.tz_localize("Europe/Oslo")
    assert isin(oslo, pa.array(oslo).cast(pa.timestamp("s", "UTC"))) == [True]
    cents = pa.array(["1.50", "-2.00", "0.01"]).cast(pa.decimal128(9, 2))
    assert isin(cents, pa.array(["1.5", "-2"]).cast(pa.decimal256(40, 1))) == [True, True, False]
    assert isin(cents, cents[1:2].cast(pa.decimal256(40, 2))) == [False, True, False]
    assert isin([B + 1, None, -1, 3], np.ma.array([float(B), 3, 0], mask=[0, 0, 1])) == [
        False,
        True,
        False,
        True,
    ]
    assert isin(pa.array([0.1, None], pa.float32()), [0.1]) == [True, False]
    assert (isin(["a", None], [None]), isin(["a"], []), isin(["é"], {"é".encode()})) == (
        [False, True],
        [False],
        [True],
    )
    assert isin({"s": ["a", "b"], "n": [1, 2]}, {"n": np.int8([2, 2]), "s": ["a", "b"]}) == [
        False,
        True,
    ]
    assert cuhash.isin(
        {"a": [1, None], "b": [2, 2]}, np.array([[1, 2]]), axis=0, device=device
    ).tolist() == [True, False]
    for x, test, cause in [
        (oslo, [noon], "with a zone .* no zone"),
        (days, [0], "dates .* numbers"),
        (["1"], [1], "strings .* numbers"),
        (np.array(["9000"], "M8[s]"), fine, "differ in unit"),
        (pd.interval_range(0, 2), pd.interval_range(0, 2, closed="left"), "closed at right"),
        ([np.datetime64(1, "ns"), np.datetime64("9999")], [], "finest unit"),
    ]:
        with pytest.raises(TypeError, match=cause):
            isin(x, test)


def test_decimals_of_any_two_widths_and_scales(device):
    texts = ["-99999", "-1", "0", "10", "4295"]
    kinds = [pa.decimal128(5, 0), pa.decimal128(38, 18), pa.decimal256(76, 70)]
    kinds += [pa.decimal32(9, 2), pa.decimal64(18, 11)] if hasattr(pa, "decimal32") else []
    columns = [pa.array([*map(Decimal, texts), None], kind) for kind in kinds]
    for one, other in itertools.product(columns, [*columns, columns[0].to_pylist()]):
        assert cuhash.isin(one[1:], other[:4], device=device).tolist() == [True] * 3 + [False] * 2
    for column in columns:
        assert cuhash.unique_values(column[::-1], order="sorted", device=device) == column


def test_a_null_changes_nothing_about_how_a_list_compares(device):
    for column, test in [
        (pa.array([2**24, 0.1], pa.float32()), [2**24 + 1, 0.1]),
        (pa.array([2**53 + 1, 1]), [2**53 + 1, 0.5, 2**70]),
        (pa.array([2**64 - 1, 7], pa.uint64()), [-1, 7]),
        (pa.array([0.1], pa.float32()), pd.Series([0.1], dtype=object)),
    ]:
        with_a_null = pa.concat_arrays([column, pa.nulls(1, column.type)])
        expected = [*cuhash.isin(column, test, device=device).tolist(), False]
        assert cuhash.isin(with_a_null, test, device=device).tolist() == expected
    with pytest.raises(ValueError, match="cannot hold"):
        cuhash.unique_values([2**70, None], device=device)


def test_nan_as_pandas_lists_a_missing_value(device):
    strings = pd.Series(["a", None], dtype="string")
    assert cuhash.isin(strings, ["b", NAN], device=device).tolist() == [False, True]
    assert cuhash.isin(strings, [NAN], device=device).tolist() == [False, True]
    objects = pd.Series(["a", NAN, None], dtype=object)
    assert cuhash.isin(objects, ["b", NAN], device=device).tolist() == [False, True, False]
    days = pd.Series([datetime.date(2020, 1, 1), NAN, None])
    assert cuhash.unique_counts(days, device=device).counts.tolist() == [1, 2]


def test_categories_that_no_row_has_do_not_count(device):
    for categories in ([1, 2, "a"], pd.Index([1, 2, 2.5], dtype=object)):
        found = cuhash.unique_values(pd.Series(pd.Categorical([2, 1], categories)), device=device)
        assert (found.dtype, found.tolist()) == (np.int64, [2, 1])


def test_types_from_which_their_library_cannot_take(device):
    words = ["b", None, "a", "b"]
    views = pa.array(words, pa.string_view())
    encoded = pa.chunked_array(
        [pa.array(part).dictionary_encode("encode") for part in (words[:2], words[2:])]
    )
    for column in (encoded, pd.Series(pd.arrays.ArrowExtensionArray(views))):
        assert listed(cuhash.unique_values(column, order="sorted", device=device)) == listed(
            ["a", "b", None]
        )
    found = cuhash.unique_values(pa.StructArray.from_arrays([views], ["s"]), device=device)
    assert listed(found) == listed([("b",), (None,), ("a",)])
    records = np.ma.array(np.zeros(3, "i4,f4"), mask=[(0, 1), (0, 0), (0, 1)])
    assert cuhash.unique_values(records, device=device).tolist() == [(0, None), (0, 0)]


def test_a_skipped_row_may_hold_anything(device):
    found = cuhash.unique_inverse(
        ["a", 5, object(), None], where=[True, False, False, True], device=device
    )
    assert (found.values, found.inverse_indices.tolist()) == (["a", None], [0, -1, -1, 1])
    assert cuhash.isin(["a", 5], ["a"], where=[True, False], device=device).tolist() == [
        True,
        False,
    ]


def test_estimates_by_group_are_those_of_each_group_alone(device):
    words, by = np.array([f"w{n % 997}" for n in range(5000)]), np.arange(5000) % 3
    for group, estimate in enumerate(cuhash.approx_distinct(words, 6, by, device=device)):
        sketch = cuhash.HyperLogLog("string", 6, device=device)
        sketch.add(words[by == group])
        assert (
            estimate
            == sketch.count()
            == cuhash.approx_distinct(words, 6, where=by == group, device=device)
        )
