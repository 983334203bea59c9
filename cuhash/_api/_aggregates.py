"""Each aggregate of group_by, as passes over one array of values."""

import functools
import math
from typing import Any

import numpy as np

from cuhash._api._aggregate_arguments import dtype_of
from cuhash._api._codes import Placed, complete_rows, table_of
from cuhash._api._gathering import take
from cuhash._core._dtypes import INT64, DType
from cuhash._interop import (
    Buffers,
    Keys,
    View,
    _column,
    _placing,
)
from cuhash._interop._python_values import scalar_bits
from cuhash._ops import _aggregate
from cuhash._ops._aggregate import Grouped, Moments, Outcome, Pass
from cuhash._ops.columns._fields import KeyColumn, Reading

# The pass and the outcome of each that picks one of a group's values.
_PICKING = {
    "min": (Pass.MIN, Outcome.MIN),
    "max": (Pass.MAX, Outcome.MAX),
    "first": (Pass.FIRST, Outcome.ELEMENT),
    "last": (Pass.LAST, Outcome.ELEMENT),
}


def reduce(buffers: Buffers, grouped: Grouped, kind: Pass, moments: Moments = Moments()) -> int:  # noqa: B008
    """The address of the cells, which are scratch."""
    cells = buffers.scratch(_aggregate.cell_bytes(grouped, kind))
    _aggregate.run(buffers.loader, buffers.stream, grouped, kind, moments, cells)
    return cells


def rows_by_pass(buffers: Buffers, grouped: Grouped, kind: Pass, firsts: int = 0) -> Any:
    """The row that it picks for each group, or -1, as a scratch array."""
    rows, cells = (
        buffers.scratch_array((grouped.cells,), INT64),
        reduce(buffers, grouped, kind, Moments(firsts=firsts)),
    )
    numbered = grouped._replace(values=0)
    _aggregate.finish(
        buffers.loader,
        buffers.stream,
        numbered,
        Outcome.ELEMENT,
        cells,
        INT64,
        rows.address,
        blank=-1,
    )
    return rows


class Groups:
    """Numbered rows on the device, for one call."""

    def __init__(self, buffers: Buffers, ids: View, length: int) -> None:
        self.buffers, self.length = buffers, length
        self.ids, self.row_shape = buffers.read(ids, INT64), (*ids.shape,)

    def of_width(self, width: int) -> Grouped:
        return Grouped(self.ids, math.prod(self.row_shape), width, self.length)

    @functools.cached_property
    def sizes(self) -> int:
        sizes = self.buffers.temporary(INT64.width * self.length).address
        _aggregate.run(
            self.buffers.loader, self.buffers.stream, self.of_width(1), Pass.COUNT, Moments(), sizes
        )
        return sizes


