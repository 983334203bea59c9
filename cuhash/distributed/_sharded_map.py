"""A map whose keys are spread over the ranks."""

import os
import secrets
from collections.abc import Callable
from typing import Any, NoReturn, Self, Unpack

import numpy as np

from cuhash._api._erasable import checked_keep
from cuhash._api._hashmap import FindResult, HashMap, out_pair
from cuhash._api._keyed import TableArguments
from cuhash._core import _arguments, _dtypes
from cuhash._core._dtypes import BOOL
from cuhash._core._errors import FormatError
from cuhash._interop import Timeline
from cuhash.distributed import _folders
from cuhash.distributed._exchange import Request, exchange
from cuhash.distributed._peers import Peers


class ShardedMap:
    """HashMap's bulk calls as collectives: every rank of `group` makes each call, with its own
    rows, which may be none. An error on one rank is raised on all.

    The options are those of this rank's shard, `local`, so `capacity` is for one rank.
    """

    def __init__(
        self, key_dtype: Any, value_dtype: Any, group: Any = None, **options: Unpack[TableArguments]
    ) -> None:
        self._peers = Peers(group)
        with self._peers.agreement("ShardedMap()") as told:
            self._local = shard = HashMap(key_dtype, value_dtype, **options)
            told.step = f"ShardedMap({shard._key}, {shard._value})"
            told.words = [(secrets.randbits(24),)] * self._peers.size
        self._peers.name_subject("map", told.words[0][0])
        loader = shard._loader
        self._timeline = Timeline(loader.device, "ShardedMap", True, loader.converter).watched()

    @property
    def local(self) -> HashMap:
        """The keys that this rank owns. Its calls are not collective. Add no key through it."""
        return self._local

    def insert(
        self,
        keys: Any,
        values: Any,
        keep: str = "any",
        return_new: bool = False,
        *,
        out: Any = None,
        stream: Any = None,
    ) -> Any:
        """For `keep`, a lower rank's rows come before a higher one's."""

        def ask() -> Request:
            order = checked_keep(keep, return_new, out)

            def apply(keys: Any, values: Any, answers: Any) -> None:
                mask = answers[0] if return_new else None
                self._local.insert(keys, values, keep=order, return_new=return_new, out=mask)

            step = f"insert(keep={order}, return_new={return_new})"
            return Request(step, apply, values, answers=(BOOL,) if return_new else (), outs=[out])

        return next(iter(self._exchange(keys, stream, ask)), None)

    def assign(self, keys: Any, values: Any, keep: str = "any", *, stream: Any = None) -> None:
        def ask() -> Request:
            order = checked_keep(keep, False, None)
            return Request(
                f"assign(keep={order})",
                lambda k, v, _: self._local.assign(k, v, keep=order),
                values,
            )

        self._exchange(keys, stream, ask)

    def accumulate(
        self, keys: Any, values: Any = 1, op: str = "add", *, stream: Any = None
    ) -> None:
        def ask() -> Request:
            how = _arguments.choice("op", op, _dtypes.REDUCTIONS)
            return Request(
                f"accumulate(op={how})", lambda k, v, _: self._local.accumulate(k, v, how), values
            )

        self._exchange(keys, stream, ask)

    def erase(self, keys: Any, *, stream: Any = None) -> None:
        self._exchange(keys, stream, lambda: Request("erase", lambda k, *_: self._local.erase(k)))

    def find(self, keys: Any, *, out: Any = None, stream: Any = None) -> FindResult:
        def ask() -> Request:
            return Request(
                "find",
                lambda keys, _, answers: self._local.find(keys, out=answers),
                answers=(self._local._value, BOOL),
                outs=out_pair(out),
            )

        return FindResult(*self._exchange(keys, stream, ask))

    def get(self, keys: Any, default: Any = 0, *, out: Any = None, stream: Any = None) -> Any:
        def apply(keys: Any, defaults: Any, answers: Any) -> None:
            self._local.get(keys, defaults, out=answers[0])

        request = Request("get", apply, default, "default", (self._local._value,), [out])
        return self._exchange(keys, stream, lambda: request)[0]

    def contains(self, keys: Any, *, out: Any = None, stream: Any = None) -> Any:
        request = Request("contains", self._mark_present, answers=(BOOL,), outs=[out])
        return self._exchange(keys, stream, lambda: request)[0]

    def count(self, keys: Any, *, stream: Any = None) -> int:
        """How many of this rank's keys are present, repeats counted."""
        request = Request("count", self._mark_present, answers=(BOOL,), counts_only=True)
        return int(self._exchange(keys, stream, lambda: request)[0])

    def _mark_present(self, keys: Any, _: Any, answers: Any) -> None:
        self._local.contains(keys, out=answers[0])

    def _exchange(self, keys: Any, stream: Any, ask: Callable[[], Request]) -> list[Any]:
        return exchange(self._peers, self._local, self._timeline, keys, stream, ask)

    def __len__(self) -> int:
        """The keys of all ranks. It is collective too."""
        with self._peers.agreement("len") as told:
            told.words = [(len(self._local),)] * self._peers.size
        return sum(words[0] for words in told.words)

    def clear(self, *, stream: Any = None) -> None:
        with self._peers.agreement("clear"):
            self._local.check(stream=stream)
        with self._peers.agreement("clearing"):
            self._local.clear(stream=stream)

    def save(self, path: str | os.PathLike[str], *, stream: Any = None) -> None:
        """Writes the folder `path`, which every rank must see."""
        _folders.save(self._peers, self._local, path, stream)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], group: Any = None, **options: Unpack[TableArguments]
    ) -> Self:
        """From what save() wrote on any number of ranks, or from a HashMap's file."""
        peers = Peers(group)
        with peers.agreement("load") as told:
            saved = _folders.find(path, peers.size)
            told.step = (
                f"load of {[file.name for file in saved.files[:1]]}, with {saved.length} keys"
            )
        loaded = cls(group=group, **{**saved.arguments, **options})
        shard = loaded._local
        batches = _folders.batches(saved.files[peers.rank :: peers.size], shard)
        nothing = [np.empty((0, *shard._key.axes), shard._key.dtype.numpy), 0]
        while True:
            with peers.agreement("reading the shards") as told:
                batch = next(batches, nothing)
                told.words = [(int(batch is not nothing),)] * peers.size
            if not any(words[0] for words in told.words):
                break
            loaded.insert(*batch)
        if len(loaded) != saved.length:
            raise FormatError(f"{path} is damaged: its shards do not hold the keys that it counts.")
        return loaded

    def close(self) -> None:
        """Frees this rank's shard. It is not collective."""
        self._local.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a ShardedMap cannot be pickled or copied: call save() on every rank")

    def __repr__(self) -> str:
        return (
            f"<cuhash.ShardedMap, rank {self._peers.rank} of {self._peers.size}: {self._local!r}>"
        )
