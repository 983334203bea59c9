"""Puts a point cloud in voxels, and finds each voxel's 27 neighbours from a kernel of our own, as a
sparse convolution does. CuPy and torch arrays work as these NumPy ones do."""

import functools
import sys

import numpy as np

import cuhash

SOURCE = """
#include <cuhash/map.cuh>

using Voxel = cuhash::Columns<int, 3>;

extern "C" __global__ void find_neighbours(cuhash::IndexRef<Voxel> index, const Voxel* voxels,
                                           long long* neighbours, long long count) {
  const long long n = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (n >= count) return;
  const auto [x, y, z] = voxels[n / 27].columns;
  const int offset = n % 27;
  neighbours[n] = index.get({x + offset / 9 - 1, y + offset / 3 % 3 - 1, z + offset % 3 - 1});
}
"""


@functools.lru_cache(maxsize=1)
def index_and_kernel(capacity):
    """Made once, since that takes longer than a cloud does."""
    index = cuhash.KeyIndex(("int32", 3), capacity=capacity, grow=False)
    return index, cuhash.compile_kernel(SOURCE, "find_neighbours")


def voxelise(points, size):
    """The occupied voxels, each point's voxel, and each voxel's neighbours or -1."""
    library = sys.modules[type(points).__module__]
    index, kernel = index_and_kernel(1 << len(points).bit_length())
    index.clear()
    voxel_of_point = index.add(library.asarray(library.floor(points / size), dtype=library.int32))
    voxels = index.keys(like=points)
    # Room for the answers on the voxels' device, in words that all three libraries know.
    neighbours = library.tile(library.zeros_like(voxels[:, :1], dtype=library.int64), (1, 27))
    count = 27 * len(voxels)
    kernel.launch(-(-count // 256), 256, index.ref(), voxels, neighbours, count)
    return voxels, voxel_of_point, neighbours


if __name__ == "__main__":
    cloud = np.random.default_rng(0).standard_normal((200_000, 3))
    voxels, _, neighbours = voxelise(cloud / np.linalg.norm(cloud, axis=1, keepdims=True), 0.02)
    print(f"{len(voxels):,} voxels, with {(neighbours >= 0).sum(1).mean():.1f} of 27 occupied")