class Aggregator:
    """Of one array of values, which goes to the device once. Its aggregates share their passes."""

    def __init__(self, groups: Groups, values: Keys, skips_nan: bool) -> None:
        self._groups, buffers = groups, groups.buffers
        self._buffers, self._placed = buffers, Placed(buffers, values)
        (self._column,), (placed,) = values.columns, self._placed.columns
        self._like, self._shape = (
            values.like,
            (groups.length, *values.like.row_shape[len(groups.row_shape) :]),
        )
        self._is_in_words = self._column.meaning in (_column.STRINGS, _column.DECIMALS)
        grouped = groups.of_width(math.prod(self._shape[1:]))
        if not self._is_in_words:
            skips_nan &= self._column.dtype.is_float
            grouped = grouped._replace(values=placed.data, dtype=placed.dtype, skips_nan=skips_nan)
        if self._column.has_absences:
            chosen = complete_rows(buffers, self._placed.rows, grouped.elements, 0, skips_nan)
            grouped = grouped._replace(chosen=chosen.address)
        self._grouped = grouped
        self._cells_of = functools.cache(functools.partial(reduce, buffers, grouped))

    @property
    def _counts(self) -> int:
        grouped = self._grouped
        has_every_row = grouped.width == 1 and not (grouped.chosen or grouped.skips_nan)
        return self._groups.sizes if has_every_row else self._cells_of(Pass.COUNT)

    def result(self, op: str) -> Any:
        if op == "count":
            return self._finished(Outcome.CELL, self._counts, INT64)
        if op == "nunique":
            return self._count_distinct()
        if self._column.meaning not in (_column.NUMBERS, _column.NOTHING):
            return take(self._placed, self._picked_rows(op))
        dtype = self._column.dtype
        if op in _PICKING:
            kind, outcome = _PICKING[op]
            return self._finished(outcome, self._cells_of(kind), dtype, may_be_blank=True)
        if op == "sum":
            kind, outcome = (
                (Pass.FLOAT_SUM, Outcome.SUM)
                if dtype.is_float
                else (Pass.INTEGER_SUM, Outcome.CELL)
            )
            return self._finished(outcome, self._cells_of(kind), dtype_of(op, dtype))
        cells = self._cells_of(Pass.FLOAT_SUM) if op == "mean" else self._squares
        outcome = {"mean": Outcome.MEAN, "var": Outcome.VARIANCE, "std": Outcome.DEVIATION}[op]
        return self._finished(outcome, cells, dtype_of(op, dtype), may_be_blank=True)

    def _finished(
        self, outcome: Outcome, cells: int, dtype: DType, may_be_blank: bool = False
    ) -> Any:
        buffers, grouped = self._buffers, self._grouped
        may_be_blank &= bool(grouped.chosen or grouped.skips_nan)
        counts = self._counts if may_be_blank or outcome >= Outcome.MEAN else 0
        results, address = buffers.new(self._like, self._shape, dtype)
        is_empty = (
            buffers.scratch(grouped.cells)
            if may_be_blank and isinstance(results, np.ndarray)
            else 0
        )
        blank = scalar_bits(math.nan, dtype, "NaN") if dtype.is_float else 0
        _aggregate.finish(
            buffers.loader,
            buffers.stream,
            grouped,
            outcome,
            cells,
            dtype,
            address,
            counts,
            blank,
            is_empty,
        )
        if is_empty and (mask := buffers.download(is_empty, grouped.cells, bool)).any():
            return np.ma.MaskedArray(results, mask.reshape(self._shape))
        return results

    def _in_scratch(self, grouped: Grouped, op: str, dtype: DType) -> int:
        """What an operation picks from each group."""
        buffers, (kind, outcome) = self._buffers, _PICKING[op]
        picked, cells = buffers.scratch(grouped.cells * dtype.width), reduce(buffers, grouped, kind)
        _aggregate.finish(buffers.loader, buffers.stream, grouped, outcome, cells, dtype, picked)
        return picked

    @functools.cached_property
    def _squares(self) -> int:
        """Deviations are taken from a value of the group's own, so that no digits go to a mean that
        is far from zero."""
        moments = Moments(
            self._counts, self._in_scratch(self._grouped, "first", self._column.dtype)
        )
        deviations = reduce(self._buffers, self._grouped, Pass.DEVIATIONS, moments)
        return reduce(
            self._buffers, self._grouped, Pass.SQUARES, moments._replace(deviations=deviations)
        )

    def _picked_rows(self, op: str) -> Any:
        grouped = self._grouped
        if op in ("first", "last"):
            return rows_by_pass(self._buffers, grouped, _PICKING[op][0])
        if self._is_in_words:
            key, ranks, _ = self._ranks
            dtype, grouped = key.dtype, grouped._replace(values=ranks.address, dtype=key.dtype.code)
        else:
            dtype = self._column.dtype
        return rows_by_pass(
            self._buffers, grouped, Pass.FIRST_EQUAL, self._in_scratch(grouped, op, dtype)
        )

    @functools.cached_property
    def _ranks(self) -> Any:
        return self._placed.encode(is_sorted=True)

    def _count_distinct(self) -> Any:
        buffers, grouped, elements = self._buffers, self._grouped, self._grouped.elements
        counts, address = buffers.new(self._like, self._shape, INT64)
        with buffers.scratch_scope():
            cells, has_cell, is_new = (buffers.scratch(width * elements) for width in (8, 1, 1))
            _aggregate.number_cells(buffers.loader, buffers.stream, grouped, cells, has_cell)
            of_cells = KeyColumn(
                cells, 8 * elements, step=8, reading=Reading.NUMBERS, dtype=INT64.code
            )
            pairs = _placing.describe(buffers, [of_cells, *self._placed.columns])
            table_of(buffers, pairs, elements, has_cell, is_new=is_new)
            firsts = grouped._replace(chosen=is_new)
            _aggregate.run(buffers.loader, buffers.stream, firsts, Pass.COUNT, Moments(), address)
        return counts
