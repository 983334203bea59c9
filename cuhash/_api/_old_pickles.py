"""A pickled result or error names the private module that its class was in. These are the modules
of the first release that had such a class, each with where its classes are now."""

import importlib
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "_errors": "_core._errors",
    "_hashmap": "_api._hashmap",
    "_multimap": "_api._multimap",
    "_bundle": "_api._bundle",
    "_jobs": "_api",
    "_jobs._unique": "_api._unique",
    "_jobs._matching": "_api._join",
    "_jobs._reducing": "_api._group_reduce",
    "_compile": "_jit",
    "_compile._builder": "_jit._builder",
    "_compile._manifest": "_jit._manifest",
    "_runtime._loader": "_runtime._module",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # such as the names that tools ask every module for
            raise AttributeError(name)
        new = _MOVED[self.__name__.removeprefix("cuhash.")]
        return getattr(importlib.import_module(f"cuhash.{new}"), name)


def answer_to_old_names() -> None:
    sys.modules.update({f"cuhash.{old}": _Moved(f"cuhash.{old}") for old in _MOVED})
