"""Puts off Ctrl-C, and its like, until a call has queued all its work.

A write is several launches, and a table is whole only before the first and after the last. Python
runs a signal's handler between any two lines, so no `try` can keep its exception out from between
them.
"""

# The public module turns each handler into an enum and back, which takes longer than a launch.
import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import threading
from typing import Any

# Those whose handlers raise, or save a checkpoint.
_SIGNALS = tuple(
    getattr(_signal, f"SIG{name}") for name in ("INT", "TERM", "HUP", "ALRM", "USR1", "USR2")
)

_sigaction = ctypes.pythonapi["sigaction"]
# Larger than a struct sigaction.
_Action = ctypes.c_char * 256


def _set_handler(number: int, handler: Any) -> None:
    """Python's only. signal() alone would also replace a native library's handler, for good."""
    native = _Action()
    _sigaction(number, None, native)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, native, None)


class HeldSignals:
    """Holds them from when it is made until release()."""

    # The thread that holds them. Under any other, as in a forked child, or if a signal cuts in
    # while handlers are being swapped, _note() just passes the signal on.
    _holder: int | None = None

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: dict[int, Any] = {}
        # No other thread runs handlers.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _set_handler(number, self._note)
        self._holder = threading.get_ident()

    def _note(self, number: int, frame: Any) -> None:
        if self._holder == threading.get_ident():
            self._arrived[number] = frame
        else:
            self._handlers[number](number, frame)

    def release(self) -> None:
        self._holder = None
        for number, handler in self._handlers.items():
            _set_handler(number, handler)
        if self._arrived:
            with contextlib.ExitStack() as each:
                for number, frame in self._arrived.items():
                    each.callback(self._handlers[number], number, frame)
