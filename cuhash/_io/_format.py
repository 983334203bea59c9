"""What the writer and the reader agree on."""

import os
from typing import IO, Any, NamedTuple

import numpy as np

from cuhash._core._dtypes import DType, Kind
from cuhash._interop import Array

FORMAT, VERSION = "cuhash", 2
_MOST_COLUMNS_IN_1, _KINDS_FROM_2 = 8, ("KeyCache", "BloomFilter")
HEADER = "header.json"
# The file in a ShardedMap's folder that names its shards.
INDEX = "index.npz"

# An array passes through the host in pieces of so many bytes.
CHUNK_BYTES = 1 << 24

Location = str | os.PathLike[str] | IO[bytes]


class Contents(NamedTuple):
    """`fields` go into the header."""

    fields: dict[str, Any]
    arrays: dict[str, Array | np.ndarray[Any, Any]]


def version_for(kind: str, fields: dict[str, Any]) -> int:
    """The oldest that can hold it, so that as many releases as possible open it."""
    is_new = fields["key_dtype"] == "string" or (fields["key_columns"] or 0) > _MOST_COLUMNS_IN_1
    return 2 if is_new or kind in _KINDS_FROM_2 else 1


def stored_dtype(dtype: DType) -> np.dtype[Any]:
    """NumPy's format has no bfloat16, so that is stored as its bits."""
    return np.dtype("<u2") if dtype.kind is Kind.BRAIN_FLOAT else dtype.numpy


def is_path(location: Any, method: str) -> bool:
    """False for a binary file that has that method."""
    if not (isinstance(location, str | os.PathLike) or hasattr(location, method)):
        raise TypeError(f"path must be a path or a binary file, not a {type(location).__name__}")
    return isinstance(location, str | os.PathLike)
