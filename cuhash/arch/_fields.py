"""Typed access to one table of a matrix. Every complaint names the file, the key and the cure."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from cuhash._core._errors import MatrixError


def _normal(name: str) -> str:
    return name.strip().lower().replace("-", "_")


class Fields:
    """Keys are read in any letter case. Numbers arrive as the text that was written."""

    def __init__(self, file: Path, where: str, table: Any, known: Collection[str]) -> None:
        self.file = file
        self._where = where
        if not isinstance(table, dict):
            raise self.error("", f"must be a table with the keys {', '.join(known)}")
        self._table: dict[str, Any] = {}
        for key, value in table.items():
            if _normal(key) not in known:
                raise self.error(key, f"unknown key. {_suggest(key, known)}")
            if _normal(key) in self._table:
                raise self.error(key, "given twice, in different spellings. Keep one.")
            self._table[_normal(key)] = value

    def error(self, key: str, problem: str) -> MatrixError:
        return MatrixError(f"{self.file}: {self._path(key)}: {problem}")

    def _path(self, key: str) -> str:
        return ".".join(filter(None, [self._where, key]))

    def __contains__(self, key: str) -> bool:
        return key in self._table

    def raw(self, key: str, default: Any = None) -> Any:
        return self._table.get(key, default)

    def table(self, key: str, known: Collection[str]) -> "Fields":
        return Fields(self.file, self._path(key), self.raw(key, {}), known)

    def text(self, key: str) -> str:
        if key not in self:
            raise self.error(key, "missing. Add it.")
        return self._as_text(key, self._table[key]).strip()

    def texts(self, key: str) -> list[str]:
        """A list, or one item alone. Blank items are passed over."""
        value = self.raw(key, [])
        items = value if isinstance(value, list) else [value]
        return [text for item in items if (text := self._as_text(key, item).strip())]

    def choices(self, key: str, known: Collection[str]) -> tuple[str, ...]:
        """A non-empty list of known words, which may also be written in one string."""
        words = " ".join(self.texts(key)).replace(",", " ").replace(";", " ").split()
        for word in words:
            if _normal(word) not in known:
                raise self.error(key, f"{word!r} is not known. {_suggest(word, known)}")
        if not words:
            raise self.error(key, f"empty. List at least one of {', '.join(known)}.")
        return tuple(dict.fromkeys(map(_normal, words)))

    def flag(self, key: str) -> bool:
        word = str(self.raw(key, False)).strip().lower()
        if word not in ("true", "false", "1", "0"):
            raise self.error(key, f"{word!r} is neither true nor false. Write one of those.")
        return word in ("true", "1")

    def _as_text(self, key: str, value: Any) -> str:
        if type(value) is int and value.bit_length() <= 64:
            return str(value)
        if not isinstance(value, str) or "\0" in value:
            raise self.error(
                key, f"holds a {type(value).__name__} that is not plain text. Quote it."
            )
        return value


def _suggest(word: str, known: Collection[str]) -> str:
    import difflib  # only a mistake needs it

    close = difflib.get_close_matches(_normal(word)[:100], list(known), 1)
    return (f"Did you mean {close[0]}? " if close else "") + f"Use one of {', '.join(known)}."
