"""`where=`: a call on masked rows equals the call on the chosen rows alone."""

import numpy as np
import pytest
from containers import every_kind, keys_of, make
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import contents, distinct, drawn, factorized, in_order

import cuhash

ROW = ("int32", 3)
ROWS = 40_000


def mask_of(rows, share=0.6, seed=3):
    return np.random.default_rng(seed).random(rows) < share


def spread(chosen, mask, skipped):
    whole = np.full(mask.shape, skipped, chosen.dtype)
    whole[mask] = chosen
    return whole


def put(container, keys, **options):
    if hasattr(container, "add"):
        return container.add(keys, **options)
    return container.insert(keys, *[1] * hasattr(container, "value_dtype"), **options)


@given(st.lists(st.tuples(st.integers(-2, 6), st.booleans(), st.integers(-9, 9)), max_size=70))
def test_any_short_batch_against_a_dict(device, rows):
    keys, mask, values = (np.array([row[n] for row in rows], t) for n, t in enumerate("q?q"))
    sums, firsts = {}, {}
    for position, (key, is_chosen, value) in enumerate(rows):
        if is_chosen:
            sums[key] = sums.get(key, 0) + value
            firsts.setdefault(key, position)
    ids = [list(sums).index(key) if is_chosen else -1 for key, is_chosen, _ in rows]
    found = cuhash.unique_all(keys, where=mask, device=device)
    assert [array.tolist() for array in found] == [
        list(sums),
        list(firsts.values()),
        ids,
        [ids.count(n) for n in range(len(sums))],
    ]
    reduced = cuhash.group_reduce(keys, values, "sum", where=mask, device=device)
    assert reduced.values.tolist() == list(sums.values())
    assert cuhash.KeyIndex("int64", device=device).add(keys, where=mask).tolist() == ids
    m = cuhash.HashMap("int64", "int64", device=device)
    m.accumulate(keys, values, "sum", where=mask)
    assert contents(m) == sums


@pytest.mark.parametrize("key", ["int64", ROW], ids=str)
def test_the_functions(where, key):
    keys, mask = drawn(ROWS, 9000, key), mask_of(ROWS)
    options = {"axis": 0, "where": mask, **where}
    ids, firsts = factorized(keys[mask])
    values, indices, inverse, counts = cuhash.unique_all(keys, **options)
    assert_array_equal(values, keys[mask][firsts])
    assert_array_equal(indices, np.flatnonzero(mask)[firsts])
    assert_array_equal(inverse, spread(ids, mask, -1))
    assert_array_equal(counts, np.bincount(ids))
    assert in_order(*cuhash.unique_counts(keys, order="any", **options)) == in_order(values, counts)
    means = cuhash.group_reduce(keys, np.arange(ROWS), "mean", **options).values
    assert_array_equal(means, np.bincount(ids, np.flatnonzero(mask)) / counts)
    is_early = factorized(keys)[0] < len(factorized(keys[:3000])[1])
    for invert in (False, True):
        found = cuhash.isin(keys, keys[:3000], invert=invert, **options)
        assert_array_equal(found, mask & (is_early != invert))


def test_estimates(device):
    keys, mask = distinct(ROWS), mask_of(ROWS)
    groups = np.where(mask, np.arange(ROWS) % 3, -5)
    assert cuhash.approx_distinct(keys, where=mask, device=device) == cuhash.approx_distinct(
        keys[mask], device=device
    )
    assert_array_equal(
        cuhash.approx_distinct(keys, by=groups, where=mask, device=device),
        cuhash.approx_distinct(keys[mask], by=groups[mask], device=device),
    )
    assert cuhash.approx_distinct([1], by=[-5], where=[False], device=device).shape == (0,)


@pytest.mark.parametrize("value", ["int32", "float64"])
@pytest.mark.parametrize(
    "call",
    [("accumulate", "add"), ("accumulate", "min"), ("assign", "last"), ("insert", "first")],
    ids=str,
)
def test_a_maps_writes(where, value, call):
    keys, mask, values = (
        drawn(3 * ROWS, 9000, "int32"),
        mask_of(3 * ROWS),
        np.arange(3 * ROWS).astype(value),
    )
    masked, plain = (cuhash.HashMap("int32", value, **where) for _ in range(2))
    getattr(masked, call[0])(keys, values, call[1], where=mask)
    getattr(plain, call[0])(keys[mask], values[mask], call[1])
    assert contents(masked) == contents(plain)


