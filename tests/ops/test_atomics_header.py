"""A user's kernels on <cuhash/atomics.cuh>: each image, strategy and memory, and fast math."""

import functools

import numpy as np
import pytest
from scatter_oracles import (
    FETCH_CHECKS,
    assert_same,
    check_reduction,
    operands,
    reduced,
    reductions_of,
)
from support import (
    ROOT,
    VALUE_DTYPES,
    bits,
    build_for,
    needs_gpu,
    needs_nvrtc_for,
    numpy_dtype,
    random_bits,
    reference_hashes,
    reference_registers,
    run_python,
)

from cuhash._interop import as_writable, on_device
from cuhash._jit._modules import ModuleSpec
from cuhash._runtime import Loader, Pointer, entry_point, get_device
from cuhash.arch._capabilities import MEMORIES, OPERATIONS

FOLDER = ROOT / "tests" / "kernels"
CELLS = 301
BOTH = ("cas", "atomic_ref")
GPU_CODE = [("compute_52", "cas"), *((t, a) for t in ("compute_61", "native") for a in BOTH)]


def spec_of(fast_math):
    return ModuleSpec("user", FOLDER / "user_kernels.cu", include=(FOLDER,), fast_math=fast_math)


def updating(name):
    def declared(
        *,
        op: int,
        cells: Pointer,
        length: int,
        count: int,
        indices: Pointer,
        values: Pointer,
        others: Pointer,
    ): ...

    declared.__name__ = name
    return entry_point(declared)


@entry_point
def observe(
    *,
    keys: Pointer,
    count: int,
    registers: Pointer,
    precision: int,
    words: Pointer,
    doubled: Pointer,
): ...


class UserKernels:
    def __init__(self, device, atomics, fast_math):
        self.device, self.fast_math = get_device(device), fast_math
        self.loader = Loader(self.device, atomics, None)
        self.module = self.loader(spec_of(fast_math))

    def launch(self, kernel, work, **arguments):
        """Every array goes to the device and comes back."""

        def run(buffers, *views):
            words = [v if isinstance(v, int) else buffers.read(v, v.dtype) for v in views]
            packed = kernel(**dict(zip(arguments, words, strict=True)))
            self.module.launch(buffers.stream, work, packed, 8 * CELLS)
            for view, word in zip(views, words, strict=True):
                if not isinstance(view, int) and word != view.address:
                    buffers.write_back(view, word)

        views = [a if isinstance(a, int) else as_writable(a, "array") for a in arguments.values()]
        on_device(run, self.loader, None, None, views)

    def scatter(self, op, memory, target, indices, values, others=None):
        old, others = values.copy(), values.copy() if others is None else others
        number, count = OPERATIONS.index(op.rstrip("_")), len(indices)
        work = count if memory == "global" else 0
        name = f"{target.dtype}_{memory}"
        self.launch(
            updating(name),
            work,
            op=number,
            cells=target,
            length=len(target),
            count=count,
            indices=indices,
            values=old,
            others=others,
        )
        return old


def on_gpu(target, atomics, fast_math):
    marks = [needs_gpu] if target == "native" else [needs_gpu, needs_nvrtc_for(target)]
    return pytest.param((target, atomics, fast_math), marks=marks)


@pytest.fixture(
    params=[
        *(("cpu", atomics, False) for atomics in BOTH),
        *(on_gpu(*code, fast_math) for code in GPU_CODE for fast_math in (False, True)),
    ],
    ids=lambda param: "-".join(param[:2]) + "-fast" * param[2],
)
def user(request, monkeypatch):
    target, atomics, fast_math = request.param
    if target != "cpu":
        monkeypatch.setenv("CUHASH_TARGET", target)
    return UserKernels("cpu" if target == "cpu" else "cuda", atomics, fast_math)


# One test for each image, so that no two workers compile the same one.
def test_the_headers_give_numpys_results(user):
    for memory in MEMORIES:
        for dtype in VALUE_DTYPES:
            check_every_operation(user, memory, dtype)
        for dtype in ("float16", "bfloat16"):
            check_pairs(user, memory, dtype)
        for dtype in ("float16", "bfloat16", "float32", "float64"):
            check_nan_and_subnormals(user, memory, dtype)
    check_keys_and_registers(user)


def check_every_operation(user, memory, dtype):
    for op in reductions_of(dtype):
        for count in (CELLS, 40_000):
            check_reduction(functools.partial(user.scatter, op, memory), op, dtype, CELLS, count)
    for op, check in FETCH_CHECKS.items():
        check(functools.partial(user.scatter, op, memory), dtype, CELLS)


def check_pairs(user, memory, dtype):
    target, values = operands("add", 300, dtype, 1), operands("add", 80_000, dtype, 2)
    indices = np.arange(80_000) % 300
    expected = reduced("add", target, indices, values)
    evens, firsts, seconds = indices[::2].copy(), values[::2].copy(), values[1::2].copy()
    user.scatter("add_pair", memory, target, evens, firsts, seconds)
    assert_same(target, expected)


def check_nan_and_subnormals(user, memory, dtype):
    target = np.array([1, 0], numpy_dtype(dtype))
    values = np.array([np.nan, 2, 0, 0], target.dtype)
    bits(values)[2:] = 3
    user.scatter("add", memory, target, np.array([0, 0, 1, 1]), values)
    assert np.isnan(target[0])
    is_flushed = (dtype, memory) == ("float32", "global") and user.device.card
    assert bits(target)[1] == (0 if is_flushed else 6), (dtype, memory)


def check_keys_and_registers(user):
    keys = random_bits(20_000, "float32")
    bits(keys)[:4] = [1, 0x80000001, 0x80000000, 0xFFC00001]
    registers, words, doubled = np.zeros(4096, "uint32"), bits(keys).copy(), keys.copy()
    user.launch(
        observe,
        len(keys),
        keys=keys,
        count=len(keys),
        registers=registers,
        precision=12,
        words=words,
        doubled=doubled,
    )
    assert bits(doubled)[0] == (0 if user.fast_math else 2)
    assert words[:4].tolist() == [1, 0x80000001, 0, 0x7FC00000]
    np.testing.assert_array_equal(registers, reference_registers(reference_hashes(keys), 12))


@pytest.mark.parametrize(("target", "atomics"), [("sm_52", "cas"), ("sm_90", "atomic_ref")])
def test_the_toolkits_half_types_compile_under_fast_math(target, atomics):
    assert b".text.bfloat16_shared\0" in build_for(spec_of(True), atomics, target)


@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_the_gradient_example_compiles(half):
    spec = ModuleSpec("example", ROOT / "examples" / "gathered_matmul.cu", (f"HALF={half}",))
    assert b".text.weight_gradient\0" in build_for(spec, "cas", "sm_75")


@needs_gpu
def test_the_gradient_example_agrees_with_float64(gpu_torch):
    finished = run_python(ROOT / "examples" / "gathered_matmul.py")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.count("allowed") == 4
