"""Puts off Ctrl-C, and its like, until a change has queued all its work.

Where a write is several launches, a table is whole only before the first and after the last. Python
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


class _Action(ctypes.Structure):
    """Linux's struct sigaction."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class HeldSignals:
    """Holds them from when it is made until release(), or the end of its `with`."""

    # The thread that holds them. Under any other, as in a forked child, or if a signal cuts in
    # while handlers are being swapped, _note() just passes the signal on.
    _holder: int | None = None
    # The handler and the flags that signal() installs, once they have been seen.
    _pythons_own: tuple[int, int] | None = None

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        # What a native library has installed over Python's own, which signal() would remove.
        self._native: dict[int, _Action] = {}
        self._arrived: dict[int, Any] = {}
        thread = threading.get_ident()
        # No other thread runs handlers.
        if thread == threading.main_thread().ident:
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number], action = handler, _Action()
                    _sigaction(number, None, ctypes.byref(action))
                    if (action.handler, action.flags) != self._pythons_own:
                        self._native[number] = action
                    self._install(number, self._note)
        self._holder = thread

    def _install(self, number: int, handler: Any) -> None:
        if number not in self._native:
            _signal.signal(number, handler)
            return
        replaced = _Action()
        try:
            _signal.signal(number, handler)
        finally:
            _sigaction(number, ctypes.byref(self._native[number]), ctypes.byref(replaced))
        HeldSignals._pythons_own = (replaced.handler, replaced.flags)

    def _note(self, number: int, frame: Any) -> None:
        if self._holder == threading.get_ident():
            self._arrived[number] = frame
        else:
            self._handlers[number](number, frame)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._holder = None
        for number, handler in self._handlers.items():
            self._install(number, handler)
        if self._arrived:
            with contextlib.ExitStack() as each:
                for number, frame in self._arrived.items():
                    each.callback(self._handlers[number], number, frame)


_NOT_HELD = contextlib.nullcontext()


def signals_held_if(is_needed: bool) -> contextlib.AbstractContextManager[None]:
    return HeldSignals() if is_needed else _NOT_HELD


_last_harmless: tuple[Any, ...] = ()


def has_own_handlers() -> bool:
    """Whether a handler may do more than raise KeyboardInterrupt, such as save a container."""
    global _last_harmless
    handlers = tuple(map(_signal.getsignal, _SIGNALS))
    if handlers == _last_harmless:
        return False
    if any(callable(one) and one is not _signal.default_int_handler for one in handlers):
        return True
    _last_harmless = handlers
    return False
