"""The calls of cuhash.atomics: updates scattered into an array that the caller owns."""

from cuhash._api._scatter._calls import Options, fetch, reduce
from cuhash._api._scatter._launches import Cells, Launcher
from cuhash._api._scatter._updates import Updates

__all__ = ["Cells", "Launcher", "Options", "Updates", "fetch", "reduce"]
