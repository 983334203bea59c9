"""Applies a batch to a table, down the direct, the partitioned or the binned path."""

from enum import Enum, auto
from typing import Any, NamedTuple

from cuhash._core._signals import HeldSignals
from cuhash._ops._remainders import FEWEST_TERMS, MOST_BYTES_PER_TERM, Remainders
from cuhash._ops._workspace import aligned
from cuhash._ops.table import _combining, _partitioning, _paths
from cuhash._ops.table._kernels import (
    Bins,
    Leftovers,
    Map,
    map_fold_sums,
    map_partition_keys,
    map_partition_rows,
    map_write,
    map_write_segments_keys,
    map_write_segments_rows,
)
from cuhash._ops.table._layout import SEGMENT_BUCKETS
from cuhash._ops.table._paths import Chooser, Partitioning
from cuhash._ops.table._rows import ALWAYS, IF_FEW, IF_MANY, IF_SOME, WRITES, Rows, needs_preparing
from cuhash._ops.table._slots import Slots
from cuhash._runtime import Stream

UNLIMITED = -1
# Each piece of a float sum rounds a value once more, so no limit on scratch makes one shorter.
_SHORTEST_PIECE = 1 << 20


class Path(Enum):
    DIRECT = auto()
    COMBINED = auto()
    # One of those or a partitioning, as a sample on the device says.
    SAMPLED = auto()


