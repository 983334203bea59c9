"""The hash set."""

from typing import Any, Unpack

from cuhash._api import _refs
from cuhash._api._erasable import ErasableContainer
from cuhash._api._keyed import TableArguments
from cuhash._keys import named_key


class HashSet(ErasableContainer, kind="HashSet"):
    """A set of numbers, or of rows of them. It takes HashMap's options."""

    def __init__(self, key_dtype: Any, **options: Unpack[TableArguments]) -> None:
        key = named_key(key_dtype, "key_dtype")
        super().__init__(key, key.free_value, **options)

    def insert(
        self,
        keys: Any,
        keep: str = "any",
        return_new: bool = False,
        *,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """Adds the keys. `return_new` gives a mask with the "first", "last" or "any" row of each
        new one set."""
        return self._write(keys, 0, "insert", stream, keep, return_new, out)

    def ref(self) -> _refs.Ref:
        """The set as a kernel's cuhash::SetRef<Key>. It needs grow=False."""
        return self._ref(_refs.signature("SetRef", self._key))

    def _arrays_to_save(self, stream: Any) -> tuple[Any, ...]:
        return (self.keys(stream=stream),)

    def _put_back(self, *arrays: Any) -> None:
        self.insert(*arrays)
