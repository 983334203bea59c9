"""Damaged and unsupported columns get an error that names the cause."""

import decimal

import numpy as np
import pandas as pd
import pytest

import cuhash

pa = pytest.importorskip("pyarrow")


def with_offsets(*offsets):
    """pyarrow checks them as it makes the array, so they change afterwards."""
    held = np.arange(len(offsets), dtype="int32")
    array = pa.Array.from_buffers(
        pa.string(), len(held) - 1, [None, pa.py_buffer(held), pa.py_buffer(b"abcdefgh")]
    )
    held[:] = offsets
    return array


def with_a_view(length, buffer, offset):
    views = np.int32([[1, 0x61, 0, 0], [20, 0x61616161, 0, 0]])
    array = pa.Array.from_buffers(
        pa.string_view(), 2, [None, pa.py_buffer(views), pa.py_buffer(b"a" * 20)]
    )
    views[1] = length, 0x61616161, buffer, offset
    return array


def with_indices(*indices):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), ["a", "b"], safe=False)


DAMAGED = {
    "descending": (lambda: with_offsets(0, 3, 2, 4), ValueError, "row 1 .* descend"),
    "beyond the last": (lambda: with_offsets(0, 1, 2**31 - 1, 4), ValueError, "row 1 .* outside"),
    "negative": (lambda: with_offsets(0, 1, -(2**31), 4), ValueError, "row 1 .* outside"),
    "a view past its buffer": (lambda: with_a_view(20, 0, 1), ValueError, "row 1 .* outside"),
    "a view of no buffer": (lambda: with_a_view(20, 1, 0), ValueError, "row 1 .* outside"),
    "a view of negative length": (lambda: with_a_view(-1, 0, 0), ValueError, "row 1 .* outside"),
    "a high index": (lambda: with_indices(0, 2), TypeError, "row 1 .* index lies outside"),
    "a negative index": (lambda: with_indices(0, -1), TypeError, "row 1 .* index lies outside"),
}
CALLS = {
    "unique": lambda column, **options: cuhash.unique_values(column, **options),
    "isin": lambda column, **options: cuhash.isin(["a"], column, **options),
    "join": lambda column, **options: cuhash.join(column, ["a"], "outer", **options),
    "group_by": lambda column, **options: cuhash.group_by({"s": column}, **options),
    "values": lambda column, **options: cuhash.group_by([0] * len(column), **options).reduce(
        column, "nunique"
    ),
    "xxh64": lambda column, **options: cuhash.xxh64(column, **options),
    "from_column": lambda column, **options: cuhash.Strings.from_column(column, **options),
    "sketch": lambda column, **options: cuhash.HyperLogLog("string", **options).add(column),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_strings(device, call, damage):
    make, error, cause = DAMAGED[damage]
    with pytest.raises(error, match=cause):
        CALLS[call](make(), device=device)


@pytest.mark.parametrize("damage", DAMAGED)
def test_an_index_is_left_as_it_was_and_a_skipped_row_is_no_error(device, damage):
    make, error, cause = DAMAGED[damage]
    index, column = cuhash.KeyIndex("string", device=device), make()
    with pytest.raises(error, match=cause):
        index.add(column)
    assert len(index) == 0
    assert index.add(column, where=np.arange(len(column)) == 0).tolist()[:2] == [0, -1]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (([0, 2, 1], b"ab"), ValueError, "row 1 .* descend"),
        (([0, 3], b"ab"), ValueError, "row 0 .* outside the data"),
        (([-1, 1], b"ab"), ValueError, "row 0 .* outside the data"),
        (([0, 9, 1], b"a", [True, True]), ValueError, "row 0 .* outside the data"),
        (([], b""), ValueError, "one entry more"),
        (([0, 1], b"a", [True, False]), ValueError, "nulls one for each"),
        (([[0, 1]], b"a"), ValueError, "one axis"),
        ((np.zeros(2), b"a"), TypeError, "offsets must be int32 or int64"),
        (([0, 1], np.zeros(1, "int32")), TypeError, "data must be uint8"),
        (([0, 1], "a"), TypeError, "data"),
        (
            ([0, 2**31], np.broadcast_to(np.uint8(0), 2**31)),
            ValueError,
            "at most 2,147,483,647 bytes",
        ),
    ],
)
def test_bad_arrays_for_strings(arguments, error, cause):
    with pytest.raises(error, match=cause):
        cuhash.Strings(*arguments)


@pytest.mark.parametrize(
    ("keys", "error", "cause"),
    [
        ({"a": [1, 2], "b": ["x"]}, ValueError, "column 'b' of x has 1 rows, and the first has 2"),
        ({"a": 1}, TypeError, "column 'a' of x must be an array"),
        ({"a": {"b": [1]}}, TypeError, "column 'a' of x must be an array"),
        (np.zeros(1, [("a", "U1", 4097)]), ValueError, "more than 4,096"),
        ({}, ValueError, "no columns"),
        (pa.array([["a"], []]), TypeError, "type list"),
        (pa.array([["a"]], pa.list_(pa.string(), 1)), TypeError, "type list"),
        (
            pa.table({"s": ["a"], "m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))}),
            TypeError,
            "column 'm' of x is of the type map",
        ),
        (
            pa.table({"s": ["a"], "inner": [{"n": 1}]}),
            TypeError,
            "column 'inner' of x is of the type struct",
        ),
        (
            pa.table({"s": ["a"], "v": pa.array([[1, None]], pa.list_(pa.int8(), 2))}),
            TypeError,
            "column 'v' of x has a null",
        ),
        (pa.array([{"s": "a"}, None]), TypeError, "null.* row 1"),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), TypeError, "type interval"),
        (pd.Series([["a"], ["b"]]), TypeError, "list"),
        (pd.Series(["a", 1.5]), TypeError, "strings beside a float"),
        ([pd.Timestamp(0), pd.Timestamp(0, tz="UTC")], TypeError, "zone"),
        ([decimal.Decimal("NaN")], TypeError, "not finite"),
        ([decimal.Decimal("1e999999")], TypeError, "76 digits"),
        ([["a"], ["b", "c"]], TypeError, "list"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_what_is_no_key(keys, error, cause):
    with pytest.raises(error, match=cause):
        cuhash.unique_values(keys, device="cpu")


def test_a_bad_index_among_numbers_and_objects_of_polars():
    column = pa.DictionaryArray.from_arrays([1, 7], [5, 6], safe=False)
    with pytest.raises(TypeError, match=r"row 1 .* index lies outside"):
        cuhash.group_by(column, device="cpu")
    assert cuhash.group_by(column, where=[True, False], device="cpu").keys.tolist() == [6]
    assert cuhash.unique_values(column, where=[True, False], device="cpu").tolist() == [6]
    pl = pytest.importorskip("polars")
    with pytest.raises(TypeError, match="Object"):
        cuhash.unique_values(pl.Series([object()], dtype=pl.Object), device="cpu")


def test_sides_and_masks_that_do_not_fit():
    with pytest.raises(ValueError, match="put these in one order"):
        cuhash.join(
            pa.table({"a": [1, None], "b": [2, 2]}), pa.table({"b": [2], "a": [1]}), device="cpu"
        )
    with pytest.raises(ValueError, match="2 columns and those of the other 1"):
        cuhash.join({"a": ["x"], "b": [1]}, ["x"], device="cpu")
    with pytest.raises(ValueError, match="where has shape"):
        cuhash.unique_values(["a", "b"], where=[True], device="cpu")
    with pytest.raises(ValueError, match="axis must be 0"):
        cuhash.unique_values({"a": ["x"]}, axis=1, device="cpu")
