"""Architecture lists, with what PyTorch, CMake and nvcc make of each."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuhash.arch import Target, parse_targets

TORCH = {
    "8.6": "sm_86",
    "8.6;8.6": "sm_86",
    "7.0;7.5;8.6+PTX": "sm_70 sm_75 sm_86 compute_86",
    "3.5 5.0+PTX 9.0": "sm_35 sm_50 sm_90 compute_50",
    "9.0;9.0a": "sm_90 sm_90a",
    "9.0a+PTX": "sm_90a compute_90a",
    "Maxwell": "sm_50 sm_52 compute_52",
    "Maxwell+Tegra": "sm_53",
    "Pascal;Volta": "sm_60 sm_61 sm_70 compute_61 compute_70",
    "Ampere": "sm_80 sm_86 compute_86",
    "Hopper": "sm_90 compute_90",
    "Blackwell": "sm_100 sm_103 sm_120 sm_121 compute_121",
}
CMAKE = {
    "86": "sm_86 compute_86",
    "52-real;90-virtual;70": "sm_52 sm_70 compute_70 compute_90",
    "90a": "sm_90a compute_90a",
    "100f-real;120a-real;120": "sm_100f sm_120 sm_120a compute_120",
    "80;;86;": "sm_80 sm_86 compute_80 compute_86",
}
NVCC = {
    "-arch=sm_86": "sm_86 compute_86",
    "-arch sm_86": "sm_86 compute_86",
    "--gpu-architecture=compute_86": "compute_86",
    "-arch=sm_90a": "sm_90a compute_90 compute_90a",
    "-arch=compute_90a": "compute_90 compute_90a",
    "-gencode arch=compute_100f,code=sm_100": "sm_100f",
    "-arch=compute_80 -code=sm_80,sm_86": "sm_80 sm_86",
    "-gencode arch=compute_80,code=sm_86": "sm_86",
    "-gencode=arch=compute_86,code=[sm_86,compute_86]": "sm_86 compute_86",
    r"-gencode arch=compute_86,code=\"sm_86,compute_86\"": "sm_86 compute_86",
    "-gencode code=sm_52,arch=compute_52": "sm_52",
    "-gencode=code=[sm_100,compute_100f],arch=compute_100f": "sm_100f compute_100f",
    "--generate-code=arch=compute_90a,code=sm_90a": "sm_90a",
    "-gencode;arch=compute_52,code=sm_52;-gencode;arch=compute_70,code=sm_70": "sm_52 sm_70",
    "-gencode arch=compute_52,code=sm_52,-gencode arch=compute_70,code=sm_70": "sm_52 sm_70",
}
AS_TYPED = {
    "SM_86 sm90 Compute_90": "sm_86 sm_90 compute_90",
    "8.0, 8.6;": "sm_80 sm_86",
    "\t8.0\r\n8.6 + ptx\n": "sm_80 sm_86 compute_86",
    "['8.0', \"8.6\"]": "sm_80 sm_86",
    "ampere": "sm_80 sm_86 compute_86",
    "8.0+PTX;9.0a;10.0f": "sm_80 sm_90a sm_100f compute_80",
    "80 86-real": "sm_80 sm_86 compute_80",
    "all-major": "sm_50 sm_60 sm_70 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120",
}


@pytest.mark.parametrize(("text", "expected"), (TORCH | CMAKE | NVCC | AS_TYPED).items())
def test_a_list(text, expected):
    assert " ".join(map(str, parse_targets(text))) == expected


def test_a_commands_output_is_text_and_not_a_list_of_numbers():
    assert parse_targets(b"5.2\n") == parse_targets("5.2")


def test_a_python_list_and_native():
    targets = parse_targets([8.6, 90, "native"], native=lambda: [61])
    assert " ".join(map(str, targets)) == "sm_61 sm_86 sm_90 compute_90"


@pytest.mark.parametrize(
    "entry",
    ["8.6a", "8.0a", "sm_90f", "sm_8x", "Amper", "8", "12", "8.10", "8.6.1", "-gencode", "9.0b"],
)
def test_a_bad_entry_is_refused_by_name(entry):
    with pytest.raises(ValueError, match=f"'{entry}'"):
        parse_targets(f"7.5;{entry};9.0")


@pytest.mark.parametrize(
    ("text", "message"), [(" ;, ", "empty"), ("8.6;" * 20_000, "at most")], ids=len
)
def test_a_list_that_is_empty_or_too_long(text, message):
    with pytest.raises(ValueError, match=message):
        parse_targets(text)


PIECES = [
    *'0189.;, +-_=[]af"',
    "sm_",
    "compute_",
    "ptx",
    "-real",
    "-arch",
    "-gencode",
    "arch",
    "code",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=12).map("".join))
def test_any_text_gives_targets_or_a_value_error(text):
    try:
        targets = parse_targets(text)
    except ValueError:
        return
    assert parse_targets(map(str, targets)) == targets


@pytest.mark.parametrize(
    ("target", "runs", "does_not"),
    [
        ("sm_52", [52], [50, 53, 60]),
        ("sm_80", [80, 86, 89], [75, 87, 90]),
        ("sm_87", [87], [86, 89]),
        ("sm_90a", [90], [100]),
        ("compute_90a", [90], [100]),
        ("sm_100", [100, 103, 107], [101, 110, 120]),
        ("sm_100a", [100], [103]),
        ("sm_100f", [100, 103, 107], [110, 120]),
        ("compute_120f", [120, 121], [110, 130]),
        ("sm_101", [101, 110], [100, 103]),
        ("compute_52", [52, 53, 87, 90, 130], [50]),
    ],
)
def test_what_runs_where(target, runs, does_not):
    assert [card for card in runs + does_not if Target.parse(target).runs_on(card)] == runs
