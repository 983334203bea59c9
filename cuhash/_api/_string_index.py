"""KeyIndex("string"). Its calls are documented where they are defined for numbers."""

from typing import Any, Unpack

import numpy as np

from cuhash._api import _keyindex
from cuhash._api._container import Container
from cuhash._api._keyed import TableArguments
from cuhash._api._string_table import StringTable, count_chosen
from cuhash._api._strings import Strings, as_strings
from cuhash._api._table_options import Options
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL, INT32, INT64, UINT8
from cuhash._interop import Buffers, View, as_like, as_output
from cuhash._io import Contents, SavedFile
from cuhash._jit._modules import CODES
from cuhash._keys import STRING
from cuhash._ops.table._layout import DEFAULT_MAX_LOAD


class KeyIndex(_keyindex.KeyIndex):
    _takes_strings = True
    _key = STRING

    def __init__(
        self, key_dtype: Any, id_dtype: Any = "int64", **options: Unpack[TableArguments]
    ) -> None:
        self._value = _dtypes.named(id_dtype, "id_dtype", (INT32, INT64))
        self._open(**options)

    def _open(
        self,
        *,
        capacity: int = 0,
        max_load: float = DEFAULT_MAX_LOAD,
        grow: bool = True,
        seed: int | None = None,
        scratch_limit: int | None = None,
        atomics: str = "auto",
        device: Any = None,
        bundle: Any = None,
        stream: Any = None,
    ) -> None:
        options = Options.checked(capacity, max_load, grow, seed, scratch_limit)
        self._given_scratch_limit = options.scratch_limit
        # Its bytes grow even where its keys may not, so no graph can rely on their place.
        Container.__init__(self, CODES, atomics, device, bundle, capturable=False)
        self._timeline.why_not_captured = "holds strings"
        self._strings = self._timeline.run(StringTable, stream, options, self._value)
        self._timeline.state.append(self._strings)

    @property
    def capacity(self) -> int:
        return self._strings.capacity

    @property
    def max_load(self) -> float:
        return self._strings.options.max_load

    @property
    def scratch_limit(self) -> int:
        given = self._given_scratch_limit
        return self._loader.device.total_memory // 3 if given is None else given

    @property
    def nbytes(self) -> int:
        return 0 if self._timeline.closed else self._strings.nbytes

    def add(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        return self._answer(StringTable.add, self._value, keys, where, out, stream)

    def get(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        return self._answer(StringTable.get, self._value, keys, where, out, stream)

    def contains(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        return self._answer(StringTable.contains, BOOL, keys, where, out, stream)

    def _answer(
        self, call: Any, dtype: _dtypes.DType, keys: Any, where: Any, out: Any, stream: Any
    ) -> Any:
        strings = as_strings(keys, where)
        out = as_output(out, dtype, strings.like.row_shape)

        def answer(buffers: Buffers, *_: View) -> Any:
            batch = self._strings.placed(buffers, strings)
            answers, address = buffers.result(out, strings.like, dtype, in_one_pass=False)
            call(self._strings, buffers, batch, address)
            return answers

        return self._timeline.run(answer, stream, out, *strings.views)

    def count(self, keys: Any, *, where: Any = None, stream: Any = None) -> int:
        strings = as_strings(keys, where)

        def count(buffers: Buffers, *_: View) -> int:
            found = buffers.scratch(strings.like.rows)
            self._strings.contains(buffers, self._strings.placed(buffers, strings), found)
            return count_chosen(buffers, found, strings.like.rows)

        return self._timeline.run(count, stream, *strings.views)

    def __contains__(self, key: Any) -> bool:
        if as_strings(key, None).like.row_shape:
            raise TypeError("`in` takes one key: for an array of them, call contains()")
        return bool(self.contains(key))

    def keys(
        self, *, like: Any = None, size: int | None = None, fill_value: Any = 0, stream: Any = None
    ) -> Any:
        if size is not None:
            raise TypeError(
                "an index of strings takes no size=, which would not fix their bytes: leave it out"
            )
        return self._timeline.run(self._strings.listed, stream, as_like(like, self._loader.device))

    def reserve(self, n: int, *, stream: Any = None) -> None:
        self._timeline.run(self._strings.reserve, stream, _arguments.integer("n", n, 0))

    def _clear(self, buffers: Buffers) -> None:
        self._strings.clear(buffers)

    def _length(self, buffers: Buffers) -> int:
        buffers.stream.synchronize()
        return self._strings.length

    def _grows(self) -> bool:
        return self._strings.options.grow

    def _contents(self, stream: Any) -> Contents:
        strings = self.keys(stream=stream)
        nulls = [] if strings.nulls is None else np.flatnonzero(strings.nulls).tolist()
        fields = {
            "nbytes": strings.data.size,
            "null_id": next(iter(nulls), -1),
            "is_binary": strings.is_binary,
        }
        arrays = {"offsets": strings.offsets, "data": strings.data}
        return Contents(self._saved_fields(len(strings), self.capacity) | fields, arrays)

    @classmethod
    def _saved_rows(cls, saved: SavedFile) -> Any:
        length = saved.integer("length")
        offsets = saved.whole("offsets", INT64, length + 1)
        data, null_id = (
            saved.whole("data", UINT8, saved.integer("nbytes")),
            saved.integer("null_id", -1, length - 1),
        )
        nulls = None if null_id < 0 else np.arange(length) == null_id
        with saved.checking():
            return [[Strings(offsets, data, nulls, is_binary=saved.field("is_binary", bool))]]

    def _copy_memory(self, buffers: Buffers) -> list[Any]:
        self._strings = self._strings.copy(buffers)
        return [self._strings]

    def _release_memory(self, buffers: Buffers) -> None:
        self._strings.release(buffers)


_keyindex.KeyIndex._for_strings = KeyIndex
