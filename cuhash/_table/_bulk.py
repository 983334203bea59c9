"""Sends a batch down the direct or the partitioned path.

A partitioned call never waits. The host chooses it from sizes alone, and a sample on the device
can still call it off. So the direct kernel is launched too, and whichever side is not wanted ends
at once.
"""

import contextlib
from collections.abc import Callable, Iterator
from itertools import pairwise

from cuhash._arrays import Call
from cuhash._errors import OutOfMemoryError
from cuhash._runtime import Kernel
from cuhash._table import _paths
from cuhash._table._layout import BUCKET_BYTES, SEGMENT_BYTES
from cuhash._table._paths import Chooser, Route
from cuhash._table._slots import WRITES, Rows, Slots, Values, leftovers_bytes

_REMEMBERED_ROUTES = 16
_SAMPLES = 2048
_SEGMENT_SHARED_BYTES = SEGMENT_BYTES + 16
# What one block of map_find_records takes.
_LOOKUP_BLOCK_BYTES = 4096
# Work enough to start every block that can run at once.
_FILL_THE_CARD = 1 << 40


def write(call: Call, slots: Slots, rows: Rows, limit: int, is_empty: bool, give_up: bool) -> None:
    """With `give_up` the table's contents are undefined after a refusal."""
    route = None
    if rows.length >= _paths.fewest_writes(slots.settings.path, rows.how) and not call.capturing:
        route = _route(call, slots, Chooser.write, rows.length, bool(rows.values[0]), is_empty)
    parts = _scratch(call, route)
    if route and parts:
        for start, chunk in _chunks(slots, route, rows):
            _write_partitioned(call, slots, chunk, route, parts, limit, is_empty and start == 0)
    elif _paths.is_worth_combining(rows) and not call.capturing:
        _write_combined(call, slots, rows, limit, give_up=give_up)
    else:
        slots.write(call, rows, limit)


def _write_partitioned(
    call: Call, slots: Slots, rows: Rows, route: Route, parts: list[int], limit: int, is_empty: bool
) -> None:
    count = len(route.passes)
    verdict, *leftovers = parts[: count + 2]
    fills, records = parts[count + 2 : -count], parts[-count:]
    value_array, value_step, value_scalar = rows.values
    if _sample(call, slots, rows, verdict, _paths.REPEATS_FOR_DIRECT_WRITES):
        _write_combined(call, slots, rows, limit, verdict=verdict)
    _zero(call, slots, route, verdict)
    name, extra = ("rows", (value_array, value_step)) if value_array else ("keys", (0, 0))
    source = (rows.keys, 0, rows.length, 1)
    for number, one in enumerate(route.passes):
        bins = (records[number], fills[number], one.capacity)
        slots.launch(
            call,
            _kernel(slots, f"map_partition_{name}", one.shared_bytes),
            _FILL_THE_CARD,
            *(
                verdict,
                *source,
                *bins,
                one.shift,
                one.fan,
                one.tile_rows,
                leftovers[number],
                *extra,
            ),
        )
        source = (*bins, one.bins)
    _launch_on_segments(
        call,
        slots,
        f"map_write_segments_{name}",
        *(verdict, *bins, WRITES.index(rows.how), limit, int(is_empty), leftovers[-1]),
        value_array or value_scalar,
    )
    _write_combined(call, slots, rows, limit, verdict=verdict, leftovers=leftovers[0])
    for one, address, left in zip(route.passes, records, leftovers[1:], strict=True):
        binned = rows._replace(keys=address, length=one.records)
        _write_combined(
            call, slots, binned, limit, verdict=verdict, leftovers=left, is_records=True
        )


