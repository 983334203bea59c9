"""The order of the calls on one container."""

import threading
from collections.abc import Callable
from typing import Any

from cuhash._runtime import Device, Module, Stream


class Timeline:
    """Makes the calls on one container take effect in the order made, whatever their streams."""

    def __init__(
        self, device: Device, noun: str, capturable: bool, converter: Callable[[], Module]
    ) -> None:
        self.device = device
        self.noun = noun
        self.capturable = capturable
        self.converter = converter
        self.lock = threading.Lock()
        self.closed = False
        # Set for good by a capture or a ref: replays and users' kernels run without the host's
        # knowledge.
        self.has_unseen_work = False
        self.capture_stream: Stream | None = None
        # Where the last call ran, and an event that follows it.
        self.stream: Stream | None = None
        self.event: Any = None

    def branch(self) -> "Timeline":
        """A timeline for a new container, whose calls follow those made so far on this one."""
        branch = Timeline(self.device, self.noun, self.capturable, self.converter)
        with self.lock:
            branch.stream, branch.event = self.stream, self.event
        return branch
