"""A scatter that cannot be done says why, and writes nothing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cuhash


@pytest.fixture
def atomics():
    return "cas"


@pytest.mark.parametrize(
    ("index", "dtype"),
    [
        (4, "int8"),
        (-1, "int8"),
        (-1, "int32"),
        (2**32 - 1, "uint32"),
        (2**32, "int64"),
        (-(2**63), "int64"),
        (2**64 - 1, "uint64"),
    ],
)
@pytest.mark.parametrize("op", ["add", "exchange"])
def test_an_index_out_of_range(scatter, op, index, dtype):
    target, indices = np.zeros((4, 2), "int32"), np.ones(70_000, dtype)
    indices[[40_000, 69_999]] = index
    with pytest.raises(IndexError, match=f"index {index}, at position 40000, .* length 4"):
        scatter(op)(target, indices, 1)
    assert not target.any()
    old = scatter(op)(target, indices, 1, check=False)
    assert target[:, 0].tolist() == [0, 69_998 if op == "add" else 1, 0, 0]
    assert op == "add" or not old[[40_000, 69_999]].any()


def test_out_is_untouched_by_a_refused_call(scatter):
    out = np.full(2, 9)
    with pytest.raises(IndexError):
        scatter("fetch_add")(np.zeros(1, int), [0, 1], 1, out=out)
    assert out.tolist() == [9, 9]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("target", "error", "cause"),
    [
        (read_only, TypeError, "read-only"),
        (lambda a: as_strided(a, (3,), (0,)), ValueError, "elements of target overlap"),
        (lambda a: as_strided(a, (3, 3), (8, 8)), ValueError, "elements of target overlap"),
        (lambda a: a.tolist(), TypeError, "no array"),
        (lambda a: a.view(bool), TypeError, "not bool"),
        (lambda a: a.view("complex64"), TypeError, "complex64"),
        (lambda a: a.reshape(2, 2, 2), ValueError, "one or two axes"),
        (lambda a: a[0, ...], ValueError, "one or two axes"),
    ],
)
def test_a_target_that_cannot_be_updated(scatter, target, error, cause):
    memory = np.zeros(8, int)
    with pytest.raises(error, match=cause):
        scatter("add")(target(memory[:]), [0], 1)
    assert not memory.any()


@pytest.mark.parametrize(
    ("indices", "values", "error", "cause"),
    [
        (np.array([True, False]), 1, TypeError, "mask"),
        ([True, False], 1, TypeError, "mask"),
        (np.array([1.0]), 1, TypeError, "integers"),
        ([0.5], 1, TypeError, "integers"),
        (([0], [1]), 1, TypeError, "whole rows"),
        (slice(2), 1, TypeError, "slice"),
        ([0, 1], [1, 2], ValueError, r"needs \(2, 2\)"),
        ([0], np.ones((1, 2), "int64"), TypeError, "cannot hold every int64"),
        ([0], 2**31, ValueError, "cannot hold"),
        ([0], 0.5, TypeError, "truncated"),
    ],
)
def test_bad_indices_and_values(scatter, indices, values, error, cause):
    target = np.zeros((2, 2), "int32")
    with pytest.raises(error, match=cause):
        scatter("add")(target, indices, values)
    assert not target.any()


@pytest.mark.parametrize("part", [np.s_[2:], np.s_[::2]])
def test_out_may_not_be_the_target(scatter, part):
    target = np.zeros(4, int)
    with pytest.raises(ValueError, match="out overlaps target"):
        scatter("fetch_add")(target, [0, 1], 1, out=target[part])
    assert not target.any()


@pytest.mark.parametrize("op", ["and_", "or_", "xor"])
def test_bitwise_operations_refuse_floats(scatter, op):
    assert cuhash.atomics.support(op, "float32", "sm_90") == "unsupported"
    with pytest.raises(cuhash.UnsupportedError, match="float32"):
        scatter(op)(np.zeros(1, "float32"), [0], 1)


def test_a_strategy_that_the_tier_lacks(device, tmp_path, monkeypatch):
    (tmp_path / "matrix.toml").write_text(
        'tiers = { pascal.atomics = "cas", volta_plus.atomics = "cas" }'
    )
    monkeypatch.setenv("CUHASH_MATRIX", str(tmp_path / "matrix.toml"))
    monkeypatch.setenv("CUHASH_DEVICE", device)
    assert cuhash.atomics.support("add", "int64", atomics="atomic_ref") == "unsupported"
    with pytest.raises(cuhash.UnsupportedError, match="atomic_ref"):
        cuhash.atomics.add(np.zeros(1, int), [0], 1, atomics="atomic_ref")


def test_a_jax_array_is_read_only(scatter):
    jnp = pytest.importorskip("jax.numpy")
    with pytest.raises(TypeError, match="read-only"):
        scatter("add")(jnp.zeros(2), [0], 1)
