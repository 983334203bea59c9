"""The [[modules]] of a matrix: cuhash's containers, and a project's own .cu files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuhash._core import _dtypes
from cuhash._core._dtypes import DType
from cuhash._keys import MOST_KEY_BYTES, STRING, KeyType, key_type, names_strings
from cuhash.arch._fields import Fields

TIER_NAMES = ("pre_pascal", "pascal", "volta_plus")

# A module's name becomes part of a file name. cuhash's own modules contain a dot.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")

_KEY_FIELDS = ("key", "columns")
_CONTAINER_KEYS = {
    "hashmap": (*_KEY_FIELDS, "value"),
    "hashset": _KEY_FIELDS,
    "keyindex": _KEY_FIELDS,
    "keycache": _KEY_FIELDS,
    "multimap": (*_KEY_FIELDS, "value"),
    "shardedmap": (*_KEY_FIELDS, "value"),
    "hyperloglog": _KEY_FIELDS,
    "bloomfilter": _KEY_FIELDS,
    "functions": (*_KEY_FIELDS, "value"),
    "atomics": ("value",),
    "embedding": ("value",),
}
_SOURCE_KEYS = ("source", "name", "include", "defines", "fast_math", "tiers")


@dataclass(frozen=True)
class ContainerModule:
    container: str
    key: KeyType | None
    value: DType | None
    tiers: tuple[str, ...]


@dataclass(frozen=True)
class SourceModule:
    name: str
    source: Path
    include: tuple[Path, ...]
    defines: tuple[str, ...]
    fast_math: bool
    tiers: tuple[str, ...]


def read_modules(matrix: Fields) -> tuple[ContainerModule | SourceModule, ...]:
    tables = matrix.raw("modules")
    if not isinstance(tables, list):
        raise matrix.error("modules", "must be a list. Start each module with [[modules]].")
    modules = tuple(
        _read(matrix.file, f"modules[{number}]", table) for number, table in enumerate(tables, 1)
    )
    seen = set()
    for module in modules:
        if isinstance(module, SourceModule):
            if module.name.lower() in seen:
                raise matrix.error("modules", f"two are called {module.name}. Give each a name.")
            seen.add(module.name.lower())
    return modules


def _read(file: Path, where: str, table: Any) -> ContainerModule | SourceModule:
    fields = Fields(file, where, table, ("container", *_KEY_FIELDS, "value", *_SOURCE_KEYS))
    tiers = fields.choices("tiers", TIER_NAMES) if "tiers" in fields else TIER_NAMES
    if "source" in fields:
        return _read_source(Fields(file, where, table, _SOURCE_KEYS), tiers)
    if "container" not in fields:
        raise fields.error("", 'names nothing. Add container = "HashMap" or source = "file.cu".')
    container, *others = fields.choices("container", _CONTAINER_KEYS)
    if others:
        raise fields.error("container", "names several. Give each a [[modules]] of its own.")
    known = _CONTAINER_KEYS[container]
    fields = Fields(file, where, table, ("container", *known, "tiers"))
    key_dtypes = _dtypes.VALUE_DTYPES if container == "functions" else _dtypes.KEY_DTYPES
    takes_strings = container in ("keyindex", "hyperloglog", "bloomfilter", "functions")
    key = _key(fields, key_dtypes, takes_strings) if "key" in known else None
    # The functions need no value, and with one they cover its atomics too.
    has_value = "value" in (fields if container == "functions" else known)
    value_dtypes = _dtypes.FLOAT_DTYPES if container == "embedding" else _dtypes.VALUE_DTYPES
    value = _dtype(fields, "value", value_dtypes) if has_value else None
    return ContainerModule(container, key, value, tiers)


def _key(fields: Fields, allowed: tuple[DType, ...], takes_strings: bool) -> KeyType:
    if names_strings(fields.text("key")) and "columns" not in fields:
        if takes_strings:
            return STRING
        raise fields.error(
            "key",
            'can be "string" only for a KeyIndex, a HyperLogLog, a BloomFilter or the functions.',
        )
    dtype, columns = (
        _dtype(fields, "key", allowed),
        fields.text("columns") if "columns" in fields else "1",
    )
    most = MOST_KEY_BYTES // dtype.width
    if columns not in map(str, range(1, most + 1)):
        raise fields.error("columns", f"{columns!r} will not do. Write 1 to {most}.")
    return key_type(dtype, () if columns == "1" else (int(columns),))


def _dtype(fields: Fields, key: str, allowed: tuple[DType, ...]) -> DType:
    try:
        return _dtypes.named(fields.text(key), "it", allowed)
    except TypeError as error:
        raise fields.error(key, str(error)) from None


def _read_source(fields: Fields, tiers: tuple[str, ...]) -> SourceModule:
    folder = fields.file.parent
    source = folder / fields.text("source")
    if "*" in source.name and not source.is_file():
        raise fields.error("source", "is a pattern. Give each file a [[modules]] of its own.")
    name = fields.text("name") if "name" in fields else source.stem
    if not _NAME.fullmatch(name):
        raise fields.error("name", f"{name!r} will not do. Set one of letters, digits, _ and -.")
    include = tuple(folder / path for path in fields.texts("include"))
    return SourceModule(name, source, include, _defines(fields), fields.flag("fast_math"), tiers)


def _defines(fields: Fields) -> tuple[str, ...]:
    """From { NAME = value } or ["NAME=value"]."""
    table = fields.raw("defines")
    if isinstance(table, dict):
        if not all(isinstance(value, str | int) for value in table.values()):
            raise fields.error("defines", "a value must be text, a number, true or false.")
        defines = as_macros(table)
    else:
        defines = [define.removeprefix("-D") for define in fields.texts("defines")]
        for define in defines:
            if re.search(r"[,;\s](-D\w|\w+=)", define):
                raise fields.error(
                    "defines", f"{define!r} looks like several. Write them as {{ A = 1, B = 2 }}."
                )
    for define in defines:
        if not is_macro(define):
            raise fields.error("defines", f"{define!r} is no macro. Write NAME=value on one line.")
    return tuple(defines)


def as_macros(values: Mapping[str, str | int]) -> list[str]:
    return [f"{k}={int(v) if isinstance(v, bool) else v}" for k, v in values.items()]


def is_macro(define: str) -> bool:
    # A line break would end the macro and start source code.
    return bool(re.fullmatch(r"[A-Za-z_]\w*(=[^\r\n\0]*)?(?<!\\)", define, re.ASCII))
