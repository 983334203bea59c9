"""Reads a saved file, and trusts no size in it that the file's own length does not bear out."""

import contextlib
import errno
import json
import math
import os
import struct
import tokenize
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import DType
from cuhash._core._errors import FormatError
from cuhash._io import _format
from cuhash._keys import KeyType, named_key

_MOST_HEADER_BYTES = 1 << 16
# Beyond any device.
_MOST_ROWS = 1 << 40

# What zipfile, json and NumPy raise for bytes that they cannot parse.
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, struct.error, tokenize.TokenError),
    *(ValueError, TypeError, SyntaxError, OverflowError, RuntimeError, OSError),
)


@contextlib.contextmanager
def opened(location: Any) -> Iterator["SavedFile"]:
    if _format.is_path(location, "read"):
        path = Path(location).expanduser()
        if (path / _format.INDEX).is_file():
            raise FormatError(f"{path} is a ShardedMap's folder: open it with ShardedMap.load().")
        with path.open("rb") as file:
            yield SavedFile(file, os.fspath(location))
    else:
        yield SavedFile(location, "The file")


class SavedFile:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        self._nbytes = file.seek(0, os.SEEK_END)
        file.seek(0)
        if not b"PK\3\4".startswith(file.read(4)):
            raise self._foreign("it is no zip archive")
        with self._parsing("its index, which a truncated file has lost,"):
            self._archive = zipfile.ZipFile(file)
        if _format.HEADER not in self._archive.namelist():
            raise self._foreign(f"it has no {_format.HEADER}")
        if min(entry.header_offset for entry in self._archive.infolist()) > 0:
            raise self.damaged("it holds something before its last container")
        if self._archive.getinfo(_format.HEADER).file_size > _MOST_HEADER_BYTES:
            raise self.damaged(f"{_format.HEADER} may have at most {_MOST_HEADER_BYTES:,} bytes")
        with self._parsing(_format.HEADER):
            self._fields = json.loads(self._open(_format.HEADER).read())
        if not isinstance(self._fields, dict) or self._fields.get("format") != _format.FORMAT:
            raise self._foreign(f"its {_format.HEADER} is another program's")
        version = self.integer("version", 1)
        if version > _format.VERSION:
            raise FormatError(
                f"{name} is in format version {version}, from a newer cuhash, and this one reads "
                f"up to version {_format.VERSION}. Upgrade cuhash."
            )
        self.kind: str = self.field("kind", str)

    def field(self, name: str, kind: type) -> Any:
        value = self._fields.get(name)
        if type(value) is not kind:
            raise self.damaged(f"its {name} is {value!r:.80}, which is no {kind.__name__}")
        return value

    def integer(self, name: str, lowest: int = 0, highest: int = _MOST_ROWS) -> int:
        with self.checking():
            return _arguments.integer(f"its {name}", self.field(name, int), lowest, highest)

    def dtype(self, name: str) -> DType:
        with self.checking():
            return _dtypes.named(self.field(name, str), f"its {name}", _dtypes.VALUE_DTYPES)

    def key(self, takes_strings: bool = False) -> KeyType:
        dtype, columns = self.field("key_dtype", str), self._fields.get("key_columns")
        with self.checking():
            spelling = dtype if columns is None else (dtype, columns)
            return named_key(spelling, "its key_dtype", takes_strings)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """For checks that would blame a caller's argument."""
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self.damaged(str(error)) from None

    def chunks(
        self, length: int, **arrays: tuple[DType, tuple[int, ...]]
    ) -> Iterator[list[np.ndarray[Any, Any]]]:
        """The same rows of each array, whose dtype and further axes are given by its name.

        Sizes are checked at once, and each checksum with the last chunk.
        """
        members = {
            name: self._open_array(f"{name}.npy", dtype, (length, *axes))
            for name, (dtype, axes) in arrays.items()
        }
        widths = [dtype.width * math.prod(axes) for dtype, axes in arrays.values()]
        step = _format.CHUNK_BYTES // max(widths)

        def read(name: str, nbytes: int) -> np.ndarray[Any, Any]:
            dtype, axes = arrays[name]
            with self._parsing(f"{name}.npy"):
                data = np.frombuffer(members[name].read(nbytes), dtype.numpy)
                return data.reshape(nbytes // dtype.width // math.prod(axes), *axes)

        return (
            [
                read(name, min(step, length - first) * w)
                for name, w in zip(arrays, widths, strict=True)
            ]
            for first in range(0, length, step)
        )

    def whole(
        self, name: str, dtype: DType, length: int, axes: tuple[int, ...] = ()
    ) -> np.ndarray[Any, Any]:
        chunks = self.chunks(length, **{name: (dtype, axes)})
        return np.concatenate([np.empty((0, *axes), dtype.numpy), *(chunk for (chunk,) in chunks)])

    def _open_array(self, name: str, dtype: DType, shape: tuple[int, ...]) -> IO[bytes]:
        with self._parsing(name):
            member = self._open(name)
            np.lib.format.read_magic(member)
            found = np.lib.format.read_array_header_1_0(member)
        if found != (shape, False, _format.stored_dtype(dtype)):
            raise self.damaged(
                f"{name} claims {found[2]} of shape {found[0]}, where the header has {dtype} of "
                f"shape {shape}"
            )
        held = self._archive.getinfo(name).file_size - member.tell()
        if held != math.prod(shape) * dtype.width:
            raise self.damaged(f"{name} claims the shape {shape}, and holds {held:,} bytes")
        return member

    def _open(self, name: str) -> IO[bytes]:
        if name not in self._archive.namelist():
            raise self.damaged(f"it has no {name}")
        entry = self._archive.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise self.damaged(f"{name} is compressed, which cuhash never does")
        if not entry.file_size == entry.compress_size <= self._nbytes:
            raise self.damaged(
                f"{name} claims {entry.file_size:,} bytes, of {self._nbytes:,} in all"
            )
        return self._archive.open(entry)

    @contextlib.contextmanager
    def _parsing(self, part: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            # EINVAL is a seek to a damaged offset. Any other is the disk's own failure.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            raise self.damaged(f"{part} cannot be read ({error})") from None

    def damaged(self, cause: str) -> FormatError:
        return FormatError(f"{self._name} is damaged: {cause}. Restore it, or save it again.")

    def _foreign(self, cause: str) -> FormatError:
        return FormatError(f"{self._name} was not saved by cuhash: {cause}. Check the path.")
