"""The relabelling and voxel examples on tensors, beside the same jobs in plain torch."""

import itertools
import runpy
from pathlib import Path

import pytest
from workloads import median_seconds, torch

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@pytest.fixture
def compare(benchmark, report):
    def run(work, ours, theirs):
        our_time, their_time = (
            benchmark.pedantic(median_seconds, (ours, 31)),
            median_seconds(theirs, 31),
        )
        figures = {"cuhash, us": 1e6 * our_time, "torch, us": 1e6 * their_time}
        for column, figure in {**figures, "Times faster": their_time / our_time}.items():
            report("The examples", work, column, figure)

    return run


@pytest.mark.parametrize("seeds", [1024, 32_768])
def test_relabelling(compare, seeds):
    relabel, generator = (
        runpy.run_path(EXAMPLES / "relabel_subgraph.py")["relabel"],
        torch.Generator().manual_seed(0),
    )
    chosen = torch.randperm(10**7, generator=generator)[:seeds].cuda()
    neighbours = ((10**7) ** torch.rand(25 * seeds, generator=generator)).long()
    edges = torch.stack([neighbours.cuda(), chosen.repeat_interleave(25)])

    def by_sorting():
        """It does less: the nodes come sorted, and not with the seeds first."""
        nodes, ids = torch.cat([chosen, edges.reshape(-1)]).unique(return_inverse=True)
        return nodes, ids[seeds:].reshape(edges.shape)

    nodes, local_edges = relabel(chosen, edges)
    assert nodes[local_edges].equal(edges)
    assert nodes[:seeds].equal(chosen)
    assert nodes.sort().values.equal(by_sorting()[0])
    compare(f"Relabelling {25 * seeds:,} edges", lambda: relabel(chosen, edges), by_sorting)


@pytest.mark.parametrize("points", [200_000, 2_000_000])
def test_voxels(compare, points):
    voxelise = runpy.run_path(EXAMPLES / "voxel_neighbours.py")["voxelise"]
    cloud = torch.randn(points, 3, generator=torch.Generator().manual_seed(0)).cuda()
    cloud, size = cloud / cloud.norm(dim=1, keepdim=True), 9 / points**0.5
    weights = torch.tensor([1 << 42, 1 << 21, 1], device="cuda")
    offsets = (torch.tensor([*itertools.product((-1, 0, 1), repeat=3)]).cuda() * weights).sum(1)

    def by_sorting():
        """With each voxel packed in an int64, which is far quicker than unique(dim=0)."""
        packed = (torch.floor(cloud / size).long() * weights).sum(1)
        voxels, voxel_of_point = packed.unique(return_inverse=True)
        wanted = voxels[:, None] + offsets
        places = torch.searchsorted(voxels, wanted).clamp_(max=len(voxels) - 1)
        return voxels, voxel_of_point, torch.where(voxels[places] == wanted, places, -1)

    (_, own, neighbours), (_, their_own, theirs) = voxelise(cloud, size), by_sorting()
    assert (neighbours[own] >= 0).equal(theirs[their_own] >= 0)
    compare(
        f"Voxels and neighbours of {points:,} points", lambda: voxelise(cloud, size), by_sorting
    )
