"""The cache of compiled kernels: shared, damaged, read-only, full, and left by a killed process."""

import os
import resource
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import python_output, run_python

import cuhash
from cuhash._jit import _cache

NOBODY = 65534
FIRST_USE = """
import cuhash
sketch = cuhash.HyperLogLog()
sketch.add([1, 2, 2])
assert sketch.count() == 2
print(sketch.image.source)
"""


def test_the_cache_serves_later_processes_and_survives_damage(device, tmp_path):
    environment = {"CUHASH_DEVICE": device, "CUHASH_CACHE_DIR": tmp_path}
    refused = run_python("-c", FIRST_USE, CUHASH_JIT=0, **environment)
    assert "UnsupportedError" in refused.stderr
    assert python_output(FIRST_USE, **environment) == "jit"
    assert python_output(FIRST_USE, CUHASH_JIT=0, **environment) == "cache"
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    entry.write_bytes(damaged)
    assert python_output(FIRST_USE, **environment) == "jit"


def test_processes_may_fill_the_cache_at_once(device, tmp_path):
    def first_use(_):
        return python_output(FIRST_USE, CUHASH_DEVICE=device, CUHASH_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor(4) as pool:
        assert "jit" in list(pool.map(first_use, range(4)))
    assert first_use(0) == "cache"


def test_a_cache_that_cannot_be_written_is_only_a_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUHASH_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(RuntimeWarning, match="CUHASH_CACHE_DIR"):
        assert cuhash.HyperLogLog(device="cpu").count() == 0


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "damage",
    [lambda *_: b"", lambda own, _: own[:-1], lambda own, _: own + b"\0", lambda _, other: other],
    ids=["empty", "cut", "longer", "another's"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(damage, tmp_path):
    _cache.write(tmp_path, "one", b"image")
    (entry,) = entries(tmp_path)
    _cache.write(tmp_path, "two", b"other")
    (other,) = set(entries(tmp_path)) - {entry}
    entry.write_bytes(damage(entry.read_bytes(), other.read_bytes()))
    assert _cache.read(tmp_path, "one") is None
    _cache.write(tmp_path, "one", b"image")
    assert _cache.read(tmp_path, "one") == b"image"


def test_a_read_only_cache_still_serves_what_it_has():
    # Unlike tmp_path, any user can reach it.
    with tempfile.TemporaryDirectory() as name:
        folder, user = Path(name), os.geteuid()
        _cache.write(folder, "one", b"image")
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o555)
        os.seteuid(user or NOBODY)
        try:
            with pytest.warns(RuntimeWarning, match="Permission denied.*CUHASH_CACHE_DIR"):
                _cache.write(folder, "two", b"other")
            assert (_cache.read(folder, "one"), _cache.read(folder, "two")) == (b"image", None)
        finally:
            os.seteuid(user)


def test_a_full_disk_leaves_the_cache_as_it_was(tmp_path):
    _cache.write(tmp_path, "one", b"image")
    before, limits = entries(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        with pytest.warns(RuntimeWarning, match="CUHASH_CACHE_DIR"):
            _cache.write(tmp_path, "one", bytes(1 << 25))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (entries(tmp_path), _cache.read(tmp_path, "one")) == (before, b"image")


def test_a_process_that_is_killed_while_it_writes(device, tmp_path):
    environment = {"CUHASH_DEVICE": device, "CUHASH_CACHE_DIR": tmp_path}
    dying = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)" + FIRST_USE
    assert run_python("-c", dying, **environment).returncode == -signal.SIGKILL
    assert [python_output(FIRST_USE, **environment) for _ in range(2)] == ["jit", "cache"]
