"""The file that a container is saved in. docs/formats.md describes it."""

from cuhash._io._format import INDEX, Contents, Location
from cuhash._io._reading import SavedFile, opened
from cuhash._io._writing import write

__all__ = ["INDEX", "Contents", "Location", "SavedFile", "opened", "write"]
