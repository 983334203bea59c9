"""The Python in the README and the docs runs."""

import re

import pytest
from support import ROOT

BLOCKS = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, block in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("block", BLOCKS)
def test_a_code_block(block, device, monkeypatch):
    assert "assert" in block
    monkeypatch.setenv("CUHASH_DEVICE", device)
    exec(block, {})
