"""Looks a batch up in a table, down the direct or the partitioned path."""

from typing import NamedTuple

from cuhash._ops._workspace import Values
from cuhash._ops.table import _combining, _partitioning, _paths
from cuhash._ops.table._kernels import (
    Bins,
    map_find,
    map_find_records,
    map_gather,
    map_partition_keys,
)
from cuhash._ops.table._paths import Chooser, Partitioning
from cuhash._ops.table._rows import ALWAYS, IF_MANY, IF_SOME
from cuhash._ops.table._slots import Slots
from cuhash._runtime import Stream

# By the bytes of a word. With more, the bins being probed at once outgrow the cache.
_BLOCKS_PER_PROCESSOR = {4: 6, 8: 8}


class FindPlan(NamedTuple):
    partitioning: Partitioning | None = None
    workspace_bytes: int = 0
    is_optional: bool = True

    def smaller(self) -> "FindPlan":
        return DIRECT


DIRECT = FindPlan()


def plan(slots: Slots, rows: int, has_values: bool, needs_found: bool) -> FindPlan:
    """For at least `slots.fewest_lookups` rows, with no mask. `needs_found` if that is asked for,
    or the defaults are an array."""
    chosen = _partitioning.chosen(slots, Chooser.lookup, rows, has_values, needs_found)
    return FindPlan(chosen, chosen.nbytes) if chosen else DIRECT


def run_directly(
    slots: Slots,
    stream: Stream,
    keys: int,
    rows: int,
    where: int,
    defaults: Values,
    values: int,
    found: int,
    when: int = ALWAYS,
) -> None:
    """Writes whichever of `values` and `found` has an address. With neither, it counts the keys
    that are present into the counter "matches"."""
    _, packed = map_find(
        map=slots.map,
        keys=keys,
        count=rows,
        where=where,
        defaults=defaults,
        values=values,
        found=found,
        when=when,
    )
    slots.finder.launch(stream, rows, packed)


def run(
    plan: FindPlan,
    slots: Slots,
    stream: Stream,
    workspace: int,
    keys: int,
    rows: int,
    defaults: Values,
    values: int,
    found: int,
) -> None:
    partitioning, settings = plan.partitioning, slots.settings
    if not partitioning:
        run_directly(slots, stream, keys, rows, 0, defaults, values, found)
        return
    if _combining.sample(slots, stream, keys, rows, _paths.LOOKUP_SAMPLE):
        run_directly(slots, stream, keys, rows, 0, defaults, values, found, IF_SOME | IF_MANY)
    parts, (array, step, scalar) = _partitioning.parts_of(partitioning, workspace), defaults
    for start, length in _partitioning.chunks(slots, stream, partitioning, workspace, rows):
        passed = start * settings.value_bytes
        own_defaults = (array and array + passed * step, step, scalar)
        outputs = (values and values + passed, found and found + start)
        own_keys = keys + start * settings.key_bytes
        _find_in_bins(slots, stream, partitioning, parts, own_keys, length, own_defaults, *outputs)


def _find_in_bins(
    slots: Slots,
    stream: Stream,
    partitioning: Partitioning,
    parts: list[int],
    keys: int,
    rows: int,
    defaults: Values,
    values: int,
    found: int,
) -> None:
    (one,), module = partitioning.passes, slots.settings.part("map_partitioned")
    fills, records, records_found, places, runs = parts
    trail = {"fan": one.fan, "tile_rows": one.tile_rows, "places": places, "runs": runs}
    binning = map_partition_keys(
        map=slots.map,
        keys=keys,
        input_fills=0,
        input_capacity=rows,
        input_bins=1,
        bins=Bins(records, fills, one.capacity),
        shift=one.shift,
        **trail,
    )
    _partitioning.launch_on_tiles(slots, stream, binning, one.shared_bytes)
    finding = map_find_records(
        map=slots.map,
        records=records,
        fills=fills,
        capacity=one.capacity,
        bin_count=one.bins,
        default_scalar=defaults[2],
        found=records_found,
    )
    blocks = _BLOCKS_PER_PROCESSOR[slots.layout.word_bytes] * module.device.processors
    module.launch(stream, 0, finding, 8, blocks)
    gathering = map_gather(
        map=slots.map,
        keys=keys,
        count=rows,
        records=records,
        records_found=records_found,
        defaults=defaults,
        values=values,
        found=found,
        **trail,
    )
    staged = one.tile_rows * (slots.layout.word_bytes + bool(records_found))
    _partitioning.launch_on_tiles(slots, stream, gathering, staged)
