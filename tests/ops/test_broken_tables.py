"""No kernel spins for ever, whatever a race has left in a table, and check() says so."""

import numpy as np
import pytest
from support import contents, distinct

import cuhash
from cuhash._ops.table._layout import COUNTERS

INSERTING = (
    'extern "C" __global__ void k(cuhash::MapRef<long, long> m) { m.insert(threadIdx.x, 1); }'
)


def overwrite(container, address, words):
    with container._timeline.turn() as buffers:
        buffers.stream.upload(address, np.array(words, np.uint64))


def set_counters(m, **counts):
    for name, count in counts.items():
        overwrite(m, m._table.slots.memory.address + 8 * COUNTERS.index(name), [count])


def assert_broken_until_cleared(m):
    for call in (m.check, m.__len__, m.items):
        with pytest.raises(cuhash.Error, match="gave up") as raised:
            call()
        assert raised.type is cuhash.Error
    m.clear()
    m.insert([1], 2)
    assert len(m) == 1


@pytest.fixture
def m(device):
    """As after a capture, the host does not know its length."""
    m = cuhash.HashMap("int64", "int64", capacity=1000, grow=False, device=device)
    m.ref()
    return m


def test_a_batch_stops_waiting_for_room_that_nobody_holds(m):
    # What is left when clear() comes between a warp's taking room and its giving that back.
    set_counters(m, promised=2**64 - 32)
    with pytest.raises(cuhash.Error, match="gave up"):
        m.insert(distinct(1_000_000), 1)
    assert_broken_until_cleared(m)


def test_so_does_a_users_kernel(m, device):
    set_counters(m, promised=1000)
    cuhash.compile_kernel(INSERTING, "k", device=device).launch(2000, 256, m.ref())
    assert_broken_until_cleared(m)


def test_probes_stop_walking_a_table_that_has_no_empty_slot(m):
    m.reserve(100_000)
    slots = m._table.slots
    overwrite(m, slots.memory.address + 256, np.arange(2, 2 + 2 * slots.layout.slots))
    # A million walks over its 100,000 buckets would take hours.
    assert not m.contains(-np.arange(1, 1_000_000)).any()
    assert_broken_until_cleared(m)


def test_a_table_full_of_a_kernels_tombstones_is_not_broken(m):
    slots = m._table.slots
    overwrite(m, slots.memory.address + 256, np.ones(2 * slots.layout.slots))
    set_counters(m, erased=slots.layout.slots)
    assert not m.contains([5]).any()
    m.insert([5], 6)
    assert contents(m) == {5: 6}


def test_a_listing_stays_within_the_length_that_was_read(m):
    m.insert(np.arange(1000), 1)
    set_counters(m, size=3)
    assert len(m.keys()) == 3
    assert_broken_until_cleared(m)


@pytest.mark.parametrize("links", [[1, 0], [2**40 << 1, 0], [1, 2**40]])
def test_a_multimaps_chain_of_runs_ends(device, links):
    pairs = cuhash.MultiMap("int64", "int64", device=device)
    pairs.insert([7, 7], 1)
    overwrite(pairs, pairs._store.groups.links, links)
    pairs.find_all([7])
    assert_broken_until_cleared(pairs)
