"""The docs' Python and commands run, their C++ compiles, and their links lead somewhere."""

import inspect
import re
import shlex
import shutil

import pytest
from support import ROOT, build_for, needs_nvrtc_for, on_loopback, run_python

import cuhash
from cuhash._jit._modules import ModuleSpec

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MODULE_OF_COMMAND = {"cuhash": "cuhash", "torchrun": "torch.distributed.run"}


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_every_block_is_of_a_kind_that_is_tested():
    languages = [re.findall(r"(?s)```(.*?)\n.*?```", page.read_text()) for page in PAGES]
    assert {language for page in languages for language in page} == {
        "cpp",
        "python",
        "console",
        "sh",
    }


@pytest.mark.parametrize("block", blocks("cpp"))
def test_a_kernel(block, tmp_path):
    (tmp_path / "block.cu").write_text(block)
    spec = ModuleSpec("block", tmp_path / "block.cu", include=(tmp_path,))
    assert b".text." in build_for(spec, "cas", "sm_75")


@pytest.mark.usefixtures("in_a_clone")
@pytest.mark.parametrize("block", blocks("python"))
def test_a_code_block(block, device, monkeypatch, request):
    assert "assert" in block
    if "import cupy" in block and device == "cpu":
        pytest.skip("CuPy needs a GPU")
    for library in re.findall(r"(?m)^import (torch|cupy)$", block):
        pytest.importorskip(library)
    if "bloom_filter_options" in block:
        pytest.importorskip("pyarrow", "27")
    for library, fixture in (("cuhash.torch", "traced"), ("cuhash.jax", "jax")):
        if f"import {library}" in block:
            request.getfixturevalue(fixture)
    monkeypatch.setenv("CUHASH_DEVICE", device)
    exec(block, {})


@needs_nvrtc_for("sm_52")
@pytest.mark.usefixtures("in_a_clone")
@pytest.mark.parametrize("block", blocks("console"))
def test_a_command_and_what_it_is_shown_to_print(block):
    def words(text):
        return re.sub(r"\b1[23]\.\d+\b", "NVRTC", text).split()

    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
        program, *arguments = shlex.split(command)
        pytest.importorskip(MODULE_OF_COMMAND[program].split(".")[0])
        finished = run_python("-m", MODULE_OF_COMMAND[program], *arguments, **on_loopback())
        assert finished.returncode == 0, finished.stderr
        assert not shown or words(finished.stdout) == words(shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    for target in re.findall(r"(?m)(?:^|`)make ([\w-]+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / file if file else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def documented_calls():
    """Each call that a page spells out with a default, and the functions of that name."""
    owners = [cuhash, cuhash.atomics, *(getattr(cuhash, name) for name in cuhash.__all__)]
    for page in PAGES:
        for name, arguments in re.findall(
            r"\| `(\w+)\((\w+(?:, \w+)*, \w+=[^`]*)\)`", page.read_text()
        ):
            if page.name in ("api.md", "jobs.md"):
                functions = [getattr(owner, name) for owner in owners if hasattr(owner, name)]
                yield pytest.param(functions, arguments, id=f"{name}({arguments})")


@pytest.mark.parametrize(("functions", "arguments"), list(documented_calls()))
def test_arguments_can_be_passed_in_the_order_shown(functions, arguments):
    def by_position(function):
        parameters = inspect.signature(function).parameters.values()
        return [
            p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"
        ]

    shown = [argument.partition("=")[0] for argument in arguments.split(", ")]
    assert shown in [by_position(function)[: len(shown)] for function in functions]
