"""The hash map."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from cuhash._api import _batches, _listing, _refs, _tracing
from cuhash._api._batches import Keep, checked_keep
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._core import _dtypes
from cuhash._core._dtypes import BOOL
from cuhash._interop import Buffers, View, as_keys, as_output, as_outputs, as_values, as_writable
from cuhash._keys import named_key
from cuhash._ops._workspace import NO_VALUES

Reduction = Literal["add", "sum", "min", "max", "and", "or", "xor"]


class FindResult(NamedTuple):
    """What HashMap.find returns: each key's value, or 0, and whether it is present."""

    values: Any
    found: Any


def out_pair(out: Any) -> Sequence[Any]:
    if out is not None and (not isinstance(out, tuple | list) or len(out) != 2):
        raise TypeError("out must be a pair of arrays: one for values, and one for found")
    return (None, None) if out is None else out


class HashMap(KeyedContainer, kind="HashMap"):
    """A map from numbers, or rows of them, to numbers, whose calls take whole arrays.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, or a row of up to 1,024 bytes, such as ``("int32", 3)``.
    value_dtype : dtype
        An integer or float of up to 64 bits, float16 and bfloat16 included.
    capacity : int, default 0
        So many distinct keys always fit without growth.
    max_load : float, default 0.5
        The keys for each slot at capacity, from 0.1 to 0.95.
    grow : bool, default True
        With False a batch that does not fit raises CapacityError, and calls can be captured.
    seed : int, optional
        Of the hash. It changes nothing but the order of `items`.
    scratch_limit : int, optional
        The most bytes that a call takes to go faster. The default is a third of the device's.
    atomics : {"auto", "cas", "atomic_ref"}
        The strategy that its kernels are built with.
    device : str, optional
        "cuda", "cuda:N" or "cpu". The default is the current GPU, if there is one.
    bundle : Bundle or path, optional
        Prebuilt kernels.
    stream : stream, optional
        Of torch, CuPy or cuda.core. The default is the arrays' current one.

    Raises
    ------
    TypeError, ValueError
        If an argument is not one of those.
    OutOfMemoryError
        If the device has no room for the capacity.

    Examples
    --------
    >>> counts = cuhash.HashMap("int64", "int64")
    >>> counts.accumulate([7, 3, 7])
    >>> counts.get([7, 3, 42]).tolist(), len(counts), counts[7]
    ([2, 1, 0], 2, 2)
    """

    _other_dtype = "value_dtype"
    _saves_values = True

    def __init__(self, key_dtype: Any, value_dtype: Any, **options: Unpack[TableArguments]) -> None:
        key = named_key(key_dtype, "key_dtype")
        self._value = _dtypes.named(value_dtype, "value_dtype", _dtypes.VALUE_DTYPES)
        super().__init__(key, self._value, **options)

    @property
    def value_dtype(self) -> np.dtype[Any]:
        """As a NumPy dtype."""
        return self._value.numpy

    def insert(
        self,
        keys: Any,
        values: Any,
        keep: Keep = "any",
        return_new: bool = False,
        *,
        where: Any = None,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """Add the keys that are absent. A key that is present keeps its value.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        values : array_like or number
            One for each key, or one for all.
        keep : {"any", "first", "last"}
            Which of the rows with one key wins. "any" is the fastest.
        return_new : bool, default False
            Whether to return a mask.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array of bool or None
            With `return_new`, the rows that added a key.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If it may not grow and is full. The rows whose key is now present were applied.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7, 3, 7], [1, 2, 3], keep="first", return_new=True).tolist()
        [True, True, False]
        >>> m[7]
        1
        """
        if _tracing.is_on():
            return _tracing.call(
                "map_insert",
                self,
                keys=keys,
                values=values,
                keep=keep,
                return_new=return_new,
                where=where,
                out=out,
                stream=stream,
            )
        chosen = checked_keep(keep, return_new, out)
        keys = as_keys(keys, self._key, where)
        values = as_values(values, self._value, keys, "values")
        if chosen is None:
            return self._timeline.run(_batches.write, stream, self._table, keys, values, "insert")
        choice = (chosen, return_new, as_output(out, BOOL, keys.row_shape))
        return self._timeline.run(
            _batches.write_choosing, stream, self._table, keys, values, "insert", *choice
        )

    def assign(
        self, keys: Any, values: Any, keep: Keep = "any", *, where: Any = None, stream: Any = None
    ) -> None:
        """Set each key's value, whether or not it is present.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        values : array_like or number
            One for each key, or one for all.
        keep : {"any", "first", "last"}
            Which of the rows with one key wins. "any" is the fastest.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If it may not grow and is full. The rows whose key is now present were applied.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.assign([7, 7], [1, 2], keep="last")
        >>> m[7]
        2
        """
        if _tracing.is_on():
            _tracing.call(
                "map_assign", self, keys=keys, values=values, keep=keep, where=where, stream=stream
            )
            return
        chosen = checked_keep(keep, False, None)
        keys = as_keys(keys, self._key, where)
        values = as_values(values, self._value, keys, "values")
        if chosen is None:
            self._timeline.run(_batches.write, stream, self._table, keys, values, "assign")
        else:
            self._timeline.run(
                _batches.write_choosing, stream, self._table, keys, values, "assign", chosen
            )

    def accumulate(
        self,
        keys: Any,
        values: Any = 1,
        op: Reduction = "add",
        *,
        where: Any = None,
        stream: Any = None,
    ) -> None:
        """Reduce each row into its key's value. A new key starts from its first value.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        values : array_like or number, default 1
            One for each key, or one for all. The default counts.
        op : {"add", "sum", "min", "max", "and", "or", "xor"}
            "sum" is "add". The last three are for integer values.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If it may not grow and is full. The rows whose key is now present were applied.
        UnsupportedError
            For a bitwise `op` on floats.

        Examples
        --------
        >>> highest = cuhash.HashMap("int64", "float32")
        >>> highest.accumulate([7, 7, 7], [0.5, 2.5, 9], "max", where=[True, True, False])
        >>> highest[7]
        2.5
        """
        if _tracing.is_on():
            _tracing.call(
                "map_accumulate", self, keys=keys, values=values, op=op, where=where, stream=stream
            )
            return
        how = _dtypes.reduction(op)
        self._value.check_reduction(how)
        keys = as_keys(keys, self._key, where)
        values = as_values(values, self._value, keys, "values")
        self._timeline.run(_batches.write, stream, self._table, keys, values, how)

    def erase(self, keys: Any, *, where: Any = None, stream: Any = None) -> None:
        """Remove those of the keys that are present.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7, 3], 1)
        >>> m.erase([7, 42])
        >>> m.keys().tolist()
        [3]
        """
        if _tracing.is_on():
            _tracing.call("erase", self, keys=keys, where=where, stream=stream)
            return
        keys = as_keys(keys, self._key, where)
        self._timeline.run(_batches.erase, stream, self._table, keys)

    def find(
        self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None
    ) -> FindResult:
        """Look up each key's value, and whether it has one.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : pair of arrays, optional
            Take the results.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        values, found : array
            In the keys' shape and library. An absent or skipped key has 0 and False.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7], 70)
        >>> [array.tolist() for array in m.find([7, 3])]
        [[70, 0], [True, False]]
        """
        if _tracing.is_on():
            return _tracing.call("map_find", self, keys=keys, where=where, out=out, stream=stream)  # type: ignore[no-any-return]
        out, keys = out_pair(out), as_keys(keys, self._key, where)
        outs = as_outputs(out, (self._value, BOOL), keys.row_shape)
        return FindResult(*self._timeline.run(_batches.find, stream, self._table, keys, *outs))

    def get(
        self, keys: Any, default: Any = 0, *, where: Any = None, out: Any = None, stream: Any = None
    ) -> Any:
        """Look up each key's value.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        default : number or array_like, default 0
            For a key that is absent or skipped: one for all, or one for each.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array
            In the keys' shape and library.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7], 70)
        >>> m.get([7, 3], -1).tolist()
        [70, -1]
        """
        if _tracing.is_on():
            return _tracing.call(
                "map_get", self, keys=keys, default=default, where=where, out=out, stream=stream
            )
        keys = as_keys(keys, self._key, where)
        if type(default) is not int or default:  # zero has the same bits in every dtype
            default = as_values(default, self._value, keys, "default")
        if out is not None:
            out = as_writable(out, "out", self._value, keys.row_shape)
        return self._timeline.run(_batches.get, stream, self._table, keys, default, out)

    def items(
        self, *, like: Any = None, size: int | None = None, fill_value: Any = 0, stream: Any = None
    ) -> tuple[Any, ...]:
        """List all keys and their values.

        The order is unspecified, and the same for `keys` and `values` until the next change.

        Parameters
        ----------
        like : array or module, optional
            Whose library the results come in, such as `torch`. The default is `cuhash.Array`.
        size : int, optional
            The number of entries in each result of unknown length. The call then never waits and
            can be captured, and its tuple ends in the true `length`, a 0-d int64 array, even if
            that is more.
        fill_value : number, default 0
            With `size`, the key past the true length.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        keys, values : array

        Raises
        ------
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7], 70)
        >>> [array.tolist() for array in m.items()]
        [[7], [70]]
        """
        if _tracing.is_on():
            return _tracing.call(  # type: ignore[no-any-return]
                "map_items", self, like=like, size=size, fill_value=fill_value, stream=stream
            )
        listing = functools.partial(_listing.entries, has_keys=True, value=self._value)
        items: tuple[Any, ...] = self._list(
            listing, _listing.SizedItemsResult, like, size, fill_value, stream
        )
        return items

    def keys(
        self, *, like: Any = None, size: int | None = None, fill_value: Any = 0, stream: Any = None
    ) -> Any:
        """List all keys, in the order of `items`.

        Parameters
        ----------
        like : array or module, optional
            Whose library the results come in, such as `torch`. The default is `cuhash.Array`.
        size : int, optional
            The number of entries in each result of unknown length. The call then never waits and
            can be captured, and its tuple ends in the true `length`, a 0-d int64 array, even if
            that is more.
        fill_value : number, default 0
            With `size`, the key past the true length.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array

        Raises
        ------
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7], 70)
        >>> m.keys(like=np).tolist()
        [7]
        """
        if _tracing.is_on():
            return _tracing.call(
                "keys", self, like=like, size=size, fill_value=fill_value, stream=stream
            )
        listing = functools.partial(_listing.entries, has_keys=True, value=None)
        return self._list(listing, _listing.SizedKeysResult, like, size, fill_value, stream)

    def values(self, *, like: Any = None, size: int | None = None, stream: Any = None) -> Any:
        """List all values, in the order of `items`.

        Parameters
        ----------
        like : array or module, optional
            Whose library the results come in, such as `torch`. The default is `cuhash.Array`.
        size : int, optional
            The number of entries in each result of unknown length. The call then never waits and
            can be captured, and its tuple ends in the true `length`, a 0-d int64 array, even if
            that is more.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array

        Raises
        ------
        CapacityError
            If a replayed graph or a kernel found no room since the last call that waited.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64")
        >>> m.insert([7], 70)
        >>> m.values().tolist()
        [70]
        """
        if _tracing.is_on():
            return _tracing.call("map_values", self, like=like, size=size, stream=stream)
        listing = functools.partial(_listing.entries, has_keys=False, value=self._value)
        return self._list(listing, _listing.SizedValuesResult, like, size, 0, stream)

    def ref(self) -> _refs.Ref:
        """Give the map as an argument for your own kernel.

        Returns
        -------
        numpy.uint64
            What the kernel takes as a ``cuhash::MapRef<Key, Value>``.

        Raises
        ------
        ValueError
            Unless it was made with ``grow=False``.

        Examples
        --------
        >>> m = cuhash.HashMap("int64", "int64", capacity=10, grow=False)
        >>> source = '''extern "C" __global__ void put(cuhash::MapRef<long, long> m) {
        ...   m.insert(7, 70);
        ... }'''
        >>> cuhash.compile_kernel(source, "put").launch(1, 1, m.ref())
        >>> m[7]
        70
        """
        return self._ref(_refs.signature("MapRef", self._key, self._value))

    def __getitem__(self, keys: Any) -> Any:
        """The values, or a Python number for one key on the host. A missing key raises KeyError."""

        def get_all(buffers: Buffers, keys: View) -> Any:
            self._require_all(buffers, keys)
            return _batches.get(buffers, self._table, keys, 0, None)

        if _tracing.is_on():
            return _tracing.call("map_getitem", self, keys=keys)
        keys = as_keys(keys, self._key)
        values = self._timeline.run(get_all, None, keys)
        return values.item() if isinstance(values, np.ndarray) and not keys.row_shape else values

    def __setitem__(self, keys: Any, values: Any) -> None:
        self.assign(keys, values, keep="last")

    def __delitem__(self, keys: Any) -> None:
        """A missing key raises KeyError, and nothing is erased."""

        def erase_all(buffers: Buffers, keys: View) -> None:
            self._require_all(buffers, keys)
            _batches.erase(buffers, self._table, keys)

        if _tracing.is_on():
            _tracing.call("map_delitem", self, keys=keys)
            return
        self._timeline.run(erase_all, None, as_keys(keys, self._key))

    def _require_all(self, buffers: Buffers, keys: View) -> None:
        key = self._key
        with buffers.scratch_scope():
            source = buffers.read(keys, key.dtype)
            if self._table.count(buffers, source, keys.rows) == keys.rows:
                return
            found = buffers.scratch(keys.rows)
            self._table.find(buffers, source, keys.rows, 0, NO_VALUES, 0, found)
            row = int(buffers.download(found, keys.rows, np.bool_).argmin())
            missing = buffers.download(
                source + row * key.width, key.columns, key.dtype.numpy
            ).tolist()
        raise KeyError(tuple(missing) if key.axes else missing[0])

    def _types(self) -> str:
        return f"{self._key} to {self._value}"

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return self.items(stream=stream)

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
