"""Groups of equal keys, found once for any number of aggregates."""

import functools
import math
from collections.abc import Mapping
from typing import Any, Unpack

from cuhash._api import _aggregates, _gradients, _tracing
from cuhash._api._aggregate_arguments import (
    Operation,
    check_applies,
    checked_operation,
    identity_of,
    read_values,
)
from cuhash._api._aggregates import Aggregator
from cuhash._api._codes import Placed
from cuhash._api._distinct import INVERSE, list_numbers
from cuhash._api._functions import SORTED, FunctionOptions, Order, checked_order, run_on_columns
from cuhash._api._gathering import take
from cuhash._core import _arguments
from cuhash._core._dtypes import INT64
from cuhash._interop import Buffers, Keys, View, as_array, read_keys
from cuhash._interop._view import view_of
from cuhash._ops._aggregate import Grouped, Pass
from cuhash._runtime import HOST


def group_by(
    keys: Any,
    order: Order = "first",
    dropna: bool = False,
    where: Any = None,
    *,
    axis: int | None = None,
    **options: Unpack[FunctionOptions],
) -> "GroupBy":
    """Group rows by their keys, once, for any number of aggregates.

    Parameters
    ----------
    keys : array, column, frame or dict of columns
        All nulls are one key, and all NaNs another.
    order : {"first", "any", "sorted"}
        Of the groups, as for `unique_values`.
    dropna : bool, default False
        Whether to leave out the rows that have a null or NaN in any column.
    where : array_like of bool, optional
        One for each row. A row where it is false is left out.
    axis : int, optional
        Each slice of an array along it is one key. Without it each element is.
    **options
        `device`, `atomics`, `bundle` and `stream`, as for a HashMap. They hold for the aggregates
        too.

    Returns
    -------
    GroupBy

    Raises
    ------
    TypeError, ValueError
        If an argument has the wrong type, dtype or shape, or a column is damaged.

    Examples
    --------
    >>> groups = cuhash.group_by(["tea", "jam", "tea"])
    >>> groups.keys, groups.reduce([1, 2, 4], "sum").tolist()
    (['tea', 'jam'], [5, 2])
    """
    if _tracing.is_on():
        found = _tracing.call(
            "group_by",
            None,
            keys=keys,
            order=order,
            dropna=dropna,
            where=where,
            axis=axis,
            **options,
        )
        return GroupBy(found[0], found[1], found[2], None, options)
    read, job = (
        read_keys(keys, "keys", axis, where),
        (checked_order(order), _arguments.flag("dropna", dropna)),
    )
    return run_on_columns(functools.partial(_find_groups, read, *job, options), options, read)


def group_as_arrays(**arguments: Any) -> tuple[Any, Any, Any]:
    """For a compiler."""
    groups = group_by(**arguments)
    return groups.keys, groups.ids, groups.first_rows


def _find_groups(
    keys: Keys, order: str, dropna: bool, options: FunctionOptions, buffers: Buffers
) -> "GroupBy":
    buffers.refuse_capture()
    like, placed = keys.like, Placed(buffers, keys, dropna)
    coded = placed.as_numbers() or placed.encode(order == SORTED)
    # Those of a host's column stay on the GPU, since few callers ask for them.
    resident = like if like.ordinal == buffers.device.ordinal else None
    ids, ids_at = inverse = buffers.new(resident, like.row_shape, INT64)
    codes, _ = list_numbers(buffers, coded.codes, (coded.key, INVERSE, order, None, None), inverse)
    if coded.rows_by_code:
        rows = coded.first_rows(buffers, codes)
    else:
        grouped = Grouped(ids_at, like.rows, 1, codes.shape[0])
        rows = _aggregates.rows_by_pass(buffers, grouped, Pass.FIRST)
    kept = (take(placed, rows), ids, buffers.copy_of(rows, resident))
    library = None if resident else view_of(like.library, None, 0, (0,), None, INT64, HOST)
    return GroupBy(*kept, library, {**options, "device": buffers.device.name})


