"""Estimates of the number of distinct keys."""

from typing import Any, Unpack

import numpy as np

from cuhash._api._hyperloglog import PRECISIONS, HyperLogLog
from cuhash._api._jobs._job import Job, JobArguments
from cuhash._api._jobs._operands import one_side
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64, UINT64
from cuhash._interop import Keys, View, as_array, refuse_unordered
from cuhash._jit._modules import group_sketches_module
from cuhash._keys import container_key
from cuhash._ops import _estimator

# The registers of so many groups are kept at once, and each such slab is a pass over the keys.
SLAB_BYTES = 1 << 30
_MOST_REGISTERS = 1 << 38

# Makes a sketch's sum of 2**-rank an integer below 2**63.
_UNIT_RANK = 45


def approx_distinct(
    x: Any,
    precision: int = 14,
    by: Any = None,
    *,
    axis: int | None = None,
    **options: Unpack[JobArguments],
) -> Any:
    """What a HyperLogLog of `x` would count, or with `axis=0` one of its rows.

    `by` has a group id for each key. The result is then an array of one estimate for each id from 0
    to the highest.
    """
    precision = _arguments.integer("precision", precision, *PRECISIONS)
    key, keys = one_side(x, axis, "x")
    key = container_key(key)
    if by is None:
        options["device"] = Job(key, keys.view, **options).device.name
        sketch = HyperLogLog(key.numpy, precision, **options)
        sketch.add(keys.view, stream=options.get("stream"))
        return sketch.count()
    groups = as_array(by, INT64, "by")
    refuse_unordered(keys.view, groups, "by")
    if groups.dtype.is_float:
        raise TypeError(f"by must be integer group ids, not {groups.dtype}: see unique_inverse()")
    if groups.shape != keys.shape:
        raise ValueError(
            f"by has shape {tuple(groups.shape)}, and needs {tuple(keys.shape)}: pass one group "
            "id for each key"
        )
    with Job(key, keys.view, groups, **options) as job:
        return _by_group(job, keys, groups, precision)


def _by_group(job: Job, keys: Keys, groups: View, precision: int) -> Any:
    module, rows = job.loader(group_sketches_module(job.key)), job.rows(keys)
    ids = job.read(groups, UINT64 if groups.dtype is UINT64 else INT64)

    def launch(name: str, work: int, *arguments: int) -> None:
        module.kernel(name).launch(job.stream, work, arguments)

    highest = job.zeroed_scratch(8)
    launch("sketch_highest_group", rows.length, ids, rows.length, highest)
    last = int(job.download(highest, 1, np.uint64 if groups.dtype is UINT64 else np.int64)[0])
    if not 0 <= last < _MOST_REGISTERS >> precision:
        raise ValueError(
            f"by holds the group id {last}, and at precision {precision} ids go from 0 to "
            f"{(_MOST_REGISTERS >> precision) - 1:,}: number the groups with unique_inverse()"
        )
    count = last + 1 if rows.length else 0
    estimates = job.result((count,), INT64)
    step = max(1, min(SLAB_BYTES, job.device.total_memory // 16) >> precision)
    registers = job.scratch(min(step, count) << precision)
    summaries = job.scratch(16 * min(step, count))
    for first in range(0, count, step):
        sketches = min(step, count - first)
        job.stream.zero(registers, sketches << precision)
        batch = (rows.keys, ids, rows.length)
        launch("sketch_add_by_group", rows.length, registers, precision, first, sketches, *batch)
        summary = (registers, precision, sketches, _UNIT_RANK, summaries)
        launch("sketch_summarise", sketches << precision >> 4, *summary)
        empty, total = job.download(summaries, 2 * sketches, np.int64).reshape(-1, 2).T
        slab = _estimator.estimate_from(1 << precision, empty, total / 2.0**_UNIT_RANK)
        job.stream.upload(estimates.address + 8 * first, np.rint(slab).astype(np.int64))
    return estimates.deliver()
