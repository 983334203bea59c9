"""Which image a card gets. The cards are made up, so no GPU is needed."""

import json
import shutil

import pytest
from support import capability_in_elf, needs_nvrtc_for

import cuhash
from cuhash._core import _dtypes
from cuhash._jit._manifest import read_manifest
from cuhash._jit._modules import CONVERT, map_module, sketch_module
from cuhash._jit._resolver import Card, from_bundle, jit_target, resolve
from cuhash._keys import key_type
from cuhash._runtime import get_device
from cuhash._runtime._loading import Loader
from cuhash.arch._matrix import load_matrix

SKETCH = sketch_module(key_type(_dtypes.UINT32, ()))
NEW_DRIVER = (13, 9)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "mine.cu").write_text('extern "C" __global__ void mine() {}')
    (folder / "matrix.toml").write_text(
        'targets = "8.0+PTX 8.6 9.0a"\ntiers.volta_plus.atomics = "cas"\n'
        'modules = [{ container = "HyperLogLog", key = "uint32" }, { source = "mine.cu" }]'
    )
    return cuhash.build(folder / "bundle", folder / "matrix.toml").path


@pytest.fixture
def bundle(built, tmp_path, monkeypatch):
    monkeypatch.setenv("CUHASH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CUHASH_JIT", "0")
    monkeypatch.delenv("CUHASH_TARGET", raising=False)
    return shutil.copytree(built, tmp_path / "moved")


def find(bundle, capability, spec=SKETCH, atomics="auto", driver=NEW_DRIVER):
    card = Card(capability, driver, "Made-up GPU")
    return resolve(card, spec, atomics, load_matrix(), bundle and read_manifest(bundle))


def edit_manifest(bundle, edit):
    document = json.loads((bundle / "manifest.json").read_text())
    edit(document)
    (bundle / "manifest.json").write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("card", "target"),
    [(80, "sm_80"), (89, "sm_86"), (87, "compute_80"), (90, "sm_90a"), (120, "compute_80")],
)
@pytest.mark.parametrize("spec", [SKETCH, CONVERT], ids=["sketch", "convert"])
def test_the_best_image_in_the_bundle(bundle, spec, card, target):
    found = find(bundle, card, spec)
    assert (str(found.target), found.atomics, found.source) == (target, "cas", "bundle")


def test_bundle_then_cache_then_jit(bundle, monkeypatch):
    monkeypatch.setenv("CUHASH_JIT", "1")
    assert [find(None, 86).source, find(None, 86).source] == ["jit", "cache"]
    assert find(bundle, 86).source == "bundle"
    assert find(bundle, 75).source == "jit"
    monkeypatch.setenv("CUHASH_JIT", "0")
    assert find(bundle, 75).source == "cache"


def test_a_forced_target(bundle, monkeypatch):
    monkeypatch.setenv("CUHASH_TARGET", " Compute_80 ")
    assert str(find(bundle, 86).target) == "compute_80"
    with pytest.raises(cuhash.UnsupportedError, match="CUHASH_TARGET is compute_80"):
        find(bundle, 75)
    monkeypatch.setenv("CUHASH_TARGET", "86")
    with pytest.raises(ValueError, match="sm_86 or compute_86"):
        find(bundle, 86)


def test_when_nothing_fits_the_error_has_the_line_to_add(bundle, tmp_path):
    with pytest.raises(cuhash.UnsupportedError) as caught:
        find(bundle, 75)
    line = 'targets = ["sm_80", "sm_86", "sm_90a", "compute_80", "sm_75"]'
    for part in (
        "Made-up GPU",
        "7.5",
        "It has sm_80, sm_86, sm_90a, compute_80.",
        line,
        "CUHASH_JIT=0",
    ):
        assert part in str(caught.value)
    with pytest.raises(cuhash.UnsupportedError, match='container = "HashMap", key = "uint32"'):
        find(bundle, 80, map_module(key_type(_dtypes.UINT32, ()), _dtypes.UINT32))
    with pytest.raises(cuhash.UnsupportedError, match="lacks 'atomic_ref'"):
        find(bundle, 80, atomics="atomic_ref")


