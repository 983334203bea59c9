"""Words of host memory, in which a device tells a count. One is negative until it is written, and
is not used again before that."""

import contextlib
import ctypes
from collections import defaultdict, deque

from cuhash._runtime import Device

_WORDS_AT_ONCE = 64

free_words: dict[Device, list[ctypes.c_int64]] = defaultdict(list)
_abandoned: dict[Device, deque[ctypes.c_int64]] = defaultdict(deque)


def take_word(device: Device) -> tuple[ctypes.c_int64, int]:
    """With its address."""
    try:
        word = free_words[device].pop()
    except IndexError:
        word, *spare = _written_since(device) or device.host_words(_WORDS_AT_ONCE)
        free_words[device] += spare
    word.value = -1
    return word, ctypes.addressof(word)


def abandon_word(device: Device, word: ctypes.c_int64) -> None:
    """For one that nobody will wait for."""
    _abandoned[device].append(word)


def _written_since(device: Device) -> list[ctypes.c_int64]:
    written: list[ctypes.c_int64] = []
    abandoned = _abandoned[device]
    with contextlib.suppress(IndexError):  # another thread may be taking them too
        for _ in range(len(abandoned)):
            word = abandoned.popleft()
            (written if word.value >= 0 else abandoned).append(word)
    return written
