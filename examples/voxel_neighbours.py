"""Puts a point cloud in voxels, and finds each voxel's 27 neighbours, as a sparse convolution does.
CuPy and torch arrays work as these NumPy ones do."""

import functools
import itertools
import sys

import numpy as np

import cuhash


@functools.lru_cache(maxsize=1)
def index_and_offsets(capacity, library, device):
    """Made once, since that takes longer than a cloud does."""
    index = cuhash.KeyIndex(("int32", 3), capacity=capacity)
    offsets = library.asarray(list(itertools.product((-1, 0, 1), repeat=3)), dtype=library.int32)
    return index, offsets.to(device) if library.__name__ == "torch" else offsets


def voxelise(points, size):
    """The occupied voxels, each point's voxel, and each voxel's neighbours or -1."""
    library = sys.modules[type(points).__module__]
    cells = library.asarray(library.floor(points / size), dtype=library.int32)
    voxels, voxel_of_point = cuhash.unique_inverse(cells, axis=0)
    device = str(getattr(points, "device", "cpu"))
    index, offsets = index_and_offsets(1 << len(voxels).bit_length(), library, device)
    index.clear()
    index.add(voxels)
    return voxels, voxel_of_point, index.get(voxels[:, None] + offsets)


if __name__ == "__main__":
    cloud = np.random.default_rng(0).standard_normal((200_000, 3))
    voxels, _, neighbours = voxelise(cloud / np.linalg.norm(cloud, axis=1, keepdims=True), 0.02)
    print(f"{len(voxels):,} voxels, with {(neighbours >= 0).sum(1).mean():.1f} of 27 occupied")
