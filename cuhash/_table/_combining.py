"""The launches of nvrtc_src/kernels/map_combined.cu.

Each takes all of a block's shared memory, even for a few keys: one that is not in its first bucket
there slows every warp.
"""

from cuhash._arrays import Call
from cuhash._runtime import Kernel
from cuhash._table._layout import BUCKET_BYTES
from cuhash._table._paths import ROUTED_PATHS
from cuhash._table._rows import Rows
from cuhash._table._slots import Slots

_SAMPLE_BYTES = 16
_ROWS_PER_THREAD = 4


def sample(call: Call, slots: Slots, rows: Rows, repeats: float) -> bool:
    """False if a route is forced. Such a table never counts as skewed."""
    if slots.settings.path in ROUTED_PATHS:
        return False
    # About as many as a block can combine, so that their repeats are what it would save.
    samples = min(call.device.shared_memory // _SAMPLE_BYTES - 1, rows.length) // 2 * 2
    kernel = _kernel(call, slots, "map_sample")
    slots.launch(call, kernel, 0, rows.keys, rows.length, samples, int(repeats * samples))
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
    work = rows.length * max(bins[1], 1) // _ROWS_PER_THREAD
    options = (limit, when, call.device.shared_memory // BUCKET_BYTES, int(give_up), *bins)
    array, _, scalar = rows.values
    if rows.how == "add" and rows.from_zero and not (array or rows.only or rows.length >> 32):
        kernel = _kernel(call, slots, "map_tally")
        slots.launch(call, kernel, work, rows.keys, rows.length, scalar, *options)
    else:
        kernel, absent = _kernel(call, slots, "map_write_combined"), (0,) * (6 - len(leftovers))
        slots.launch_write(call, kernel, work, rows, *options, rows.only, *leftovers, *absent)


def _kernel(call: Call, slots: Slots, name: str) -> Kernel:
    return slots.settings.part("map_combined").kernel(name, call.device.shared_memory)
