"""Devices, strategies, the matrix and the cache, as the environment chooses them."""

import pytest
from support import GPUS, needs_gpu, python_output, run_python

import cuhash
from cuhash._api._cli import main


def test_import_touches_nothing(tmp_path):
    code = """
import sys
before = set(sys.modules)
import cuhash
print({name.split(".")[0] for name in set(sys.modules) - before} & {"cuda", "torch", "cupy"})
"""
    assert python_output(code, CUHASH_CACHE_DIR=tmp_path / "cache") == "set()"
    assert not (tmp_path / "cache").exists()


def test_with_no_gpu_the_cpu_is_used_after_one_warning():
    code = "import cuhash; print(cuhash.HyperLogLog().device, cuhash.HyperLogLog().device)"
    finished = run_python("-W", "always", "-c", code, CUDA_VISIBLE_DEVICES="")
    assert finished.stdout.split() == ["cpu", "cpu"]
    assert finished.stderr.count("<string>:1: RuntimeWarning: cuhash sees no GPU") == 1


def test_a_gpu_that_fails_to_start_raises(monkeypatch):
    from cuda.bindings import driver

    monkeypatch.setattr(driver, "cuInit", lambda _: (driver.CUresult.CUDA_ERROR_UNKNOWN,))
    with pytest.raises(cuhash.Error, match="CUDA_ERROR_UNKNOWN"):
        cuhash.HyperLogLog()


def test_defaults_from_the_environment(monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", " CPU ")
    monkeypatch.setenv("CUHASH_ATOMICS", "Atomic_Ref")
    sketch = cuhash.HyperLogLog()
    assert (sketch.device, sketch.atomics) == ("cpu", "atomic_ref")
    assert cuhash.HyperLogLog(atomics="cas").atomics == "cas"
    monkeypatch.setenv("CUHASH_ATOMICS", "")
    assert cuhash.HyperLogLog().atomics == "cas"


@pytest.mark.parametrize("name", ["CUHASH_DEVICE", "CUHASH_ATOMICS"])
def test_a_bad_variable_is_named(name, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", "cpu")
    monkeypatch.setenv(name, "fast")
    with pytest.raises(ValueError, match=f"{name}.*fast"):
        cuhash.HyperLogLog()
    assert main(["info"]) == 2


def test_the_matrix_chooses_the_strategy(device, tmp_path, monkeypatch):
    matrix = tmp_path / "matrix.toml"
    matrix.write_text('[tiers.volta_plus]\nmin = "7.0"\natomics = ["atomic_ref"]')
    monkeypatch.setenv("CUHASH_MATRIX", str(matrix))
    monkeypatch.delenv("CUHASH_TARGET", raising=False)
    assert cuhash.HyperLogLog(device=device).atomics == "atomic_ref"
    with pytest.raises(cuhash.UnsupportedError, match=r"'cas'.*matrix\.toml"):
        cuhash.HyperLogLog(device=device, atomics="cas")


@needs_gpu
def test_a_target_that_cannot_run_here_is_refused(monkeypatch):
    monkeypatch.setenv("CUHASH_TARGET", "sm_53")
    with pytest.raises(cuhash.UnsupportedError, match="sm_53"):
        cuhash.HyperLogLog(device="cuda")


@pytest.mark.parametrize(
    "environment", [{"PATH": "", "CXX": ""}, {"CXX": "nope++"}, {"CXX": "false"}]
)
def test_a_missing_compiler_says_what_to_install(environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(cuhash.CompileError, match=r"apt install g\+\+"):
        cuhash.HyperLogLog(device="cpu")


def test_info(tmp_path):
    finished = run_python("-m", "cuhash", "info", CUHASH_CACHE_DIR=tmp_path / "[kept]")
    assert finished.returncode == 0
    for expected in ("GPU", "driver", "NVRTC", "tier", "cas", str(tmp_path / "[kept]")):
        assert expected in finished.stdout
    assert ("compute capability" in finished.stdout) == (GPUS > 0)


def test_a_command_line_mistake_has_no_traceback(tmp_path):
    finished = run_python("-m", "cuhash", "info", CUHASH_MATRIX=tmp_path / "missing.toml")
    assert finished.returncode == 2
    assert "missing.toml" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_the_warning_of_no_gpu_names_the_callers_line():
    code = "import cuhash\ncuhash.unique_values([1])"
    assert "<string>:2: RuntimeWarning" in run_python("-c", code, CUDA_VISIBLE_DEVICES="").stderr


def test_a_set_of_packages_that_does_not_import_is_named(tmp_path):
    breaking = "import sys; sys.modules['cuda.core'] = None; import cuhash; "
    info = run_python(
        "-c", breaking + "from cuhash._api._cli import main; sys.exit(main(['info']))"
    )
    assert (info.returncode, info.stdout) == (2, "")
    building = f"cuhash.build({str(tmp_path / 'out')!r}, arch='8.0')"
    build = run_python("-c", breaking + building, CUHASH_CACHE_DIR=tmp_path)
    for finished in (info, build):
        assert "cuda.core does not import with cuda-core 1." in finished.stderr.splitlines()[-1]
