"""Every kernel builds to a real cubin, which needs no GPU."""

import dataclasses
import re

import pytest
from support import (
    KEY_DTYPES,
    ROOT,
    VALUE_DTYPES,
    build_for,
    capability_in_elf,
    targets_and_strategies,
)

import cuhash
from cuhash._core import _dtypes
from cuhash._jit._modules import (
    AGGREGATE,
    CACHE_PARTS,
    CELLS,
    CODES,
    CONVERT,
    GROUP_IDS,
    GROUPS,
    HASHES,
    MAP_PARTS,
    RANKS,
    ROUTES,
    ROW_TABLE_KERNELS,
    STRINGS,
    ModuleSpec,
    cache_module,
    embedding_module,
    filter_module,
    group_sketches_module,
    map_module,
    map_part,
    partition_module,
    reducing_module,
    routing_module,
    row_table_module,
    scatter_module,
    sketch_module,
    sort_module,
    sparse_sketches_module,
)
from cuhash._keys import named_key
from cuhash._runtime._signatures import described_in


def dtype(name):
    return _dtypes.named(name, "dtype", _dtypes.VALUE_DTYPES)


def key_of(spelling):
    return named_key(spelling, "key")


def builds(always, exhaustively):
    """A build with atomic_ref is slow, so each tier has that for one of its targets."""
    cases = [
        pytest.param(*build, marks=marks)
        for arch, marks in ((exhaustively, pytest.mark.exhaustive), (always, ()))
        for build in targets_and_strategies(arch)
        if build not in (("sm_70", "atomic_ref"), ("sm_120", "atomic_ref"))
    ]
    return pytest.mark.parametrize(("target", "atomics"), cases)


def assert_builds(spec, atomics, target):
    cubin = build_for(spec, atomics, target)
    assert f"sm_{capability_in_elf(cubin)}" == target
    kernels = re.findall(r"CUHASH_ENTRY\((\w+),", spec.source.read_text())
    assert kernels
    for kernel in kernels:
        assert f".text.{kernel}\0".encode() in cubin
        assert kernel in described_in(cubin)


SPECS = [
    map_module(key_of("int32"), dtype("float32")),
    map_module(key_of("int64"), dtype("int64")),
    sketch_module(key_of("int64")),
    CONVERT,
]
SPECS += [map_part(SPECS[1], part) for part in MAP_PARTS]
SPECS += [map_part(SPECS[1], "index"), map_part(SPECS[1], "map_upkeep"), GROUPS, CELLS]
SPECS += [row_table_module(kernel, key_of("int64")) for kernel in ROW_TABLE_KERNELS]
SPECS += [scatter_module(dtype("int32"))]
SPECS += [routing_module(key_of("int64")), group_sketches_module(key_of("int64"))]
SPECS += [partition_module(key_of("int64")), ROUTES, sparse_sketches_module(key_of("int64"))]
SPECS += [reducing_module(key_of("int64")), sort_module("results", 8), sort_module("keys", 4)]
SPECS += [CODES, RANKS, STRINGS, HASHES, AGGREGATE]
SPECS += [cache_module(key_of("int64"), part) for part in CACHE_PARTS]
SPECS += [embedding_module(dtype("float32")), GROUP_IDS, filter_module(key_of("float64"))]


@builds("9.0 12.0", exhaustively="7.0")
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_every_kernel_for_every_target(spec, target, atomics):
    assert_builds(spec, atomics if spec.uses_atomics else "cas", target)


@pytest.mark.parametrize(
    "spec", [*SPECS[:3], row_table_module("unique", key_of("int64"))], ids=lambda spec: spec.name
)
@pytest.mark.exhaustive
def test_the_oldest_card_with_atomic_ref(spec):
    """These and the scatters have all that Pascal adds: some atomics, and the grid's barrier."""
    assert_builds(spec, "atomic_ref", "sm_60")


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_every_kernel_for_the_card_with_the_fewest_threads(spec):
    assert_builds(spec, "cas", "sm_75")


@pytest.mark.parametrize(
    "spec",
    [
        map_module(key_of(("float64", 8)), dtype("float64")),
        sketch_module(key_of("float32"), "datasketches"),
        *(map_part(SPECS[0], part) for part in MAP_PARTS),
        map_part(map_module(key_of("int32"), dtype("int32")), "index"),
        row_table_module("unique", key_of(("float32", 3)), is_huge=True),
        partition_module(key_of(("int8", 3))),
        map_module(key_of(("uint8", 1024)), dtype("int64")),
        sort_module("rows", 8),
        cache_module(key_of(("float32", 3)), "cache_add"),
        embedding_module(dtype("float16")),
        map_module(key_of(("int64", 2)), None),
        map_part(map_module(key_of("int32"), None), "map_partitioned"),
    ],
    ids=lambda spec: spec.name,
)
@pytest.mark.parametrize(("target", "atomics"), [("sm_52", "cas"), ("sm_120", "atomic_ref")])
@pytest.mark.exhaustive
def test_other_slots_and_the_other_scheme(spec, target, atomics):
    assert_builds(spec, atomics, target)


