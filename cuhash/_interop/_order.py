"""What the streams of a container's earlier calls mean for its next one."""

from typing import Any

from cuhash._interop._streams import capturing_stream, is_closed
from cuhash._interop._view import Library
from cuhash._runtime import LEGACY_STREAM, Device, Stream


class StreamOrder:
    why_not_captured = "may grow: make it with grow=False"

    def __init__(self, noun: str, capturable: bool) -> None:
        self.noun = noun
        self.capturable = capturable
        # What holds the container's memory, and so must outlive its work.
        self.state: list[Any] = []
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

    def default_stream(self, device: Device) -> Stream:
        last, captured = self.stream, self.capture_stream
        if captured is not None and not is_closed(captured.owner) and captured.is_capturing():
            return captured
        if capturing := capturing_stream(device):
            return capturing
        if self.library:
            return self.library.current_stream(device)
        if last is None or is_closed(last.owner):
            return device.stream(LEGACY_STREAM)
        return device.stream(last.handle, last.owner)

    def join_capture(self, stream: Stream) -> None:
        if not self.capturable:
            raise ValueError(
                f"this call cannot be captured, because a graph would outlive the memory of a "
                f"{self.noun} that {self.why_not_captured}"
            )
        self._before_capture = self.has_unseen_work, self.capture_stream
        self.has_unseen_work, self.capture_stream = True, stream

    def leave_capture(self) -> None:
        """For a call that is refused before it writes, so that no replay of it changes anything."""
        self.has_unseen_work, self.capture_stream = self._before_capture