class WritePlan(NamedTuple):
    """A float sum has remainders for `terms` of the table's `cells`, first in the workspace."""

    path: Path
    partitioning: Partitioning | None = None
    cells: int = 0
    terms: int = 0
    workspace_bytes: int = 0

    @classmethod
    def of(
        cls, path: Path, partitioning: Partitioning | None, cells: int, terms: int
    ) -> "WritePlan":
        nbytes = terms and Remainders.sized(cells, terms).nbytes
        if partitioning:
            nbytes = aligned(nbytes) + partitioning.nbytes
        return cls(path, partitioning, cells, terms, nbytes)

    @property
    def is_optional(self) -> bool:
        return self.partitioning is not None

    def smaller(self) -> "WritePlan | None":
        if self.partitioning:
            return self.of(self.path, None, self.cells, self.terms)
        # Its pieces may be too short to sample.
        return (
            self.of(Path.DIRECT, None, self.cells, self.terms // 4)
            if self.terms > FEWEST_TERMS
            else None
        )


def plan(
    slots: Slots, rows: Rows, is_empty: bool, spent: int, is_captured: bool, has_memory: bool
) -> WritePlan:
    """`spent` is the scratch that the caller already holds to go faster."""
    settings, length = slots.settings, rows.length
    is_direct = is_captured or rows.is_new or length < slots.fewest_writes
    cells, terms, remainder_bytes = slots.layout.all_slots, 0, 0
    if rows.is_float_sum and has_memory:
        terms, budget = length, settings.scratch_limit // 2  # the rest is for the paths
        if Remainders.sized(cells, terms).nbytes > budget and not rows.only:
            terms = min(terms, max(budget // MOST_BYTES_PER_TERM, _SHORTEST_PIECE))
        remainder_bytes, length = (
            Remainders.sized(cells, terms).nbytes,
            _piece_rows(rows, cells, terms),
        )
    if is_direct:
        return WritePlan.of(Path.DIRECT, None, cells, terms)

    partitioning = None
    if not rows.only and length >= _paths.fewest_writes(settings.path, rows.how):
        array, step, _ = rows.values
        batch = (length, bool(array), step, is_empty, spent, remainder_bytes)
        partitioning = _partitioning.chosen(slots, Chooser.write, *batch)
    if partitioning:
        path = Path.SAMPLED
    elif not _paths.is_worth_combining(length, rows.how == "insert" or bool(rows.only)):
        path = Path.DIRECT
    else:  # in so long a batch keys must repeat, or the write is refused
        path = Path.COMBINED if rows.only or length > 2 * slots.layout.size_limit else Path.SAMPLED
    return WritePlan.of(path, partitioning, cells, terms)


def _piece_rows(rows: Rows, cells: int, terms: int) -> int:
    """A remainder for each slot serves any number of rows, and a mask's rows cannot be cut."""
    if rows.only or not Remainders.sized(cells, terms).is_hashed:
        return rows.length
    pieces = -(-rows.length // terms)
    return -(-rows.length // pieces)


def run(
    plan: WritePlan,
    slots: Slots,
    stream: Stream,
    workspace: int,
    rows: Rows,
    limit: int,
    is_empty: bool,
    give_up: bool,
) -> None:
    """The table takes no more than `limit` keys. With `give_up` its contents are undefined after a
    refusal.

    Most launches apply all of the batch or none, so signals are held only where several share it.
    Holding them takes as long as four launches.
    """
    chunk = plan.partitioning.rows if plan.partitioning else rows.length
    if rows.from_zero and rows.length <= chunk:
        _write(plan, slots, stream, workspace, rows, limit, is_empty, give_up)
        return
    with HeldSignals():
        write = _write_float_sum if plan.terms else _write
        write(plan, slots, stream, workspace, rows, limit, is_empty, give_up)


def _write_float_sum(
    plan: WritePlan,
    slots: Slots,
    stream: Stream,
    workspace: int,
    rows: Rows,
    limit: int,
    is_empty: bool,
    give_up: bool,
) -> None:
    settings, sized = slots.settings, Remainders.sized(plan.cells, plan.terms)
    step, rest = _piece_rows(rows, plan.cells, plan.terms), workspace + aligned(sized.nbytes)
    for first in range(0, rows.length, step):
        remainders = sized.reset_at(settings.loader, stream, workspace)
        piece = rows.part(first, min(step, rows.length - first), settings)._replace(
            remainders=remainders
        )
        _write(plan, slots, stream, rest, piece, limit, is_empty and first == 0, give_up)
        settings.module.launch(
            stream, sized.places, map_fold_sums(map=slots.map, remainders=remainders)
        )


def _write(
    plan: WritePlan,
    slots: Slots,
    stream: Stream,
    workspace: int,
    rows: Rows,
    limit: int,
    is_empty: bool,
    give_up: bool,
) -> None:
    path, partitioning, _, _, _ = plan
    if path is Path.DIRECT:
        run_directly(slots, stream, rows, limit)
        return
    if path is Path.COMBINED:
        _combining.write(slots, stream, rows, limit, ALWAYS, give_up)
        return
    sample = _paths.write_sample(rows.how, partitioning)
    is_sampled = _combining.sample(slots, stream, rows.keys, rows.length, sample)
    if is_sampled:
        _combining.write(slots, stream, rows, limit, IF_MANY, give_up)
    if not partitioning:
        run_directly(slots, stream, rows, limit, IF_FEW | IF_SOME)
        return
    parts = _partitioning.parts_of(partitioning, workspace)
    for start, length in _partitioning.chunks(slots, stream, partitioning, workspace, rows.length):
        chunk = rows.part(start, length, slots.settings)
        _write_in_bins(
            slots, stream, chunk, partitioning, parts, limit, is_empty and start == 0, give_up
        )
    if is_sampled and sample.some < sample.many:
        run_directly(slots, stream, rows, limit, IF_SOME)


def run_directly(
    slots: Slots, stream: Stream, rows: Rows, limit: int, when: int = ALWAYS, prepare: bool = False
) -> None:
    """It needs no plan if `rows.from_zero`, and is then one launch."""
    keys, length, values, how, from_zero, only, is_new, remainders = rows
    if not from_zero and not prepare and needs_preparing(rows, slots.layout.slot_bytes):
        run_directly(slots, stream, rows, limit, when, prepare=True)
    _, packed = map_write(
        map=slots.map,
        keys=keys,
        count=length,
        values=values,
        how=WRITES[how],
        limit=limit,
        when=when,
        only=only,
        is_new=is_new,
        remainders=remainders,
        prepare=prepare,
    )
    slots.writer.launch(stream, length, packed)


def _write_in_bins(
    slots: Slots,
    stream: Stream,
    rows: Rows,
    partitioning: Partitioning,
    parts: list[int],
    limit: int,
    is_empty: bool,
    give_up: bool,
) -> None:
    count = len(partitioning.passes)
    masks, fills, records = parts[: count + 1], parts[count + 1 : -count], parts[-count:]
    value_array, value_step, _ = rows.values
    source, source_bins = Bins(rows.keys, 0, rows.length), 1
    leftovers: tuple[Leftovers, ...] = ()
    # Bins that matched parts of the table would fill those unevenly, if its limit came first.
    seed = ~slots.map.seed if partitioning.is_binned else slots.map.seed
    for number, one in enumerate(partitioning.passes):
        bins = Bins(records[number], fills[number], one.capacity)
        passing: dict[str, Any] = {
            # A pass reads no slot, so bins can be the segments of a table that does not exist.
            "map": Map(slots.map.counters, one.segments * SEGMENT_BUCKETS, seed),
            "keys": source.records,
            "input_fills": source.fills,
            "input_capacity": source.capacity,
            "input_bins": source_bins,
            "bins": bins,
            "shift": one.shift,
            "fan": one.fan,
            "tile_rows": one.tile_rows,
            "leftovers": masks[number],
        }
        if value_array:
            arguments = map_partition_rows(
                **passing, value_array=value_array, value_step=value_step
            )
        else:
            arguments = map_partition_keys(**passing)
        _partitioning.launch_on_tiles(slots, stream, arguments, one.shared_bytes)
        source, source_bins = bins, one.bins
        if masks[number + 1]:
            leftovers += (Leftovers(bins.records, one.records, masks[number + 1]),)

    # The passes wrote only scratch, and keep the GPU busy meanwhile.
    with HeldSignals():
        if partitioning.is_binned:
            first_bin = rows._replace(keys=bins.records, length=bins.capacity)
            of_bins = (bins.fills, one.bins)
            _combining.write(slots, stream, first_bin, limit, IF_FEW, give_up, of_bins)
        else:
            _write_segments(slots, stream, rows, bins, limit, is_empty, masks[-1])
        unplaced = rows._replace(only=masks[0])
        _combining.write(slots, stream, unplaced, limit, IF_FEW, give_up, leftovers=leftovers)


def _write_segments(
    slots: Slots, stream: Stream, rows: Rows, bins: Bins, limit: int, is_empty: bool, leftovers: int
) -> None:
    array, _, scalar = rows.values
    writing: dict[str, Any] = {"map": slots.map, "bins": bins, "how": WRITES[rows.how]}
    writing |= {"limit": limit, "is_empty": is_empty, "leftovers": leftovers}
    if array:
        arguments = map_write_segments_rows(value_array=array, **writing)
    else:
        arguments = map_write_segments_keys(value_scalar=scalar, **writing)
    _partitioning.launch_on_segments(slots, stream, arguments, rows.is_float_sum)
