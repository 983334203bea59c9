"""A kernel's declaration is held against its image."""

import importlib
import pkgutil
import re

import pytest
from support import ROOT, nvrtc_for

import cuhash
from cuhash._jit._modules import CELLS
from cuhash._jit._nvrtc import GpuBuild
from cuhash._ops._cells import fill_cells
from cuhash._runtime import Loader, Pointer, _signatures, entry_point, get_device
from cuhash._runtime._signatures import SIGNATURES, checked_signature, described_in
from cuhash.arch import Target


def swapped(*, cells: Pointer, count: int, width: int, bits: int): ...
def mistyped(*, cells: int, width: int, count: int, bits: int): ...
def too_short(*, cells: Pointer, width: int, count: int): ...


@pytest.mark.parametrize("declaration", [swapped, mistyped, too_short])
def test_a_declaration_that_differs_is_refused_at_load(device, declaration, monkeypatch):
    monkeypatch.setattr(_signatures, "SIGNATURES", dict(SIGNATURES))
    monkeypatch.setattr(declaration, "__name__", "fill_cells")
    module = Loader(get_device(device), "cas", None)(CELLS)
    with pytest.raises(cuhash.Error, match=r"image has fill_cells\(void\* cells, u64 width"):
        module.kernel(entry_point(declaration), shared_bytes=12)


def test_arguments_go_by_name():

    assert fill_cells(bits=4, count=3, width=2, cells=1) == fill_cells(
        cells=1, width=2, count=3, bits=4
    )
    with pytest.raises(TypeError, match="bits"):
        fill_cells(cells=1, width=2, count=3)


def test_ptx_describes_its_kernels_too():
    ptx = GpuBuild(CELLS, "cas", Target.parse("compute_75"), nvrtc_for("compute_75")).run()
    names = [parameter.name for parameter in checked_signature("fill_cells", described_in(ptx))]
    assert names == ["cells", "width", "count", "bits"]


def test_every_kernel_is_declared():
    for module in pkgutil.walk_packages(cuhash._ops.__path__, "cuhash._ops."):
        importlib.import_module(module.name)
    sources = "".join(file.read_text() for file in (ROOT / "nvrtc_src").glob("kernels/*/*.cu"))
    assert "CUHASH_KERNEL" not in sources
    assert set(re.findall(r"CUHASH_ENTRY\((\w+),", sources)) <= SIGNATURES.keys()
