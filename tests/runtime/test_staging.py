"""Large copies to and from pageable memory, which several threads share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import needs_gpu, random_bits

from cuhash._runtime import LEGACY_STREAM, _staging, get_device

pytestmark = needs_gpu


def there_and_back(seed):
    data, device = random_bits(_staging.FEWEST_BYTES + 12_345, "uint8", seed), get_device("cuda")
    chunks, back = np.split(data, [0, 1, 5_000_001, 9_000_000]), np.empty_like(data)
    with device.active():
        stream = device.stream(LEGACY_STREAM)
        memory = stream.allocate(data.nbytes)
        stream.upload_all(
            [(memory.address + one.ctypes.data - data.ctypes.data, one) for one in chunks]
        )
        expected, data[:] = data.copy(), 0
        stream.download(back, memory.address)
    assert_array_equal(back, expected)


@pytest.fixture
def pieces(monkeypatch):
    """The size of each that has passed through pinned memory."""
    sizes, move = [], _staging.ctypes.memmove
    monkeypatch.setattr(
        _staging.ctypes, "memmove", lambda *copy: sizes.append(copy[2]) or move(*copy)
    )
    return sizes


def test_every_byte_passes_once_each_way(pieces):
    there_and_back(0)
    assert sum(pieces) == 2 * (_staging.FEWEST_BYTES + 12_345)


def test_calls_that_meet_leave_one_to_the_driver():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(there_and_back, range(8)))


def test_with_no_room_for_a_thread(pieces, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(ThreadPoolExecutor, "submit", refuse)
    there_and_back(1)
    assert pieces
