"""Erasing, cleaning, rehashing and listing: kernels/table/map_upkeep.cu."""

from typing import NamedTuple

from cuhash._ops._cells import mask_bytes
from cuhash._ops._row_table import Batch
from cuhash._ops.table import _partitioning
from cuhash._ops.table._kernels import (
    map_erase,
    map_list,
    map_mark_absent,
    map_rehash,
    map_rehash_in_place,
    map_rehash_segments,
    map_sketch_batch,
    map_sweep,
)
from cuhash._ops.table._paths import Chooser
from cuhash._ops.table._rows import Rows
from cuhash._ops.table._slots import Slots
from cuhash._runtime import Module, Stream

# Sketch precisions: the largest that fits every card's shared memory, and one whose error is within
# the spare slots at the highest load.
QUICK_PRECISION, FINE_PRECISION = 13, 20


def _module(slots: Slots) -> Module:
    return slots.settings.part("map_upkeep")


def erase(slots: Slots, stream: Stream, batch: Batch) -> None:
    arguments = map_erase(map=slots.map, keys=batch.keys, count=batch.rows, where=batch.where)
    _module(slots).launch(stream, batch.rows, arguments)
    clean(slots, stream)


def clean(slots: Slots, stream: Stream) -> None:
    """Empties the tombstones, if there are too many."""
    module, layout = _module(slots), slots.layout
    module.launch(
        stream,
        layout.slots,
        map_rehash_in_place(map=slots.map, tolerated=layout.tolerated_tombstones),
    )
    module.launch(stream, layout.slots, map_sweep(map=slots.map))


def mark_absent(slots: Slots, stream: Stream, rows: Rows, absent: int) -> None:
    """Names in the RowMask `absent` those of the rows whose key the table lacks."""
    arguments = map_mark_absent(
        map=slots.map, keys=rows.keys, count=rows.length, only=rows.only, absent=absent
    )
    _module(slots).launch(stream, rows.length, arguments)


def sketch_batch(
    slots: Slots,
    stream: Stream,
    rows: Rows,
    precision: int,
    only_new: bool,
    step: int,
    registers: int,
) -> None:
    """Of the batch's keys, or with `only_new` one in `step` of those that the table lacks. A
    register has 4 bytes."""
    stream.zero(registers, 4 << precision)
    arguments = map_sketch_batch(
        map=slots.map,
        keys=rows.keys,
        count=rows.length,
        only=rows.only,
        only_new=only_new,
        step=step,
        registers=registers,
        precision=precision,
    )
    _module(slots).launch(stream, rows.length // 4, arguments, 4 << QUICK_PRECISION)


def listing_bytes(slots: Slots) -> int:
    """The workspace of list_entries()."""
    return 8 * _module(slots).kernel(map_list).warps(slots.layout.slots)


def list_entries(
    slots: Slots,
    stream: Stream,
    workspace: int,
    keys: int,
    values: int,
    length: int,
    is_exact: bool,
) -> None:
    """Writes up to `length` entries to whichever of `keys` and `values` has an address."""
    walk = {"stride": slots.layout.listing_stride, "tallies": workspace}
    for arguments in (
        map_list(map=slots.map, is_exact=False, **walk),
        map_list(map=slots.map, keys=keys, values=values, length=length, is_exact=is_exact, **walk),
    ):
        _module(slots).launch(stream, slots.layout.slots, arguments)


class RehashPlan(NamedTuple):
    """With a workspace it goes a segment at a time."""

    workspace_bytes: int = 0
    is_optional: bool = True

    def smaller(self) -> "RehashPlan":
        return RehashPlan()


def plan_rehash(new: Slots, old: Slots) -> RehashPlan:
    nbytes, chooser = (
        mask_bytes(old.layout.slots),
        Chooser(new.settings.loader.device, new.settings, new.layout),
    )
    return RehashPlan(nbytes if chooser.rehashes_by_segment(nbytes) else 0)


def run_rehash(plan: RehashPlan, stream: Stream, workspace: int, new: Slots, old: Slots) -> None:
    """`new` need not be cleared."""
    if workspace:
        stream.zero(workspace, plan.workspace_bytes)
        for offset, length in new.layout.parts_besides_buckets():
            stream.zero(new.memory.address + offset, length)
        by_segment = map_rehash_segments(map=new.map, old_map=old.map, leftovers=workspace)
        _partitioning.launch_on_segments(new, stream, by_segment, is_float_sum=False)
    else:
        new.clear(stream)
    _module(new).launch(
        stream, old.layout.slots, map_rehash(map=new.map, old=old.map, leftovers=workspace)
    )
