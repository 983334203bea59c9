"""Orders a batch by the rank that owns each key: kernels/routing/routing.cu."""

from typing import NamedTuple

from cuhash._jit._modules import routing_module
from cuhash._keys import KeyType
from cuhash._ops._cells import Scan
from cuhash._ops._row_table import Batch
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point


@entry_point
def route(
    *,
    keys: Pointer,
    count: int,
    where: Pointer,
    ranks: int,
    cells: Pointer,
    places: Pointer = 0,
    ordered: Pointer = 0,
    starts: Pointer = 0,
) -> None: ...


class RoutingPlan(NamedTuple):
    module: Module
    ranks: int
    scan: Scan
    workspace_bytes: int


def plan(loader: Loader, key: KeyType, batch: Batch, ranks: int) -> RoutingPlan:
    module, owners = loader(routing_module(key)), ranks + bool(batch.where)
    scan = Scan.plan(loader, owners * module.kernel(route).warps(batch.rows))
    return RoutingPlan(module, ranks, scan, scan.workspace_bytes)


def run(
    plan: RoutingPlan,
    stream: Stream,
    workspace: int,
    batch: Batch,
    places: int,
    ordered: int,
    starts: int,
) -> None:
    """Writes each row's place, its key at that place, and the first place of each rank. The rows
    that a mask skips come last, with a start of their own."""
    rows = {"keys": batch.keys, "count": batch.rows, "where": batch.where, "ranks": plan.ranks}
    plan.module.launch(stream, batch.rows, route(**rows, cells=workspace))
    plan.scan.run(stream, workspace)
    arguments = route(**rows, cells=workspace, places=places, ordered=ordered, starts=starts)
    plan.module.launch(stream, batch.rows, arguments)
