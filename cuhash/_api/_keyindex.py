"""Dense ids for keys."""

from typing import Any, Unpack

import numpy as np

from cuhash._api import _refs
from cuhash._api._keyed import KeyedContainer, TableArguments
from cuhash._api._table import Numbering
from cuhash._core import _dtypes
from cuhash._core._dtypes import INT32, INT64
from cuhash._interop import Call, Result, as_keys, as_output
from cuhash._io import SavedFile
from cuhash._keys import named_key


class KeyIndex(KeyedContainer, kind="KeyIndex"):
    """Numbers keys 0, 1, 2, ... in the order in which they first occur. An id never changes, and is
    the same on every run, strategy and device. It takes HashMap's options."""

    _other_dtype = "id_dtype"

    def __init__(
        self, key_dtype: Any, id_dtype: Any = "int64", **options: Unpack[TableArguments]
    ) -> None:
        key = named_key(key_dtype, "key_dtype")
        super().__init__(key, _dtypes.named(id_dtype, "id_dtype", (INT32, INT64)), **options)

    @property
    def id_dtype(self) -> np.dtype[Any]:
        return self._slot_value.numpy

    def add(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        """Each key's id. New keys get the next ones."""
        keys, dtype = as_keys(keys, self._key), self._slot_value
        out_view = as_output(out, dtype, keys.shape)
        with Call(self._timeline, stream, keys.view, out_view) as call:
            ids = Result.for_keys(call, out, out_view, dtype, keys, in_one_pass=False)
            Numbering(call, self._table).add(self._rows(call, keys), ids.address)
            return ids.deliver()

    def get(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        """Each key's id, or -1."""
        return self._get(keys, -1, out, stream)

    def keys(self, *, like: Any = None, stream: Any = None) -> Any:
        """All keys in the order of their ids, in the library of `like` or else a cuhash.Array."""
        call, like = self._listing(like, stream)
        with call:
            length = self._length(call)
            keys = self._new_keys(call, like, length)
            Numbering(call, self._table).list_keys(keys.address, length)
            return keys.deliver()

    def ref(self) -> _refs.Ref:
        """The index as a kernel's cuhash::IndexRef<Key, Id>. It needs grow=False."""
        return self._ref(_refs.signature("IndexRef", self._key, self._slot_value))

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return (self.keys(stream=stream),)

    @classmethod
    def _saved_arguments(cls, saved: SavedFile) -> dict[str, Any]:
        arguments = super()._saved_arguments(saved)
        with saved.checking():
            _dtypes.named(arguments["id_dtype"], "its id_dtype", (INT32, INT64))
        return arguments

    def _put_back(self, *arrays: Any) -> None:
        self.add(*arrays)
