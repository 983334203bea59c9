"""Words of host memory, in which a device tells a count. One is negative until it is written, and
is not used again before that."""

import contextlib
import ctypes
from collections import defaultdict, deque

from cuhash._runtime import Device, Stream

_WORDS_AT_ONCE = 64
# A small job is over sooner than the driver would say. These take about 0.1 ms, and hold the GIL.
_POLLS = range(2500)

_free: dict[Device, list[ctypes.c_int64]] = defaultdict(list)
_abandoned: dict[Device, deque[ctypes.c_int64]] = defaultdict(deque)


def take_word(device: Device) -> tuple[ctypes.c_int64, int]:
    """With its address."""
    try:
        word = _free[device].pop()
    except IndexError:
        word, *spare = _written_since(device) or device.host_words(_WORDS_AT_ONCE)
        _free[device] += spare
    word.value = -1
    return word, ctypes.addressof(word)


def wait_for_word(device: Device, stream: Stream, word: ctypes.c_int64) -> int:
    """Its count, as soon as that is written. The word is then given back."""
    for _ in _POLLS:
        if word.value >= 0:
            break
    else:
        stream.synchronize(until=word)
    count = word.value
    _free[device].append(word)
    return count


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
