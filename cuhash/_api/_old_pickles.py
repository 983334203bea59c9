"""A pickled result or error names the private module that its class was in. These are the modules
of the first release that had such a class, each with where its classes are now."""

import sys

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


def answer_to_old_names() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"cuhash.{old}"] = sys.modules[f"cuhash.{new}"]
