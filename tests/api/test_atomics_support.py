"""Each answer of atomics.support, held against the machine code."""

import functools
import importlib.metadata
import re
import subprocess

import pytest
from support import (
    ROOT,
    VALUE_DTYPES,
    build_for,
    cuda_major_of,
    every_program,
    nvrtc_for,
    run_python,
    targets_and_strategies,
)

import cuhash
from cuhash._api import _support
from cuhash._core import _dtypes
from cuhash._jit._modules import ModuleSpec
from cuhash.arch._capabilities import FIRST_NVRTC, MEMORIES, OPERATIONS
from cuhash.atomics import support

LONE = ModuleSpec("lone", ROOT / "tests" / "kernels" / "lone_operations.cu")

# An instruction on a generic address brings loops for shared and local memory, which a global
# address never enters. They use ATOMS and CAST.
CAS = {"global": r"ATOMG?(\.E)?\.CAS\b", "shared": r"ATOM\S*\.CAS"}


@functools.cache
def disassemblers():
    wheels = importlib.metadata.distributions(name="nvidia-cuda-nvdisasm")
    found = [wheel.locate_file("nvidia/cu13/bin/nvdisasm") for wheel in wheels]
    return {cuda_major_of(program): program for program in every_program("nvdisasm") + found}


def kernels_of(target, atomics, folder):
    major = nvrtc_for(target) and nvrtc_for(target).version[0]
    if major not in disassemblers():
        pytest.skip(f"no NVRTC and nvdisasm of one release are there for {target}")
    (folder / "lone.cubin").write_bytes(build_for(LONE, atomics, target))
    listing = subprocess.check_output(
        [disassemblers()[major], "-c", folder / "lone.cubin"], text=True
    )
    parts = re.split(r"(?m)^\.text\.(\w+):$", listing)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def loops_in(code):
    """The text from each label to a later branch back to it."""
    for branch in re.finditer(r"BRA\S* [^`\n]*`\((\S+)\)", code):
        start = code.find(f"\n{branch[1]}:", 0, branch.start())
        if start >= 0:
            yield code[start : branch.start()]


def seen_in(code, memory):
    if code is None:
        return "unsupported"
    assert re.search(r"\b(ATOM|RED)", code)
    return "emulated" if any(re.search(CAS[memory], loop) for loop in loops_in(code)) else "native"


@pytest.mark.parametrize(("target", "atomics"), targets_and_strategies("5.0 6.0 7.0 8.0 9.0 12.0"))
@pytest.mark.exhaustive
def test_each_answer_is_what_the_machine_code_does(target, atomics, tmp_path):
    kernels = kernels_of(target, atomics, tmp_path)
    said, seen = {}, {}
    for op in OPERATIONS:
        for dtype in _dtypes.VALUE_DTYPES:
            for memory in MEMORIES:
                name = f"{op}__{dtype.c_type}__{memory}"
                said[name] = support(op, dtype.name, target, atomics, memory=memory)
                seen[name] = seen_in(kernels.get(name), memory)
    assert said == seen


@pytest.mark.parametrize("call", ["xor_(floats, 1)", "add_pair(floats, 1, 1)"])
def test_what_is_unsupported_does_not_compile(call, tmp_path):
    source = tmp_path / "user.cu"
    source.write_text(
        "#include <cuhash/atomics.cuh>\n"
        f"__global__ void kernel(float* floats) {{ cuhash::atomics::{call}; }}"
    )
    with pytest.raises(cuhash.CompileError, match=r"takes? (integers|float16)"):
        build_for(ModuleSpec("user", source), "cas", "sm_90")


def test_targets_with_no_code():
    for dtype in VALUE_DTYPES:
        assert support("add", dtype, "sm_52", "atomic_ref") == "unsupported"
        assert support("add", dtype, "sm_35") == "unsupported"


def test_spellings(monkeypatch):
    for arch in ("sm_60", " SM_60 ", "6.0", 60, (6, 0), "compute_60", "6.0+PTX"):
        assert support(" Fetch_Add", "float64", arch) == "native"
    assert support("and_", "uint8", "sm_52") == "native"
    assert support("add", "float32", "CPU") == "emulated"
    monkeypatch.setenv("CUHASH_ATOMICS", "atomic_ref")
    assert support("add_pair", "float16", "sm_90") == "emulated"


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (("mul", "int32", "sm_90"), ValueError, "op must be one of"),
        (("add", "complex64", "sm_90"), TypeError, "complex64"),
        (("add", "int32", "5.2;9.0"), ValueError, "several"),
        (("add", "int32", "H100"), ValueError, "not an architecture"),
    ],
)
def test_a_bad_question(arguments, error, cause):
    with pytest.raises(error, match=cause):
        support(*arguments)


def test_info_prints_the_table_of_the_device(device, monkeypatch):
    monkeypatch.setenv("CUHASH_DEVICE", device)
    lines = run_python("-m", "cuhash", "info").stdout.splitlines()
    (add,) = [line.split()[2:] for line in lines if line.startswith("add, fetch_add")]
    assert add == [support("add", dtype) for dtype in lines[-6].split()]
    assert add[4] == ("native" if device == "cuda" else "emulated")


def first_native(op, dtype):
    for capability in sorted(FIRST_NVRTC):
        answers = [support(op, dtype, capability, "cas", memory=memory) for memory in MEMORIES]
        if answers[0] == "native":
            return f"sm_{capability}{'' if answers[1] == 'native' else ' †'}"
    return "loop" if answers[0] == "emulated" else "no"


def test_the_table_in_the_docs_is_the_generated_one():
    (_, *dtypes), *rows = _support.table("sm_90")
    lines = [["Operations", *dtypes], ["---"] * (1 + len(dtypes))]
    lines += [[ops, *(first_native(ops.split(",")[0], d) for d in dtypes)] for ops, *_ in rows]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    assert table in (ROOT / "docs" / "atomics.md").read_text(), f"It should be:\n{table}"
