"""Every failure that is not a bad argument. Each message says what to do next."""


class Error(Exception):
    """The base of cuhash's own errors."""


class CapacityError(Error):
    """A batch did not fit in a table that may not grow."""


class UnsupportedError(Error):
    """The device or target cannot do what was asked."""


class CompileError(Error):
    """A kernel could not be built. `log` is the compiler's output, if it ran."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(f"{message}\n{log}".strip())
        self.log = log


class MatrixError(Error):
    """An architecture matrix is not valid."""


class FormatError(Error):
    """Stored data is damaged, foreign, or from a newer release."""


class OutOfMemoryError(Error, MemoryError):
    """The device has too little free memory."""


def broken_container() -> Error:
    return Error(
        "A kernel gave up, because the container's counters do not agree with its contents. That "
        "follows when a replayed graph or your own kernel runs at the same time as another call on "
        "it, such as clear(). Order them, and clear() it or load it again."
    )
