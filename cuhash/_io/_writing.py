"""Writes a file so that an earlier one at its path stays whole until the new one is."""

import contextlib
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from cuhash._interop import Array
from cuhash._io import _format
from cuhash._io._format import Contents


def write(location: Any, kind: str, contents: Contents) -> None:
    is_path = _format.is_path(location, "write")
    version = _format.version_for(kind, contents.fields)
    header = {"format": _format.FORMAT, "version": version, "kind": kind, **contents.fields}
    with (
        _replacing(Path(location)) if is_path else _forward_only(location) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo(_format.HEADER), json.dumps(header, indent=1))
        for name, array in contents.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_array(member: IO[bytes], array: Array | np.ndarray[Any, Any]) -> None:
    if isinstance(array, np.ndarray):
        np.lib.format.write_array(member, array, version=(1, 0))
        return
    dtype = _format.stored_dtype(array._dtype)
    np.lib.format.write_array_header_1_0(
        member, {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    )
    for chunk in array._bytes_in_chunks(_format.CHUNK_BYTES):
        member.write(chunk.data)


def _forward_only(file: IO[bytes]) -> contextlib.nullcontext[Any]:
    """zipfile goes back to patch a file that it can seek, which one that appends or compresses
    only seems to allow."""
    return contextlib.nullcontext(SimpleNamespace(write=file.write, flush=file.flush))


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    # A link stays a link.
    target = Path(os.path.realpath(path.expanduser()))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file: name one, or pass an open file")
    partial = target.with_name(f".cuhash-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
        # So that the new name is on the disk before a caller deletes what the old file needed.
        with contextlib.suppress(OSError):
            _flush_folder(target.parent)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _flush_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
