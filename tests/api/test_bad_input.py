"""A mistake gets a clear error, and the container keeps what it held."""

import ml_dtypes
import numpy as np
import pytest
from support import KEY_DTYPES, VALUE_DTYPES, contents, numpy_dtype

import cuhash

KEYS = np.array([1, 2, 3], "int32")
READ_ONLY = np.frombuffer(bytes(12), "int32")

MISTAKES = [
    (lambda m: m.insert(KEYS.astype("int64"), 1), TypeError, "int32.*int64"),
    (lambda m: m.insert(KEYS.astype("uint32"), 1), TypeError, "int32.*uint32"),
    (lambda m: m.assign(KEYS, KEYS.astype("float32")), TypeError, "int32.*float32"),
    (lambda m: m.assign(KEYS, KEYS.astype("complex64")), TypeError, "complex64"),
    (lambda m: m.assign(KEYS, [1, 2]), ValueError, r"\(2,\).*\(3,\)"),
    (lambda m: m.assign(KEYS, KEYS.reshape(3, 1)), ValueError, "shape"),
    (lambda m: m.assign([1, 2**31], 0), ValueError, "2147483648"),
    (lambda m: m.assign([1], -(2**31) - 1), ValueError, "-2147483649"),
    (lambda m: m.assign([1], 10**5000), ValueError, "bits"),
    (lambda m: m.assign([1, 2.5], 0), TypeError, "truncated"),
    (lambda m: m.assign([1], 2.0), TypeError, "truncated"),
    (lambda m: m.assign([1], 1j), TypeError, "complex"),
    (lambda m: m.assign([[1, 2], [3]], 0), TypeError, "evenly nested"),
    (lambda m: m.erase(["1"]), TypeError, "str"),
    (lambda m: m.erase(None), TypeError, "NoneType"),
    (lambda m: m.erase(np.ma.array(KEYS, mask=[1, 0, 0])), TypeError, "masked"),
    (lambda m: m.accumulate(KEYS, 1, "mul"), ValueError, "'add', 'min'"),
    (lambda m: m.get(KEYS, 2**40), ValueError, "default"),
    (lambda m: m.get(KEYS, 0, out=np.empty(3, "int64")), TypeError, "int32.*int64"),
    (lambda m: m.get(KEYS, 0, out=np.empty(4, "int32")), ValueError, "shape"),
    (lambda m: m.get(KEYS, 0, out=READ_ONLY), TypeError, "writable"),
    (lambda m: m.get(KEYS, 0, out=[0, 0, 0]), TypeError, "writable"),
    (
        lambda m: m.get(KEYS, 0, out=np.lib.stride_tricks.as_strided(KEYS.copy(), (3,), (0,))),
        ValueError,
        "overlap",
    ),
    (lambda m: m.find(KEYS, out=np.empty(3, "int32")), TypeError, "pair"),
    (lambda m: m.insert(KEYS, 1, stream=0), TypeError, "stream"),
    (lambda m: m.items(like="torch"), TypeError, "like"),
    (lambda m: m.reserve(-1), ValueError, "at least 0"),
    (lambda m: m.reserve(1.5), TypeError, "integer"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES)
def test_a_bad_call_changes_nothing(device, mistake, error, message):
    m = cuhash.HashMap("int32", "int32", device=device)
    m.insert([1, 2], [10, 20])
    with pytest.raises(error, match=message):
        mistake(m)
    assert contents(m) == {1: 10, 2: 20}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"key_dtype": "float16"}, TypeError, "key_dtype.*float16"),
        ({"key_dtype": None}, TypeError, "None"),
        ({"key_dtype": "int33"}, TypeError, "int33"),
        ({"value_dtype": bool}, TypeError, "value_dtype.*bool"),
        ({"capacity": -1}, ValueError, "capacity"),
        ({"capacity": 1e6}, TypeError, "capacity"),
        ({"max_load": 0.96}, ValueError, "max_load"),
        ({"max_load": float("nan")}, ValueError, "max_load"),
        ({"max_load": "0.5"}, TypeError, "max_load"),
        ({"grow": "no"}, TypeError, "grow"),
        ({"seed": "x"}, TypeError, "seed"),
        ({"atomics": "locks"}, ValueError, "atomic_ref"),
        ({"device": "tpu"}, ValueError, "cuda:N"),
        ({"device": 0}, TypeError, "device"),
        ({"device": "cuda:99"}, cuhash.UnsupportedError, "cuda:99"),
    ],
)
def test_a_bad_map_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        cuhash.HashMap(**{"key_dtype": "int32", "value_dtype": "int32", "device": "cpu"} | options)


