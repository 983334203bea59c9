"""save(), load() and pickle."""

import gzip
import io
import json
import pickle
import signal
import stat
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from saved_samples import (
    SAMPLES,
    datasketches_sketch,
    fixture_of,
    hash_map,
    multi_map,
    state,
    string_index,
)
from support import ROOT, distinct, drawn, needs_gpu, random_bits, run_python

import cuhash

VERSION_1 = ROOT / "tests" / "fixtures" / "version_1"
each_sample = pytest.mark.parametrize("sample", SAMPLES)


@each_sample
def test_a_container_comes_back_whole(sample, device, tmp_path):
    original = sample(device)
    original.save(tmp_path / "exactly this")
    assert [file.name for file in tmp_path.iterdir()] == ["exactly this"]
    for copy in (
        cuhash.load(tmp_path / "exactly this", device),
        cuhash.load(str(tmp_path / "exactly this"), "cpu"),
        pickle.loads(pickle.dumps(original)),
    ):
        assert state(copy) == state(original)
    assert copy.device == original.device
    original.clear()
    assert state(pickle.loads(pickle.dumps(original))) == state(original)


@each_sample
def test_each_version_still_opens_and_the_oldest_that_will_do_is_written(sample, device):
    container, saved = sample(device), fixture_of(sample)
    assert state(cuhash.load(saved, device)) == state(container)
    assert state(pickle.loads(saved.with_suffix(".pickle").read_bytes())) == state(container)
    container.save(file := io.BytesIO())
    version = json.loads(zipfile.ZipFile(file).read("header.json"))["version"]
    assert saved.parent.name == f"version_{version}"


def test_many_chunks_on_another_strategy(device, atomics, monkeypatch):
    monkeypatch.setattr("cuhash._io._format.CHUNK_BYTES", 10_000)
    keys = drawn(30_000, 20_000)
    m, mm = (kind("int64", "int64", device=device) for kind in (cuhash.HashMap, cuhash.MultiMap))
    index = cuhash.KeyIndex("int64", device=device)
    for container in (m, mm):
        container.insert(keys, random_bits(len(keys), "int64"))
    m.erase(keys[:5000])
    index.add(keys)
    for container in (m, mm, index):
        container.save(file := io.BytesIO())
        loaded = cuhash.load(file, device, atomics=atomics)
        assert (loaded.atomics, state(loaded)) == (atomics, state(container))
    assert loaded.add([123]) == len(index)


def test_numpy_opens_it_with_no_pickle(tmp_path):
    multi_map("cpu").save(tmp_path / "pairs.npz")
    with np.load(tmp_path / "pairs.npz", allow_pickle=False) as saved:
        assert json.loads(saved["header.json"])["version"] == 1
        assert_array_equal(saved["keys"], [7, 7, 7, 8])
        assert sorted(saved["values"]) == [0, 0, 1, 255]


