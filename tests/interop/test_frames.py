"""Columns and frames of pandas, polars and Arrow: read exactly, or refused with the cause."""

import datetime

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
from containers import USES
from hypothesis import given
from support import INTEGERS, contents, in_order, python_output

import cuhash

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
pc = pytest.importorskip("pyarrow.compute")

B = 2**60


def as_numbers(keys):
    cuhash.HashSet("int64", device="cpu").insert(keys)


class OnlyArrow:
    """It has nothing else to be read by."""

    def __init__(self, column):
        self._column = column

    def __arrow_c_stream__(self, requested_schema=None):
        return self._column.__arrow_c_stream__(requested_schema)


def layouts(values, dtype, pad=3, cut=1):
    """One logical column, by name in every library and layout. None stands for a null."""
    kind = pa.from_numpy_dtype(np.dtype(dtype))
    whole, filler = pa.array(values, kind), pa.array([None] * pad, kind)
    padded = pa.concat_arrays([filler, whole, filler])
    inner = np.s_[pad : pad + len(values)]
    chunks = [whole[:cut], whole[:0], padded[inner][cut:]]
    encoded = pa.chunked_array([chunk.dictionary_encode() for chunk in chunks])
    nullable = "boolean" if dtype == "bool" else dtype.title().replace("Ui", "UI")
    masked = pd.Series(pd.array([None] * pad + values, nullable))[pad:]
    columns = {
        "Arrow": whole,
        "Arrow, sliced": padded[inner],
        "Arrow, chunked": pa.chunked_array(chunks),
        "Arrow, dictionary": padded.dictionary_encode()[inner],
        "Arrow, nulls in the dictionary": padded.dictionary_encode("encode")[inner],
        "Arrow, a dictionary for each chunk": encoded,
        "Arrow, runs": pc.run_end_encode(padded)[inner],
        "Arrow, a table's": pa.table({"id": padded})[inner]["id"],
        "only the interface": OnlyArrow(encoded),
        "polars": pl.Series(whole),
        "polars, sliced": pl.Series(padded)[inner],
        "polars, chunked": pl.concat([pl.Series(chunk) for chunk in chunks], rechunk=False),
        "pandas": masked,
        "pandas, its array": masked.array,
        "pandas, an index": pd.Index(masked),
        "pandas, categorical": masked.astype("category"),
        "pandas, a bare categorical": masked.astype("category").array,
        "pandas, on Arrow": pd.Series(pd.arrays.ArrowExtensionArray(encoded)),
    }
    if None not in values:
        plain = np.array(values, dtype)
        columns |= {"NumPy": plain, "pandas, on NumPy": pd.Series(plain[::-1])[::-1]}
    return columns


@st.composite
def logical_columns(draw):
    dtype = draw(st.sampled_from([*INTEGERS, "int64", "uint64", "float32", "float64", "bool"]))
    if dtype in INTEGERS:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [lowest, lowest + 1, 0, 1, highest - 2, highest - 1, highest]
    else:
        pool = [False, True] if dtype == "bool" else [-1.5, 0.0, 2.0**100, np.inf]
    values = draw(st.lists(st.sampled_from(pool + [None] * draw(st.booleans())), max_size=20))
    return values, dtype, draw(st.integers(0, 11)), draw(st.integers(0, len(values)))


@given(logical_columns())
def test_every_library_and_layout_gives_one_answer(device, logical):
    values, dtype, *_ = logical
    firsts = list(dict.fromkeys(values))
    for name, column in layouts(*logical).items():
        unique, counts = cuhash.unique_counts(column, device=device)
        assert (unique.dtype, unique.tolist()) == (dtype, firsts), name
        assert counts.tolist() == list(map(values.count, firsts)), name


@pytest.mark.parametrize("call", USES)
def test_every_call_reads_columns_so(call, device):
    use = USES[call]
    expected = use(np.array([B + 1, 3, B + 2, 3]), device=device)
    for name, column in layouts([B + 1, 3, B + 2, 3], "int64").items():
        assert use(column, device=device) == expected, name
    if call in ("unique_all", "isin", "join", "approx_distinct"):
        return
    for column in layouts([B + 1, B + 2, None, B + 3], "int64").values():
        with pytest.raises(TypeError, match=r"null.* in row 2\."):
            use(column, device=device)


