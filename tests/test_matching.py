"""isin and join, against pandas and NumPy."""

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import distinct, drawn, factorized, in_order

import cuhash

ROW = ("int32", 3)


def merged(left, right, how):
    ids = factorized(np.concatenate([left, right]))[0]
    one, two = (pd.DataFrame({"id": side}).reset_index() for side in np.split(ids, [len(left)]))
    pairs = one.merge(two, how, "id")[["index_x", "index_y"]].fillna(-1).astype("int64")
    return pairs.sort_values(list(pairs)).to_numpy().T


def assert_joins(left, right, how, **options):
    rows = np.array(cuhash.join(left, right, how, **options))
    assert rows.dtype == "int64"
    assert_array_equal(rows[:, np.lexsort(rows[::-1])], merged(left, right, how))


@pytest.mark.parametrize("key", ["int64", ROW], ids=str)
@pytest.mark.parametrize(("sizes", "choices"), [((100_000, 60_000), 90_000), ((300, 20_000), 40)])
def test_large_arrays(where, key, sizes, choices):
    left, right = drawn(sizes[0], 2 * choices, key), drawn(sizes[1], choices, key, seed=1)
    for how in ("inner", "left"):
        assert_joins(left, right, how, axis=0, **where)
    ids = factorized(np.concatenate([left, right]))[0]
    assert_array_equal(
        cuhash.isin(left, right, axis=0, **where), np.isin(*np.split(ids, sizes[:1]))
    )


def test_a_side_with_no_repeats(where):
    for how in ("inner", "left"):
        assert_joins(drawn(100_000, 60_000), distinct(30_000), how, **where)


FLOATS = st.lists(st.sampled_from([0.0, -0.0, np.nan, 5e-324, 1.0, np.inf]), max_size=40)


@given(FLOATS, FLOATS, st.sampled_from(["inner", "left"]))
def test_any_small_arrays(device, left, right, how):
    left, right = np.array(left, "float64"), np.array(right, "float64")
    assert_joins(left, right, how, device=device)
    assert_array_equal(cuhash.isin(left, right, device=device), pd.Series(left).isin(right))


def test_a_join_too_large_says_its_size(device):
    keys = np.zeros(2_000_000, "int64")
    with pytest.raises(
        cuhash.OutOfMemoryError, match=r"4,000,000,000,000 pairs.*64,000,000,000,000"
    ):
        cuhash.join(keys, keys, device=device)


def test_the_sides_may_differ_in_dtype(device):
    def isin(x, test):
        return cuhash.isin(x, test, device=device).tolist()

    signed = np.array([-1, 5], "int32")
    assert isin(signed, np.array([2**32 - 1, 5], "uint32")) == [False, True]
    assert isin(signed, [5, 2**32 - 1]) == isin(signed, [5.0, -1.5]) == [False, True]
    assert isin([2**63, 1], np.array([1], "uint64")) == [False, True]
    assert isin(signed, []) == [False, False]
    assert isin([[1, 2], [3, 1]], 1) == [[True, False], [False, True]]
    with pytest.raises(TypeError, match="x is int64 and test is float64"):
        isin(np.arange(2), np.zeros(2))


def test_isin_takes_out(device):
    out = np.zeros((2, 2), bool)
    cuhash.isin([1, 2], [2], out=out[:, 1], device=device)
    assert out.tolist() == [[False, False], [False, True]]


def test_rows_against_an_empty_list(device):
    rows = np.ones((2, 3), "int32")
    assert cuhash.isin(rows, [], axis=0, device=device).tolist() == [False, False]
    assert in_order(*cuhash.join(rows, [], "left", axis=0, device=device)) == [(0, -1), (1, -1)]


@pytest.mark.parametrize(
    ("left", "right", "options", "words"),
    [
        ([1], [1], {"how": "outer"}, "how"),
        ([[1, 2]], [1], {}, "axis=0"),
        ([[1, 2]], [[1, 2, 3]], {"axis": 0}, "same number of columns"),
    ],
)
def test_bad_input(left, right, options, words):
    with pytest.raises(ValueError, match=words):
        cuhash.join(left, right, device="cpu", **options)


def test_one_number_of_a_list_does_not_change_how_another_matches(device):
    tenth = np.float32([0.1])
    assert cuhash.isin(tenth, [0.1, 1e30], device=device).tolist() == [True]
    with pytest.raises(ValueError, match=r"float32, which cannot hold 1e\+300"):
        cuhash.isin(tenth, [0.1, 1e300], device=device)
