"""KeyIndex, against pandas and a dict."""

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal
from support import distinct, drawn, factorized

import cuhash

ROW = ("int32", 3)


@pytest.mark.parametrize(
    ("key", "id_dtype"), [("int32", "int32"), ("int64", "int64"), (ROW, "int64")], ids=str
)
@pytest.mark.parametrize("choices", [1, 300, 150_000])
def test_ids_follow_first_occurrence_through_growth(where, key, id_dtype, choices):
    keys = drawn(250_000, choices, key)
    expected, firsts = factorized(keys)
    index = cuhash.KeyIndex(key, id_dtype=id_dtype, **where)
    ids = np.concatenate([index.add(batch) for batch in np.split(keys, [1, 40, 5000, 30_000])])
    assert ids.dtype == index.id_dtype == id_dtype
    assert_array_equal(ids, expected)
    assert_array_equal(index.get(keys), expected)
    assert_array_equal(index.add(keys[::-1]), expected[::-1])
    assert_array_equal(index.keys(like=np), keys[firsts])
    assert len(index) == len(firsts)


KEYS = st.lists(st.integers(-3, 40) | st.sampled_from([-(2**63), 2**63 - 1]), max_size=70)


@given(st.lists(st.tuples(st.sampled_from(["add", "get", "copy", "reserve", "clear"]), KEYS)))
def test_it_behaves_as_a_dict(device, atomics, steps):
    index, model = cuhash.KeyIndex("int64", device=device, atomics=atomics), {}
    for step, keys in steps:
        if step == "add":
            assert index.add(keys).tolist() == [model.setdefault(key, len(model)) for key in keys]
        elif step == "get":
            assert index.get(keys).tolist() == [model.get(key, -1) for key in keys]
            assert index.contains(keys).tolist() == [key in model for key in keys]
        elif step == "copy":
            original, index = index, index.copy()
            original.add([1000])
        elif step == "reserve":
            index.reserve(100 * len(keys))
        else:
            index.clear()
            model.clear()
    assert index.keys().tolist() == list(model)


def test_a_refused_batch_leaves_dense_ids(where, word):
    index = cuhash.KeyIndex(word, id_dtype=word, capacity=1000, grow=False, **where)
    keys = distinct(3000, word)
    index.add(keys[:400])
    with pytest.raises(cuhash.CapacityError):
        index.add(np.tile(keys, 2))
    ids = index.get(keys)
    assert_array_equal(ids[:400], np.arange(400))
    assert_array_equal(ids[ids >= 0], np.arange(1000))
    assert_array_equal(index.keys(like=np), keys[ids >= 0])
    index.reserve(3000)
    assert_array_equal(np.sort(index.add(keys)), np.arange(3000))


def test_out_may_be_the_keys(where):
    keys = drawn(5000, 700)
    expected, firsts = factorized(keys)
    index, unique = cuhash.KeyIndex("int64", **where), keys[firsts]
    assert index.add(keys, out=keys) is keys
    assert_array_equal(keys, expected)
    assert_array_equal(index.keys(like=np), unique)


def test_ids_have_the_keys_shape(device):
    index = cuhash.KeyIndex("int64", device=device)
    assert index.add([[5, 7], [7, 9]]).tolist() == [[0, 1], [1, 2]]
    assert index.add(9).shape == ()
    assert index.add([]).shape == (0,)
    assert (7 in index, 8 in index) == (True, False)


def test_int32_ids_do_not_wrap(device, monkeypatch):
    index = cuhash.KeyIndex("int32", id_dtype="int32", device=device)
    index.add([1])
    counted = {"size": 2**31 - 1, "matches": 2}
    monkeypatch.setattr(index._table, "most_keys", lambda _: counted["size"])
    monkeypatch.setattr(index._table, "read_counters", lambda _: counted)
    with pytest.raises(cuhash.CapacityError, match="id_dtype"):
        index.add([2, 3])
    monkeypatch.undo()
    assert index.get([1, 2]).tolist() == [0, -1]


def test_other_id_dtypes_are_refused():
    with pytest.raises(TypeError, match="id_dtype must be one of int32, int64"):
        cuhash.KeyIndex("int64", id_dtype="uint32", device="cpu")
