"""Sends a batch down the direct, the partitioned or the binned path.

No choice here waits for the GPU. The host decides from sizes what would be best for keys that are
mostly distinct, and a sample on the device says whether they are. The kernels for every answer are
launched, and those that are not wanted end at once. The one for hot keys is the shortest, so it
goes first, and runs while the host queues the rest.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

from cuhash._api._table import _combining, _paths, _sums
from cuhash._api._table._layout import SEGMENT_BUCKETS
from cuhash._api._table._paths import Chooser, Route
from cuhash._api._table._rows import WRITES, Rows, mask_bytes
from cuhash._api._table._slots import ALWAYS, IF_FEW, IF_MANY, IF_SOME, Slots
from cuhash._interop import Call
from cuhash._runtime import Kernel

_REMEMBERED_ROUTES = 16
# By the bytes of a slot. With more, the bins being probed at once outgrow the cache.
_LOOKUP_BLOCKS_PER_PROCESSOR = {8: 6, 16: 8}
# Work enough to start every block that can run at once.
_FILL_THE_CARD = 1 << 40


def write(call: Call, slots: Slots, rows: Rows, limit: int, is_empty: bool, give_up: bool) -> None:
    """With `give_up` the table's contents are undefined after a refusal."""
    for piece in _sums.pieces(call, slots, rows):
        _write(call, slots, piece, limit, is_empty, give_up)
        is_empty = False


def _write(call: Call, slots: Slots, rows: Rows, limit: int, is_empty: bool, give_up: bool) -> None:
    if rows.is_new:
        call.stream.zero(rows.is_new, rows.length)
    if rows.is_new or rows.only or not slots.settings.bulk_parts:
        can_combine = slots.settings.bulk_parts and not (rows.is_new or call.capturing)
        if can_combine and _paths.is_worth_combining(rows):
            _combining.write(call, slots, rows, limit, ALWAYS, give_up)
        else:
            slots.write(call, rows, limit)
        return
    route = None
    if rows.length >= _paths.fewest_writes(slots.settings.path, rows.how) and not call.capturing:
        # A trial keeps a copy of the table, which is scratch too.
        spent = slots.memory.nbytes if give_up and not is_empty else 0
        array, step, _ = rows.values
        batch = (rows.length, bool(array), step, is_empty, spent, rows.remainders.nbytes)
        route = _route(call, slots, Chooser.write, *batch)
    if not route:
        if call.capturing or not _paths.is_worth_combining(rows):
            slots.write(call, rows, limit)
            return
        if rows.length > 2 * slots.layout.size_limit:  # keys must repeat, or the write is refused
            _combining.write(call, slots, rows, limit, ALWAYS, give_up)
            return
    sample = _paths.write_sample(rows.how, route)
    is_sampled = _combining.sample(call, slots, rows, sample)
    if is_sampled:
        _combining.write(call, slots, rows, limit, IF_MANY, give_up)
    with call.scratch_scope():
        parts = _scratch(call, route)
        if not (route and parts):
            slots.write(call, rows, limit, IF_FEW | IF_SOME)
            return
        for start, chunk in _chunks(call, slots, route, parts, rows):
            _write_routed(call, slots, chunk, route, parts, limit, is_empty and start == 0, give_up)
    if is_sampled and sample.some < sample.many:
        slots.write(call, rows, limit, IF_SOME)


def _write_routed(
    call: Call,
    slots: Slots,
    rows: Rows,
    route: Route,
    parts: list[int],
    limit: int,
    is_empty: bool,
    give_up: bool,
) -> None:
    count = len(route.passes)
    leftovers, fills, records = parts[: count + 1], parts[count + 1 : -count], parts[-count:]
    value_array, value_step, value_scalar = rows.values
    name, extra = ("rows", (value_array, value_step)) if value_array else ("keys", (0, 0))
    source = (rows.keys, 0, rows.length, 1)
    left: tuple[int, ...] = ()
    call.held.append(slots.memory)
    for number, one in enumerate(route.passes):
        # A pass reads no slot, so bins can be the segments of a table that does not exist.
        table = (slots.memory.address, one.segments * SEGMENT_BUCKETS, slots.settings.seed)
        bins = (records[number], fills[number], one.capacity)
        shape = (one.shift, one.fan, one.tile_rows)
        _kernel(slots, f"map_partition_{name}", one.shared_bytes).launch(
            call.stream, _FILL_THE_CARD, (*table, *source, *bins, *shape, leftovers[number], *extra)
        )
        source = (*bins, one.bins)
        if leftovers[number + 1]:
            left += (records[number], one.records, leftovers[number + 1])
    if route.is_binned:
        first_bin = rows._replace(keys=records[0], length=one.capacity)
        _combining.write(call, slots, first_bin, limit, IF_FEW, give_up, (fills[0], one.bins))
    else:
        _launch_on_segments(
            call,
            slots,
            f"map_write_segments_{name}",
            rows.is_float_sum,
            *(*bins, WRITES.index(rows.how), limit, int(is_empty), leftovers[-1]),
            value_array or value_scalar,
        )
    unplaced = rows._replace(only=leftovers[0])
    _combining.write(call, slots, unplaced, limit, IF_FEW, give_up, leftovers=left)