def test_a_link_and_permissions_stay(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    hash_map("cpu").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    assert len(cuhash.load(tmp_path / "real", "cpu")) == 5


def test_paths_that_will_not_do(tmp_path):
    m = hash_map("cpu")
    with pytest.raises(FileNotFoundError, match="absent/map"):
        m.save(tmp_path / "absent" / "map")
    with pytest.raises(ValueError, match="not a regular file"):
        m.save(tmp_path)
    with pytest.raises(TypeError, match="path"):
        m.save(3)
    with pytest.raises(FileNotFoundError):
        cuhash.load(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_save_leaves_the_earlier_file(tmp_path, monkeypatch, error):
    def fail_midway(*_):
        yield np.zeros(3, np.uint8)
        raise error

    hash_map("cpu").save(tmp_path / "saved")
    monkeypatch.setattr(cuhash.Array, "_bytes_in_chunks", fail_midway)
    with pytest.raises(error):
        multi_map("cpu").save(tmp_path / "saved")
    assert [file.name for file in tmp_path.iterdir()] == ["saved"]
    assert len(cuhash.load(tmp_path / "saved", "cpu")) == 5


def test_a_killed_save_leaves_the_earlier_file(tmp_path):
    hash_map("cpu").save(tmp_path / "saved")
    code = (
        "import os, sys, cuhash\n"
        "cuhash.Array._bytes_in_chunks = lambda *_: os.kill(os.getpid(), 9)\n"
        "cuhash.HashSet('int64', device='cpu').save(sys.argv[1])"
    )
    assert run_python("-c", code, tmp_path / "saved").returncode == -signal.SIGKILL
    assert len(cuhash.load(tmp_path / "saved", "cpu")) == 5


def saved_bytes(container):
    container.save(file := io.BytesIO())
    return file.getvalue()


def load_bytes(data):
    return cuhash.load(io.BytesIO(data), "cpu")


@pytest.mark.parametrize("sample", [hash_map, datasketches_sketch, string_index])
def test_no_cut_or_changed_byte_gives_other_contents(sample, tmp_path):
    data, expected, refused = saved_bytes(sample("cpu")), state(sample("cpu")), 0
    for position in range(len(data)):
        with pytest.raises(cuhash.FormatError, match="truncated"):
            load_bytes(data[:position])
        for flipped in (0x01, 0x80):
            changed = bytearray(data)
            changed[position] ^= flipped
            (tmp_path / "changed").write_bytes(changed)
            try:
                assert state(cuhash.load(tmp_path / "changed", "cpu")) == expected
            except cuhash.FormatError:
                refused += 1
    assert refused > len(data)


def rewritten(container, fields=(), compression=zipfile.ZIP_STORED, **members):
    """With checksums that are right."""
    with zipfile.ZipFile(io.BytesIO(saved_bytes(container))) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents["header.json"] = json.dumps(json.loads(contents["header.json"]) | dict(fields))
    contents |= {f"{name}.npy": data for name, data in members.items()}
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in contents.items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()


def npy(array, shape=None):
    header = np.lib.format.header_data_from_array_1_0(array) | ({"shape": shape} if shape else {})
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + array.tobytes()


@pytest.mark.parametrize(
    ("sample", "changes", "words"),
    [
        (0, {"fields": {"version": 3}}, "version 3, from a newer cuhash"),
        (0, {"fields": {"version": "1"}}, "version"),
        (0, {"fields": {"format": "other"}}, "not saved by cuhash"),
        (0, {"fields": {"kind": "Tree"}}, "Tree"),
        (0, {"fields": {"key_dtype": "float16"}}, "key_dtype"),
        (0, {"fields": {"value_dtype": "object"}}, "value_dtype"),
        (0, {"fields": {"max_load": 2.0}}, "max_load"),
        (0, {"fields": {"capacity": 10**18}}, "capacity"),
        (0, {"fields": {"capacity": 2}}, "length"),
        (0, {"fields": {"length": -1}}, "length"),
        (0, {"compression": zipfile.ZIP_DEFLATED}, "compressed"),
        (0, {"values": None}, "no values.npy"),
        (0, {"keys": npy(np.zeros(5, "int64"))}, "a key twice"),
        (0, {"keys": npy(np.zeros(5, "int32"))}, "int32"),
        (1, {"fields": {"key_columns": 257}}, "columns"),
        (1, {"fields": {"length": 10**11}}, "shape"),
        (
            1,
            {"fields": {"length": 10**11}, "keys": npy(np.int32([1]), (10**11, 3))},
            "holds 4 bytes",
        ),
        (2, {"fields": {"id_dtype": "int8"}}, "id_dtype"),
        (4, {"fields": {"precision": 40}}, "precision"),
        (4, {"fields": {"scheme": "md5"}}, "scheme"),
        (4, {"registers": npy(np.full(32, 61, "uint8"))}, "above 60"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_lies_is_refused_by_name(sample, changes, words):
    with pytest.raises(cuhash.FormatError, match=words):
        load_bytes(rewritten(SAMPLES[sample]("cpu"), **changes))


def test_foreign_files():
    np.savez(archive := io.BytesIO(), keys=distinct(3))
    for data in (archive.getvalue(), npy(distinct(3)), pickle.dumps({}), b"some text"):
        with pytest.raises(cuhash.FormatError, match="not saved by cuhash"):
            load_bytes(data)


@needs_gpu
def test_a_gpus_pickle_opens_where_there_is_no_gpu(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(hash_map("cuda")))
    code = "import pickle, sys; m = pickle.load(open(sys.argv[1], 'rb')); print(m.device, m[0])"
    assert (
        run_python("-c", code, tmp_path / "pickle", CUDA_VISIBLE_DEVICES="").stdout == "cpu 0.5\n"
    )


@pytest.mark.parametrize(("opener", "mode"), [(open, "ab"), (gzip.open, "wb")])
def test_a_file_that_cannot_go_back(tmp_path, opener, mode):
    with opener(tmp_path / "saved", mode) as file:
        hash_map("cpu").save(file)
    with opener(tmp_path / "saved", "rb") as file:
        assert state(cuhash.load(file, "cpu")) == state(hash_map("cpu"))


def test_what_is_not_one_container():
    with pytest.raises(cuhash.FormatError, match="something before"):
        load_bytes(saved_bytes(hash_map("cpu")) + saved_bytes(multi_map("cpu")))
    with pytest.raises(cuhash.FormatError, match=r"ShardedMap\.load"):
        cuhash.load(VERSION_1 / "sharded_map")


def test_a_fixed_capacity_beyond_the_device():
    with pytest.raises(cuhash.OutOfMemoryError, match="capacity of 1,000,000,000,000"):
        load_bytes(rewritten(hash_map("cpu"), {"capacity": 10**12}))


def test_results_and_errors_that_the_first_release_pickled():
    *results, error = pickle.loads((VERSION_1 / "results.pickle").read_bytes())
    assert [tuple(result) for result in results] == [
        ([7], [2]),
        ([7], [0, 0]),
        ([7], [0], [0, 0], [2]),
        ([7], [2]),
        ([0], [0]),
        ([1], [True]),
        ([0], [1]),
        ("sm_90", "jit"),
    ]
    assert (results[5].found, type(error)) == ([True], cuhash.CapacityError)
