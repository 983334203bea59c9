"""A table of row numbers that lives in a workspace for one batch, and the launching of a kernel's
phases on it: kernels/unique/row_table.cuh."""

import functools
import secrets
from collections.abc import Callable
from typing import NamedTuple

from cuhash._keys import KeyType
from cuhash._ops._phases import launch_phases
from cuhash._ops._workspace import COUNT, WHOLE, offsets
from cuhash._runtime import Arguments, Kernel, Module, Stream

# A bit for each `Phase`, in the first word of a kernel's arguments.
_CLEAR, _LINK, _CLEAR_AGAIN, _LINK_AGAIN, _RANK, WRITING, REDUCING, FINISHING = (
    1 << phase for phase in range(8)
)
# More take row numbers of 64 bits, since there can be no more slots than a row number can count.
MOST_NARROW_ROWS = 3 << 30

TOO_MANY = 1 << 62

_MOST_BLOCKS = 1024
_HEADER_BYTES = 256 + 16 * _MOST_BLOCKS
_BASES_BYTES = 8 * _MOST_BLOCKS
_RUN_ROWS, _RANK_BYTES = 32, 8
# One block needs no cooperative launch, and its barriers cost next to nothing.
_ONE_BLOCK_ROWS = 2048
# Up to here a second block on each multiprocessor slows the barriers by more than it gains.
_FEW_BLOCKS_ROWS = 1 << 21
# A small table is cleared in no time, and its probes are short. A large one has to be paid for.
_SLOTS_PER_ROW, _FEWEST_SLOTS_PER_ROW = 4, 1.5
# The share of the cache that the first try's table takes.
_CACHE_SHARE = 1 / 4


class RowTableShape(NamedTuple):
    first_slots: int
    slots: int
    row_bits: int
    seed: int
    links_offset: int
    slots_offset: int


class Batch(NamedTuple):
    """`where` is the address of a boolean for each row, or 0 for all rows."""

    keys: int
    rows: int
    where: int = 0


class RowTablePlan(NamedTuple):
    shape: RowTableShape
    workspace_bytes: int
    kernel: Kernel
    blocks: int
    # The phases that link the rows.
    linking: int

    def phases(self, stages: int, writing: int) -> int:
        """Of an op that elects first rows, and then runs the phases `writing`."""
        if stages == WHOLE:
            return self.linking | _RANK | writing
        return self.linking | _RANK if stages == COUNT else writing

    def launch(self, stream: Stream, arguments: Arguments) -> None:
        launch_phases(self.kernel, self.blocks, stream, arguments[1])


# For an op's plan(), whose callers round their rows up with size_class() so that it is seldom run.
remembered = functools.lru_cache(maxsize=256)


def is_huge(rows: int) -> bool:
    return rows > MOST_NARROW_ROWS


def plan_row_table(
    module: Module,
    entry_point: Callable[..., Arguments],
    key: KeyType,
    rows: int,
    work: int,
    has_links: bool,
    shared_bytes: int = 0,
    cell_bytes: int = 0,
    cells: int = 0,
    trial: float = 0,
) -> RowTablePlan:
    """For up to `rows`, on a grid for `work` items. Later phases need `shared_bytes` of shared
    memory, and up to so many `cells` in place of the slots. A `trial` has only that share of the
    first try's slots, and gives TOO_MANY for the number of keys if they do not fit."""
    width = 8 if is_huge(rows) else 4
    # A slot that has room for the key itself is twice as wide, and its rows need not be cached.
    slot_bytes = 8 if key.width <= 4 else width
    cached = int(module.device.cache_bytes * _CACHE_SHARE) // width
    keys = min(rows, 1 << 8 * key.width)
    slots = max(min(_SLOTS_PER_ROW * keys, cached), int(_FEWEST_SLOTS_PER_ROW * keys))
    slots = min(slots + 16 - slots % 16, (1 << 8 * width) - 16)
    # A first try that would save less than half the table is not worth its failing.
    first_slots = cached + -cached % 16 if 2 * cached < slots else slots
    if trial:
        first_slots, slots = min(slots, int(trial * cached) // 16 * 16), 0
        cells = min(cells, first_slots)
    ranks_end = _HEADER_BYTES + _RANK_BYTES * (rows // _RUN_ROWS + 1)
    table_bytes = max(slot_bytes * (slots or first_slots), cell_bytes * cells)
    _, links, table, end = offsets(ranks_end, width * rows * has_links, table_bytes)
    row_bits = max(rows - 1, 1).bit_length()
    shape = RowTableShape(
        first_slots, slots, row_bits, secrets.randbits(63), links * has_links, table
    )

    kernel = module.kernel(entry_point, max(shared_bytes, _BASES_BYTES))
    linking = _CLEAR | _LINK | (_CLEAR_AGAIN | _LINK_AGAIN) * (first_slots < slots)
    return RowTablePlan(shape, end, kernel, _blocks(module, kernel, work), linking)


def plan_without_slots(
    module: Module, entry_point: Callable[..., Arguments], rows: int, nbytes: int
) -> RowTablePlan:
    """For the same phases on so many bytes, of the workspace and of shared memory."""
    kernel, shape = module.kernel(entry_point, nbytes), RowTableShape(0, 0, 0, 0, 0, 0)
    return RowTablePlan(shape, nbytes, kernel, _blocks(module, kernel, rows), _CLEAR | _LINK)


def _blocks(module: Module, kernel: Kernel, work: int) -> int:
    most = module.device.processors if work <= _FEW_BLOCKS_ROWS else _MOST_BLOCKS
    return 1 if work <= _ONE_BLOCK_ROWS else min(kernel.blocks(work), most, _MOST_BLOCKS)
