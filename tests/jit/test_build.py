"""`cuhash build`: what it writes, what it rebuilds, and what a failure leaves."""

import hashlib
import itertools
import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import capability_in_elf, needs_nvrtc_for, run_python

import cuhash
from cuhash._api._cli import main
from cuhash._jit._manifest import read_manifest
from cuhash._jit._nvrtc import GpuBuild
from cuhash._jit._toolchains import installed_nvrtcs

KERNEL = """
#include "near.cuh"
#include <far.cuh>
extern "C" __global__ void scale(float* x) { x[0] = x[1] / x[2] * NEAR * FAR; }
"""
STORES_VALUE = 'extern "C" __global__ void scale(int* x) { *x = VALUE; }'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CUHASH_CACHE_DIR", str(tmp_path / "cache"))
    root = tmp_path / "a project, $(mine)"
    (root / "my headers").mkdir(parents=True)
    (root / "scale.cu").write_text(KERNEL)
    (root / "near.cuh").write_text("#define NEAR 2")
    (root / "my headers" / "far.cuh").write_text("#define FAR 3")
    (root / "other.cu").write_text('extern "C" __global__ void other() {}')
    write_matrix(root)
    return root


def write_matrix(root, options=""):
    (root / "matrix.toml").write_text(
        'targets = "8.0+PTX"\n[tiers.volta_plus]\natomics = "cas"\n'
        '[[modules]]\nsource = "other.cu"\n'
        f'[[modules]]\nsource = "scale.cu"\ninclude = "my headers"\n{options}'
    )


def build(root, **options):
    """How many images were compiled, with no help from the cache."""
    shutil.rmtree(root.parent / "cache", ignore_errors=True)
    return cuhash.build(root / "out", root / "matrix.toml", **options).compiled


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def scale_ptx(root):
    (path,) = (root / "out").glob("scale.*.ptx")
    return path.read_text()


def test_a_bundle_is_images_and_a_manifest_with_checksums(project):
    seen = []
    assert build(project, progress=lambda *counts: seen.append(counts)) == 4
    assert seen == [(1, 4), (2, 4), (3, 4), (4, 4)]
    files = snapshot(project / "out")
    manifest = json.loads(files.pop("manifest.json"))
    assert manifest["version"] == 1
    assert {image["file"]: image["sha256"] for image in manifest["images"]} == {
        name: hashlib.sha256(data).hexdigest() for name, data in files.items()
    }
    assert [capability_in_elf(data) for name, data in files.items() if "cubin" in name] == [80, 80]
    assert ".target sm_80" in scale_ptx(project)


def test_only_what_changed_is_rebuilt(project):
    build(project)
    before = snapshot(project / "out")
    assert build(project) == 0
    assert snapshot(project / "out") == before
    for header, text in [("near.cuh", "#define NEAR 5"), ("my headers/far.cuh", "#define FAR 7")]:
        (project / header).write_text(text)
        assert build(project) == 2
    assert build(project, arch="8.0+PTX 9.0") == 2
    next((project / "out").glob("other.sm_90.*")).write_bytes(b"damaged")
    assert build(project, arch="9.0") == 1
    assert len(snapshot(project / "out")) == 3
    assert build(project.rename(project.parent / "moved"), arch="9.0") == 0


@pytest.mark.parametrize(
    "directive",
    [
        '/* ours */ #include "value.cuh"',
        '/* two\nlines */ #include "value.cuh"',
        '# /* a */ include /* b */ "value.cuh"',
        '#inc\\\nlude \\\r\n "value.cuh"',
        "#include <wrapper.cuh>",
    ],
)
def test_a_header_is_followed_however_it_is_included(project, directive):
    (project / "wrapper.cuh").write_text("#include_next <wrapper.cuh>")
    (project / "my headers" / "wrapper.cuh").write_text('#include "value.cuh"')
    (project / "scale.cu").write_text(f"{directive}\n{STORES_VALUE}")
    for value in ("7709", "7710"):
        (project / "my headers" / "value.cuh").write_text(f"#define VALUE {value}")
        build(project)
        assert value in scale_ptx(project)
    assert build(project) == 0


def test_a_header_named_by_a_macro_is_never_taken_as_unchanged(project):
    (project / "other.cu").write_text('#define name "near.cuh"\n#include name')
    assert (build(project), build(project)) == (4, 2)


def test_a_header_saved_during_a_build_does_not_outlive_its_undoing(project, monkeypatch):
    header, run = project / "near.cuh", GpuBuild.run
    (project / "scale.cu").write_text(f'#include "near.cuh"\n{STORES_VALUE}')

    def save_and_run(build):
        if build.spec.name == "scale":
            header.write_text("#define VALUE 7811")
        return run(build)

    for compiler, expected in [(save_and_run, "7811"), (run, "7810")]:
        header.write_text("#define VALUE 7810")
        monkeypatch.setattr(GpuBuild, "run", compiler)
        cuhash.build(project / "out", project / "matrix.toml", arch="compute_80")
        assert expected in scale_ptx(project)