def _write_combined(
    call: Call,
    slots: Slots,
    rows: Rows,
    limit: int,
    *,
    give_up: bool = False,
    verdict: int = 0,
    leftovers: int = 0,
    is_records: bool = False,
) -> None:
    # Twice a small table is room for every key that it can hold.
    shared = min(call.device.shared_memory, 2 * SEGMENT_BYTES * slots.layout.segments)
    module, work = slots.settings.parts["map_combined"](), rows.length // 4
    options = (limit, shared // BUCKET_BYTES, int(give_up), verdict)
    array, _, scalar = rows.values
    if rows.how == "add" and rows.from_zero and not (array or leftovers or rows.length >> 32):
        kernel = module.kernel("map_tally", shared)
        slots.launch(call, kernel, work, rows.keys, rows.length, scalar, *options)
    else:
        kernel = module.kernel("map_write_combined", shared)
        slots.launch_write(call, kernel, work, rows, *options, leftovers, int(is_records))


def find(call: Call, slots: Slots, rows: Rows, values: int, found: int) -> None:
    """`rows.values` are the defaults."""
    call.held.append(slots.memory)
    route = None
    if rows.length >= slots.settings.fewest_lookups and not call.capturing:
        needs_found = bool(found or rows.values[0])
        route = _route(call, slots, Chooser.lookup, rows.length, bool(values), needs_found)
    parts = _scratch(call, route)
    if not (route and parts):
        slots.find(call.stream, rows.keys, rows.length, rows.values, values, found)
        return
    for start, chunk in _chunks(slots, route, rows):
        outputs = (values and values + start * slots.settings.value_bytes, found and found + start)
        _find_partitioned(call, slots, chunk, route, parts, outputs)


def _find_partitioned(
    call: Call, slots: Slots, rows: Rows, route: Route, parts: list[int], outputs: tuple[int, int]
) -> None:
    (one,) = route.passes
    verdict, fills, records, records_found, *trail = parts
    keys, length, defaults = rows.keys, rows.length, rows.values
    bins, record_bytes = (records, fills, one.capacity), slots.layout.slot_bytes // 2
    if _sample(call, slots, rows, verdict, _paths.REPEATS_FOR_DIRECT_LOOKUPS):
        slots.find(call.stream, keys, length, defaults, *outputs, verdict)
    _zero(call, slots, route, verdict)
    slots.launch(
        call,
        _kernel(slots, "map_partition_keys", one.shared_bytes),
        _FILL_THE_CARD,
        *(verdict, keys, 0, length, 1, *bins, one.shift, one.fan, one.tile_rows, 0, *trail),
    )
    # Blocks that loop would drift apart, and probe more of the table than the cache holds.
    _kernel(slots, "map_find_records").launch_blocks(
        call.stream,
        one.records * record_bytes // _LOOKUP_BLOCK_BYTES + 1,
        (*slots.table, verdict, *bins, one.bins, defaults[2], records_found),
    )
    slots.launch(
        call,
        _kernel(slots, "map_gather", one.tile_rows * (record_bytes + bool(records_found))),
        _FILL_THE_CARD,
        *(verdict, keys, length, one.fan, one.tile_rows, *trail, records, records_found),
        *(*defaults, *outputs),
    )


def rehash(call: Call, new: Slots, old: Slots) -> None:
    """`new` need not be cleared."""
    nbytes, leftovers = leftovers_bytes(old.layout.slots), 0
    if Chooser(call.device, new.settings, new.layout).rehashes_by_segment(nbytes):
        leftovers = _optional_scratch(call, nbytes)
    if leftovers:
        call.stream.zero(leftovers, nbytes)
        for offset, length in new.layout.parts_besides_buckets():
            call.stream.zero(new.memory.address + offset, length)
        source = (old.memory.address, old.layout.buckets)
        _launch_on_segments(call, new, "map_rehash_segments", *source, leftovers)
    else:
        new.clear(call)
    new.rehash_from(call, old, leftovers)


def _route(
    call: Call, slots: Slots, choose: Callable[..., Route | None], *batch: int
) -> Route | None:
    key = (choose, *batch)
    if key not in slots.routes:
        if len(slots.routes) >= _REMEMBERED_ROUTES:
            slots.routes.clear()
        slots.routes[key] = choose(Chooser(call.device, slots.settings, slots.layout), *batch)
    route: Route | None = slots.routes[key]
    return route


def _sample(call: Call, slots: Slots, rows: Rows, verdict: int, repeats: float) -> bool:
    """False if the path is forced, so that nothing can call it off."""
    if slots.settings.path != "auto" or rows.length < _SAMPLES:
        call.stream.zero(verdict, 4)
        return False
    kernel = _kernel(slots, "map_sample", 16 * _SAMPLES + 16)
    slots.launch(
        call, kernel, 0, rows.keys, rows.length, _SAMPLES, int(repeats * _SAMPLES), verdict
    )
    return True


def _zero(call: Call, slots: Slots, route: Route, verdict: int) -> None:
    """The verdict is the first part of the scratch."""
    start, end = route.offsets[1], route.offsets[1 + len(route.zeroed)]
    arguments = (verdict, verdict + start, (end - start) // 16)
    _kernel(slots, "map_zero_scratch").launch(call.stream, (end - start) // 64, arguments)


def _kernel(slots: Slots, name: str, shared: int = 0) -> Kernel:
    return slots.settings.parts["map_partitioned"]().kernel(name, shared)


def _launch_on_segments(call: Call, slots: Slots, name: str, *arguments: int) -> None:
    # Enough blocks to share the work out evenly, and few enough to end quickly if called off.
    blocks = min(slots.layout.segments, 48 * call.device.processors)
    call.held.append(slots.memory)
    kernel = _kernel(slots, name, _SEGMENT_SHARED_BYTES)
    kernel.launch_blocks(call.stream, blocks, slots.table + arguments)


def _optional_scratch(call: Call, nbytes: int) -> int:
    with contextlib.suppress(OutOfMemoryError):
        return call.scratch(nbytes, is_optional=True)
    return 0


def _scratch(call: Call, route: Route | None) -> list[int]:
    """The address of each part of the route's scratch, with 0 for one of no size, or nothing."""
    start = route and _optional_scratch(call, route.nbytes)
    if not (route and start):
        return []
    return [start + offset if end > offset else 0 for offset, end in pairwise(route.offsets)]


def _chunks(slots: Slots, route: Route, rows: Rows) -> Iterator[tuple[int, Rows]]:
    """Each chunk's first row, and the chunk."""
    array, step, scalar = rows.values
    for start in range(0, rows.length, route.rows):
        values: Values = (array and array + start * step * slots.settings.value_bytes, step, scalar)
        keys = rows.keys + start * slots.settings.key_bytes
        length = min(route.rows, rows.length - start)
        yield start, Rows(keys, length, values, rows.how, rows.from_zero)
