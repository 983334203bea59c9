"""Dense ids for keys."""

from typing import Any, ClassVar, Unpack

import numpy as np

from cuhash._api import _batches, _listing, _refs, _tracing
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._core import _dtypes
from cuhash._core._dtypes import INT32, INT64
from cuhash._interop import as_keys, as_output
from cuhash._io import SavedFile
from cuhash._keys import STRING, named_key, names_strings


class KeyIndex(KeyedContainer, kind="KeyIndex"):
    """Numbers keys 0, 1, 2, ... in the order in which they first occur.

    An id never changes, and is the same on every run, strategy and device.

    Parameters
    ----------
    key_dtype : dtype or (dtype, int)
        An integer, float32 or float64, a row of up to 1,024 bytes such as ``("int32", 3)``,
        or "string". An index of strings takes any column of them, waits in every `add`, and lists
        its keys as `Strings`.
    id_dtype : {"int64", "int32"}
    **options
        Those of a HashMap.

    Raises
    ------
    TypeError, ValueError, OutOfMemoryError
        As for a HashMap.

    Examples
    --------
    >>> index = cuhash.KeyIndex("int64")
    >>> index.add([70, 30, 70]).tolist(), index.add([90, 30]).tolist()
    ([0, 1, 0], [2, 1])
    """

    _other_dtype = "id_dtype"
    # The subclass that an index of strings is. _string_index.py sets it.
    _for_strings: ClassVar[type["KeyIndex"]]

    def __init__(
        self, key_dtype: Any, id_dtype: Any = "int64", **options: Unpack[TableArguments]
    ) -> None:
        if type(self) is KeyIndex and names_strings(key_dtype):
            self.__class__ = self._for_strings
            self._for_strings.__init__(self, key_dtype, id_dtype, **options)
            return
        key = named_key(key_dtype, "key_dtype")
        self._value = _dtypes.named(id_dtype, "id_dtype", (INT32, INT64))
        super().__init__(key, self._value, **options)

    @property
    def id_dtype(self) -> np.dtype[Any]:
        """As a NumPy dtype."""
        return self._value.numpy

    def add(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        """Give each key its id. New keys get the next ones.

        It waits for the GPU only if the batch might not fit in the capacity.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array
            In the keys' shape and library. A skipped row has -1.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.
        CapacityError
            If it may not grow and is full. The rows whose key is now present were applied.

        Examples
        --------
        >>> index = cuhash.KeyIndex("int64")
        >>> index.add([70, 0, 30, 70], where=[True, False, True, True]).tolist()
        [0, -1, 1, 0]
        """
        if _tracing.is_on():
            return _tracing.call("index_add", self, keys=keys, where=where, out=out, stream=stream)
        keys, table = as_keys(keys, self._key, where), self._table
        out = as_output(out, table.value, keys.row_shape)
        return self._timeline.run(_batches.add_ids, stream, table, keys, out)

    def get(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        """Look up each key's id, and add none.

        Parameters
        ----------
        keys : array_like
            Of any shape, in the key dtype or one that it holds. Keys of k columns have a last axis
            of k.
        where : array_like of bool, optional
            One for each row. A row where it is false is skipped.
        out : array, optional
            Takes the result. It needs the result's shape and dtype.
        stream : stream, optional
            Of torch, CuPy or cuda.core. The default is the arrays' current one.

        Returns
        -------
        array
            In the keys' shape and library. An absent or skipped key has -1.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> index = cuhash.KeyIndex("int64")
        >>> _ = index.add([70, 30])
        >>> index.get([30, 5]).tolist()
        [1, -1]
        """
        if _tracing.is_on():
            return _tracing.call("index_get", self, keys=keys, where=where, out=out, stream=stream)
        keys, table = as_keys(keys, self._key, where), self._table
        out = as_output(out, table.value, keys.row_shape)
        return self._timeline.run(_batches.get, stream, table, keys, -1, out)

    def keys(
        self, *, like: Any = None, size: int | None = None, fill_value: Any = 0, stream: Any = None
    ) -> Any:
        """List all keys, in the order of their ids.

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
        >>> index = cuhash.KeyIndex("int64")
        >>> _ = index.add([70, 30, 70])
        >>> keys, length = index.keys(size=3, fill_value=-1)
        >>> keys.tolist(), length.tolist()
        ([70, 30, -1], 2)
        """
        if _tracing.is_on():
            return _tracing.call(
                "keys", self, like=like, size=size, fill_value=fill_value, stream=stream
            )
        return self._list(
            _listing.keys_by_id, _listing.SizedKeysResult, like, size, fill_value, stream
        )

    def ref(self) -> _refs.Ref:
        """Give the index as an argument for your own kernel.

        Returns
        -------
        numpy.uint64
            What the kernel takes as a ``cuhash::IndexRef<Key, Id>``.

        Raises
        ------
        ValueError
            Unless it was made with ``grow=False``.

        Examples
        --------
        >>> index = cuhash.KeyIndex("int64", capacity=10, grow=False)
        >>> found = index.add([70, 30])
        >>> source = '''extern "C" __global__ void look(cuhash::IndexRef<long> index, long* id) {
        ...   *id = index.get(30);
        ... }'''
        >>> cuhash.compile_kernel(source, "look").launch(1, 1, index.ref(), found)
        >>> int(found[0])
        1
        """
        return self._ref(_refs.signature("IndexRef", self._key, self._value))

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return (self.keys(stream=stream),)

    @classmethod
    def _saved_arguments(cls, saved: SavedFile) -> dict[str, Any]:
        arguments = super()._saved_arguments(saved)
        with saved.checking():
            _dtypes.named(arguments["id_dtype"], "its id_dtype", (INT32, INT64))
        return arguments

    @classmethod
    def _restored(cls, saved: SavedFile, **options: Any) -> Any:
        if saved.key(takes_strings=True) is STRING and not cls._takes_strings:
            return cls._for_strings._restored(saved, **options)
        return super()._restored(saved, **options)

    def _put_back(self, *arrays: Any) -> None:
        self.add(*arrays)
