"""A saved ShardedMap: a folder with an ordinary map's file for each rank, and an index of them."""

import contextlib
import math
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cuhash import _io
from cuhash._api._hashmap import HashMap
from cuhash._core._errors import FormatError
from cuhash._io import INDEX, Contents, SavedFile
from cuhash.distributed._peers import Peers

_KIND = "ShardedMap"
_MOST_SHARDS = 1 << 20


class Saved(NamedTuple):
    """`arguments` make a shard that is large enough."""

    arguments: dict[str, Any]
    files: list[Path]
    length: int


def _shard_name(generation: int, rank: int) -> str:
    return f"shard-{generation:010x}-{rank}.npz"


def save(peers: Peers, shard: HashMap, path: Any, stream: Any) -> None:
    """The files of each save have new names, and count only once the index names them."""
    with peers.agreement("save") as told:
        folder = Path(path).expanduser()
        folder.mkdir(exist_ok=True)
        told.words = [(secrets.randbits(40), len(shard), shard.capacity)] * peers.size
    generation, length = told.words[0][0], sum(words[1] for words in told.words)
    capacity = max(words[2] for words in told.words)
    names = [_shard_name(generation, rank) for rank in range(peers.size)]
    try:
        with peers.agreement("writing the shards"):
            shard.save(folder / names[peers.rank], stream=stream)
        with peers.agreement("finding the shards"):
            if not (folder / names[0]).exists() or not (folder / names[-1]).exists():
                raise ValueError(f"{folder} must be one folder that every rank sees")
    except Exception:
        with contextlib.suppress(OSError):
            (folder / names[peers.rank]).unlink()
        raise
    with peers.agreement("writing the index"):
        if peers.rank == 0:
            fields = shard._saved_fields(length, capacity)
            fields |= {"shards": peers.size, "generation": generation}
            # Only those, since any others may belong to a save that is under way.
            replaced = _files_of_earlier_save(folder)
            _io.write(folder / INDEX, _KIND, Contents(fields, {}))
            for file in replaced:
                file.unlink(missing_ok=True)


def _files_of_earlier_save(folder: Path) -> list[Path]:
    with (
        contextlib.suppress(FileNotFoundError, FormatError),
        _io.opened(folder / INDEX) as index,
    ):
        return _shard_files(folder, index)
    return []


def _shard_files(folder: Path, index: SavedFile) -> list[Path]:
    shards, generation = index.integer("shards", 1, _MOST_SHARDS), index.integer("generation")
    return [folder / _shard_name(generation, rank) for rank in range(shards)]


def find(path: Any, ranks: int) -> Saved:
    """`path` is such a folder, or one map's file."""
    path = Path(path).expanduser()
    is_folder = path.is_dir()
    if is_folder and not (path / INDEX).exists():
        raise FormatError(f"{path} is no saved ShardedMap: it has no {INDEX}. Check the path.")
    with _io.opened(path / INDEX if is_folder else path) as saved:
        if saved.kind != (_KIND if is_folder else "HashMap"):
            raise FormatError(
                f"{path} holds a {saved.kind}: pass a ShardedMap's folder or a HashMap's file."
            )
        arguments, length, files = HashMap._saved_arguments(saved), saved.integer("length"), [path]
        if is_folder:
            files = _shard_files(path, saved)
            if lost := next((file for file in files if not file.is_file()), None):
                raise saved.damaged(f"{lost.name} is missing")
        # Each key takes at least two bytes.
        if 2 * length > sum(file.stat().st_size for file in files):
            raise saved.damaged(f"it claims {length:,} keys, which its files cannot hold")
    if arguments["grow"] or len(files) != ranks:
        share = (length if arguments["grow"] else arguments["capacity"] * len(files)) / ranks
        # Six standard deviations above an even share.
        arguments["capacity"] = math.ceil(share + 6 * math.sqrt(share))
    return Saved(arguments, files, length)


def batches(files: list[Path], shard: HashMap) -> Iterator[list[Any]]:
    """The keys and values of those files, a chunk at a time."""
    for file in files:
        with _io.opened(file) as saved:
            yield from _chunks(saved, shard)


def _chunks(saved: SavedFile, shard: HashMap) -> Iterator[list[Any]]:
    if (saved.kind, saved.key(), saved.dtype("value_dtype")) != (
        "HashMap",
        shard._key,
        shard._value,
    ):
        raise saved.damaged("it is not of the index's types")
    return HashMap._saved_rows(saved)
