"""Whatever another library raises when its array is read, the caller gets a TypeError of ours."""

import contextlib
from collections.abc import Iterator
from typing import Any

from cuhash._core._errors import Error


class Refusal(Exception):
    """Inside reading(), the message of a TypeError that already names its cause."""


@contextlib.contextmanager
def reading(array: Any, role: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise TypeError(*refusal.args) from None
    except (MemoryError, Error):
        raise
    except Exception as error:
        raise TypeError(
            f"{role} is a {type(array).__name__} that cuhash could not read. The cause: {error}"
        ) from error
