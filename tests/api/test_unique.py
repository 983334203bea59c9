"""The unique functions, group_reduce and approx_distinct, against pandas and NumPy."""

import hypothesis.extra.numpy as arrays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import UFUNCS, bits, distinct, drawn, factorized, in_order, numpy_dtype, random_bits

import cuhash

ROW = ("int32", 3)


def assert_all_agree(x, **options):
    ids, firsts = factorized(x)
    values, counts = x[firsts], np.bincount(ids)
    for got, expected in [
        (cuhash.unique_all(x, **options), (values, firsts, ids, counts)),
        (cuhash.unique_inverse(x, **options), (values, ids)),
        (cuhash.unique_counts(x, **options), (values, counts)),
        ([cuhash.unique_values(x, **options)], [values]),
    ]:
        assert [array.dtype for array in got] == [x.dtype] + ["int64"] * (len(got) - 1)
        for ours, theirs in zip(got, expected, strict=True):
            assert_array_equal(ours, theirs)
    unordered, their_counts = cuhash.unique_counts(x, order="any", **options)
    assert their_counts.dtype == "int64"
    for found in (cuhash.unique_values(x, order="any", **options), unordered):
        places = factorized(np.concatenate([values, found]))[0][len(values) :]
        assert_array_equal(np.sort(places), np.arange(len(values)))
    assert_array_equal(their_counts, counts[places])


@pytest.mark.parametrize("key", ["int32", "int64", ROW], ids=str)
@pytest.mark.parametrize("choices", [1, 1500, 200_000])
def test_large_arrays(where, key, choices):
    assert_all_agree(drawn(120_000, choices, key), axis=0, **where)


def test_a_start_that_says_little_about_the_rest(where):
    assert_all_agree(np.concatenate([np.zeros(20_000, "int64"), drawn(100_000, 50_000)]), **where)


@given(arrays.arrays("float64", arrays.array_shapes(max_dims=1, min_side=0, max_side=80)))
def test_any_floats(device, x):
    assert_all_agree(x, device=device)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "uint64"])
def test_other_dtypes(device, dtype):
    assert_all_agree(drawn(3000, 400, dtype), device=device)


@pytest.mark.parametrize("rows", [0, 1, 129, 2049, 300_001])
def test_bytes_of_which_some_turn_up_late(device, rows):
    x = (np.random.default_rng(2).random(rows) * np.linspace(1, 256, rows)).astype("uint8")
    assert_all_agree(x.view("int8"), device=device)
    mask = np.arange(rows) % 5 > 1
    ids, firsts = factorized(x[mask])
    for size in (3, 300):
        found = cuhash.unique_all(x, where=mask, size=size, fill_value=7, device=device)
        expected = (x[mask][firsts], np.flatnonzero(mask)[firsts], np.bincount(ids))
        columns = (found.values, found.indices, found.counts)
        for ours, theirs, fill in zip(columns, expected, (7, -1, 0), strict=True):
            assert_array_equal(ours, np.concatenate([theirs, np.full(size, fill)])[:size])
        assert found.length == len(firsts)
        assert_array_equal(found.inverse_indices[mask], ids)
        assert (found.inverse_indices[~mask] == -1).all()


def test_an_array_is_flattened_and_its_inverse_is_not(device):
    x = np.array([[3, 1], [1, 8], [3, 3]]).T
    result = cuhash.unique_all(x, device=device)
    assert result._fields == ("values", "indices", "inverse_indices", "counts")
    assert [array.tolist() for array in result] == [
        [3, 1, 8],
        [0, 1, 4],
        [[0, 1, 0], [1, 2, 0]],
        [3, 2, 1],
    ]
    assert cuhash.unique_inverse(5, device=device).inverse_indices.shape == ()
    assert cuhash.unique_values(np.empty((0, 3), "int32"), axis=0, device=device).shape == (0, 3)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([], "int64"), ([-1, 2], "int64"), ([2**63, 1], "uint64"), ([1, 0.5], "float64")],
)
def test_python_numbers_keep_their_values(values, dtype):
    unique = cuhash.unique_values(values * 2, device="cpu")
    assert (unique.dtype, unique.tolist()) == (dtype, values)


