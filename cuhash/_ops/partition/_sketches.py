"""Estimates for many small groups: kernels/sketch/sparse_sketches.cu."""

from cuhash._core._dtypes import UINT64
from cuhash._keys import key_type
from cuhash._ops._row_table import Batch
from cuhash._ops.partition._layout import Job, Partition
from cuhash._ops.partition._steps import Steps
from cuhash._runtime import Module, Pointer, Stream, entry_point

# A register is a key, and its rank takes the place of a count.
REGISTERS = key_type(UINT64, ()), Job(has_counts=True)


@entry_point
def split_registers(
    *, partition: Partition, keys: Pointer, groups: Pointer, where: Pointer, precision: int
) -> None: ...
@entry_point
def summarise_registers(*, partition: Partition, precision: int, summaries: Pointer) -> None: ...
@entry_point
def estimate_summaries(*, summaries: Pointer, count: int, precision: int) -> None: ...


def estimate_groups(
    module: Module,
    stream: Stream,
    steps: Steps,
    precision: int,
    batch: Batch,
    groups: int,
    count: int,
    estimates: int,
) -> None:
    """`steps` are those of a partition for REGISTERS that has yet to start."""
    partition, (keys, rows, where) = steps.partition, batch
    splitting = split_registers(
        partition=partition, keys=keys, groups=groups, where=where, precision=precision
    )
    steps.clear()
    module.launch(stream, rows, splitting, steps.geometry.tile_bytes)
    steps.split_bins()
    stream.zero(estimates, 8 * count)
    summing = summarise_registers(partition=partition, precision=precision, summaries=estimates)
    module.launch(stream, rows, summing, steps.geometry.table_bytes)
    module.launch(
        stream, count, estimate_summaries(summaries=estimates, count=count, precision=precision)
    )