@pytest.mark.parametrize("keep", ["any", "first", "last"])
def test_only_a_chosen_row_is_new(where, keep):
    keys, mask = drawn(ROWS, 9000), mask_of(ROWS)
    is_new = cuhash.HashSet("int64", **where).insert(keys, keep, True, where=mask)
    assert not is_new[~mask].any()
    assert_array_equal(np.sort(keys[is_new]), np.unique(keys[mask]))


def test_a_maps_reads_and_erase(where):
    keys, mask, m = distinct(ROWS), mask_of(ROWS), cuhash.HashMap("int64", "int64", **where)
    m.insert(keys, ~keys)
    assert_array_equal(m.get(keys, keys, where=mask), np.where(mask, ~keys, keys))
    assert_array_equal(m.find(keys, where=mask), [np.where(mask, ~keys, 0), mask])
    assert m.count(keys, where=mask) == mask.sum()
    in_place = mask.copy()
    assert_array_equal(m.contains(keys, where=in_place, out=in_place), mask)
    m.erase(keys, where=mask)
    assert_array_equal(m.contains(keys), ~mask)


@every_kind
@pytest.mark.parametrize("grow", [False, True])
def test_skipped_rows_take_no_room(device, kind, grow):
    keys, mask = distinct(ROWS), np.arange(ROWS) % 400 == 0
    container = make(kind, "int64", capacity=100, grow=grow, device=device)
    capacity = container.capacity
    put(container, keys, where=mask)
    assert (in_order(keys_of(container)), container.capacity) == (in_order(keys[mask]), capacity)


def test_an_index_that_has_keys(where):
    keys, mask, index = drawn(ROWS, 9000), mask_of(ROWS), cuhash.KeyIndex("int64", **where)
    index.add(keys[:500])
    expected = spread(factorized(np.concatenate([keys[:500], keys[mask]]))[0][500:], mask, -1)
    assert_array_equal(index.add(keys, where=mask), expected)
    assert_array_equal(index.get(keys, where=mask), expected)


def test_a_multimap(device):
    pairs, mask = cuhash.MultiMap("int64", "int64", device=device), [True, False, True]
    pairs.insert([7, 7, 3], [1, 2, 3], where=mask)
    assert (len(pairs), pairs.count([7, 3, 3], where=mask)) == (2, 2)
    assert pairs.count_each([7, 3, 3], where=mask).tolist() == [1, 0, 1]
    assert pairs.contains([7, 3, 3], where=mask).tolist() == mask
    assert in_order(*pairs.find_all([7, 3, 3], where=mask)) == [(0, 1), (2, 3)]


@pytest.mark.parametrize("shape", [(9,), (9, 2)])
def test_the_atomics_skip_any_index(scatter, shape):
    indices, mask = np.array([[1, -1], [1, 99]], "int32"), np.array([[True, False]] * 2)
    target, expected = np.zeros(shape, "float32"), np.zeros(shape, "float32")
    scatter("add")(target, indices, 2, where=mask)
    old = scatter("exchange")(target, [1, 1], 5, where=[False, True])
    expected[1] = 5
    assert_array_equal(target, expected)
    assert old.reshape(2, -1)[:, 0].tolist() == [0, 4]
    with pytest.raises(IndexError, match="index 99, at position 3"):
        scatter("add")(target, indices, 2, where=[[True, False], [True, True]])


def test_any_byte_is_true_and_any_layout_will_do(device):
    mask = np.array([[2, 9], [0, 9], [255, 9]], "uint8").view(bool)[:, 0]
    assert cuhash.unique_inverse([5, 6, 7], where=mask, device=device)[1].tolist() == [0, -1, 1]
    assert cuhash.unique_values([], where=[], device=device).shape == (0,)


