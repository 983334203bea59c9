"""cuhash.distributed, in real processes. The checks are in distributed_worker.py."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xxhash
from numpy.testing import assert_array_equal
from support import ROOT, drawn, needs_gpu, on_loopback, python_output, run_python

import cuhash
from cuhash._interop import as_keys


@pytest.mark.parametrize(
    ("backend", "where", "ranks"),
    [
        ("gloo", "cpu", 2),
        ("gloo", "cpu", 3),
        pytest.param("nccl", "cuda", 1, marks=needs_gpu),
        pytest.param("gloo", "cuda", 2, marks=needs_gpu),
    ],
)
def test_ranks_act_as_one_map(torch, request, tmp_path, backend, where, ranks):
    if where == "cuda":
        request.getfixturevalue("gpu_torch")

    def run(rank):
        worker = ROOT / "tests" / "distributed_worker.py"
        return run_python(worker, backend, where, rank, ranks, tmp_path, **on_loopback())

    with ThreadPoolExecutor(ranks) as pool:
        finished = list(pool.map(run, range(ranks)))
    errors = "\n".join(rank.stderr for rank in finished)
    assert all("Every check passed." in rank.stdout for rank in finished), errors


@pytest.mark.parametrize("owners", [1, 5, 32, 70])
def test_rows_keep_their_order_within_each_owner(torch, request, device, owners):
    from cuhash.distributed._routing import Routed

    if device == "cuda":
        request.getfixturevalue("gpu_torch")
    keys, m = drawn(70_001, 30_000), cuhash.HashMap("int64", "int64", device=device)
    expected = np.array([xxhash.xxh64_intdigest(key.tobytes(), 1) * owners >> 64 for key in keys])
    with m._timeline.turn() as buffers:
        routed = Routed(buffers, m._key, as_keys(keys, m._key), owners)
    assert routed.counts == np.bincount(expected).tolist()
    assert_array_equal(routed.keys.cpu(), keys[np.argsort(expected, kind="stable")])


def test_the_example_starts_with_torchrun(torch):
    example = ROOT / "examples" / "sharded_counts.py"
    finished = run_python(
        "-m", "torch.distributed.run", "--nproc-per-node", 2, example, **on_loopback()
    )
    assert "2 ranks counted 2,000,000 ids, of which 100,000 differ" in finished.stdout, (
        finished.stderr
    )


def test_torch_is_imported_only_for_it(torch):
    code = "import sys, cuhash; print('torch' in sys.modules, cuhash.distributed.__name__)"
    assert python_output(code) == "False cuhash.distributed"


def test_it_needs_a_process_group(torch):
    with pytest.raises(ValueError, match="init_process_group"):
        cuhash.distributed.ShardedMap("int64", "int64")