def test_bitwise_reductions_refuse_floats(device):
    with pytest.raises(cuhash.UnsupportedError, match=r"xor.*float32"):
        cuhash.HashMap("int32", "float32", device=device).accumulate([1], 1, "xor")


def test_python_numbers_are_checked_by_value(device):
    m = cuhash.HashMap("int32", "float16", device=device)
    m.insert([1, 2, 3, 4], [0.1, 2048, float("-inf"), 4096])
    assert contents(m) == {1: float(np.float16(0.1)), 2: 2048, 3: float("-inf"), 4: 4096}
    for lost in (2049, 1e10, 10**400):
        with pytest.raises(ValueError, match="cannot hold"):
            m.insert([5], [lost])
    wide = cuhash.HashMap("uint64", "int32", device=device)
    wide.insert([2**64 - 1, 2**63 + 1, 1], 0)
    assert set(contents(wide)) == {2**64 - 1, 2**63 + 1, 1}


def hardest_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, limits.max], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = ml_dtypes.finfo(dtype)
    return np.array([limits.min, limits.smallest_subnormal, 1 + limits.eps, np.inf], dtype)


@pytest.mark.parametrize("target", VALUE_DTYPES)
def test_an_array_is_cast_exactly_when_every_value_survives(device, target):
    m = cuhash.HashMap("int32", target, device=device)
    for source in ["bool", *VALUE_DTYPES]:
        values = hardest_values(numpy_dtype(source))
        keys = np.arange(len(values), dtype="int32")
        with np.errstate(all="ignore"):
            survives = values.astype(numpy_dtype(target)).tolist() == values.tolist()
        if survives:
            m.assign(keys, values)
            assert m.get(keys, 0).tolist() == values.tolist(), source
        else:
            with pytest.raises(TypeError, match=f"{target}.*{source}"):
                m.assign(keys, values)


@pytest.mark.parametrize("name", KEY_DTYPES)
def test_dtype_spellings(name):
    for spelling in (name, f" {name.upper()} ", f"torch.{name}", np.dtype(name), getattr(np, name)):
        assert cuhash.HashMap(spelling, "i4", device="cpu").key_dtype == name


def test_a_closed_container_says_so(device):
    with (
        cuhash.HashMap("int32", "int32", device=device) as m,
        cuhash.HyperLogLog("int32", device=device) as sketch,
    ):
        m.insert(KEYS, 1)
    calls = [
        *(lambda write=write: write(KEYS, 1) for write in (m.insert, m.assign, m.accumulate)),
        *(lambda call=call: call(KEYS) for call in (m.find, m.get, m.contains, m.count, m.erase)),
        *(m.items, m.keys, m.values, m.clear, m.copy, m.check, m.__len__, lambda: m.reserve(0)),
        *(sketch.count, sketch.registers, sketch.clear, sketch.copy, lambda: sketch.add([])),
        lambda: cuhash.HyperLogLog("int32", device=device).merge(sketch),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="closed"):
            call()
    m.close()
    assert m.nbytes == sketch.nbytes == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cuhash.unique_values([1], sorted=True), "'sorted'.*order=\"sorted"),
        (lambda: cuhash.approx_distinct([1], scheme="datasketches"), "no argument 'scheme'"),
        (lambda: cuhash.atomics.add(np.zeros(1), [5], 1, check=None), "check must be True"),
        (lambda: cuhash.plan(tier=5), "tier must be a string"),
        (lambda: cuhash.compile_kernel("", "k", defines=["A=1"]), "defines must be a dict"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, cause, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", "cpu")
    with pytest.raises(TypeError, match=cause):
        call()
