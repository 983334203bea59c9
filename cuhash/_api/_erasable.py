"""What a HashMap and a HashSet share: keys that come and go, in no order."""

from typing import Any

from cuhash._api._keyed import KeyedContainer
from cuhash._api._table import Rows, starts_from_zero, write_keeping
from cuhash._core import _arguments
from cuhash._core._dtypes import BOOL
from cuhash._interop import Call, Result, as_keys, as_output, as_values


def checked_keep(keep: Any, return_new: Any, out: Any) -> str:
    if not _arguments.flag("return_new", return_new) and out is not None:
        raise ValueError("out is for the mask of new keys: pass return_new=True with it")
    return _arguments.choice("keep", keep, ("any", "first", "last"))


class ErasableContainer(KeyedContainer):
    def erase(self, keys: Any, *, stream: Any = None) -> None:
        """Removes those of the keys that are present."""
        keys = as_keys(keys, self._key)
        with Call(self._timeline, stream, keys.view) as call:
            if keys.length:
                self._table.slots.erase(call, self._rows(call, keys))

    def keys(self, *, like: Any = None, stream: Any = None) -> Any:
        """All keys, in an unspecified order, in the library of `like` or else a cuhash.Array."""
        return self._list(True, False, like, stream)[0]

    def _list(self, has_keys: bool, has_values: bool, like: Any, stream: Any) -> list[Any]:
        call, like = self._listing(like, stream)
        with call:
            length = self._length(call)
            keys = self._new_keys(call, like, length) if has_keys else None
            values = Result.new(call, like, (length,), self._slot_value) if has_values else None
            if length:
                keys_at, values_at = (result.address if result else 0 for result in (keys, values))
                self._table.slots.list_entries(call, keys_at, values_at, length)
            return [result and result.deliver() for result in (keys, values)]

    def _write(
        self,
        keys: Any,
        values: Any,
        how: str,
        stream: Any,
        keep: str = "any",
        return_new: bool = False,
        out: Any = None,
    ) -> Any:
        keep = checked_keep(keep, return_new, out)
        keys = as_keys(keys, self._key)
        values = as_values(values, self._slot_value, keys, "values")
        out_view = as_output(out, BOOL, keys.shape)
        from_zero = how in ("insert", "assign") or starts_from_zero(how, self._slot_value)
        with Call(self._timeline, stream, keys.view, values, out_view) as call:
            is_new = None
            if return_new:
                is_new = Result.for_keys(call, out, out_view, BOOL, keys, values, in_one_pass=False)
            if keys.length:
                batch = self._rows(call, keys, values)[:3]
                rows = Rows(*batch, how, from_zero, is_new=is_new.address if is_new else 0)
                # With one value for all rows, and no mask, nothing shows which row won.
                if keep == "any" or keys.length == 1 or not (is_new or rows.values[1]):
                    self._table.write(call, rows)
                else:
                    write_keeping(call, self._table, self._key, rows, keep)
            return is_new and is_new.deliver()
