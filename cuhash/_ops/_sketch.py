"""HyperLogLog's launches: kernels/sketch/. A sketch's registers are followed by their floor."""

import itertools

from cuhash._ops._row_table import Batch
from cuhash._runtime import Module, Pointer, Stream, entry_point

_BYTES_PER_THREAD = 32
# Below so many keys a register, clearing and flushing each block's own registers does not pay.
_KEYS_PER_REGISTER_FOR_BLOCKS = 64
# Where a long batch pauses to raise the floor, in keys a register. No register is below 3 after the
# first stretch of distinct keys, or below 5 after the second.
_FLOOR_STOPS = (128, 512)


@entry_point
def sketch_add_words(*, registers: Pointer, precision: int, keys: Pointer, count: int) -> None: ...
@entry_point
def sketch_add_nibbles(
    *, registers: Pointer, precision: int, keys: Pointer, count: int
) -> None: ...
@entry_point
def sketch_add_direct(
    *, registers: Pointer, precision: int, keys: Pointer, count: int, after_nibbles: int
) -> None: ...
@entry_point
def sketch_add_where(
    *, registers: Pointer, precision: int, keys: Pointer, count: int, where: Pointer
) -> None: ...
@entry_point
def sketch_raise_floor(*, registers: Pointer, count: int) -> None: ...
@entry_point
def sketch_merge(*, registers: Pointer, precision: int, others: Pointer, finer: int) -> None: ...
@entry_point
def sketch_highest_group(
    *, groups: Pointer, count: int, where: Pointer, highest: Pointer
) -> None: ...
@entry_point
def sketch_add_by_group(
    *,
    registers: Pointer,
    precision: int,
    first_group: int,
    sketches: int,
    keys: Pointer,
    groups: Pointer,
    count: int,
    where: Pointer,
) -> None: ...
@entry_point
def sketch_estimate_groups(
    *, registers: Pointer, precision: int, sketches: int, estimates: Pointer
) -> None: ...


def is_one_launch(module: Module, precision: int, batch: Batch) -> bool:
    is_short = batch.rows < _KEYS_PER_REGISTER_FOR_BLOCKS << precision
    return bool(is_short or batch.where or 4 << precision <= module.device.shared_memory)


def add(
    module: Module, stream: Stream, registers: int, precision: int, batch: Batch, width: int
) -> None:
    """`width` is that of a key."""
    size, (keys, count, where) = 1 << precision, batch

    def stretch(first: int, end: int) -> dict[str, int]:
        return {
            "registers": registers,
            "precision": precision,
            "keys": keys + first * width,
            "count": end - first,
        }

    work = count * width // _BYTES_PER_THREAD
    if where:
        module.launch(stream, count, sketch_add_where(**stretch(0, count), where=where))
    elif count < _KEYS_PER_REGISTER_FOR_BLOCKS * size:
        module.launch(stream, work, sketch_add_direct(**stretch(0, count), after_nibbles=False))
    elif is_one_launch(module, precision, batch):
        module.launch(stream, work, sketch_add_words(**stretch(0, count)), 4 * size)
    else:
        has_nibbles = size // 2 <= module.device.shared_memory
        stops = [stop * size for stop in _FLOOR_STOPS if 2 * stop * size <= count]
        for first, end in itertools.pairwise([0, *stops, count]):
            rows, work = stretch(first, end), (end - first) * width // _BYTES_PER_THREAD
            module.launch(stream, 0, sketch_raise_floor(registers=registers, count=size), 4)
            if has_nibbles:
                module.launch(stream, work, sketch_add_nibbles(**rows), size // 2)
            module.launch(stream, work, sketch_add_direct(**rows, after_nibbles=has_nibbles))


def merge(
    module: Module, stream: Stream, registers: int, precision: int, others: int, count: int
) -> None:
    """`others` are the `count` registers of a sketch that is at least as fine."""
    finer = count.bit_length() - 1 - precision
    module.launch(
        stream,
        count,
        sketch_merge(registers=registers, precision=precision, others=others, finer=finer),
    )


def find_highest_group(
    module: Module, stream: Stream, batch: Batch, groups: int, highest: int
) -> None:
    """Writes two words: the highest of the rows' groups, and whether there is any."""
    stream.zero(highest, 16)
    arguments = sketch_highest_group(
        groups=groups, count=batch.rows, where=batch.where, highest=highest
    )
    module.launch(stream, batch.rows, arguments)


def estimate_groups(
    module: Module,
    stream: Stream,
    workspace: int,
    precision: int,
    batch: Batch,
    groups: int,
    chosen: range,
    estimates: int,
) -> None:
    """Writes an int64 for each chosen group. The workspace has a byte for each register of each."""
    sketches = {"registers": workspace, "precision": precision, "sketches": len(chosen)}
    stream.zero(workspace, len(chosen) << precision)
    adding = sketch_add_by_group(
        **sketches,
        first_group=chosen.start,
        keys=batch.keys,
        groups=groups,
        count=batch.rows,
        where=batch.where,
    )
    module.launch(stream, batch.rows, adding)
    summing = sketch_estimate_groups(**sketches, estimates=estimates)
    module.launch(stream, len(chosen) << precision >> 4, summing)