@pytest.mark.parametrize("layout", layouts([None, 0], "int64"))
def test_a_null_in_any_other_argument_is_refused_by_name_and_changes_nothing(layout):
    where, cells = {"device": "cpu"}, np.zeros(3)
    nulls, keys = layouts([1, None], "int32")[layout], np.array([1, 2])
    m, pairs = cuhash.HashMap("int64", "float64", **where), cuhash.MultiMap("i8", "f8", **where)
    for role, call in [
        ("values", lambda: m.accumulate(keys, nulls)),
        ("values", lambda: pairs.insert(keys, nulls)),
        ("default", lambda: m.get(keys, nulls)),
        ("keys", lambda: m.insert([nulls, nulls], 1)),
        ("values", lambda: cuhash.group_reduce(keys, nulls, **where)),
        ("by", lambda: cuhash.approx_distinct(keys, by=nulls, **where)),
        ("indices", lambda: cuhash.atomics.add(cells, nulls, 1, **where)),
        ("expected", lambda: cuhash.atomics.compare_exchange(cells, keys, nulls, 1, **where)),
    ]:
        with pytest.raises(TypeError, match=f"{role} has a null"):
            call()
    assert (contents(m), len(pairs), cells.any()) == ({}, 0, False)


def frames(columns):
    table = pa.table(columns)
    padded = pa.concat_tables([table, table])
    return {
        "pyarrow": table,
        "pyarrow, sliced": padded.combine_chunks()[len(table) :],
        "a record batch": padded.combine_chunks().to_batches()[0][len(table) :],
        "a struct": padded.to_struct_array().combine_chunks()[len(table) :],
        "a stream": table.to_reader(max_chunksize=1),
        "polars": pl.DataFrame(table),
        "pandas": pd.DataFrame(columns, index=range(7, 7 + len(table))),
        "pandas, on Arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [B + 1, B + 2], "w": [0.5, 0.5]},
        {"w": np.float32([0.5, 0.5]), "id": [2**63 - 1, 0]},
        {"id": np.uint64([2**64 - 1, 0]), "w": np.int8([-1, -1])},
        {"id": pd.Categorical([B + 1, B + 2]), "w": [0.5, 0.5]},
    ],
)
def test_a_mix_of_columns_that_would_lose_digits_is_no_array(columns):
    for frame in frames(columns).values():
        assert cuhash.unique_counts(frame, axis=0, device="cpu").counts.tolist() == [1, 1]
    for frame in frames(columns).values():
        with pytest.raises(TypeError, match=r"column 'id' of keys holds \d+, .*lose digits"):
            as_numbers(frame)


@pytest.mark.parametrize(
    ("one", "other", "dtype"),
    [
        ([2**53, -(2**53)], [0.5, 0.5], "float64"),
        ([B + 1, B + 2], np.uint32([7, 7]), "int64"),
        (np.int16([1, 2]), np.float32([0.5, 0.5]), "float32"),
        (np.int8([1, 2]), [True, True], "int8"),
    ],
)
def test_a_mix_that_loses_nothing_is_read(device, one, other, dtype):
    for name, frame in frames({"a": one, "b": other}).items():
        rows = cuhash.unique_values(frame, axis=0, device=device)
        assert (rows.dtype, in_order(*np.asarray(rows).T)) == (dtype, in_order(one, other)), name


def test_polars_and_arrow_may_hold_large_round_integers_beside_floats():
    columns = {"ns": [1_700_000_000 * 10**9, -(2**63)], "w": [0.5, 0.5]}
    for frame in (pl.DataFrame(columns), pa.table(columns)):
        assert cuhash.unique_values(frame, axis=0, device="cpu")[:, 0].tolist() == columns["ns"]


def test_an_extension_type_is_read_for_what_it_means():
    days, months = (pa.array(pd.period_range("1970", periods=2, freq=unit)) for unit in "DM")
    assert cuhash.isin(days, days[1:], device="cpu").tolist() == [False, True]
    with pytest.raises(TypeError, match=r"pandas\.period.*D.*pandas\.period.*M"):
        cuhash.isin(days, months, device="cpu")
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 2], pa.int8()))
    assert cuhash.unique_counts(flags, device="cpu").counts.tolist() == [1, 2]
    storage = pa.array([[1, None]], pa.list_(pa.int64(), 2))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int64(), [2]), storage)
    with pytest.raises(TypeError, match="null"):
        cuhash.unique_values(tensors, device="cpu")


