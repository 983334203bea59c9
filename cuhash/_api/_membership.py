"""The calls of every container that holds keys."""

from abc import abstractmethod
from typing import Any, NoReturn

from cuhash._api import _tracing
from cuhash._api._container import Container
from cuhash._core._dtypes import BOOL
from cuhash._interop import Buffers, View, as_keys, as_output


class Membership(Container):
    @property
    def key_dtype(self) -> Any:
        """A NumPy dtype, or "string". For a row its `base` is the columns' dtype, and its `shape`
        their number."""
        return self._key.spelling

    @property
    @abstractmethod
    def capacity(self) -> int: ...

    def contains(self, keys: Any, *, where: Any = None, out: Any = None, stream: Any = None) -> Any:
        """Tell whether each key is present.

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
        array of bool
            In the keys' shape and library. A skipped row is False.

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, dtype or shape. Nothing has then changed.

        Examples
        --------
        >>> seen = cuhash.HashSet("int64")
        >>> seen.insert([7, 3])
        >>> seen.contains([3, 4]).tolist()
        [True, False]
        """
        if _tracing.is_on():
            return _tracing.call("contains", self, keys=keys, where=where, out=out, stream=stream)
        keys = as_keys(keys, self._key, where)
        out = as_output(out, BOOL, keys.row_shape)
        return self._timeline.run(self._contains, stream, keys, out)

    def __len__(self) -> int:
        return self._timeline.run(self._length, None)

    def __contains__(self, key: Any) -> bool:
        keys = as_keys(key, self._key)
        if keys.row_shape:
            raise TypeError("`in` takes one key: for an array of them, call contains()")
        return bool(self.contains(keys))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be iterated: it lists its keys as arrays")

    def __repr__(self) -> str:
        state = "closed" if self._timeline.closed else f"capacity={self.capacity}"
        return f"<cuhash.{type(self).__name__} {self._types()} on {self.device}, {state}>"

    def _types(self) -> str:
        return f"of {self._key}"

    @abstractmethod
    def _contains(self, buffers: Buffers, keys: View, out: View | None) -> Any: ...

    def _check(self, buffers: Buffers) -> None:
        self._length(buffers)

    @abstractmethod
    def _length(self, buffers: Buffers) -> int:
        """Waits, and raises what a replay or a kernel has flagged."""
