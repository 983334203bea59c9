"""The rows that a mask chooses, in order: list_chosen in kernels/common/cells.cu."""

from typing import NamedTuple

from cuhash._jit._modules import CELLS
from cuhash._ops._groups import Pairs
from cuhash._ops._workspace import COUNT
from cuhash._runtime import Loader, Module, Pointer, Stream, entry_point


@entry_point
def list_chosen(
    *,
    chosen: Pointer,
    count: int,
    partners: Pointer,
    tallies: Pointer,
    is_second: bool,
    earlier: Pointer,
    capacity: int,
    rows: Pointer,
    others: Pointer,
    length: Pointer,
) -> None: ...


class Selection(NamedTuple):
    """`chosen` has a boolean for each of `rows`, and `partners`, if given, an int64."""

    module: Module
    chosen: int
    rows: int
    partners: int
    workspace_bytes: int

    @classmethod
    def plan(cls, loader: Loader, chosen: int, rows: int, partners: int = 0) -> "Selection":
        module = loader(CELLS)
        return cls(module, chosen, rows, partners, 8 * module.kernel(list_chosen).warps(rows))

    def run(
        self, stream: Stream, workspace: int, stages: int, pairs: Pairs, earlier: int = 0
    ) -> None:
        """A pair's value is its row's partner, or -1. `earlier` may be the address of the number of
        pairs that these follow."""
        for is_second in (False, True) if stages & COUNT else (True,):
            listing = list_chosen(
                chosen=self.chosen,
                count=self.rows,
                partners=self.partners,
                tallies=workspace,
                is_second=is_second,
                earlier=earlier,
                capacity=pairs.capacity,
                rows=pairs.rows,
                others=pairs.values,
                length=pairs.length,
            )
            self.module.launch(stream, self.rows, listing)