def test_images_newer_than_the_driver_are_not_used(bundle):
    edit_manifest(bundle, lambda document: [i.update(nvrtc="13.5") for i in document["images"]])
    assert str(find(bundle, 86, driver=(13, 0)).target) == "sm_86"
    with pytest.raises(cuhash.UnsupportedError, match=r"compute_80 from NVRTC 13\.5.*CUDA 13\.0"):
        find(bundle, 120, driver=(13, 0))
    with pytest.raises(cuhash.UnsupportedError, match=r"CUDA 12\.4.*cuhash\[cu12\]"):
        find(bundle, 86, driver=(12, 4))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data[:99] + b"!" + data[100:]]
)
def test_a_damaged_image_is_never_returned(bundle, damage, monkeypatch):
    whole = find(bundle, 80).image
    for path in bundle.glob("*.sm_80.*"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(cuhash.FormatError, match="damaged"):
        find(bundle, 80)
    with pytest.raises(cuhash.FormatError, match="damaged"):
        from_bundle(read_manifest(bundle), Card(80, NEW_DRIVER), "mine", "auto")
    monkeypatch.setenv("CUHASH_JIT", "1")
    with pytest.warns(RuntimeWarning, match="damaged"):
        assert find(bundle, 80)[::3] == (whole, "jit")


def test_only_a_projects_own_modules_outlive_the_sources(bundle, monkeypatch):
    edit_manifest(bundle, lambda document: document.update(sources="another release's"))
    with pytest.raises(cuhash.UnsupportedError, match="Rebuild"):
        find(bundle, 80)
    assert (
        from_bundle(read_manifest(bundle), Card(80, NEW_DRIVER), "mine", "auto").source == "bundle"
    )
    monkeypatch.setenv("CUHASH_JIT", "1")
    assert find(bundle, 80).source == "jit"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(version=2), "version 2.*Upgrade"),
        (lambda document: document.update(format="other"), "not a cuhash manifest"),
        (lambda document: document.update(images=7), "damaged"),
        (lambda document: document["images"][0].pop("sha256"), "damaged"),
        (lambda document: document["images"][0].update(target="sm_75"), "does not match"),
        (lambda document: document["images"][0].update(file="../secret"), "does not match"),
    ],
)
def test_a_bad_manifest_is_refused(bundle, edit, message):
    edit_manifest(bundle, edit)
    with pytest.raises(cuhash.FormatError, match=message):
        cuhash.Bundle(bundle)


def test_a_folder_that_is_no_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("CUHASH_BUNDLE", str(tmp_path))
    with pytest.raises(cuhash.FormatError, match="cuhash build"):
        cuhash.HyperLogLog(device="cpu")


@pytest.mark.parametrize(
    ("installed", "card", "driver", "expected"),
    [
        (["13.5", "12.9"], 70, (13, 0), ("sm_70", "12.9")),
        (["13.5", "12.9"], 90, (13, 0), ("sm_90", "13.5")),
        (["13.5", "12.9"], 90, (12, 4), ("sm_90", "12.9")),
        (["13.5", "12.9"], 101, (12, 9), ("sm_101", "12.9")),
        (["13.5"], 130, (14, 0), ("compute_120", "13.5")),
        (["13.9"], 130, (13, 7), ("sm_130", "13.9")),
    ],
)
def test_what_is_compiled_for_a_card(bundle, pretend_nvrtcs, installed, card, driver, expected):
    pretend_nvrtcs(*installed)
    assert tuple(map(str, jit_target(Card(card, driver), load_matrix()))) == expected


def test_a_card_that_no_compiler_serves_names_the_extra(bundle, pretend_nvrtcs):
    pretend_nvrtcs("13.0")
    with pytest.raises(cuhash.UnsupportedError, match=r"6\.1.*cuhash\[legacy\]"):
        find(None, 61)
    with pytest.raises(cuhash.UnsupportedError, match=r"cuhash\[cu12\]"):
        find(None, 86, driver=(12, 4))


@needs_nvrtc_for("sm_52")
def test_jit_on_maxwell(bundle, monkeypatch):
    monkeypatch.setenv("CUHASH_JIT", "1")
    assert capability_in_elf(find(None, 52, driver=(13, 0)).image) == 52
    with pytest.raises(cuhash.UnsupportedError, match=r"atomic_ref.*pre_pascal"):
        find(None, 52, atomics="atomic_ref")


def test_a_loader_follows_its_bundle_through_a_rebuild(bundle, monkeypatch):
    monkeypatch.setattr("cuhash._runtime._loading.load_module", lambda *arguments: arguments[-1])
    loader = Loader(get_device("cpu"), "cas", bundle)
    edit_manifest(bundle, lambda document: document.update(sources="rebuilt"))
    assert loader(CONVERT).sources == "rebuilt"
