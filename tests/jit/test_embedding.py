"""A project that embeds cuhash: the example, the headers under nvcc, and the installed wheel."""

import subprocess
import zipfile
from pathlib import Path

import pytest
from support import (
    ROOT,
    cuda_major_of,
    every_program,
    needs_gpu,
    needs_nvrtc_for,
    python_output,
    run_python,
)

import cuhash

EXAMPLE = ROOT / "examples" / "embedding"
BOTH = (
    "strength: 10 nodes, of strength [5000.0]\nstrength_by_warp: 10 nodes, of strength [5000.0]\n"
)


def test_the_example_leaves_out_no_card_from_its_oldest_on():
    plan = cuhash.plan(EXAMPLE / "arch_matrix.toml")
    cards = sorted({target.capability for target in cuhash.arch.parse_targets("all 13.0")})
    loaded = {card: plan.select(card).target for card in cards}
    assert [card for card in cards if loaded[card] is None] == [50]
    # Or it would lack the kernel that is only for Volta and later.
    assert all(loaded[card].capability >= 70 for card in cards if card >= 70)


@needs_nvrtc_for("sm_52")
@pytest.mark.exhaustive
def test_the_example_builds_each_kernel_for_its_tiers(tmp_path):
    assert not cuhash.plan(EXAMPLE / "arch_matrix.toml").problems()
    # One target in each tier.
    built = cuhash.build(
        tmp_path / "bundle", EXAMPLE / "arch_matrix.toml", arch="5.2 6.1 compute_70"
    )
    bundle = cuhash.Bundle(built.path)
    cards = ["5.0", "5.2", "6.1", "7.0", "7.5", "8.9", "9.0", "13.0"]
    assert [card for card in cards if bundle.has("strength", capability=card)] == cards[1:]
    assert [card for card in cards if bundle.has("strength_by_warp", capability=card)] == cards[3:]
    assert not bundle.has("strength", capability="5.2", atomics="atomic_ref")
    assert not bundle.has("unheard_of", capability="9.0")
    assert not bundle.has("strength", device="cpu")
    with pytest.raises(cuhash.UnsupportedError, match="GPU"):
        bundle.kernel("strength", "strength", device="cpu")


@needs_gpu
@pytest.mark.parametrize(
    ("arch", "printed"),
    [
        ("native", BOTH),
        pytest.param(
            "compute_52",
            BOTH.splitlines()[0] + "\nstrength_by_warp: not for this card\n",
            marks=needs_nvrtc_for("compute_52"),
        ),
    ],
    ids=["native", "compute_52"],
)
def test_the_example_runs(cupy, tmp_path, arch, printed, monkeypatch):
    monkeypatch.delenv("CUHASH_TARGET", raising=False)
    path = cuhash.build(tmp_path / "bundle", EXAMPLE / "arch_matrix.toml", arch=arch).path
    environment = {"CUHASH_JIT": 0, "CUHASH_CACHE_DIR": tmp_path / "empty"}
    finished = run_python(EXAMPLE / "node_strengths.py", path, **environment)
    assert finished.stdout == printed, finished.stderr
    with pytest.raises(ValueError, match="no kernel 'weakness'"):
        cuhash.Bundle(path).kernel("strength", "weakness")


USER_SOURCE = """
#include <cuda_fp16.h>

#include <cuhash/hyperloglog.cuh>
#include <cuhash/map.cuh>

static_assert(cuhash::on_gpu, "neither of nvcc's passes is the CPU device");

using Key = cuhash::i64;

__global__ void both(cuhash::MapRef<Key, double> map, cuhash::HyperLogLogRef<Key> sketch,
                     Key* keys) {
  const Key key = keys[threadIdx.x];
  map.accumulate(key, map.get(key + 1, 1.0));
  sketch.add(key);
}

using Row = cuhash::Columns<long, 5>;

__global__ void rows(cuhash::MapRef<Row, __half> map, cuhash::HyperLogLogRef<Row> sketch,
                     Row* rows) {
  if (!map.find(*rows).found && map.erase(rows[1])) sketch.add(*rows);
}

__global__ void narrow(__half* halves, signed char* bytes, long* longs) {
  cuhash::atomics::add(halves + threadIdx.x, __half(1.0f));
  cuhash::atomics::add_pair(halves, halves[2], halves[3]);
  cuhash::atomics::or_(bytes + threadIdx.x, 1);
  cuhash::atomics::max(longs, -1);
}

void from_host(Key* keys) { both<<<1, 32>>>({}, {}, keys); }
"""


def nvccs():
    return every_program("nvcc") or [pytest.param(None, marks=pytest.mark.skip(reason="no nvcc"))]


@pytest.mark.parametrize("atomic_ref", ["0", "(__CUDA_ARCH__>=600)"])
@pytest.mark.parametrize("nvcc", nvccs())
@pytest.mark.exhaustive
def test_the_headers_compile_under_nvcc_for_several_cards_at_once(nvcc, atomic_ref, tmp_path):
    oldest = 52 if cuda_major_of(nvcc) < 13 else 75
    (tmp_path / "user.cu").write_text(f"#define CUHASH_ATOMIC_REF {atomic_ref}\n{USER_SOURCE}")
    finished = subprocess.run(
        [
            *(nvcc, "-std=c++17", "-c", "user.cu", "--keep", "-I", cuhash.get_include()),
            *("-Werror", "all-warnings", "-Wno-deprecated-gpu-targets"),
            *(f"-gencode=arch=compute_{card},code=sm_{card}" for card in (oldest, 90)),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    assert "b128" not in (tmp_path / f"user.compute_{oldest}.ptx").read_text()
    if atomic_ref == "0":
        assert "cas.b128" in (tmp_path / "user.compute_90.ptx").read_text()


def test_a_wheel_carries_the_headers_and_the_matrix(tmp_path):
    pytest.importorskip("hatchling")
    built = run_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    assert built.returncode == 0, built.stderr
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "import cuhash; print(cuhash.get_include(), cuhash.HyperLogLog(device='cpu').count())"
    include, count = python_output(code, cwd=tmp_path, PYTHONPATH=tmp_path / "site").split()
    assert Path(include).is_relative_to(tmp_path / "site")
    assert (Path(include) / "cuhash" / "atomics.cuh").is_file()
    assert count == "0"