def test_a_header_that_appears_is_a_change_and_a_comment_is_not(project):
    (project / "other.cu").write_text('// #include THIS\n#if __has_include("new.cuh")\n#endif')
    assert (build(project), build(project)) == (4, 0)
    (project / "new.cuh").touch()
    assert build(project) == 2


def test_headers_in_the_working_directory_are_not_read(project, monkeypatch):
    (project.parent / "near.cuh").write_text("#error the wrong file")
    monkeypatch.chdir(project.parent)
    assert build(project) == 4


def test_defines_and_fast_math_reach_the_compiler_as_written(project):
    (project / "near.cuh").write_text(
        "#define NEAR 1\n"
        'static_assert(sizeof(TEXT) == sizeof("a, b; $(c) -d") && ON && HALF == .5);'
    )
    defines = "defines = { TEXT = '\"a, b; $(c) -d\"', ON = true, HALF = 0.5 }\n"
    write_matrix(project, defines)
    build(project)
    assert "div.rn.f32" in scale_ptx(project)
    write_matrix(project, defines + "fast_math = true")
    assert build(project) == 2
    assert "div.approx.ftz.f32" in scale_ptx(project)


def test_info_checks_every_image_of_the_bundle(project, monkeypatch, capsys):
    def about_images():
        assert main(["info"]) == 0
        (line,) = (
            line for line in capsys.readouterr().out.split("\n") if line.startswith("images")
        )
        return line

    build(project)
    monkeypatch.setenv("CUHASH_BUNDLE", str(project / "out"))
    assert cuhash.Bundle(project / "out").modules == ("other", "scale")
    assert "all 4 are intact" in about_images()
    cut, lost = sorted((project / "out").glob("scale.*"), reverse=True)
    cut.write_bytes(cut.read_bytes()[:10])
    lost.unlink()
    assert f"2 of 4 are missing or damaged, such as {cut.name}" in about_images()


@pytest.mark.parametrize("forced", ["compute_52", "sm_90"])
def test_a_forced_target_does_not_answer_for_other_cards(project, monkeypatch, forced):
    build(project)
    monkeypatch.setenv("CUHASH_TARGET", forced)
    bundle = cuhash.Bundle(project / "out")
    assert [bundle.has("scale", capability=card) for card in ("7.5", "8.6")] == [False, True]


def test_a_build_says_which_driver_its_ptx_needs(project, monkeypatch, capsys):
    newest = max(installed_nvrtcs())
    if newest < (13, 0):
        pytest.skip("needs NVRTC 13")
    monkeypatch.setattr("cuhash._api._planning.installed_nvrtcs", lambda: [newest])
    options = ["--matrix", str(project / "matrix.toml"), "--out", str(project / "out")]
    assert main(["build", *options]) == 0
    assert f"needs a driver for CUDA 13.{newest[1]} or later" in capsys.readouterr().err


def test_a_failed_build_leaves_things_as_they_were(project):
    (project / "near.cuh").write_text("#error not today")
    with pytest.raises(cuhash.CompileError, match="not today"):
        build(project)
    assert not (project / "out").exists()
    (project / "near.cuh").write_text("#define NEAR 2")
    build(project)
    before = snapshot(project / "out")
    (project / "other.cu").write_text("// changed, and fine")
    (project / "near.cuh").write_text("#error not today")
    with pytest.raises(cuhash.CompileError):
        build(project)
    assert snapshot(project / "out") == before


def test_a_build_stopped_while_it_writes_leaves_the_old_bundle_whole(project, monkeypatch):
    build(project)
    before = snapshot(project / "out")
    (project / "near.cuh").write_text("#define NEAR 9")
    replace = Path.replace

    def stop_at_the_manifest(source, target):
        if target.name == "manifest.json":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop_at_the_manifest)
        with pytest.raises(KeyboardInterrupt):
            build(project)
    assert before.items() < snapshot(project / "out").items()
    build(project)
    assert len(snapshot(project / "out")) == 5


def test_other_files_in_the_folder_are_safe(project):
    (project / "out").mkdir()
    (project / "out" / "manifest.json").write_text('{"name": "my web page"}')
    with pytest.raises(cuhash.FormatError, match="overwritten"):
        build(project)
    (project / "out" / "manifest.json").rename(project / "out" / "mine.cubin")
    build(project)
    (project / "out" / "manifest.json").write_text("damaged")
    build(project)
    assert (project / "out" / "mine.cubin").read_text() == '{"name": "my web page"}'
    assert cuhash.Bundle(project / "out").has("scale", capability="8.0")


def test_with_no_compiler_for_a_target_nothing_is_built(project, pretend_nvrtcs, capsys):
    pretend_nvrtcs("13.0")
    options = ["--matrix", str(project / "matrix.toml"), "--out", str(project / "out")]
    assert main(["build", "--arch", "5.2 7.0 8.6", *options]) == 2
    assert (
        "sm_52, sm_70: needs NVRTC 12: install the extra cuhash[legacy]" in capsys.readouterr().err
    )
    assert not (project / "out").exists()
    assert not (project.parent / "cache").exists()


