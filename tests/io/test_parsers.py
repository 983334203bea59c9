"""Whatever a matrix, a manifest or a saved file holds, reading it raises only cuhash's errors."""

import contextlib
import copy
import functools
import hashlib
import io
import itertools
import json
import operator
import tomllib
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_samples import SAMPLES, fixture_of

import cuhash
from cuhash._jit._coverage import specs_of
from cuhash._jit._manifest import Entry, read_manifest, write_bundle
from cuhash._jit._resolver import Card, from_bundle
from cuhash.arch import Target, parse_targets
from cuhash.arch._matrix import load_matrix

MATRIX = """
version = 1
targets = ["sm_52", "8.6+PTX"]
tiers.pascal = { min = 6.0, max = "6.9", atomics = ["cas", "atomic_ref"] }

[[modules]]
container = "HashMap"
key = "int32"
columns = 2
value = "float16"

[[modules]]
source = "k.cu"
name = "mine"
include = ["headers"]
defines = { A = 1, B = "two" }
fast_math = true
tiers = "volta_plus"
"""

WORDS = [
    "",
    " ",
    "int8",
    "bool",
    "O",
    "i4,i4",
    "(2,)i4",
    "sm_90",
    "9.0a",
    "all",
    "cas",
    "13.0",
    "²",
]
WORDS += ["HashSet", "KeyIndex", "MultiMap", "HyperLogLog", "functions", "atomics", "../x", "\0"]
scalars = (
    st.sampled_from([*WORDS, -1, 0, 1, 2, 9, 0.5, 2**63, 10**30, 10**400, True, False, None])
    | st.integers(-9, 10**6)
    | st.floats()
    | st.text(max_size=6)
)
names = st.sampled_from(["key", "source", "min", "Targets", "length"]) | st.text(max_size=3)
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=2) | st.dictionaries(names, v, max_size=2)
)


def places(document, path=()):
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (*path, key)
            yield from places(document[key], (*path, key))


@st.composite
def altered(draw, document):
    """With a few of its values, at any depth, replaced or removed."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        *path, last = draw(st.sampled_from(list(places(document))))
        parent = functools.reduce(operator.getitem, path, document)
        parent[last] = draw(values)
        if draw(st.integers(0, 5)) == 5:
            del parent[last]
    return document


@st.composite
def spliced(draw, data):
    """With a few stretches replaced by other bytes, or by its own from elsewhere."""
    for _ in range(draw(st.integers(1, 3))):
        start, source = (draw(st.randoms(use_true_random=True)).randint(0, len(data)) for _ in "ab")
        new = draw(
            st.binary(max_size=4) | st.integers(1, 20).map(lambda n, at=source: slice(at, at + n))
        )
        new = data[new] if isinstance(new, slice) else new
        data = data[:start] + new + data[start + draw(st.sampled_from([0, 1, len(new)])) :]
    return data


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    if value is None:
        return "2020-02-02"
    return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def matrix_text(document):
    return "\n".join(f"{key} = {as_toml(value)}" for key, value in document.items()).encode()


@settings(max_examples=600)
@given(altered(tomllib.loads(MATRIX)).map(matrix_text) | spliced(MATRIX.encode()))
def test_a_matrix(tmp_path, text):
    (file := tmp_path / "matrix.toml").write_bytes(text)
    try:
        plan = cuhash.plan(file)
    except cuhash.MatrixError as error:
        plan = error
    if isinstance(plan, Exception):
        assert str(plan).startswith(str(file))
    else:
        assert parse_targets(plan.for_cmake()) == tuple(one.target for one in plan.targets)
        assert all(map(specs_of, load_matrix(file).modules))


@pytest.fixture
def manifest(tmp_path):
    images = {target: target.encode() for target in ("sm_80", "compute_90")}
    entries = {
        Entry(
            "mine", Target.parse(target), "cas", (13, 0), hashlib.sha256(image).hexdigest(), "0"
        ): image
        for target, image in images.items()
    }
    write_bundle(tmp_path, "0", entries)
    return (tmp_path / "manifest.json").read_bytes()


@settings(max_examples=600)
@given(st.data())
def test_a_manifest(tmp_path, manifest, data):
    as_json = altered(json.loads(manifest)).map(lambda document: json.dumps(document).encode())
    (tmp_path / "manifest.json").write_bytes(data.draw(as_json | spliced(manifest)))
    with contextlib.suppress(cuhash.FormatError, cuhash.UnsupportedError):
        found = from_bundle(read_manifest(tmp_path), Card(86, (13, 0)), "mine", "auto")
        assert found.image == b"sm_80"


def members_of(sample):
    with zipfile.ZipFile(fixture_of(sample)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    """With checksums that are right, so that the damage reaches the parsers behind them."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


# NumPy remarks on some damaged headers before it refuses them.
@pytest.mark.filterwarnings("ignore:Reading `.npy`", "ignore:.*invalid .*escape")
@pytest.mark.parametrize("sample", SAMPLES)
@settings(max_examples=200)
@given(st.data())
def test_a_saved_file(sample, data):
    members = members_of(sample)
    part = data.draw(st.sampled_from(["fields", "archive", *members]))
    if part == "fields":
        members["header.json"] = json.dumps(data.draw(altered(json.loads(members["header.json"]))))
    elif part != "archive":
        members[part] = data.draw(spliced(members[part]))
    file = data.draw(spliced(zipped(members))) if part == "archive" else zipped(members)
    with contextlib.suppress(cuhash.FormatError):
        loaded = cuhash.load(io.BytesIO(file), "cpu")
        assert len(loaded) <= 5 if hasattr(loaded, "__len__") else loaded.count() >= 0


def test_endless_input_is_refused(tmp_path):
    with pytest.raises(ValueError, match="at most 65,536 characters"):
        parse_targets(itertools.repeat(""))
    with pytest.raises(cuhash.MatrixError, match="at most 262,144 characters"):
        cuhash.plan("/dev/zero")
    (tmp_path / "manifest.json").symlink_to("/dev/zero")
    with pytest.raises(cuhash.FormatError, match="at most 16,777,216 bytes"):
        cuhash.Bundle(tmp_path)
    with pytest.raises(cuhash.FormatError, match="not saved by cuhash"):
        cuhash.load("/dev/zero")


def test_a_saved_header_past_its_limit():
    members = members_of(SAMPLES[0])
    members["header.json"] = members["header.json"].ljust(65_536)
    assert len(cuhash.load(io.BytesIO(zipped(members)), "cpu")) == 5
    members["header.json"] += b" "
    with pytest.raises(cuhash.FormatError, match="at most 65,536 bytes"):
        cuhash.load(io.BytesIO(zipped(members)), "cpu")
