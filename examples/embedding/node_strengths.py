"""A library that ships a bundle: its own kernels, and a map. Needs a GPU and CuPy."""

import sys
from pathlib import Path

import cupy
from cuda.core import Device, LaunchConfig, launch

import cuhash

BLOCK = 256


def node_strengths(bundle, module, nodes, weights):
    """The distinct node ids, and the sum of the weights of each one's edges."""
    with cuhash.HashMap("int64", "int64", bundle=bundle) as rows:
        rows.insert(nodes, 0)
        ids = rows.keys(like=nodes)
        rows.assign(ids, cupy.arange(len(ids)))
        dense = rows.get(nodes)
    sums = cupy.zeros(len(ids))
    gpu = Device()
    gpu.set_current()
    launch(
        gpu.create_stream(cupy.cuda.get_current_stream()),
        LaunchConfig(grid=len(nodes) // BLOCK + 1, block=BLOCK),
        bundle.kernel(module, "strength"),
        *(dense.data.ptr, weights.data.ptr, len(nodes), sums.data.ptr),
    )
    return ids, sums


def main():
    bundle = cuhash.Bundle(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "bundle")
    nodes = cupy.arange(100_000) % 10 * 10**12
    weights = cupy.full(len(nodes), 0.5)
    for module in ("strength", "strength_by_warp"):
        if not bundle.has(module):
            print(f"{module}: not for this card")
            continue
        ids, sums = node_strengths(bundle, module, nodes, weights)
        print(f"{module}: {len(ids)} nodes, of strength {sorted(set(sums.tolist()))}")


if __name__ == "__main__":
    main()
