"""The launches of kernels/table/map_combined.cu.

A write takes all of a block's shared memory, even for a few keys: one that is not in its first
bucket there slows every warp.
"""

from cuhash._api._table._layout import BUCKET_BYTES
from cuhash._api._table._paths import ROUTED_PATHS, Sample
from cuhash._api._table._rows import Rows
from cuhash._api._table._slots import Slots
from cuhash._interop import Call

_SAMPLE_BYTES = 16
_ROWS_PER_THREAD = 4


def sample(call: Call, slots: Slots, rows: Rows, plan: Sample) -> bool:
    """False if a route is forced. Such a table always counts as having few repeats."""
    if slots.settings.path in ROUTED_PATHS:
        return False
    shared = min(_SAMPLE_BYTES * (plan.most_rows + 1), call.device.shared_memory)
    samples = min(shared // _SAMPLE_BYTES - 1, rows.length) // 2 * 2
    repeats = (int(plan.some * samples), int(plan.many * samples))
    kernel = slots.settings.part("map_combined").kernel("map_sample", shared)
    slots.launch(call, kernel, 0, rows.keys, rows.length, samples, *repeats)
    return True


def write(
    call: Call,
    slots: Slots,
    rows: Rows,
    limit: int,
    when: int,
    give_up: bool,
    bins: tuple[int, int] = (0, 0),
    leftovers: tuple[int, ...] = (),
) -> None:
    """`bins` are the address of their fills and how many there are, if `rows` is the first of them.
    `leftovers` are the records, their number and their RowMask, for up to two passes."""
    module, shared = slots.settings.part("map_combined"), call.device.shared_memory
    work = rows.length * max(bins[1], 1) // _ROWS_PER_THREAD
    layout = slots.layout
    buckets = shared // layout.shared_bytes(BUCKET_BYTES // layout.slot_bytes, rows.is_float_sum)
    options = (limit, when, buckets, int(give_up), *bins)
    array, _, scalar = rows.values
    if rows.how == "add" and rows.from_zero and not (array or rows.only or rows.length >> 32):
        kernel = module.kernel("map_tally", shared)
        slots.launch(call, kernel, work, rows.keys, rows.length, scalar, *options)
    else:
        kernel, absent = module.kernel("map_write_combined", shared), (0,) * (6 - len(leftovers))
        slots.launch_write(call, kernel, work, rows, *options, rows.only, *leftovers, *absent)
