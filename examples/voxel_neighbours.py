"""Puts a point cloud in voxels, and finds each voxel's 27 neighbours from a kernel of our own, as a
sparse convolution does."""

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


def voxelise(points, size):
    """The occupied voxels, each point's voxel, and each voxel's neighbours or -1."""
    index = cuhash.KeyIndex(("int32", 3), capacity=len(points), grow=False)
    voxel_of_point = index.add(np.floor(points / size).astype("int32"))
    voxels = index.keys(like=points)
    neighbours = np.empty((len(voxels), 27), "int64")
    kernel = cuhash.compile_kernel(SOURCE, "find_neighbours")
    kernel.launch(-(-neighbours.size // 256), 256, index.ref(), voxels, neighbours, neighbours.size)
    return voxels, voxel_of_point, neighbours


if __name__ == "__main__":
    cloud = np.random.default_rng(0).standard_normal((200_000, 3))
    voxels, _, neighbours = voxelise(cloud / np.linalg.norm(cloud, axis=1, keepdims=True), 0.02)
    print(f"{len(voxels):,} voxels, with {(neighbours >= 0).sum(1).mean():.1f} of 27 occupied")