class GroupBy:
    """What `group_by` makes. Its arrays have an entry for each group, except for `ids`.

    Attributes
    ----------
    keys : array, column, frame or dict of columns
        In the form in which they came.
    """

    def __init__(
        self, keys: Any, ids: Any, first_rows: Any, on_host: View | None, options: Mapping[str, Any]
    ) -> None:
        self.keys = keys
        self._ids, self._first_rows, self._options = ids, first_rows, options
        # If those two are not yet in the keys' library, this names it.
        self._on_host = on_host
        self._copies: dict[str, Any] = {}

    def __len__(self) -> int:
        length: int = self._first_rows.shape[0]
        return length

    def __repr__(self) -> str:
        return f"<cuhash.GroupBy of {math.prod(self._ids.shape):,} rows in {len(self):,} groups>"

    @property
    def ids(self) -> Any:
        """Each row's group, or -1 if it was left out. The aggregates may read the same memory."""
        return self._ids if self._on_host is None else self._copy_of("ids", self._ids)

    @property
    def first_rows(self) -> Any:
        """Each group's first row."""
        return (
            self._first_rows
            if self._on_host is None
            else self._copy_of("first_rows", self._first_rows)
        )

    @property
    def sizes(self) -> Any:
        """Each group's number of rows."""
        if "sizes" in self._copies:
            return self._copies["sizes"]
        sizes = self.reduce(self._ids, "count")
        if self._on_host is None:
            return self._copies.setdefault("sizes", sizes)
        return self._copy_of("sizes", sizes)

    def _copy_of(self, name: str, array: Any) -> Any:
        if name not in self._copies:
            view = as_array(array, None, name)
            work = functools.partial(Buffers.copy_of, view=view, like=self._on_host)
            self._copies[name] = run_on_columns(work, self._options, view)
        return self._copies[name]

    def reduce(self, values: Any, op: Operation = "sum", skipna: bool = False) -> Any:
        """Reduce each group's values. Nulls are skipped.

        Parameters
        ----------
        values : array, column or number
            Of shape (n,) or (n, d). Strings, times and decimals have no sum, mean, var or std.
        op : {"sum", "mean", "min", "max", "count", "first", "last", "var", "std", "nunique"}
            "var" and "std" divide by one less than the count.
        skipna : bool, default False
            Whether NaN is skipped too.

        Returns
        -------
        array
            In the library of `values`. A group with no value left has 0 for "sum", "count" and
            "nunique". Otherwise it is masked in a NumPy array, null in a column, and NaN in any
            other array.

        Raises
        ------
        TypeError, ValueError
            If `values` has the wrong type or shape for `op`.

        Examples
        --------
        >>> cuhash.group_by([7, 3, 7]).reduce([1, None, 4], "mean").tolist()
        [2.5, None]
        """
        if _tracing.is_on():
            groups = {"ids": self._ids, "first_rows": self._first_rows}
            return _tracing.call(
                "aggregate", None, values=values, op=op, skipna=skipna, **groups, **self._options
            )
        return reduce_one(values, self._ids, self._first_rows, op, skipna, **self._options)

    def agg(
        self, aggregates: Mapping[str, Any] | None = None, /, *, skipna: bool = False, **named: Any
    ) -> dict[str, Any]:
        """Reduce several arrays, or one in several ways. Each goes to the device once.

        Parameters
        ----------
        aggregates : dict, optional
            For names that are no keywords.
        skipna : bool, default False
            As for `reduce`.
        **named
            Each is a pair of values and an operation, as `reduce` takes them.

        Returns
        -------
        dict
            What `reduce` would give, by name.

        Raises
        ------
        TypeError, ValueError
            As `reduce` does, before any is worked out.

        Examples
        --------
        >>> groups = cuhash.group_by([7, 3, 7])
        >>> found = groups.agg(total=([1, 2, 4], "sum"), users=(["a", "b", "a"], "nunique"))
        >>> found["total"].tolist(), found["users"].tolist()
        ([5, 2], [1, 1])
        """
        if not isinstance(aggregates, Mapping | None):
            raise TypeError("each aggregate needs a name: pass keywords, or a dict")
        requests = {**(aggregates or {}), **named}
        for name, request in requests.items():
            if not (isinstance(request, tuple | list) and len(request) == 2):
                raise TypeError(
                    f'{name} must be a pair of values and an operation, such as (price, "sum")'
                )
        if _tracing.is_on():
            return {
                name: self.reduce(values, op, skipna) for name, (values, op) in requests.items()
            }
        return _aggregate(self._ids, len(self), requests, skipna, self._options)


def reduce_one(
    values: Any, ids: Any, first_rows: Any, op: str, skipna: bool, **options: Any
) -> Any:
    return _aggregate(ids, first_rows.shape[0], {"values": (values, op)}, skipna, options)["values"]


def _aggregate(
    ids: Any, groups: int, requests: Mapping[str, Any], skipna: bool, options: Mapping[str, Any]
) -> dict[str, Any]:
    skipna = _arguments.flag("skipna", skipna)
    view, sources, ops = as_array(ids, None, "ids"), {}, {}
    row_shape = (*view.shape,)
    # Each array of values, and the names of its aggregates.
    read: dict[Any, tuple[Keys, list[str]]] = {}
    for name, (source, op) in requests.items():
        if id(source) not in sources:
            sources[id(source)] = read_values(source, str(name), row_shape)
        values, ops[name] = sources[id(source)], checked_operation(op)
        check_applies(ops[name], values, row_shape)
        read.setdefault(identity_of(source, values), (values, []))[1].append(name)

    def work(buffers: Buffers) -> dict[str, Any]:
        numbered = _aggregates.Groups(buffers, view, groups)
        found: dict[str, Any] = {}
        for values, names in read.values():
            with buffers.scratch_scope():
                aggregator = Aggregator(numbered, values, skipna)
                found |= {name: aggregator.result(ops[name]) for name in names}
        return found

    found = run_on_columns(work, options, view, *sources.values())
    for name, (values, _) in requests.items():
        if getattr(values, "requires_grad", False) and ops[name] in ("sum", "mean"):
            found[name] = _gradients.of_an_aggregate(ops[name], ids, values, skipna, found[name])
    return {name: found[name] for name in requests}
