"""Gives a function's keys their ids, by first occurrence."""

import secrets
from typing import NamedTuple

import numpy as np

from cuhash._api._jobs._job import Job
from cuhash._api._scatter import Cells, Launcher
from cuhash._api._table import Numbering, Rows, is_small
from cuhash._core._dtypes import INT64, DType
from cuhash._interop import Result, Values
from cuhash._jit._modules import fingerprint_module, scatter_module
from cuhash._keys import FINGERPRINT, KeyType


class Factorized(NamedTuple):
    """`ids` is the address of each row's id, and `length` the number of distinct keys."""

    keys: Result
    first_rows: Result | None
    ids: int
    id_dtype: DType
    rows: int
    length: int

    def reduce_by_id(self, job: Job, op: str, values: Values, cells: int, dtype: DType) -> None:
        if self.rows:
            target = Cells(cells, self.length, 1, 1, 1, dtype)
            indices = (self.ids, self.id_dtype.width, self.rows)
            launcher = Launcher(job, job.loader, job.loader(scatter_module(dtype)), target, indices)
            launcher.prepare(op)
            launcher.reduce(op, values)


def factorize(job: Job, rows: Rows, inverse: int = 0, has_first_rows: bool = False) -> Factorized:
    """`inverse` is where the ids are wanted as int64, if anywhere."""
    dtype = job.narrowest_count(rows)
    ids = (dtype is INT64 and inverse) or job.scratch(rows.length * dtype.width)
    if job.key.is_wide and not is_small(rows):
        found = _by_fingerprint(job, rows, ids, has_first_rows)
        if found:
            return found
    numbering, found = _number(job, job.key, rows, dtype, ids, has_first_rows)
    numbering.write_firsts(found.keys.address, found.first_rows.address if found.first_rows else 0)
    if inverse and inverse != ids:
        job.widen(ids, dtype, rows.length, inverse)
    return found


def _number(
    job: Job, key: KeyType, rows: Rows, dtype: DType, ids: int, has_first_rows: bool
) -> tuple[Numbering, Factorized]:
    """The keys and the first rows are allocated, and yet to be written."""
    numbering, table = job.number(key, rows, dtype, ids, is_last=True)
    length = table.length(job)
    job.stream.release(table.slots.memory)
    keys = job.new_keys(length)
    first_rows = job.result((length,), INT64) if has_first_rows else None
    return numbering, Factorized(keys, first_rows, ids, dtype, rows.length, length)


def _by_fingerprint(job: Job, rows: Rows, ids: int, has_first_rows: bool) -> Factorized | None:
    """See kernels/unique/fingerprints.cu. None if two keys shared a fingerprint."""
    module, columns = job.loader(fingerprint_module(job.key)), job.key.columns

    def launch(name: str, work: int, *arguments: int) -> None:
        module.kernel(name).launch(job.stream, work, (rows.keys, *arguments))

    prints = job.scratch(FINGERPRINT.width * rows.length)
    launch("fingerprint", rows.length, rows.length, secrets.randbits(63), prints)
    differs = job.zeroed_scratch(4)
    printed = Rows(prints, rows.length)
    numbering, found = _number(job, FINGERPRINT, printed, INT64, ids, has_first_rows)
    # Without their keys, the first rows need no fingerprint to be read.
    firsts, keys = found.first_rows.address if found.first_rows else prints, found.keys.address
    numbering.write_firsts(0, firsts)
    launch("take_firsts", found.length * columns, firsts, found.length, keys)
    launch("compare_with_firsts", rows.length * columns, ids, rows.length, keys, differs)
    return None if job.download(differs, 1, np.uint32)[0] else found