@pytest.mark.parametrize(
    ("mask", "error"),
    [
        ([1, 0], TypeError),
        (np.ones(2), TypeError),
        ([True], ValueError),
        (True, ValueError),
        ([[True, True]], ValueError),
        ({True, False}, TypeError),
    ],
    ids=str,
)
def test_a_bad_mask_changes_nothing(mask, error):
    containers = [make(kind, "int64", device="cpu") for kind in ("HashMap", "KeyIndex", "MultiMap")]
    cells, sketch = np.zeros(3), cuhash.HyperLogLog(device="cpu")
    calls = [
        *(lambda one=one: put(one, [1, 2], where=mask) for one in [*containers, sketch]),
        lambda: cuhash.atomics.add(cells, [1, 2], 1, where=mask, device="cpu"),
        lambda: cuhash.unique_values([1, 2], where=mask, device="cpu"),
        lambda: cuhash.isin([1, 2], [1], where=mask, device="cpu"),
    ]
    for call in calls:
        with pytest.raises(error, match="where"):
            call()
    assert [*map(len, containers), sketch.count(), cells.sum()] == [0] * 5


NULLS, CHOSEN = [2**60 + 1, None, 2**60 + 1, 5], [True, False, True, True]


@pytest.fixture(
    params=["list", "Int64", "object", "category", "pandas-arrow", "polars", "chunks", "codes"]
)
def with_a_null(request):
    kind = request.param
    if kind == "list":
        return NULLS
    if kind == "polars":
        return pytest.importorskip("polars").Series(NULLS)
    if kind in ("chunks", "codes"):
        arrow = pytest.importorskip("pyarrow")
        column = arrow.array(NULLS)
        pieces = [column[:1], column[1:]]
        return arrow.chunked_array(pieces) if kind == "chunks" else column.dictionary_encode()
    pandas = pytest.importorskip("pandas")
    if kind == "pandas-arrow":
        return pandas.Series(
            pandas.arrays.ArrowExtensionArray(pytest.importorskip("pyarrow").array(NULLS))
        )
    return pandas.Series(NULLS, dtype="object" if kind == "object" else "Int64").astype(kind)


def test_a_skipped_row_may_hold_a_null(with_a_null):
    options, big = {"where": CHOSEN, "device": "cpu"}, NULLS[0]
    values, inverse = cuhash.unique_inverse(with_a_null, **options)
    assert (values.tolist(), inverse.tolist()) == ([big, 5], [0, -1, 0, 1])
    assert cuhash.isin(with_a_null, [0, big], **options).tolist() == [True, False, True, False]
    assert cuhash.group_reduce([1, 1, 1, 2], with_a_null, **options).values.tolist() == [2 * big, 5]
    assert cuhash.approx_distinct(with_a_null, **options) == 2
    m = cuhash.HashMap("int64", "int64", device="cpu")
    m.insert(with_a_null, with_a_null, where=CHOSEN)
    assert contents(m) == {big: big, 5: 5}


def test_a_chosen_null_is_a_key_to_a_function_and_none_to_a_container(with_a_null):
    where = [False, True, True, True]
    assert None in cuhash.unique_values(with_a_null, where=where, device="cpu").tolist()
    with pytest.raises(TypeError, match="null"):
        cuhash.HashSet("int64", device="cpu").insert(with_a_null, where=where)
    with pytest.raises((TypeError, ValueError), match=r"null|where"):
        cuhash.unique_values(with_a_null, where=[True, False], device="cpu")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frames_skipped_rows_are_not_checked(library):
    columns = {"id": [1, 2**60 + 1, 1], "share": [0.5, None, 0.5]}
    frame = pytest.importorskip(library).DataFrame(columns)
    found = cuhash.unique_counts(frame, axis=0, where=[True, False, True], device="cpu")
    assert (found.values.tolist(), found.counts.tolist()) == ([[1, 0.5]], [2])


def test_a_skipped_number_need_not_fit_and_does_not_change_the_dtype():
    m, cells = cuhash.HashMap("int8", "int8", device="cpu"), np.zeros(2)
    m.insert([7, 2**70], [1, 999], where=[True, False])
    assert contents(m) == {7: 1}
    cuhash.atomics.add(cells, [1, None], [2, None], where=[True, False], device="cpu")
    assert cells.tolist() == [0, 2]
    assert cuhash.unique_values([1, 2.5], where=[True, False], device="cpu").dtype == np.float64
