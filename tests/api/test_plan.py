"""The planner, from Python and from the command line."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import GPUS, ROOT, python_output

import cuhash
from cuhash._api._cli import main


@pytest.fixture
def plan(capsys):
    def plan(*arguments):
        assert main(["plan", *arguments]) == 0
        return capsys.readouterr().out

    return plan


def test_json(plan, pretend_nvrtcs):
    pretend_nvrtcs("13.0", "12.9")
    printed = json.loads(
        plan("--arch", "5.2 6.1 8.0+PTX 11.0", "--device", "9.0", "--format", "json")
    )
    both = ["cas", "atomic_ref"]
    assert [tuple(row.values()) for row in printed["targets"]] == [
        ("sm_52", "pre_pascal", ["cas"], "12.9", None),
        ("sm_61", "pascal", both, "12.9", None),
        ("sm_80", "volta_plus", both, "13.0", None),
        ("sm_110", "volta_plus", both, "13.0", None),
        ("compute_80", "volta_plus", both, "12.9", None),
    ]
    assert list(printed["targets"][0]) == ["target", "tier", "atomics", "nvrtc", "reason"]
    assert printed["selected"] == "compute_80"
    assert "no cubin" in printed["why"]


def test_a_target_with_no_compiler_stays_in_the_plan(plan, pretend_nvrtcs):
    pretend_nvrtcs("13.0")
    reasons = {t.reason: t.nvrtc for t in cuhash.plan(arch="3.5 7.0 9.9 10.7").targets}
    assert set(reasons.values()) == {None}
    for reason, cure in zip(
        reasons, ["older", "cuhash[legacy]", "correct it", "13.5"], strict=True
    ):
        assert cure in reason
    assert "sm_70: needs NVRTC 12: install the extra cuhash[legacy]" in plan("--arch", "7.0")


@pytest.mark.parametrize(
    ("nvrtcs", "is_cautioned"), [(("13.5",), True), (("13.5", "12.9"), False), (("12.8",), False)]
)
def test_ptx_that_needs_a_newer_driver_than_it_might(plan, pretend_nvrtcs, nvrtcs, is_cautioned):
    pretend_nvrtcs(*nvrtcs)
    # Only NVRTC 13 knows 11.0, so there is nothing to advise.
    lines = [line for line in plan("--arch", "8.0+PTX 11.0+PTX").splitlines() if "driver" in line]
    opening = "compute_80: PTX from NVRTC 13.5 needs a driver for CUDA 13.5 or later."
    assert [line.startswith(opening) and "[legacy]" in line for line in lines] == [
        True
    ] * is_cautioned


def test_cuda_12_bindings_mean_cubins_that_a_cuda_12_driver_loads(pretend_nvrtcs, monkeypatch):
    pretend_nvrtcs("13.0", "12.9")
    monkeypatch.setattr("cuhash._api._planning.bindings_major", lambda: 12)
    assert [planned.nvrtc for planned in cuhash.plan(arch="9.0 11.0").targets] == ["12.9", "13.0"]


@pytest.mark.parametrize(
    ("arch", "card", "selected"),
    [
        ("8.0 8.6+PTX", "8.9", "sm_86"),
        ("8.0 compute_86", 8.6, "sm_80"),
        ("8.0+PTX 8.6", "sm_87", "compute_80"),
        ("9.0 9.0a", 90, "sm_90a"),
        ("9.0a+PTX", "10.0", "None"),
        ("10.0f 10.0a", "10.3", "sm_100f"),
        ("52;70", "12.0", "compute_70"),
        (8.6, (8, 0), "None"),
    ],
)
def test_what_a_card_would_load(arch, card, selected):
    assert str(cuhash.plan(arch=arch).select(card).target) == selected


def test_the_table_says_what_to_add(plan):
    assert 'add "sm_75"' in plan("--arch", "8.6", "--device", "7.5")


def test_a_target_that_the_tier_hides_is_not_called_missing(plan):
    printed = plan("--arch", "5.2 8.0", "--tier", "volta_plus", "--device", "5.2")
    assert "Selected: none (5.2 would load sm_52, which --tier leaves out)" in printed


def test_the_device_is_answered_beside_a_list_for_another_tool(capsys):
    assert main(["plan", "--arch", "8.0", "--device", "8.6", "--format", "cmake"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "80-real\n"
    assert "Selected: sm_80" in printed.err


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["--arch", "52;90;100;120;121", "--tier", "volta_plus"], "90;100;120;121"),
        (["--arch", "5.2", "6.0+PTX", "compute_90a", "10.0f"], "52-real;60;90a-virtual;100f-real"),
        (["--arch", "-arch=sm_86"], "86"),
        (["--arch", "-gencode", "arch=compute_80,code=sm_80", "-arch", "sm_90"], "80-real;90"),
        (["--arch", "-gencode arch=compute_86,code=sm_86", "--arch", "7.5"], "75-real;86-real"),
        (["--arch", "9.0", "--tier", "Pre-Pascal"], ""),
        (["--arch", "86;90a-real", "--format", "torch"], "8.6+PTX;9.0a"),
        (["--arch", "8.7 8.8 10.1 11.0+PTX Rubin", "--format", "torch"], "8.7;10.7+PTX;11.0+PTX"),
    ],
)
def test_lists_for_other_tools(plan, arguments, printed):
    assert plan("--format", "cmake", *arguments) == printed + "\n"


@pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("nvcc")), reason="needs cmake and nvcc"
)
def test_cmake_takes_the_list_as_it_is(tmp_path):
    architectures = cuhash.plan(arch="5.2 7.5 9.0+PTX compute_80", tier="volta_plus").for_cmake()
    (tmp_path / "k.cu").touch()
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p CUDA)\nadd_library(k OBJECT k.cu)"
    )
    options = [f"-DCMAKE_CUDA_ARCHITECTURES={architectures}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run(["cmake", *options, "."], cwd=tmp_path, check=True, capture_output=True)
    (entry,) = json.loads((tmp_path / "compile_commands.json").read_text())
    flags = [word for word in entry["command"].split() if "generate-code" in word]
    assert (
        " ".join(map(str, cuhash.arch.parse_targets(flags))) == "sm_75 sm_90 compute_80 compute_90"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arch", "8.0a"], "'8.0a'"),
        (["--arch", ""], "empty"),
        (["--tier", "ampere"], "volta_plus"),
        (["--device", "ampere"], "several"),
        (["--arch", "10.0f", "--format", "torch"], "sm_100f"),
        (["--arch", "8.8", "--format", "torch"], "sm_88"),
        (["--matrix", "absent.toml"], "absent.toml"),
    ],
)
def test_a_mistake_exits_2(capsys, arguments, message):
    assert main(["plan", *arguments]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert message in printed.err


def test_a_reader_that_stops_early_is_no_mistake():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as unread:
        command = [sys.executable, "-u", "-m", "cuhash", "plan", "--format", "json"]
        finished = subprocess.run(command, stdout=unread, stderr=subprocess.PIPE, cwd=ROOT)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_native(monkeypatch):
    monkeypatch.delenv("CUHASH_TARGET", raising=False)
    if GPUS:
        loaded = cuhash.HyperLogLog(device="cuda").image.target
        assert loaded in [str(planned.target) for planned in cuhash.plan(arch="native").targets]
    else:
        with pytest.raises(ValueError, match="no GPU"):
            cuhash.plan(arch="native")


def test_planning_loads_neither_cuda_nor_a_compiler():
    code = "import cuhash; cuhash.plan(); maps = open('/proc/self/maps').read()\n"
    assert python_output(code + "print('libnvrtc' in maps, 'libcuda' in maps)") == "False False"


def test_torch_takes_the_default_list(torch, capsys, monkeypatch):
    from torch.utils.cpp_extension import _get_cuda_arch_flags

    assert main(["plan", "--format", "torch"]) == 0
    printed = capsys.readouterr()
    assert "sm_88 is left out" in printed.err
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", printed.out.strip())
    ours = {str(planned.target) for planned in cuhash.plan().targets}
    assert set(map(str, cuhash.arch.parse_targets(_get_cuda_arch_flags()))) == ours - {"sm_88"}


@pytest.mark.parametrize(
    ("card", "selected", "old", "new"),
    [
        ("5.2", "sm_52", "sm_52", None),
        ("6.1", "compute_52", "compute_52", None),
        ("9.0", "sm_90", "compute_52", "sm_90"),
    ],
)
def test_a_module_that_is_limited_to_some_tiers(plan, tmp_path, card, selected, old, new):
    (tmp_path / "m.toml").write_text(
        'targets = "5.2+PTX 6.1 9.0"\nmodules = [{ source = "old.cu", tiers = "pre_pascal" }, '
        '{ source = "new.cu", tiers = "volta_plus" }]'
    )
    arguments = ("--matrix", str(tmp_path / "m.toml"), "--device", card)
    printed = json.loads(plan(*arguments, "--format", "json"))
    assert (printed["selected"], printed["modules"]) == (selected, {"old": old, "new": new})
    limit = "old is limited to pre_pascal, and loads compute_52" if new else "new is limited"
    assert limit in plan(*arguments)
