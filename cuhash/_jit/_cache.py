"""The disk cache of built images.

cuda.core's cache writes an entry under another name and renames it, so processes can share it.
Each entry here also starts with a checksum, so that a damaged one is rebuilt and never loaded.
"""

import hashlib
import warnings
from pathlib import Path
from typing import Any, Protocol

from cuhash._jit._packages import require_cuda_packages

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Build(Protocol):
    def identity(self) -> str: ...

    def run(self) -> bytes: ...


def _open(directory: Path) -> Any:
    require_cuda_packages()
    from cuda.core.utils import FileStreamProgramCache

    return FileStreamProgramCache(directory)


def _checksum(identity: str, image: bytes) -> bytes:
    return hashlib.sha256(identity.encode() + image).digest()


def read(directory: Path, identity: str) -> bytes | None:
    try:
        entry: bytes = _open(directory)[identity]
    except (KeyError, OSError):
        return None
    checksum, image = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return image if checksum == _checksum(identity, image) else None


def write(directory: Path, identity: str, image: bytes) -> None:
    try:
        _open(directory)[identity] = _checksum(identity, image) + image
    except OSError as error:
        warnings.warn(
            f"cuhash cannot write its cache in {directory} ({error.strerror}), so every process "
            "will compile again. Set CUHASH_CACHE_DIR to a writable folder.",
            RuntimeWarning,
            stacklevel=2,
        )


def fill(directory: Path, identity: str, build: Build) -> tuple[bytes, bool]:
    """Runs the build, and says whether `identity` still describes it. If not, a file was saved in
    the meantime and the compiler may have read either version, so the image is not kept."""
    image = build.run()
    is_identified = build.identity() == identity
    if is_identified:
        write(directory, identity, image)
    return image, is_identified
