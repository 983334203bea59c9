"""Finds the bundle that a call should use."""

import functools
import os
from pathlib import Path
from typing import Any

from cuhash._core import _settings
from cuhash._jit._manifest import MANIFEST, Manifest, read_manifest


def manifest_of(bundle: Any) -> Manifest | None:
    """For a `bundle=`, which is a cuhash.Bundle or its path and replaces CUHASH_BUNDLE."""
    bundle = _settings.path("CUHASH_BUNDLE") if bundle is None else bundle
    if isinstance(bundle, str | os.PathLike):
        return open_manifest(Path(bundle).expanduser().absolute())
    manifest = getattr(bundle, "_manifest", None)
    if bundle is not None and not isinstance(manifest, Manifest):
        raise TypeError(f"bundle must be a cuhash.Bundle or its path, not {bundle!r}")
    return manifest


def open_manifest(folder: Path) -> Manifest:
    """The same object until the manifest changes, so that its modules are loaded once."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return read_manifest(folder)
    return _remembered(folder, status.st_ino, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=16)
def _remembered(folder: Path, *_status: int) -> Manifest:
    return read_manifest(folder)
