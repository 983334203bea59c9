"""`size=`: results of a fixed length, beside their true one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import drawn, factorized, in_order, numpy_dtype

import cuhash

few_keys = st.lists(st.integers(-2, 6), max_size=70)


def padded(entries, size, fill):
    return [*entries, *[fill] * size][:size]


@given(few_keys, st.integers(0, 12))
def test_any_short_batch_against_a_dict(device, keys, size):
    distinct = list(dict.fromkeys(keys))
    options = {"size": size, "fill_value": -7, "device": device}
    expected = {
        "values": padded(distinct, size, -7),
        "indices": padded(map(keys.index, distinct), size, -1),
        "inverse_indices": list(map(distinct.index, keys)),
        "counts": padded(map(keys.count, distinct), size, 0),
        "length": len(distinct),
    }
    for function in (
        cuhash.unique_values,
        cuhash.unique_counts,
        cuhash.unique_inverse,
        cuhash.unique_all,
    ):
        result = function(keys, **options)
        assert (result._fields[-1], result.length.shape, result.length.dtype) == (
            "length",
            (),
            "int64",
        )
        assert [array.tolist() for array in result] == [expected[name] for name in result._fields]
    for op, reduced in [
        ("sum", [key * keys.count(key) for key in distinct]),
        ("min", distinct),
        ("mean", distinct),
    ]:
        result = cuhash.group_reduce(keys, keys, op, **options)
        assert [array.tolist() for array in result] == [
            expected["values"],
            padded(reduced, size, 0),
            len(distinct),
        ]


@given(few_keys, few_keys, st.integers(0, 200), st.sampled_from(["inner", "left"]))
def test_any_short_join(device, left, right, size, how):
    pairs = {(i, j) for i, one in enumerate(left) for j, other in enumerate(right) if one == other}
    pairs |= {(i, -1) for i, one in enumerate(left) if how == "left" and one not in right}
    left_rows, right_rows, length = cuhash.join(left, right, how, size=size, device=device)
    kept, found = (
        min(size, len(pairs)),
        list(zip(left_rows.tolist(), right_rows.tolist(), strict=True)),
    )
    assert (length, len(set(found[:kept]) & pairs)) == (len(pairs), kept)
    assert found[kept:] == [(-1, -1)] * (size - kept)


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize("key", ["int32", ("float32", 3)], ids=str)
def test_a_long_batch(where, key, size):
    keys, options = drawn(120_000, 9000, key), {"axis": 0, "size": size, "fill_value": 9, **where}
    (ids, firsts), values = factorized(keys), np.random.default_rng(1).random(len(keys))
    kept = min(size, len(firsts))
    result = cuhash.unique_all(keys, order="any", **options)
    assert_array_equal(result.values[:kept], keys[firsts[:kept]])
    assert (result.values[kept:] == 9).all()
    assert_array_equal(result.inverse_indices, ids)
    assert result.counts.tolist() == padded(np.bincount(ids), size, 0)
    means = cuhash.group_reduce(keys, values, "mean", **options).values
    assert_allclose(means, padded(pd.Series(values).groupby(ids).mean(), size, 0), 1e-14)


@pytest.mark.parametrize(
    ("given_dtype", "dtype"),
    [
        ("bool", "float64"),
        ("int8", "float64"),
        ("uint64", "float64"),
        ("bfloat16", "float32"),
        ("float32", "float32"),
    ],
)
def test_the_dtype_of_a_mean(device, given_dtype, dtype):
    values = np.array([1, 0, 1]).astype(numpy_dtype(given_dtype))
    means = cuhash.group_reduce([7, 7, 3], values, "mean", device=device).values
    assert (means.dtype, means.tolist()) == (dtype, [0.5, 1])


def test_a_mean_does_not_wrap_and_is_a_float(device):
    highest = np.full(2, 2**64 - 1, "uint64")
    assert cuhash.group_reduce([1, 1], highest, "mean", "float32", device=device)[1].tolist() == [
        2.0**64
    ]
    assert cuhash.group_reduce([1, 1], 3, "mean", device=device)[1].tolist() == [3]
    with pytest.raises(TypeError, match="must be a float"):
        cuhash.group_reduce([1], [1], "mean", "int64", device=device)
    with pytest.raises(ValueError, match="op must be one of"):
        cuhash.HashMap("int64", "float32", device=device).accumulate([1], 1, "mean")


@pytest.mark.parametrize("size", [0, 2, 5])
def test_a_containers_listing(device, size):
    index, m = (
        cuhash.KeyIndex("int16", device=device),
        cuhash.HashMap("int16", "int8", device=device),
    )
    m.insert([7, 3, 9], index.add([7, 3, 9]).astype("int8") + 1)
    keys, length = index.keys(size=size, fill_value=-1, like=np)
    assert (keys.tolist(), length) == (padded([7, 3, 9], size, -1), 3)
    keys, values, length = m.items(size=size, fill_value=-1, like=np)
    listed = zip(*(array.tolist() for array in m.items()), strict=True)
    assert (in_order(keys, values), length) == (sorted(padded(listed, size, (-1, 0))), 3)
    m.check()


def test_a_multimaps_matches(device):
    pairs = cuhash.MultiMap("int64", "float32", device=device)
    pairs.insert([7, 7, 3], 0.5)
    found = [[array.tolist() for array in pairs.find_all([3, 7], size=size)] for size in (2, 4)]
    assert found == [[[0, 1], [0.5] * 2, 3], [[0, 1, 1, -1], [0.5, 0.5, 0.5, 0], 3]]


def test_the_length_comes_in_the_library_of_the_keys(torch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    x = torch.tensor([0.5, 0.5], dtype=torch.float16, device=device)
    values, length = cuhash.unique_values(x, size=2, fill_value=-np.inf, device=device)
    assert (values.tolist(), length.item()) == ([0.5, -np.inf], 1)
    assert (length.device, length.shape, length.dtype) == (x.device, (), torch.int64)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"size": -1}, ValueError, "size must be at least 0"),
        ({"size": 2**70}, ValueError, "size must be at most"),
        ({"size": 2**47}, cuhash.OutOfMemoryError, "no room"),
        ({"size": 1.0}, TypeError, "size must be an integer"),
        ({"size": True}, TypeError, "size must be an integer"),
        ({"size": 1, "fill_value": 0.5}, TypeError, "fill_value"),
        ({"size": 1, "fill_value": 300}, ValueError, "fill_value"),
        ({"size": 1, "fill_value": [1]}, ValueError, "fill_value"),
    ],
)
def test_bad_sizes(options, error, words):
    keys = np.ones(2, "int8")
    with pytest.raises(error, match=words):
        cuhash.unique_counts(keys, device="cpu", **options)
    with pytest.raises(error, match=words):
        cuhash.KeyIndex("int8", device="cpu").keys(**options)


def test_a_containers_length_is_named_and_serves_as_a_number(device):
    m, index = (
        cuhash.HashMap("int64", "int64", device=device),
        cuhash.KeyIndex("int64", device=device),
    )
    m.insert([7, 3], 1)
    index.add([7, 3])
    assert m.items(size=1)._fields == ("keys", "values", "length")
    assert m.values(size=1).length > 1
    listed = index.keys(size=3)
    assert listed.keys.numpy()[: listed.length].tolist() == [7, 3]
    assert 2 <= listed.length <= 2
    assert min(listed.length, 1) == 1
