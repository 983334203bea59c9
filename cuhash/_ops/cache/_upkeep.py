"""Looking up, dropping, listing and restoring: kernels/cache/cache.cu."""

from typing import NamedTuple

from cuhash._ops._row_table import Batch
from cuhash._ops.cache._layout import Cache
from cuhash._runtime import Module, Pointer, Stream, entry_point

# Of shared memory, for a count from each warp of a block.
_COUNTS_BYTES = 64


class Listed(NamedTuple):
    keys: int = 0
    ids: int = 0
    scores: int = 0
    clocks: int = 0
    length: int = 0


@entry_point
def cache_find(
    *, cache: Cache, keys: Pointer, count: int, where: Pointer, ids: Pointer, found: Pointer
) -> None: ...
@entry_point
def cache_erase(*, cache: Cache, keys: Pointer, count: int, where: Pointer) -> None: ...
@entry_point
def cache_expire(*, cache: Cache, before: int) -> None: ...
@entry_point
def cache_list(
    *, cache: Cache, since: int, tallies: Pointer, is_counted: bool, listed: Listed, total: Pointer
) -> None: ...
@entry_point
def cache_restore(*, cache: Cache, listed: Listed) -> None: ...


def find(module: Module, cache: Cache, stream: Stream, batch: Batch, ids: int, found: int) -> None:
    keys, rows, where = batch
    arguments = cache_find(cache=cache, keys=keys, count=rows, where=where, ids=ids, found=found)
    module.launch(stream, rows, arguments)


def erase(module: Module, cache: Cache, stream: Stream, batch: Batch) -> None:
    arguments = cache_erase(cache=cache, keys=batch.keys, count=batch.rows, where=batch.where)
    module.launch(stream, batch.rows, arguments, _COUNTS_BYTES)


def expire(module: Module, cache: Cache, stream: Stream, before: int) -> None:
    module.launch(stream, cache.capacity, cache_expire(cache=cache, before=before), _COUNTS_BYTES)


def restore(module: Module, cache: Cache, stream: Stream, listed: Listed) -> None:
    module.launch(stream, listed.length, cache_restore(cache=cache, listed=listed), _COUNTS_BYTES)


class Listing(NamedTuple):
    """Of the keys that were last added at `since` or later. tally() comes first."""

    module: Module
    cache: Cache
    since: int

    @property
    def workspace_bytes(self) -> int:
        return 8 * self.module.kernel(cache_list).warps(self.cache.capacity)

    def tally(self, stream: Stream, workspace: int) -> None:
        self._launch(stream, workspace, False, Listed(), 0)

    def write(self, stream: Stream, workspace: int, listed: Listed, total: int = 0) -> None:
        """And how many there are, at `total`."""
        self._launch(stream, workspace, True, listed, total)

    def _launch(
        self, stream: Stream, tallies: int, is_counted: bool, listed: Listed, total: int
    ) -> None:
        arguments = cache_list(
            cache=self.cache,
            since=self.since,
            tallies=tallies,
            is_counted=is_counted,
            listed=listed,
            total=total,
        )
        self.module.launch(stream, self.cache.capacity, arguments)
