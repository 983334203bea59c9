"""compile_kernel() and what it returns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import needs_gpu

import cuhash

PLACES = """
extern "C" __global__ void places(double* cells, const short* unused, float scale,
                                  signed char shift, unsigned long long wide, bool flag,
                                  const double offset) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z * blockDim.z + threadIdx.z, width = gridDim.x * blockDim.x;
  const int at = (z * gridDim.y * blockDim.y + y) * width + x;
  cells[at] += floorf(scale * max(at, 0)) + shift + (wide >> 60) + flag + offset + !unused;
}
"""
ARGUMENTS = (None, 2, -3, 2**63, True, 0.25)


@pytest.fixture
def places(device):
    return cuhash.compile_kernel(PLACES, "places", device=device)


def test_every_thread_runs_once_with_its_arguments(places, device):
    cells = np.ones((360, 2))
    places.launch((3, 2, 2), (5, 3, 2), cells[:, 1], *ARGUMENTS)
    places.launch(0, 32, cells, *ARGUMENTS)
    assert_array_equal(cells.T, [np.ones(360), 1 + 2 * np.arange(360) - 3 + 8 + 1 + 0.25 + 1])
    assert (places.device.split(":")[0], places.atomics) == (device, "cas")


@pytest.mark.parametrize(
    ("position", "argument", "error", "words"),
    [
        (0, (1, 1, 1, 1), ValueError, "grid"),
        (0, 1.5, TypeError, "grid"),
        (1, 0, ValueError, "block"),
        (1, (64, 64), ValueError, "1024 threads"),
        (2, np.zeros(1, "float32"), TypeError, "argument 1 of places points to float64"),
        (2, [0.0], TypeError, "writable"),
        (3, 4096, TypeError, "argument 2 of places takes an array"),
        (4, np.zeros(1, "float32"), TypeError, "takes a number"),
        (5, 128, ValueError, "argument 4 of places must be int8"),
        (5, 0.5, TypeError, "truncated"),
    ],
)
def test_a_wrong_argument_is_named(position, argument, error, words):
    cells = np.zeros(1)
    arguments = [1, 1, cells, *ARGUMENTS]
    arguments[position] = argument
    with pytest.raises(error, match=words):
        cuhash.compile_kernel(PLACES, "places", device="cpu").launch(*arguments)
    assert cells == 0


def test_the_number_of_arguments(places):
    with pytest.raises(TypeError, match="takes 7 arguments, not 1"):
        places.launch(1, 1, np.zeros(1))


def test_a_file_with_its_own_headers_and_the_chosen_strategy(device, atomics, tmp_path):
    source = tmp_path / "a kernel.cu"
    source.write_text(
        '#include "near.cuh"\n#include <far.cuh>\nextern "C" __global__ void total(int* sum) '
        "{ atomicAdd(sum, NEAR + FAR + N + CUHASH_ATOMIC_REF); } // ends in \\"
    )
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "far.cuh").write_text("#define FAR 200\n")
    for near in (10, 20):
        (tmp_path / "near.cuh").write_text(f"#define NEAR {near}\n")
        options = {"defines": {"N": 3000}, "include": tmp_path / "other"}
        kernel = cuhash.compile_kernel(
            str(source), "total", device=device, atomics=atomics, **options
        )
        total = np.zeros(1, "int32")
        kernel.launch(40, 25, total)
        assert total == 1000 * (3200 + near + (atomics == "atomic_ref"))


@pytest.mark.parametrize(
    ("source", "name", "error", "words"),
    [
        ('extern "C" __global__ void k() { oops(); }', "k", cuhash.CompileError, "oops"),
        ('extern "C" __global__ void k() {}', "other", cuhash.CompileError, "other"),
        ("__global__ void k() {}", "k", ValueError, 'extern "C"'),
        ('struct S { int a; }; extern "C" __global__ void k(S) {}', "k", TypeError, "argument 1"),
        ("", "k(); int x", ValueError, "name"),
        ("absent.cu", "k", FileNotFoundError, "absent.cu"),
    ],
)
def test_a_source_that_will_not_do(device, source, name, error, words):
    with pytest.raises(error, match=words):
        cuhash.compile_kernel(source, name, device=device)


def test_a_define_stays_one_line():
    with pytest.raises(ValueError, match="one line"):
        cuhash.compile_kernel(PLACES, "places", defines={"A": "1\n#error"}, device="cpu")


@needs_gpu
def test_a_launch_follows_its_arrays_stream(gpu_torch):
    torch, places = gpu_torch, cuhash.compile_kernel(PLACES, "places", device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        cells = torch.zeros(64, dtype=torch.float64, device="cuda")
        torch.cuda._sleep(10**8)
        cells.fill_(100)
        places.launch(2, 32, cells, *ARGUMENTS, shared_bytes=50_000)
        assert cells.tolist() == [107.25 + 2 * at for at in range(64)]
        with pytest.raises(ValueError, match="shared memory"):
            places.launch(2, 32, cells, *ARGUMENTS, shared_bytes=10**6)


def test_a_kernel_may_have_the_name_of_a_c_function(device):
    source = 'extern "C" __global__ void getpid(int* out) { *out = 7; }'
    out = np.zeros(1, "int32")
    cuhash.compile_kernel(source, "getpid", device=device).launch(1, 1, out)
    assert out == 7


@needs_gpu
@pytest.mark.parametrize("first", [False, True])
def test_fast_math_is_never_taken_from_the_other_build(first, tmp_path, monkeypatch):
    monkeypatch.setenv("CUHASH_CACHE_DIR", str(tmp_path))
    source = f'extern "C" __global__ void twice(float* x) {{ x[{first:d}] *= 2; }}'
    for fast_math in (first, not first):
        tiny = np.ones(2, "uint32").view("float32")
        cuhash.compile_kernel(source, "twice", fast_math=fast_math, device="cuda").launch(
            1, 1, tiny
        )
        assert tiny.view("uint32")[int(first)] == (0 if fast_math else 2)
