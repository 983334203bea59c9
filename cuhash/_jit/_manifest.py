"""A bundle on disk: image files, and manifest.json, which lists them with their checksums.

An image's file name ends in its checksum, so writing a new bundle never changes a file that the
old manifest lists. Replacing the manifest is therefore the one step at which a bundle changes.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuhash._core._errors import FormatError
from cuhash._core._version import __version__
from cuhash.arch._capabilities import Version, dotted
from cuhash.arch._targets import Target, best_first

FORMAT = "cuhash-bundle"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"

_LARGEST_MANIFEST = 1 << 24
_IMAGE_FILE = re.compile(
    r"\w[\w.-]{0,120}\.(sm|compute)_\d+[af]?\.(cas|atomic_ref)\.[0-9a-f]{12}\.(cubin|ptx)", re.ASCII
)


@dataclass(frozen=True)
class Entry:
    module: str
    target: Target
    atomics: str
    nvrtc: Version
    sha256: str
    # A digest of everything that it was built from, or empty if that is not known.
    inputs: str

    @property
    def file(self) -> str:
        ending = "ptx" if self.target.is_ptx else "cubin"
        return f"{self.module}.{self.target}.{self.atomics}.{self.sha256[:12]}.{ending}"


@dataclass(frozen=True, eq=False)
class Manifest:
    folder: Path
    # The digest of the cuhash sources that built it.
    sources: str
    # For one module and target, in the order of the tier's strategies.
    entries: tuple[Entry, ...]

    @property
    def modules(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.module for entry in self.entries))

    def best_first(self, module: str, atomics: str, capability: int) -> list[Entry]:
        """The module's entries that such a card can run, with that strategy or with "auto" any."""
        entries = [e for e in self.entries if e.module == module and atomics in ("auto", e.atomics)]
        targets = best_first({entry.target for entry in entries}, capability)
        return [entry for target in targets for entry in entries if entry.target == target]

    def read_image(self, entry: Entry) -> bytes:
        path = self.folder / entry.file
        try:
            image = path.read_bytes()
        except OSError as error:
            raise FormatError(f"{path}: {error.strerror}. Run `cuhash build` again.") from None
        if hashlib.sha256(image).hexdigest() != entry.sha256:
            raise FormatError(f"{path} is damaged: its checksum differs. Run `cuhash build` again.")
        return image

    def damaged_files(self) -> list[str]:
        """Those that are missing, unreadable or altered."""
        damaged = []
        for entry in self.entries:
            try:
                self.read_image(entry)
            except FormatError:
                damaged.append(entry.file)
        return damaged


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        with path.open("rb") as stream:
            text = stream.read(_LARGEST_MANIFEST + 1)
    except OSError as error:
        raise FormatError(
            f"{path}: {error.strerror}. Name a folder that `cuhash build --out` wrote."
        ) from None
    if len(text) > _LARGEST_MANIFEST:
        raise FormatError(f"{path}: a manifest may have at most {_LARGEST_MANIFEST:,} bytes.")
    try:
        document = json.loads(text)
        if document["format"] != FORMAT:
            raise ValueError("another program's format")
        if document["version"] != FORMAT_VERSION:
            raise FormatError(
                f"{path} has format version {document['version']}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade cuhash, or run `cuhash build` again."
            )
        return Manifest(folder, document["sources"], tuple(map(_read_entry, document["images"])))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(
            f"{path} is damaged, or is not a cuhash manifest ({error!r}). Run `cuhash build` again."
        ) from None


def _read_entry(image: dict[str, Any]) -> Entry:
    major, minor = map(int, image["nvrtc"].split("."))
    module, atomics, sha256, inputs = (
        str(image[key]) for key in ("module", "atomics", "sha256", "inputs")
    )
    entry = Entry(module, Target.parse(image["target"]), atomics, (major, minor), sha256, inputs)
    # This ties the image to what the entry says it is, and keeps its path inside the folder.
    if entry.file != image["file"] or not _IMAGE_FILE.fullmatch(entry.file):
        raise ValueError(f"the entry for {image['file']} does not match its file's name")
    return entry


def existing_manifest(folder: Path) -> Manifest | None:
    """The bundle that a build into `folder` would replace, if it can be read."""
    try:
        return read_manifest(folder)
    except FormatError:
        if (folder / MANIFEST).exists() and not _image_files(folder):
            raise FormatError(
                f"{folder / MANIFEST} is not a cuhash manifest, and would be overwritten. Choose "
                "another folder, or delete that file."
            ) from None
        return None


def write_bundle(folder: Path, sources: str, images: dict[Entry, bytes]) -> None:
    """Replaces the bundle in `folder`, or makes it. Other files there are left alone."""
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "cuhash": __version__,
        "sources": sources,
        "images": [
            vars(entry)
            | {"target": str(entry.target), "nvrtc": dotted(entry.nvrtc), "file": entry.file}
            for entry in images
        ],
    }
    files = {entry.file: image for entry, image in images.items()}
    # Last, so that it is moved into place last.
    files[MANIFEST] = json.dumps(document, indent=1).encode() + b"\n"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Two builds at once would delete each other's files.
    with _locked(folder.parent):
        is_new = not folder.exists()
        changed = [name for name, data in files.items() if not _holds(folder / name, data)]
        with tempfile.TemporaryDirectory(
            prefix=".cuhash-", dir=folder.parent if is_new else folder
        ) as temporary:
            # Unlike the temporary folder itself, one inside it has the usual permissions.
            staged = Path(temporary) / "bundle"
            staged.mkdir()
            for name in changed:
                _write_durably(staged / name, files[name])
            if is_new:
                staged.rename(folder)
                return
            for name in changed:
                (staged / name).replace(folder / name)
        for name in _image_files(folder) - files.keys():
            (folder / name).unlink()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def _image_files(folder: Path) -> set[str]:
    return set(filter(_IMAGE_FILE.fullmatch, os.listdir(folder)))