@builds("9.0", exhaustively="5.2 6.1")
def test_the_refs_for_every_tier(target, atomics):
    source = ROOT / "tests" / "kernels" / "refs.cu"
    spec = ModuleSpec("refs", source, ("KEY=long", "VALUE=double"), (source.parent,))
    assert b".text.apply\0" in build_for(spec, atomics, target)


@pytest.mark.parametrize(
    ("key", "value"), list(zip(KEY_DTYPES * 2, VALUE_DTYPES[::-1], strict=False))
)
@pytest.mark.exhaustive
def test_every_dtype(key, value):
    assert_builds(map_module(key_of(key), dtype(value)), "cas", "sm_90")
    assert_builds(sketch_module(key_of(key)), "cas", "sm_90")


@pytest.mark.parametrize(
    ("value", "target", "atomics"),
    [
        *((value, "sm_52", "cas") for value in VALUE_DTYPES),
        # What later cards add to the instructions is for floats.
        *((value, "sm_61", "cas") for value in ("float16", "float64")),
        *((value, "sm_90", "cas") for value in ("float16", "bfloat16", "float32")),
        # These builds are slow, so each width has one. test_atomics_support.py has the rest of
        # the header.
        *((value, "sm_61", "atomic_ref") for value in ("int8", "float32", "int64")),
        ("bfloat16", "sm_90", "atomic_ref"),
    ],
)
@pytest.mark.exhaustive
def test_every_scatter_for_every_tier(value, target, atomics):
    assert_builds(scatter_module(dtype(value)), atomics, target)


@pytest.mark.parametrize(("target", "is_wide"), [("compute_89", False), ("compute_90", True)])
def test_one_cas_covers_16_bytes_where_the_card_can(target, is_wide):
    assert (b"cas.b128" in build_for(SPECS[1], "cas", target)) == is_wide


def test_the_strategies_are_different_code():
    scoped = rb"atom\.cas\.relaxed\.gpu\.b64"
    assert re.search(scoped, build_for(SPECS[0], "atomic_ref", "compute_90"))
    assert not re.search(scoped, build_for(SPECS[0], "cas", "compute_90"))


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
@pytest.mark.exhaustive
def test_every_kernel_for_pre_pascal_without_cuda_atomic(spec, tmp_path):
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda" / "atomic").write_text("#error included")
    trapped = dataclasses.replace(spec, include=(tmp_path,))
    assert_builds(trapped, "cas", "sm_52")
    if spec is SPECS[0]:  # the trap works
        with pytest.raises(cuhash.CompileError, match="included"):
            build_for(trapped, "atomic_ref", "sm_61")


@pytest.mark.parametrize("key", ["int8", "int16"])
def test_narrow_keys_keep_their_sign_on_old_targets(key):
    # The faulty code extracts a field that runs past the top of the word, which fills with zeros.
    ptx = build_for(sketch_module(key_of(key)), "cas", "compute_61")
    fields = re.findall(rb"bfe\.u64\s+\S+, \S+, (\d+), (\d+);", ptx)
    assert [field for field in fields if sum(map(int, field)) > 64] == []


def test_atomic_ref_before_pascal_is_refused_by_the_header():
    with pytest.raises(cuhash.CompileError, match="needs sm_60"):
        build_for(SPECS[0], "atomic_ref", "compute_52")


def test_a_compile_error_carries_the_log(tmp_path):
    source = tmp_path / "broken.cu"
    source.write_text("__global__ void kernel() { no_such_name(); }")
    with pytest.raises(cuhash.CompileError, match="broken") as caught:
        build_for(ModuleSpec("broken", source), "cas", "sm_90")
    assert "no_such_name" in caught.value.log


@pytest.mark.parametrize(
    "target", ["sm_75", "sm_86", "sm_90", "sm_103", "sm_107", "sm_110", "sm_120"]
)
def test_resident_threads_is_the_most_that_the_assembler_allows(target, tmp_path):
    """It ignores a launch bound that asks for more, which the cubin shows by its registers."""

    def code_for(blocks):
        (tmp_path / "k.cu").write_text(
            "#include <cuhash/platform.cuh>\n"
            f"CUHASH_KERNEL(256, {blocks}) k(double* x) {{\n"
            "  double held[60];\n"
            "  for (int n = 0; n < 60; ++n) held[n] = ((volatile double*)x)[n];\n"
            "  for (int n = 60; n-- > 0;) ((volatile double*)x)[n + 1] = held[n];\n"
            "}"
        )
        return len(
            build_for(ModuleSpec("k", tmp_path / "k.cu", include=(tmp_path,)), "cas", target)
        )

    most = "cuhash::resident_threads / 256"
    # The registers that it must spill make the code longer.
    assert code_for(most) > code_for(f"{most} + 1")
