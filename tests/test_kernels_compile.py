"""Every kernel builds to a real cubin, which needs no GPU."""

import re
import struct

import pytest
from support import KEY_DTYPES, VALUE_DTYPES

import cuhash
from cuhash import _dtypes
from cuhash._compile._modules import CONVERT, ModuleSpec, map_module, sketch_module
from cuhash._compile._nvrtc import GpuBuild
from cuhash._compile._toolchains import installed_nvrtcs
from cuhash.arch import Target


def dtype(name):
    return _dtypes.named(name, "dtype", _dtypes.VALUE_DTYPES)


def build(spec, atomics, target):
    target = Target.parse(target)
    nvrtc = next((nvrtc for nvrtc in installed_nvrtcs() if nvrtc.builds(target)), None)
    if nvrtc is None:
        pytest.skip(f"no installed NVRTC builds {target}")
    return GpuBuild(spec, atomics, target, nvrtc).run()


def capability_in_elf(cubin):
    assert cubin[:4] == b"\x7fELF"
    (flags,) = struct.unpack_from("<I", cubin, 48)
    # From version 8 of CUDA's ELF ABI, the capability is in the second byte.
    return flags >> 8 * (cubin[8] >= 8) & 0xFF


def assert_builds(spec, atomics, target):
    cubin = build(spec, atomics, target)
    assert f"sm_{capability_in_elf(cubin)}" == target
    kernels = re.findall(r"CUHASH_KERNEL\(\w+\)\s+(\w+)", spec.source.read_text())
    assert kernels
    for kernel in kernels:
        assert f".text.{kernel}\0".encode() in cubin


SPECS = [
    map_module(dtype("int32"), dtype("float32")),
    map_module(dtype("int64"), dtype("int64")),
    map_module(dtype("float64"), dtype("float64")),
    sketch_module(dtype("int64")),
    CONVERT,
]


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_every_kernel_for_every_target(spec, target, atomics):
    assert_builds(spec, atomics, target)


@pytest.mark.parametrize(
    ("key", "value"), list(zip(KEY_DTYPES * 2, VALUE_DTYPES[::-1], strict=False))
)
def test_every_dtype(key, value, atomics):
    assert_builds(map_module(dtype(key), dtype(value)), atomics, "sm_90")
    assert_builds(sketch_module(dtype(key)), atomics, "sm_90")


@pytest.mark.parametrize(("target", "is_wide"), [("compute_89", False), ("compute_90", True)])
def test_one_cas_covers_16_bytes_where_the_card_can(target, is_wide):
    assert (b"cas.b128" in build(SPECS[1], "cas", target)) == is_wide


def test_the_strategies_are_different_code():
    scoped = rb"atom\.cas\.relaxed\.gpu\.b64"
    assert re.search(scoped, build(SPECS[0], "atomic_ref", "compute_90"))
    assert not re.search(scoped, build(SPECS[0], "cas", "compute_90"))


def test_a_compile_error_carries_the_log(tmp_path):
    source = tmp_path / "broken.cu"
    source.write_text("__global__ void kernel() { no_such_name(); }")
    with pytest.raises(cuhash.CompileError, match="broken") as caught:
        build(ModuleSpec("broken", source), "cas", "sm_90")
    assert "no_such_name" in caught.value.log
