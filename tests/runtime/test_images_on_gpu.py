"""Bundles and the older targets' code, run on this card."""

import numpy as np
import pytest
from support import bits, needs_gpu, needs_nvrtc_for, python_output, random_bits

import cuhash

pytestmark = needs_gpu

USE_EVERYTHING = """
import numpy as np, cuhash
m, sketch = cuhash.HashMap("int64", "int64"), cuhash.HyperLogLog("int64")
small = cuhash.HashMap("int32", "int32")
small.insert(np.arange(50_000, dtype="int32"), 1)
narrow = small.keys()
m.accumulate(narrow, op="max")
sketch.add(narrow)
m.erase(np.arange(40_000))
assert cuhash.unique_counts([4, 4]).counts.tolist() == cuhash.join([1], [0, 0, 1])[1].tolist()
cells = np.zeros(3, "float32")
cuhash.atomics.add(cells, [2, 2], 1.5)
assert cells.tolist() == [0, 0, 3]
assert len(m.keys()) == 10_000 and abs(sketch.count() - 50_000) < 2000
print(m.image.source, sketch.image.source, "libnvrtc" in open("/proc/self/maps").read())
"""


@pytest.fixture(autouse=True)
def _no_forced_target(monkeypatch):
    monkeypatch.delenv("CUHASH_TARGET", raising=False)


def test_a_bundle_runs_without_loading_nvrtc(tmp_path):
    bundle = cuhash.build(tmp_path / "bundle", arch="native").path
    for atomics in cuhash.plan(arch="native").targets[0].atomics:
        printed = python_output(
            USE_EVERYTHING,
            CUHASH_BUNDLE=bundle,
            CUHASH_JIT=0,
            CUHASH_ATOMICS=atomics,
            CUHASH_CACHE_DIR=tmp_path / "empty",
        )
        assert printed == "bundle bundle False"


def test_two_libraries_each_have_their_own_bundle(tmp_path, monkeypatch):
    (tmp_path / "matrix.toml").write_text('modules = [{ container = "HyperLogLog", key = "i8" }]')
    (native,) = {planned.target for planned in cuhash.plan(arch="native").targets}
    targets = [str(native), f"compute_{native.capability}"]
    bundles = [cuhash.build(tmp_path / t, tmp_path / "matrix.toml", arch=t).path for t in targets]
    monkeypatch.setenv("CUHASH_BUNDLE", str(bundles[0]))
    sketches = [cuhash.HyperLogLog(), cuhash.HyperLogLog(bundle=cuhash.Bundle(bundles[1]))]
    assert [sketch.image for sketch in sketches] == [(target, "bundle") for target in targets]
    for sketch in sketches:
        sketch.add([1, 2])
        assert sketch.count() == 2


def results(atomics):
    keys = np.random.default_rng(0).integers(0, 100_000, 2_000_000)
    for dtype, ops in [("int64", ("add", "min", "and")), ("float64", ("add", "max"))]:
        for op in ops:
            m = cuhash.HashMap("int64", dtype, atomics=atomics)
            m.accumulate(keys, random_bits(len(keys), "int32"), op)
            m.erase(keys[:70_000])
            yield m.image.target, bits(m.get(np.arange(100_000), -1))
    for dtype in ("int16", "int64"):
        sketch = cuhash.HyperLogLog(dtype, atomics=atomics)
        sketch.add(keys.astype(dtype))
        yield sketch.image.target, sketch.registers()


@needs_nvrtc_for("compute_52")
@pytest.mark.parametrize(
    ("target", "atomics"),
    [
        ("compute_52", "cas"),
        *((f"compute_{c}", a) for c in (61, 70) for a in ("cas", "atomic_ref")),
    ],
)
def test_an_older_image_gives_the_results_of_the_cards_own(target, atomics, monkeypatch):
    expected = list(results("cas"))
    monkeypatch.setenv("CUHASH_TARGET", target)
    for (loaded, old), (_, own) in zip(results(atomics), expected, strict=True):
        assert loaded == target
        np.testing.assert_array_equal(old, own)
