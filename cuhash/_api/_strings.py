"""Strings in Arrow's layout, on any device."""

import functools
import itertools
from typing import Any

import numpy as np

from cuhash._api._functions import run_on_columns
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL, INT64, UINT8
from cuhash._interop import Buffers, Keys, View, _column, _meeting, _placing, read_keys
from cuhash._interop._column import Column, Numbers, StringArrays
from cuhash._interop._keys import string_views
from cuhash._ops.columns import _strings
from cuhash._ops.columns._fields import LONGEST_FIELD, KeyColumn
from cuhash._runtime import HOST


class Strings(StringArrays):
    """Strings in Arrow's layout, in arrays of any library and on any device. Nothing is copied.

    The offsets are checked now, which on a GPU waits, unless that is inside a graph capture. A
    string whose offsets are made wrong later reads as empty.

    Parameters
    ----------
    offsets : array of int32 or int64
        One more than there are strings. String n is ``data[offsets[n]:offsets[n + 1]]``.
    data : array of uint8, or bytes
        One string may have up to 2**31 - 1 of them.
    nulls : array of bool, optional
        True for each string that is null.
    is_binary : bool, default False
        Whether `tolist` gives bytes. It changes no comparison.

    Raises
    ------
    TypeError, ValueError
        If an array has the wrong dtype or shape, or the offsets descend or lie outside the data.

    Examples
    --------
    >>> strings = cuhash.Strings(np.array([0, 2, 5, 7]), b"tobuyto")
    >>> cuhash.unique_values(strings).tolist()
    ['to', 'buy']
    """

    def __init__(
        self, offsets: Any, data: Any, nulls: Any = None, *, is_binary: bool = False
    ) -> None:
        self.offsets, self.data, self.nulls = offsets, data, nulls
        self.is_binary = _arguments.flag("is_binary", is_binary)
        views = string_views(self)
        if views.offsets.ordinal == HOST:
            _check_on_the_host(views.offsets.as_numpy(), views.data.nbytes)
        else:
            keys = read_keys(self, "the strings")
            run_on_columns(functools.partial(_check, keys.columns[0]), {}, keys)

    @classmethod
    def _unchecked(cls, offsets: Any, data: Any, nulls: Any, is_binary: bool) -> "Strings":
        strings = object.__new__(cls)
        vars(strings).update(offsets=offsets, data=data, nulls=nulls, is_binary=is_binary)
        return strings

    @classmethod
    def from_column(cls, column: Any, device: Any = None, **options: Any) -> "Strings":
        """Copy a column of strings to a device, packed, for many calls to use.

        Parameters
        ----------
        column : column, array or list
            Of strings or bytes, with or without nulls. NaN among them becomes a null.
        device : str, optional
            As for a HashMap.
        **options
            `atomics`, `bundle` and `stream`, as for a HashMap.

        Returns
        -------
        Strings
            In arrays of cuhash's own, with int64 offsets.

        Raises
        ------
        TypeError, ValueError
            If it holds anything else, or is damaged.

        Examples
        --------
        >>> cuhash.Strings.from_column(["to", None, "be"]).tolist()
        ['to', None, 'be']
        """
        keys = as_strings(column, None, "column")

        def pack(buffers: Buffers) -> Strings:
            return packed(
                buffers, keys.columns[0], _placing.place(buffers, keys.columns[0]), None, None
            )

        return run_on_columns(pack, {"device": device, **options}, keys)

    @property
    def device(self) -> str:
        """That of the offsets, such as "cuda:0" or "cpu"."""
        ordinal = string_views(self).offsets.ordinal
        return "cpu" if ordinal == HOST else f"cuda:{ordinal}"

    def __len__(self) -> int:
        return string_views(self).offsets.size - 1

    def tolist(self) -> list[Any]:
        """Copy them to the host, once they have been written.

        Returns
        -------
        list of str, or of bytes if `is_binary`
            With None for a null. Bytes that are no UTF-8 are kept as Python's "surrogateescape"
            does.

        Raises
        ------
        ValueError
            Inside a graph capture.

        Examples
        --------
        >>> cuhash.Strings([0, 1, 3], "aé".encode()).tolist()
        ['a', 'é']
        """
        offsets, data, nulls = self._on_the_host()
        items: list[Any] = list(
            map(
                data.tobytes().__getitem__,
                itertools.starmap(slice, itertools.pairwise(offsets.tolist())),
            )
        )
        if not self.is_binary:
            items = [item.decode(errors="surrogateescape") for item in items]
        for row in () if nulls is None else np.flatnonzero(nulls):
            items[row] = None
        return items

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def __repr__(self) -> str:
        return f"cuhash.Strings(length={len(self)}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """They come back on the host."""
        return Strings, self._on_the_host(), {"is_binary": self.is_binary}

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        from cuhash._interop import _arrow  # nanoarrow takes 12 ms to import

        offsets, data, nulls = self._on_the_host()
        # Other libraries take both on trust.
        _check_on_the_host(offsets, len(data))
        if not self.is_binary:
            text = data.view(np.uint8)[: offsets[-1]]
            text[offsets[0] :].tobytes().decode()
            if (text[offsets[offsets < len(text)]] >> 6 == 0b10).any():
                raise ValueError(
                    "a string starts inside a character: make them with is_binary=True"
                )
        return _arrow.of_strings(offsets, data, nulls, self.is_binary).__arrow_c_array__()

    def _on_the_host(self) -> tuple[Any, ...]:
        return tuple(view and _as_numpy(view) for view in string_views(self))


# Pickles name it, and so must name nothing private.
Strings.__module__ = "cuhash"


def _as_numpy(view: View) -> np.ndarray[Any, Any]:
    if view.ordinal == HOST:
        return view.as_numpy()

    def download(buffers: Buffers) -> np.ndarray[Any, Any]:
        return buffers.download(buffers.read(view, view.dtype), view.size, view.dtype.numpy)

    return run_on_columns(download, {}, view)


def _check(column: Column, buffers: Buffers) -> None:
    if not buffers.is_capturing:
        _placing.check_strings(
            buffers, _placing.place(buffers, column)._replace(nulls=0), column, 0
        )


def _check_on_the_host(offsets: Numbers, nbytes: int) -> None:
    begins, ends = offsets[:-1], offsets[1:]
    for cause, is_wrong in (
        (
            _strings.BAD_BOUNDS,
            (begins < 0) | (ends < begins) | (ends > np.int64(nbytes)),
        ),
        (_strings.TOO_LONG, ends - begins > LONGEST_FIELD),
    ):
        if is_wrong.any():
            raise _placing.string_fault("the strings", int(is_wrong.argmax()), cause)


def as_strings(source: Any, where: Any, role: str = "keys") -> Keys:
    """For what takes nothing else. There a bytes object can only be one of them, and NaN is a
    null."""
    keys = read_keys(
        np.array(source, object) if type(source) is bytes else source, role, None, where
    )
    column, *others = keys.columns
    if not others and column.meaning != _column.STRINGS and _meeting.is_blank(column):
        keys.parts[0].columns[0] = _meeting.blank(column, Column(role, _column.STRINGS))
    elif others or column.meaning != _column.STRINGS:
        raise TypeError(
            f"{role} must be strings, not {'several columns' if others else column.meaning}"
        )
    else:
        keys.parts[0].columns[0] = column.with_nan_as_null()
    return keys


def packed(
    buffers: Buffers,
    column: Column,
    placed: KeyColumn,
    rows: View | None,
    like: View | None,
    is_padded: bool = False,
) -> Strings:
    """Those rows or all, in arrays like that. It waits to hear their bytes, unless they are padded
    ones of a Strings."""
    stream = buffers.stream
    # Distinct rows of packed strings have no more bytes than all of them.
    room = placed.nbytes if is_padded and column.arrays else None
    chosen = _strings.Chosen(rows.address, rows.size) if rows else _strings.Chosen(0, column.rows)
    packing = _strings.Packing.plan(buffers.loader, placed, chosen)
    workspace = buffers.scratch(packing.scan.workspace_bytes)
    total_at = packing.measure(stream, workspace)
    nbytes = int(buffers.download(total_at, 1, np.int64)[0]) if room is None else room
    offsets, offsets_at = buffers.new(like, (chosen.length + 1,), INT64)
    data, data_at = buffers.new(like, (nbytes,), UINT8)
    nulls, nulls_at = (
        buffers.new(like, (chosen.length,), BOOL) if column.has_absences or is_padded else (None, 0)
    )
    if room:
        stream.zero(data_at, room)
    packing.write(stream, workspace, offsets_at, data_at, nulls_at, range(nbytes))
    return Strings._unchecked(offsets, data, nulls, column.is_binary)
