"""The order of the calls on one container."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from cuhash._core import _forks
from cuhash._interop._view import Library
from cuhash._runtime import Device, Module, Stream


class Timeline:
    """Makes the calls on one container take effect in the order made, whatever their streams."""

    why_closed = "is closed: make a new one"

    def __init__(
        self, device: Device, noun: str, capturable: bool, converter: Callable[[], Module]
    ) -> None:
        self.device = device
        self.noun = noun
        self.capturable = capturable
        self.converter = converter
        self.lock = threading.Lock()
        # The thread that holds the lock.
        self.holder: int | None = None
        self.closed = False
        # Set for good by a capture or a ref: replays and users' kernels run without the host's
        # knowledge.
        self.has_unseen_work = False
        self.capture_stream: Stream | None = None
        # Where the last call ran, and an event that follows it.
        self.stream: Stream | None = None
        self.event: Any = None
        # Whose current stream a call with no torch or CuPy array follows, unless the last call
        # named its stream.
        self.library: Library | None = None

    def watched(self) -> Self:
        """For one that outlives a call, and so may be in the middle of one at a fork."""
        _watched.add(self)
        return self

    def branch(self) -> "Timeline":
        """A timeline for a new container, whose calls follow those made so far on this one."""
        branch = Timeline(self.device, self.noun, self.capturable, self.converter)
        with self.lock:
            branch.stream, branch.event, branch.library = self.stream, self.event, self.library
        return branch.watched()


_watched: "weakref.WeakSet[Timeline]" = weakref.WeakSet()


def _close_the_busy() -> None:
    for timeline in _watched:
        if _forks.free(timeline.lock):
            timeline.closed, timeline.holder = True, None
            timeline.why_closed = (
                "was in a call on another thread when this process was forked, so this copy of it "
                "may be half written: fork between calls, or pickle it"
            )


os.register_at_fork(after_in_child=_close_the_busy)
