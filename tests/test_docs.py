"""The Python in the README and the docs runs, and the C++ compiles."""

import re

import pytest
from support import ROOT, build_for

from cuhash._compile._modules import ModuleSpec


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for number, block in enumerate(re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.mark.parametrize("block", blocks("cpp"))
def test_a_kernel(block, tmp_path):
    (tmp_path / "block.cu").write_text(block)
    spec = ModuleSpec("block", tmp_path / "block.cu", include=(tmp_path,))
    assert b".text." in build_for(spec, "cas", "sm_75")


@pytest.mark.parametrize("block", blocks("python"))
def test_a_code_block(block, device, monkeypatch):
    assert "assert" in block
    monkeypatch.setenv("CUHASH_DEVICE", device)
    exec(block, {})
