"""Makes the calls on one container take effect in the order made, whatever their threads and
streams."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from cuhash._core import _forks
from cuhash._core._errors import Error
from cuhash._core._signals import HeldSignals, has_own_handlers
from cuhash._interop import Buffers, StreamOrder, on_device
from cuhash._runtime import Loader

_Result = TypeVar("_Result")


class Timeline(StreamOrder):
    why_closed = "is closed: make a new one"

    def __init__(self, loader: Loader, noun: str, capturable: bool) -> None:
        super().__init__(noun, capturable)
        self.loader = loader
        self.lock = threading.Lock()
        # The thread that holds the lock.
        self.holder: int | None = None
        self.closed = False
        _timelines.add(self)

    def run(self, work: Callable[..., _Result], stream: Any, *operands: Any) -> _Result:
        """Returns work(buffers, *operands), in its turn. Ctrl-C may cut in at any point, so `work`
        holds signals around launches that share a change. A program's own handlers always wait,
        since they may use the container."""
        thread = threading.get_ident()
        if self.holder == thread:
            raise self._reentered()
        signals = HeldSignals() if has_own_handlers() else None
        try:
            with self.lock:
                self.holder = thread
                try:
                    if self.closed:
                        raise ValueError(f"the {self.noun} {self.why_closed}")
                    return on_device(work, self.loader, self, stream, operands)
                finally:
                    self.holder = None
        finally:
            if signals:
                signals.release()

    @contextlib.contextmanager
    def turn(self, stream: Any = None, *operands: Any) -> Iterator[Buffers]:
        """The same as a context, with signals held throughout, which takes some microseconds."""
        thread = threading.get_ident()
        if self.holder == thread:
            raise self._reentered()
        with HeldSignals(), self.lock:
            self.holder = thread
            try:
                if self.closed:
                    raise ValueError(f"the {self.noun} {self.why_closed}")
                with self.loader.device.active():
                    buffers = Buffers(self.loader, self, stream, operands)
                    try:
                        yield buffers
                        buffers.deliver()
                    finally:
                        buffers.finish()
            finally:
                self.holder = None

    def _reentered(self) -> Error:
        return Error(
            f"This thread is in the middle of a call on the {self.noun}. Have the signal's "
            "handler set a flag, and act on that once the call has returned."
        )

    def branch(self) -> "Timeline":
        """A timeline for a new container, whose calls follow those made so far on this one."""
        branch = Timeline(self.loader, self.noun, self.capturable)
        branch.why_not_captured = self.why_not_captured
        with self.lock:
            branch.stream, branch.event, branch.library = self.stream, self.event, self.library
        return branch


_timelines: "weakref.WeakSet[Timeline]" = weakref.WeakSet()


def _close_the_busy() -> None:
    for timeline in _timelines:
        if _forks.free(timeline.lock):
            timeline.closed, timeline.holder = True, None
            timeline.why_closed = (
                "was in a call on another thread when this process was forked, so this copy of it "
                "may be half written: fork between calls, or pickle it"
            )


os.register_at_fork(after_in_child=_close_the_busy)
