"""Gives a function's keys their ids, by first occurrence."""

import secrets
from typing import NamedTuple

import numpy as np

from cuhash._arrays import Result
from cuhash._compile._modules import fingerprint_module, scatter_module
from cuhash._dtypes import INT64, DType
from cuhash._jobs._job import Job
from cuhash._keys import FINGERPRINT
from cuhash._scatter import Cells, Launcher
from cuhash._table import Rows, _temporary


class Factorized(NamedTuple):
    """`ids` is the address of each row's id, and `length` the number of distinct keys."""

    keys: Result
    first_rows: Result | None
    ids: int
    id_dtype: DType
    rows: int
    length: int

    def reduce_by_id(
        self, job: Job, op: str, values: tuple[int, int, int], cells: int, dtype: DType
    ) -> None:
        if self.rows:
            target = Cells(cells, self.length, 1, 1, 1, dtype)
            indices = (self.ids, self.id_dtype.width, self.rows)
            Launcher(job, job.loader(scatter_module(dtype)), target, indices).reduce(op, values)


def factorize(job: Job, rows: Rows, inverse: int = 0, has_first_rows: bool = False) -> Factorized:
    """`inverse` is where the ids are wanted as int64, if anywhere."""
    dtype = job.narrowest_count(rows)
    ids = (dtype is INT64 and inverse) or job.scratch(rows.length * dtype.width)
    if job.key.is_wide and rows.length > _temporary.SMALL_BATCH:
        found = _by_fingerprint(job, rows, ids, has_first_rows)
        if found:
            return found
    numbering, table = job.number(job.key, rows, dtype, ids, is_last=True)
    length = table.length(job)
    job.stream.release(table.slots.memory)
    keys = job.new_keys(length)
    first_rows = job.result((length,), INT64) if has_first_rows else None
    numbering.write_firsts(keys.address, first_rows.address if first_rows else 0)
    if inverse and inverse != ids:
        job.widen(ids, dtype, rows.length, inverse)
    return Factorized(keys, first_rows, ids, dtype, rows.length, length)


def _by_fingerprint(job: Job, rows: Rows, ids: int, has_first_rows: bool) -> Factorized | None:
    """See nvrtc_src/kernels/fingerprints.cu. None if two keys shared a fingerprint."""
    module, columns = job.loader(fingerprint_module(job.key)), job.key.columns

    def launch(name: str, work: int, *arguments: int) -> None:
        module.kernel(name).launch(job.stream, work, (rows.keys, *arguments))

    prints = job.scratch(FINGERPRINT.width * rows.length)
    launch("fingerprint", rows.length, rows.length, secrets.randbits(63), prints)
    differs = job.zeroed_scratch(4)
    numbering, table = job.number(FINGERPRINT, Rows(prints, rows.length), INT64, ids, is_last=True)
    length = table.length(job)
    job.stream.release(table.slots.memory)
    keys = job.new_keys(length)
    first_rows = job.result((length,), INT64) if has_first_rows else None
    # Without their keys, the first rows need no fingerprint to be read.
    firsts = first_rows.address if first_rows else prints
    numbering.write_firsts(0, firsts)
    launch("take_firsts", length * columns, firsts, length, keys.address)
    launch("compare_with_firsts", rows.length * columns, ids, rows.length, keys.address, differs)
    if job.download(differs, 1, np.uint32)[0]:
        return None
    return Factorized(keys, first_rows, ids, INT64, rows.length, length)
