"""When a function partitions its batch, and the memory that this takes.

A table of row numbers is the quickest while it fits in the cache. So a job other than counting may
first make a trial of that, if it can wait to hear whether every key fitted.
"""

from collections.abc import Callable

from cuhash._api._table_options import chosen_path
from cuhash._interop import Buffers
from cuhash._keys import KeyType
from cuhash._ops._row_table import Batch
from cuhash._ops._workspace import size_class
from cuhash._ops.partition._first_rows import FirstRows
from cuhash._ops.partition._geometry import MOST_ROWS
from cuhash._ops.partition._layout import Job
from cuhash._ops.partition._steps import Plan, Steps, plan
from cuhash._runtime import HOST

# No shorter batch repays a partition's launches.
LONG_BATCH, _LATER_WITHOUT_COUNTS = 1 << 21, 4
# A trial that fails takes as long as partitioning two long batches, so it has to be a small part.
_LATER_WITH_A_TRIAL = 16
# A batch that is so many times longer than another is streamed past that one's table.
_LOPSIDED = 32


def is_worthwhile(buffers: Buffers, key: KeyType, rows: int) -> bool:
    """The CPU has no shared memory to gain from."""
    if not (LONG_BATCH < rows <= MOST_ROWS and key.can_be_partitioned and buffers.has_memory):
        return False
    path = chosen_path()
    return buffers.device.ordinal != HOST if path == "auto" else path != "direct"


def outgrows_a_table(rows: int) -> bool:
    """For a job that needs no atomic for a repeat."""
    return rows > _LATER_WITHOUT_COUNTS * LONG_BATCH


def suits_a_trial(rows: int) -> bool:
    """For the same jobs."""
    return rows > _LATER_WITH_A_TRIAL * LONG_BATCH


def suits_matching(buffers: Buffers, key: KeyType, known_rows: int, asked_rows: int) -> bool:
    fewer, more = sorted((known_rows, asked_rows))
    return (
        known_rows > LONG_BATCH
        and outgrows_a_table(more)
        and not is_lopsided(fewer, more)
        and is_worthwhile(buffers, key, more)
    )


def is_lopsided(fewer: int, more: int) -> bool:
    return more > LONG_BATCH and more >= _LOPSIDED * fewer


class Partitioned:
    """Its users run as a Buffers.attempt(), since a table needs less memory."""

    def __init__(
        self, buffers: Buffers, planned: Plan, batch: Batch, steps: Callable[..., Steps] = Steps
    ) -> None:
        sizes = planned.layout.workspace_bytes, planned.layout.bin_bytes
        self._buffers = buffers
        self._memories = [buffers.temporary(nbytes, is_optional=True) for nbytes in sizes]
        workspace, bin_records = self._memories
        self.steps = steps(planned, buffers.stream, workspace.address, bin_records.address, batch)

    def release_bins(self) -> None:
        """Once they are known to have been split."""
        self._buffers.release(self._memories.pop())

    def release(self) -> None:
        while self._memories:
            self.release_bins()


def one_batch(
    buffers: Buffers, key: KeyType, batch: Batch, job: Job, steps: Callable[..., Steps] = Steps
) -> Partitioned:
    (planned,) = plan(buffers.loader, key, job, size_class(batch.rows))
    return Partitioned(buffers, planned, batch, steps)


def matched(
    buffers: Buffers, key: KeyType, known: Batch, asked: Batch, job: Job, inverts: bool = False
) -> tuple[Partitioned, Partitioned]:
    """Both batches, with the asked one's records answered. `job` is the known one's."""
    plans = plan(buffers.loader, key, job, size_class(known.rows), size_class(asked.rows))
    one, other = Partitioned(buffers, plans[0], known), Partitioned(buffers, plans[1], asked)
    for side in (one, other):
        side.steps.split_rows()
    one.steps.split_bins(other.steps)
    other.steps.split_bins(one.steps)
    other.steps.match(one.steps, inverts)
    return one, other


def first_rows(buffers: Buffers, rows: int, has_counts: bool) -> FirstRows:
    *parts, nbytes = FirstRows.parts(rows, has_counts)
    address = buffers.scratch(nbytes)
    return FirstRows(*(address + part for part in parts))
