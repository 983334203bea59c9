"""A long batch, streamed past the table of a short one: kernels/join/sift.cu."""

from typing import NamedTuple

from cuhash._jit._modules import row_table_module
from cuhash._keys import KeyType
from cuhash._ops._row_table import (
    FINISHING,
    REDUCING,
    WRITING,
    Batch,
    RowTablePlan,
    RowTableShape,
    is_huge,
    plan_row_table,
)
from cuhash._ops._workspace import WHOLE
from cuhash._runtime import Loader, Pointer, Stream, entry_point


@entry_point
def mark_few(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    few: Pointer,
    few_count: int,
    where: Pointer,
    many: Pointer,
    many_count: int,
    inverts: bool,
    found: Pointer,
) -> None: ...
@entry_point
def pick_matches(
    *,
    phases: int,
    workspace: Pointer,
    shape: RowTableShape,
    few: Pointer,
    few_count: int,
    many: Pointer,
    many_count: int,
    tallies: Pointer,
    most: int,
    length: Pointer,
    picked: Pointer,
    picked_rows: Pointer,
) -> None: ...


def plan_marking(loader: Loader, key: KeyType, few: int, many: int) -> RowTablePlan:
    module = loader(row_table_module("sift", key, is_huge(few)))
    return plan_row_table(module, mark_few, key, few, many, True)


def run_marking(
    plan: RowTablePlan,
    stream: Stream,
    workspace: int,
    many: Batch,
    few: Batch,
    inverts: bool,
    found: int,
) -> None:
    """Writes whether each of the `few` is among the `many`."""
    arguments = mark_few(
        phases=plan.phases(WHOLE, WRITING | REDUCING | FINISHING),
        workspace=workspace,
        shape=plan.shape,
        few=few.keys,
        few_count=few.rows,
        where=few.where,
        many=many.keys,
        many_count=many.rows,
        inverts=inverts,
        found=found,
    )
    plan.launch(stream, arguments)


class Picking(NamedTuple):
    """Of those of the `many` rows whose key is among the `few`."""

    table: RowTablePlan
    few: Batch
    many: Batch

    @classmethod
    def plan(cls, loader: Loader, key: KeyType, few: Batch, many: Batch) -> "Picking":
        module = loader(row_table_module("sift", key, is_huge(few.rows)))
        return cls(plan_row_table(module, pick_matches, key, few.rows, many.rows, False), few, many)

    @property
    def workspace_bytes(self) -> int:
        warps = self.table.blocks * self.table.kernel.warps_per_block
        return self.table.workspace_bytes + 8 * (2 + warps)

    def tally(self, stream: Stream, workspace: int, most: int, length: int) -> None:
        """`length` gets their number, or some number over `most`."""
        self._launch(stream, workspace, self.table.linking | WRITING | REDUCING, most, length, 0, 0)

    def copy(self, stream: Stream, workspace: int, keys: int, rows: int) -> None:
        """After a tally() that was not over its most."""
        self._launch(stream, workspace, FINISHING, 0, 0, keys, rows)

    def _launch(
        self,
        stream: Stream,
        workspace: int,
        phases: int,
        most: int,
        length: int,
        keys: int,
        rows: int,
    ) -> None:
        arguments = pick_matches(
            phases=phases,
            workspace=workspace,
            shape=self.table.shape,
            few=self.few.keys,
            few_count=self.few.rows,
            many=self.many.keys,
            many_count=self.many.rows,
            tallies=workspace + self.table.workspace_bytes,
            most=most,
            length=length,
            picked=keys,
            picked_rows=rows,
        )
        self.table.launch(stream, arguments)