def test_a_frame_names_the_column_that_it_cannot_read():
    for bad, cause in [(["a", "b"], "str"), (pd.array([1, None]), "null.*row 1")]:
        for frame in frames({"id": [1, 2], "bad": bad}).values():
            with pytest.raises(TypeError, match=f"column 'bad' of keys .*{cause}"):
                as_numbers(frame)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pa.array([None, None]), "null"),
        (pl.Series([None, None]), "null"),
        (pa.array([{"a": 1}, None]), "null.*row 1"),
        (pa.array([[1, 2], [3, None]], pa.list_(pa.int8(), 2)), "null.*row 1"),
        (pd.Series([B + 1, None], dtype=object), "null"),
        (pd.arrays.SparseArray([1, np.nan], dtype=pd.SparseDtype("int64", np.nan)), "null"),
        (pa.array(["a"]), "string"),
        (pa.array(["a"]).dictionary_encode(), "string"),
        (pa.array([[1], [2, 3]]), "list"),
        (pa.array([1], pa.timestamp("s")), "dates"),
        (pl.Series([datetime.timedelta(1)]), "duration"),
        (pl.Series([1], dtype=pl.Int128), "i128"),
        (pd.Series(pd.to_datetime(["2020-01-01"])), "dates"),
        (
            pa.DictionaryArray.from_arrays([0, -1], [5, 6], safe=False),
            "row 1 .* outside the values",
        ),
    ],
    ids=lambda item: item if isinstance(item, str) else type(item).__name__,
)
def test_what_is_no_column_of_numbers_gets_our_own_error(column, cause):
    with pytest.raises(TypeError, match=cause) as raised:
        as_numbers(column)
    assert raised.type is TypeError


def test_nan_is_no_null(device):
    numbers = np.array([1.5, np.nan, np.nan])
    for column in (
        *(pa.array(numbers), pl.Series(numbers), pd.Series(numbers), pd.Series(numbers).array),
        pd.arrays.SparseArray(numbers),
        pd.DataFrame({"a": [np.nan], "b": np.int32([7]), "c": [np.nan]}),
    ):
        assert sorted(cuhash.unique_counts(column, device=device).counts.tolist()) == [1, 2]


def test_results_come_in_the_type_that_goes_with_the_column(device):
    for column, kind in [
        (pa.array([1, 1]), cuhash.Array),
        (pa.array([True, True]), cuhash.Array),
        (pa.chunked_array([[1, 1]]), np.ndarray),
        (pl.Series([1, 1]), np.ndarray),
        (pd.Series([1, 1], dtype="Int8"), np.ndarray),
    ]:
        assert {type(part) for part in cuhash.unique_all(column, device=device)} == {kind}
    with pytest.raises(TypeError, match="writable"):
        cuhash.KeyIndex("int64", device=device).add([1], out=pa.array([0]))


@pytest.mark.parametrize("make", [pl.Series, pa.FixedShapeTensorArray.from_numpy_ndarray])
def test_a_column_of_rows(device, make):
    rows = np.arange(12).reshape(2, 3, 2) % 7
    column = make(rows)[1:]
    try:
        if make is not pl.Series:
            np.from_dlpack(column)
    except TypeError:
        pytest.skip("this pyarrow has no DLPack for tensors")
    values, inverse = map(np.asarray, cuhash.unique_inverse(column, device=device))
    np.testing.assert_array_equal(values[inverse], rows[1:], strict=True)


def test_polars_counts_times_beside_numbers_and_two_units_meet(device):
    days = [datetime.datetime(2020, 1, day) for day in (1, 2, 1)]
    frame = pl.DataFrame({"day": days, "id": [B + 1] * 3})
    assert cuhash.unique_inverse(frame, axis=0, device=device)[1].tolist() == [0, 1, 0]
    assert cuhash.isin(frame, frame[:1], axis=0, device=device).tolist() == [True, False, True]
    coarser = frame[1:2].cast({"day": pl.Datetime("ms")})
    assert cuhash.isin(frame, coarser, axis=0, device=device).tolist() == [False, True, False]


def test_a_stream_is_read_once(device):
    def stream():
        return pa.table({"a": [4, 4, 9]}).to_reader(max_chunksize=2)

    assert cuhash.isin([9, 5], stream(), device=device).tolist() == [True, False]
    assert cuhash.approx_distinct(stream(), device=device) == 2
    assert cuhash.group_reduce(stream(), stream(), device=device).values.tolist() == [8, 9]


def test_pandas_needs_no_pyarrow_and_a_first_call_no_nanoarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import cuhash, pandas
ids = pandas.array([2**60 + 1, 2**60 + 2])
frame = pandas.DataFrame({"a": ids, "b": pandas.Categorical([1, 1])})
print(len(cuhash.unique_values(frame, axis=0, device="cpu")), "nanoarrow" in sys.modules)
"""
    assert python_output(code) == "2 False"
