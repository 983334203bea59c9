"""The hash set."""

import functools
from typing import Any, Unpack

from cuhash._api import _batches, _listing, _refs, _tracing
from cuhash._api._batches import Keep, checked_keep
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._core._dtypes import BOOL
from cuhash._interop import as_keys, as_output
from cuhash._keys import named_key


class HashSet(KeyedContainer, kind="HashSet"):
    """A set of numbers, or of rows of them, whose calls take whole arrays.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, or a row of up to 1,024 bytes, such as ``("int32", 3)``.
    **options
        Those of a HashMap.

    Raises
    ------
    TypeError, ValueError, OutOfMemoryError
        As for a HashMap.

    Examples
    --------
    >>> voxels = cuhash.HashSet(("int32", 3))
    >>> voxels.insert([[1, 2, 3], [1, 2, 3]])
    >>> len(voxels), (1, 2, 3) in voxels
    (1, True)
    """

    def __init__(self, key_dtype: Any, **options: Unpack[TableArguments]) -> None:
        super().__init__(named_key(key_dtype, "key_dtype"), None, **options)

    def insert(
        self,
        keys: Any,
        keep: Keep = "any",
        return_new: bool = False,
        *,
        where: Any = None,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """Add the keys.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        keep : {"any", "first", "last"}
            Which row of each new key the mask has. "any" is the fastest.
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
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3, 7], keep="first", return_new=True).tolist()
        [True, True, False]
        """
        if _tracing.is_on():
            return _tracing.call(
                "set_insert",
                self,
                keys=keys,
                keep=keep,
                return_new=return_new,
                where=where,
                out=out,
                stream=stream,
            )
        chosen = checked_keep(keep, return_new, out)
        keys = as_keys(keys, self._key, where)
        if chosen is None:
            return self._timeline.run(_batches.write, stream, self._table, keys, 0, "insert")
        choice = (chosen, return_new, as_output(out, BOOL, keys.row_shape))
        return self._timeline.run(
            _batches.write_choosing, stream, self._table, keys, 0, "insert", *choice
        )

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
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3])
        >>> seen.erase([7, 42])
        >>> len(seen)
        1
        """
        if _tracing.is_on():
            _tracing.call("erase", self, keys=keys, where=where, stream=stream)
            return
        keys = as_keys(keys, self._key, where)
        self._timeline.run(_batches.erase, stream, self._table, keys)

    def keys(
        self, *, like: Any = None, size: int | None = None, fill_value: Any = 0, stream: Any = None
    ) -> Any:
        """List all keys, in an unspecified order.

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
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3, 7])
        >>> sorted(seen.keys().tolist())
        [3, 7]
        """
        if _tracing.is_on():
            return _tracing.call(
                "keys", self, like=like, size=size, fill_value=fill_value, stream=stream
            )
        listing = functools.partial(_listing.entries, has_keys=True, value=None)
        return self._list(listing, _listing.SizedKeysResult, like, size, fill_value, stream)

    def ref(self) -> _refs.Ref:
        """Give the set as an argument for your own kernel.

        Returns
        -------
        numpy.uint64
            What the kernel takes as a ``cuhash::SetRef<Key>``.

        Raises
        ------
        ValueError
            Unless it was made with ``grow=False``.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64", capacity=10, grow=False)
        >>> source = 'extern "C" __global__ void put(cuhash::SetRef<long> s) { s.insert(7); }'
        >>> cuhash.compile_kernel(source, "put").launch(1, 1, seen.ref())
        >>> 7 in seen
        True
        """
        return self._ref(_refs.signature("SetRef", self._key))

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return (self.keys(stream=stream),)

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
