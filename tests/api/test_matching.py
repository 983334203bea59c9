"""isin and join, against pandas and NumPy."""

import contextlib
import itertools

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import INTEGERS, VALUE_DTYPES, distinct, drawn, factorized, in_order, numpy_dtype

import cuhash

ROW = ("int32", 3)
B = 2**60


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
    assert isin(np.array([B + 1, B + 2]), np.array([B + 2], "uint64")) == [False, True]
    assert isin(np.array([4, 5, 6]), [4.5, 6.0]) == [False, False, True]
    assert in_order(*cuhash.join(np.array([4, 5, 6]), np.array([6, 4.5]), device=device)) == [
        (2, 0)
    ]


EDGES = [
    *(
        sign * (2**power + step)
        for sign in (1, -1)
        for power in (7, 24, 53, 63, 64)
        for step in (-2, -1, 0, 1)
    ),
    *(0, -0.0, 1, 2, 3, -1, 0.5, -0.5, 2**70, 10**400, np.inf, -np.inf, np.nan),
]


def edges_in(dtype):
    """Those that it holds exactly."""
    held = []
    for edge in EDGES:
        with contextlib.suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            if dtype in INTEGERS:
                cast = np.array([int(edge)], dtype)
            else:
                cast = np.array([float(edge)]).astype(numpy_dtype(dtype))
            if cast.tolist() == [edge] or edge != edge:
                held.append(cast)
    return np.concatenate(held)


def assert_matches_by_value(left, right, device, **options):
    """Python compares an int and a float exactly."""
    one, two = (np.array(side, object).reshape(len(side), -1).tolist() for side in (left, right))
    pairs = [
        (i, j)
        for (i, row), (j, other) in itertools.product(enumerate(one), enumerate(two))
        if all(a == b or (a != a and b != b) for a, b in zip(row, other, strict=True))
    ]
    assert in_order(*cuhash.join(left, right, device=device, **options)) == pairs
    found = cuhash.isin(left, right, device=device, **options)
    assert set(np.flatnonzero(found)) == {i for i, _ in pairs}


@pytest.mark.parametrize("left", ["int8", "int64", "uint64", "bfloat16", "float32", "float64"])
def test_any_two_dtypes_compare_by_exact_value(device, left):
    for right in VALUE_DTYPES:
        assert_matches_by_value(edges_in(left), edges_in(right), device)


def test_so_do_rows(device):
    left, right = (np.stack([edges_in(d), edges_in(d) * 0], 1) for d in ("int64", "uint64"))
    assert_matches_by_value(left, right, device, axis=0)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32", "float64"])
def test_and_a_list_that_no_dtype_holds(device, dtype):
    array = edges_in(dtype)
    for listed in (EDGES, [edge for edge in EDGES if edge not in (1, 2)], [2**63, -1]):
        assert_matches_by_value(array, listed, device)
        assert_matches_by_value(listed, array, device)
        assert_matches_by_value(listed, EDGES, device)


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
        ([1], [1], {"how": "cross"}, "how"),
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