def find(call: Call, slots: Slots, rows: Rows, values: int, found: int) -> None:
    """`rows.values` are the defaults."""
    direct = (call, rows, values, found)
    route = None
    if rows.length >= slots.fewest_lookups and not call.capturing:
        needs_found = bool(found or rows.values[0])
        route = _route(call, slots, Chooser.lookup, rows.length, bool(values), needs_found)
    if not route:
        slots.find(*direct)
        return
    if _combining.sample(call, slots, rows, _paths.LOOKUP_SAMPLE):
        slots.find(*direct, IF_SOME | IF_MANY)
    parts = _scratch(call, route)
    if not parts:
        slots.find(*direct, IF_FEW)
        return
    for start, chunk in _chunks(call, slots, route, parts, rows):
        outputs = (values and values + start * slots.settings.value_bytes, found and found + start)
        _find_partitioned(call, slots, chunk, route, parts, outputs)


def _find_partitioned(
    call: Call, slots: Slots, rows: Rows, route: Route, parts: list[int], outputs: tuple[int, int]
) -> None:
    (one,) = route.passes
    fills, records, records_found, *trail = parts
    keys, length, defaults = rows.keys, rows.length, rows.values
    bins, shape = (records, fills, one.capacity), (one.fan, one.tile_rows)
    staged = one.tile_rows * (slots.layout.slot_bytes // 2 + bool(records_found))

    def launch(name: str, shared: int, *arguments: int) -> None:
        slots.launch(call, _kernel(slots, name, shared), _FILL_THE_CARD, *arguments)

    source = (keys, 0, length, 1)
    launch("map_partition_keys", one.shared_bytes, *source, *bins, one.shift, *shape, 0, *trail)
    _kernel(slots, "map_find_records", 8).launch_blocks(
        call.stream,
        _LOOKUP_BLOCKS_PER_PROCESSOR[slots.layout.slot_bytes] * call.device.processors,
        (*slots.table, *bins, one.bins, defaults[2], records_found),
    )
    answers = (records, records_found, *defaults, *outputs)
    launch("map_gather", staged, keys, length, *shape, *trail, *answers)


def rehash(call: Call, new: Slots, old: Slots) -> None:
    """`new` need not be cleared."""
    nbytes, leftovers = mask_bytes(old.layout.slots), 0
    if Chooser(call.device, new.settings, new.layout).rehashes_by_segment(nbytes):
        leftovers = call.optional_scratch(nbytes)
    if leftovers:
        call.stream.zero(leftovers, nbytes)
        for offset, length in new.layout.parts_besides_buckets():
            call.stream.zero(new.memory.address + offset, length)
        source = (old.memory.address, old.layout.buckets)
        _launch_on_segments(call, new, "map_rehash_segments", False, *source, leftovers)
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
    # Before anything is launched, so that a failure to compile leaves no write half done.
    for part in slots.settings.bulk_parts if route else ():
        slots.settings.part(part)
    return route


def _kernel(slots: Slots, name: str, shared: int = 0) -> Kernel:
    return slots.settings.part("map_partitioned").kernel(name, shared)


def _launch_on_segments(
    call: Call, slots: Slots, name: str, is_float_sum: bool, *arguments: int
) -> None:
    # Enough blocks to share the work out evenly, and few enough to end quickly if not wanted.
    blocks = min(slots.layout.segments, 30 * call.device.processors)
    call.held.append(slots.memory)
    kernel = _kernel(slots, name, slots.layout.segment_shared_bytes(is_float_sum))
    kernel.launch_blocks(call.stream, blocks, slots.table + arguments)


def _scratch(call: Call, route: Route | None) -> list[int]:
    """The address of each part of the route's scratch, with 0 for one of no size, or nothing."""
    start = route and call.optional_scratch(route.nbytes)
    if not (route and start):
        return []
    return [start + offset if end > offset else 0 for offset, end in pairwise(route.offsets)]


def _chunks(
    call: Call, slots: Slots, route: Route, parts: list[int], rows: Rows
) -> Iterator[tuple[int, Rows]]:
    """Each chunk's first row and the chunk, with the scratch zeroed for it."""
    units = route.offsets[len(route.zeroed)] // 16
    for start in range(0, rows.length, route.rows):
        slots.launch(call, _kernel(slots, "map_zero_scratch"), units // 16, parts[0], units)
        yield start, rows.part(start, min(route.rows, rows.length - start), slots.settings)