@pytest.mark.parametrize("missing", ["scale.cu", "my headers"])
def test_a_missing_path_is_named(project, missing):
    (project / missing).rename(project / "elsewhere")
    with pytest.raises(cuhash.MatrixError, match=f"module scale.*{missing}"):
        build(project)


def test_a_module_that_no_target_wants_is_reported(project, capsys):
    write_matrix(project, 'tiers = "pascal"')
    assert (
        main(["build", "--matrix", str(project / "matrix.toml"), "--out", str(project / "o")]) == 0
    )
    assert "scale was not built" in capsys.readouterr().out


@needs_nvrtc_for("sm_50")
def test_one_command_uses_both_compilers(project):
    arguments = ["--matrix", "matrix.toml", "--arch", "5.0 6.0 7.0 8.6", "--out", "out"]
    finished = run_python(
        "-m", "cuhash", "build", *arguments, cwd=project, FORCE_COLOR=1, TERM="xterm"
    )
    assert finished.returncode == 0, finished.stderr
    assert "Building" in finished.stderr
    cubins = (project / "out").glob("scale.*.cas.*")
    assert sorted(capability_in_elf(path.read_bytes()) for path in cubins) == [50, 60, 70, 86]
    assert ": 0 compiled" in run_python("-m", "cuhash", "build", *arguments, cwd=project).stdout


KILLED_AT_A_STEP = """
import itertools, os, sys, cuhash

steps = itertools.count(1)

def dying(function):
    def step(*arguments, **options):
        if next(steps) == int(sys.argv[1]):
            os.kill(os.getpid(), 9)
        return function(*arguments, **options)
    return step

for name in ("fsync", "replace", "rename", "unlink"):
    setattr(os, name, dying(getattr(os, name)))
cuhash.build("out", "matrix.toml")
"""


def images_in(folder):
    manifest = read_manifest(folder)
    return [manifest.read_image(entry) for entry in manifest.entries]


@pytest.mark.parametrize("has_earlier", [True, False])
def test_a_killed_build_leaves_the_old_bundle_or_the_new(project, has_earlier):
    out, matrix = project / "out", project / "matrix.toml"
    matrix.write_text(matrix.read_text().replace("8.0+PTX", "8.0"))
    earlier = cuhash.build(project / "earlier", matrix).path
    (project / "near.cuh").write_text("#define NEAR 5")
    new = images_in(cuhash.build(project / "new", matrix).path)
    for step in itertools.count(1):
        shutil.rmtree(out, ignore_errors=True)
        if has_earlier:
            shutil.copytree(earlier, out)
        killed = run_python("-c", KILLED_AT_A_STEP, step, cwd=project)
        if has_earlier or out.exists():
            assert images_in(out) in (images_in(earlier), new)
        assert images_in(cuhash.build(out, matrix).path) == new
        if killed.returncode != -signal.SIGKILL:
            break
    assert (killed.returncode, step > 3) == (0, True), killed.stderr


def test_processes_may_build_one_bundle_at_once(project):
    def build_for(arch):
        return run_python("-m", "cuhash", *arguments, "--arch", arch, cwd=project).returncode

    arguments = ("build", "--matrix", "matrix.toml", "--out", "out")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build_for, ["8.0", "8.6", "8.0", "9.0"])) == [0] * 4
    assert len(images_in(project / "out")) == len(snapshot(project / "out")) - 1 == 2


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_has_is_false_for_a_damaged_image_and_says_why(project, damage):
    build(project)
    (cubin,) = (project / "out").glob("scale.*.cubin")
    damage(cubin)
    bundle = cuhash.Bundle(project / "out")
    with pytest.warns(RuntimeWarning, match=cubin.name):
        assert not bundle.has("scale", capability="8.0")
    assert bundle.has("scale", capability="9.0")
    assert bundle.has("other", capability="8.0")


def test_a_module_whose_kernels_are_all_mangled_is_refused(project):
    (project / "other.cu").write_text("__global__ void k() {}")
    with pytest.raises(cuhash.MatrixError, match=r'other\.cu has no extern "C" kernel'):
        build(project)
    assert not (project / "out").exists()


def test_a_module_with_no_kernel_is_said_to_be_empty(project):
    (project / "other.cu").write_text('extern "C" __device__ __noinline__ int f() { return 1; }')
    report = cuhash.build(project / "out", project / "matrix.toml")
    assert 'other.cu has no extern "C" kernel' in report.cautions[-1]
    bundle = cuhash.Bundle(project / "out")
    assert not any(bundle.has("other", capability=card) for card in (80, 90))


def test_a_module_has_nothing_for_a_card_whose_kernel_is_left_out(project):
    (project / "other.cu").write_text(
        '#if __CUDA_ARCH__ > 800\nextern "C" __global__ void k() {}\n#endif'
    )
    build(project, arch="8.0 9.0 12.0")
    bundle = cuhash.Bundle(project / "out")
    assert [bundle.has("other", capability=card) for card in (80, 90, 120)] == [False, True, True]
