"""The launches of kernels/table/map_combined.cu.

A write takes all of a block's shared memory, even for a few keys: one that is not in its first
bucket there slows every warp.
"""

from cuhash._ops.table._kernels import Leftovers, map_sample, map_tally, map_write_combined
from cuhash._ops.table._layout import BUCKET_BYTES
from cuhash._ops.table._paths import PARTITIONING_PATHS, Sample
from cuhash._ops.table._rows import WRITES, Rows, needs_preparing
from cuhash._ops.table._slots import Slots
from cuhash._runtime import Stream

_SAMPLE_BYTES = 16
_ROWS_PER_THREAD = 4


def sample(slots: Slots, stream: Stream, keys: int, rows: int, plan: Sample) -> bool:
    """False if partitioning is forced. Such a table always counts as having few repeats."""
    if slots.settings.path in PARTITIONING_PATHS:
        return False
    module = slots.settings.part("map_combined")
    shared = min(_SAMPLE_BYTES * (plan.most_rows + 1), module.device.shared_memory)
    samples = min(shared // _SAMPLE_BYTES - 1, rows) // 2 * 2
    some, many = int(plan.some * samples), int(plan.many * samples)
    arguments = map_sample(
        map=slots.map, keys=keys, count=rows, samples=samples, some=some, many=many
    )
    module.launch(stream, 0, arguments, shared)
    return True


def write(
    slots: Slots,
    stream: Stream,
    rows: Rows,
    limit: int,
    when: int,
    give_up: bool,
    bins: tuple[int, int] = (0, 0),
    leftovers: tuple[Leftovers, ...] = (),
) -> None:
    """`bins` are the address of their fills and how many there are, if `rows` is the first of them.
    `leftovers` are of up to two passes."""
    module, layout = slots.settings.part("map_combined"), slots.layout
    shared, work = module.device.shared_memory, rows.length * max(bins[1], 1) // _ROWS_PER_THREAD
    buckets = shared // layout.shared_bytes(BUCKET_BYTES // layout.slot_bytes, rows.is_float_sum)
    # After a refusal no key is added, so an insert has nothing left to do.
    give_up |= rows.how == "insert"
    batch = {"keys": rows.keys, "count": rows.length, "fills": bins[0], "bins": bins[1]}
    batch |= {"limit": limit, "when": when, "shared_buckets": buckets, "give_up": give_up}
    array, _, scalar = rows.values
    if rows.how == "add" and rows.from_zero and not (array or rows.only or rows.length >> 32):
        module.launch(stream, work, map_tally(map=slots.map, value_scalar=scalar, **batch), shared)
        return
    first_pass, second_pass, *_ = *leftovers, Leftovers(), Leftovers()
    for prepare in (True, False) if needs_preparing(rows, layout.slot_bytes) else (False,):
        arguments = map_write_combined(
            map=slots.map,
            values=rows.values,
            how=WRITES[rows.how],
            only=rows.only,
            first_pass=first_pass,
            second_pass=second_pass,
            remainders=rows.remainders,
            prepare=prepare,
            **batch,
        )
        module.launch(stream, work, arguments, shared)