def test_torch_in_torch_out(torch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    x = torch.tensor([4, 4, 2], dtype=torch.int32, device=device)
    options = {"device": "cpu"} if device == "cpu" else {}
    results = [*cuhash.unique_all(x, **options), *cuhash.join(x, [2], **options)]
    assert [result.tolist() for result in results] == [[4, 2], [0, 2], [0, 0, 1], [2, 1], [2], [0]]
    assert {result.device for result in results} == {x.device}
    assert cuhash.unique_inverse(x[:0], **options).values.shape == (0,)


@pytest.mark.parametrize(
    ("x", "options", "error", "words"),
    [
        (np.zeros(2, "complex64"), {}, TypeError, "complex64, which is no key"),
        (["a", 1], {}, TypeError, "strings beside a int"),
        ([2**63, -1], {}, ValueError, "cannot hold -1"),
        ([1], {"order": "descending"}, ValueError, "order"),
        ([[1]], {"axis": 2}, ValueError, "no axis 2"),
        ([[1]], {"axis": "0"}, TypeError, "axis must be an integer"),
        ([1], {"atomics": ["cas"]}, TypeError, "atomics must be a string"),
        ([1], {"sorted": True}, TypeError, "sorted"),
    ],
)
def test_bad_input(x, options, error, words):
    with pytest.raises(error, match=words):
        cuhash.unique_counts(x, device="cpu", **options)


def reduced(op, keys, values):
    ids, firsts = factorized(keys)
    starts = np.cumsum(np.bincount(ids)) - np.bincount(ids)
    ordered = values[np.argsort(ids, kind="stable")]
    with np.errstate(invalid="ignore"):
        return keys[firsts], UFUNCS[op].reduceat(ordered, starts, dtype=values.dtype)


@pytest.mark.parametrize("op", UFUNCS)
@pytest.mark.parametrize("key", ["int64", ROW], ids=str)
def test_group_reduce(where, key, op):
    keys, values = drawn(30_000, 6000, key), random_bits(30_000, "int64")
    expected = reduced(op, keys, values)
    for ours, theirs in zip(
        cuhash.group_reduce(keys, values, op, axis=0, **where), expected, strict=True
    ):
        assert_array_equal(ours, theirs)
    unordered = cuhash.group_reduce(keys, values, op, axis=0, order="any", **where)
    assert in_order(*unordered) == in_order(*expected)


@pytest.mark.parametrize(
    ("given_dtype", "op", "dtype"),
    [
        ("bool", "add", "int64"),
        ("int8", "add", "int64"),
        ("uint8", "add", "uint64"),
        ("float16", "add", "float32"),
        ("bfloat16", "add", "float32"),
        ("int8", "max", "int8"),
        ("uint8", "min", "uint8"),
        ("bfloat16", "min", "bfloat16"),
    ],
)
def test_the_dtype_of_a_reduction(device, given_dtype, op, dtype):
    keys = drawn(20_000, 9)
    values = (np.arange(20_000) % 100 + 3).astype(numpy_dtype(given_dtype))
    result = cuhash.group_reduce(keys, values, op, device=device).values
    assert result.dtype == numpy_dtype(dtype)
    assert_array_equal(result, reduced(op, keys, values.astype(result.dtype))[1])


@pytest.mark.parametrize("order", ["first", "any"])
def test_float_reductions_keep_nan_and_the_sign_of_zero(device, order):
    keys, values = [1, 2, 2, 3, 3], [-0.0, np.nan, 1.0, -np.inf, -np.inf]
    for op in ("add", "min", "max"):
        unique, result = cuhash.group_reduce(keys, values, op, order=order, device=device)
        result = result[np.argsort(unique)]
        assert_array_equal(result, [0, np.nan, -np.inf])
        assert bits(result)[0] == 2**63


def test_group_reduce_with_scalars_and_mistakes(device):
    keys = pd.Series([3, 3, 1])
    assert cuhash.group_reduce(keys, 2, device=device).values.tolist() == [4, 2]
    assert cuhash.group_reduce(keys, [100] * 3, "add", "int8", device=device)[1].tolist() == [
        -56,
        100,
    ]
    assert cuhash.group_reduce([], [], device=device).values.shape == (0,)
    with pytest.raises(TypeError, match=r"int8.*int64"):
        cuhash.group_reduce(keys, np.arange(3), dtype="int8", device=device)
    with pytest.raises(ValueError, match="shape"):
        cuhash.group_reduce(keys, [1, 2], device=device)
    with pytest.raises(cuhash.UnsupportedError, match="xor"):
        cuhash.group_reduce(keys, 0.5, "xor", device=device)


@pytest.mark.parametrize(("key", "precision"), [("int64", 4), ("int64", 18), (ROW, 11)], ids=str)
def test_each_groups_estimate_is_that_of_its_own_sketch(
    device, atomics, monkeypatch, key, precision
):
    monkeypatch.setattr("cuhash._api._approx_distinct.SLAB_BYTES", 4 << precision)
    monkeypatch.setattr("cuhash._api._approx_distinct.MOST_DENSE_BYTES", 1 << 30)
    options = {"axis": 0, "device": device, "atomics": atomics}
    keys = drawn(60_000, 40_000, key)
    groups = np.random.default_rng(1).geometric(0.5, len(keys)).astype("int16")
    each = [keys[groups == group] for group in range(groups.max() + 1)]
    estimates = cuhash.approx_distinct(keys, precision, by=groups, **options)
    assert estimates.tolist() == [cuhash.approx_distinct(own, precision, **options) for own in each]
    assert estimates[0] == 0
    assert abs(estimates[1] / len(factorized(each[1])[1]) - 1) < 3 * 1.04 / 2 ** (precision / 2)


def test_approx_distinct_of_lists_and_mistakes(device):
    assert cuhash.approx_distinct([1, 5, 1], device=device) == 2
    assert cuhash.approx_distinct([], by=[], device=device).shape == (0,)
    for by, error, words in [
        ([0, -1], ValueError, "id -1"),
        ([0, 2**40], ValueError, "unique_inverse"),
        ([0], ValueError, "shape"),
        (np.zeros(2), TypeError, "integer"),
    ]:
        with pytest.raises(error, match=words):
            cuhash.approx_distinct(distinct(2), by=by, device=device)
