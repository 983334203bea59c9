"""Faults that other hash tables have had, each tried on every container that could have it."""

import numpy as np
import pytest
from containers import ERASABLE, every_kind, every_use, keys_of, make, put
from numpy.testing import assert_array_equal
from support import GPUS, ROOT, distinct, drawn, needs_gpu, scrambled

import cuhash

erasable_kinds = pytest.mark.parametrize("kind", ERASABLE)
every_slot = pytest.mark.parametrize("key", ["int32", "int64", ("int32", 3)], ids=str)


def some(count, key, start=0):
    """Distinct keys of that dtype."""
    numbers = distinct(count, np.dtype(key).base, start)
    return np.stack([numbers * 0, numbers, ~numbers], 1) if np.dtype(key).shape else numbers


def assert_has(container, keys):
    assert len(container) == len(keys)
    assert container.contains(keys).all()
    assert sorted(keys_of(container).tolist()) == sorted(keys.tolist())


@every_kind
@every_slot
def test_a_miss_in_a_full_table_ends(kind, key, where):
    container = make(kind, key, capacity=3890, max_load=0.95, grow=False, **where)
    put(container, held := some(3890, key))
    with pytest.raises(cuhash.CapacityError):
        put(container, absent := some(5000, key, start=3890))
    assert not container.contains(absent).any()
    if kind in ERASABLE:
        container.erase(absent)
    assert_has(container, held)


def test_a_probe_ends_once_it_has_seen_every_bucket(device):
    """No call fills a table's every slot, so only this reaches the bound on the probe loops."""
    walk = cuhash.compile_kernel(
        ROOT / "tests" / "kernels" / "probe_walk.cu", "walk", device=device
    )
    for buckets in (1024, 3072):
        hashes, visits = distinct(64, "uint64"), np.zeros((64, buckets), "int32")
        walk.launch(1, 64, hashes, buckets, visits)
        assert visits.min() == 1
        assert (visits.sum(axis=1) == 64 + buckets).all()


@erasable_kinds
@every_slot
def test_an_erased_slot_does_not_let_a_key_in_twice(kind, key, where):
    keys = some(7372, key)
    container = make(kind, key, capacity=len(keys), max_load=0.9, grow=False, **where)
    put(container, keys)
    # So few that their tombstones stay, and then so many that the table is cleaned.
    for gone in (100, len(keys)):
        container.erase(keys[:gone:2])
        put(container, keys[1::2])
        assert_has(container, np.delete(keys, np.s_[:gone:2], axis=0))


@erasable_kinds
@every_slot
def test_erased_slots_do_not_pile_up(kind, key, device, atomics):
    container = make(kind, key, capacity=1024, grow=False, device=device, atomics=atomics)
    nbytes = container.nbytes
    for keys in np.split(some(512_000, key), 1000):
        put(container, keys)
        container.erase(keys)
    assert (len(container), container.nbytes) == (0, nbytes)
    assert np.mean(slot_keys(container) != 0) < 0.5


def markers(word):
    return np.array([0, 1, -1, -2, np.iinfo(word).min, np.iinfo(word).max], word)


@every_kind
def test_no_key_is_reserved(kind, word, where):
    container, keys = make(kind, word, **where), markers(word)
    assert not container.contains(keys).any()
    put(container, keys)
    container.reserve(10_000)
    assert_has(container, keys)
    if kind in ERASABLE:
        for gone in range(1, len(keys) + 1):
            container.erase(keys[gone - 1])
            assert_has(container, keys[gone:])


def test_nor_in_a_function_or_among_a_multimaps_values(word, where):
    keys, rows = markers(word), list(range(6))
    assert_array_equal(cuhash.unique_counts(np.tile(keys, 2), **where), [keys, [2] * 6])
    assert sorted(cuhash.unique_values(keys, order="any", **where)) == sorted(keys)
    assert cuhash.isin(keys, keys[::2], **where).tolist() == [True, False] * 3
    assert np.sort(cuhash.join(keys, keys, **where)).tolist() == [rows, rows]
    assert_array_equal(cuhash.group_reduce(keys, keys, "min", **where), [keys, keys])
    assert cuhash.approx_distinct(keys, **where) == 6
    pairs = cuhash.MultiMap(word, word, **where)
    pairs.insert(keys, keys)
    assert_array_equal(pairs.find_all(keys), [rows, keys])


@pytest.mark.parametrize("order", ["first", "any"])
def test_a_functions_reduction_does_not_race_the_first_write(order, where):
    keys, ones = np.full(2_000_000, 2**40), np.ones(1_000_000, "int64")
    assert cuhash.group_reduce(keys[::2], ones, order=order, **where).values.tolist() == [10**6]
    both = np.concatenate([ones, -ones])
    assert cuhash.group_reduce(keys, both, order=order, **where).values.tolist() == [0]
    assert cuhash.unique_counts(keys, order=order, **where).counts.tolist() == [2 * 10**6]


def equal_floats(dtype):
    """Two keys, in four patterns; and one key, in a million."""
    nans = np.full(1_000_000, np.nan, dtype)
    patterns = nans.view(f"u{nans.itemsize}")
    patterns += np.arange(len(nans), dtype=patterns.dtype)
    return np.array([0.0, -0.0, nans[0], -nans[7]], dtype), nans


@every_kind
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_equal_floats_are_one_key(kind, dtype, device, atomics):
    four, nans = equal_floats(dtype)
    container = make(kind, dtype, device=device, atomics=atomics)
    put(container, four[::2])
    assert container.contains(four).all()
    put(container, four)
    put(container, nans)
    assert len({key.tobytes() for key in keys_of(container)}) == 2
    assert len(container) == (1_000_006 if kind == "MultiMap" else 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_and_in_a_function(dtype, device, atomics):
    (four, nans), where = equal_floats(dtype), {"device": device, "atomics": atomics}
    assert cuhash.unique_inverse(four, **where).inverse_indices.tolist() == [0, 0, 1, 1]
    assert cuhash.unique_counts(nans, order="any", **where).counts.tolist() == [len(nans)]
    assert cuhash.isin(four, four[1::2], **where).all()
    assert len(cuhash.join(four, four, **where).left_rows) == 8
    assert [cuhash.approx_distinct(keys, **where) for keys in (four, nans)] == [2, 1]


def test_every_call_takes_no_keys(where):
    none = np.empty(0, "int64")
    s, x, mm = (make(kind, "int64", **where) for kind in ("HashSet", "KeyIndex", "MultiMap"))
    sketch = cuhash.HyperLogLog(**where)
    for container in (s, x, mm, sketch):
        put(container, none)
    s.erase(none)
    counts = [f(container) for container in (s, x, mm) for f in (len, lambda c: c.count(none))]
    assert [*counts, sketch.count(), cuhash.approx_distinct(none, **where)] == [0] * 8
    masks = [container.contains(none) for container in (s, x, mm)]
    masks += [s.insert(none, keep="last", return_new=True), cuhash.isin(none, none, **where)]
    assert {(mask.shape, mask.dtype.name) for mask in masks} == {((0,), "bool")}
    numbers = [
        *(keys_of(s), x.add(none), x.get(none), keys_of(x)),
        *(mm.count_each(none), *mm.find_all(none), *mm.items(like=np)),
        *cuhash.unique_all(none, **where),
        *cuhash.unique_counts(none, order="any", **where),
        *cuhash.group_reduce(none, none, **where),
        *cuhash.join(none, [1], "left", **where),
        cuhash.approx_distinct(none, by=none, **where),
        cuhash.atomics.fetch_add(np.zeros(2, "int64"), none, none, **where),
    ]
    assert {(array.shape, array.dtype.name) for array in numbers} == {((0,), "int64")}


@every_use
def test_any_layout_gives_the_result_of_a_copy(use, where):
    x = drawn(6000, 2000) % 2000
    host = x
    if where["device"] == "cuda":
        x = pytest.importorskip("cupy").asarray(x)
    for cut in (np.s_[1:], np.s_[3:], np.s_[::2], np.s_[::-1]):
        assert use(x[cut], **where) == use(host[cut].copy(), **where)
    assert use(x.reshape(-1, 3)[:, 1], **where) == use(host[1::3].copy(), **where)


@pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
@every_use
def test_an_array_on_a_gpu_that_is_not_current(use, gpu_torch):
    keys = gpu_torch.arange(100, device="cuda:1")
    assert use(keys, device="cuda:1") == use(np.arange(100), device="cuda:0")
    with pytest.raises(ValueError, match=r"cuda:1.*cuda:0"):
        use(keys, device="cuda:0")
    assert gpu_torch.cuda.current_device() == 0


@needs_gpu
@every_use
def test_an_array_of_another_gpu_is_refused_before_anything_runs(use, gpu_torch, monkeypatch):
    """With one GPU, as far as it can be shown."""
    keys = gpu_torch.arange(100, device="cuda")
    monkeypatch.setattr(keys, "get_device", lambda: 1)
    monkeypatch.setattr("cuhash._interop._torch.TorchLibrary.current_handle", lambda *_: 1)
    with pytest.raises(ValueError, match=r"cuda:1.*cuda:0"):
        use(keys, device="cuda:0")


def slot_keys(container):
    """The table's own key words, a bucket to a row."""
    slots = container._table.slots
    layout, word = slots.layout, np.dtype(f"u{slots.layout.word_bytes}")
    (_, first), _ = layout.parts_besides_buckets()
    with container._timeline.turn() as buffers:
        step = 1 + layout.has_values
        words = buffers.download(slots.memory.address + first, step * layout.slots, word)
    return words[::step].reshape(layout.buckets, -1)


def buckets_per_search(container):
    """How many a search for a present key reads, up to 64 and on average. It stands for time."""
    table = slot_keys(container)
    buckets, _ = np.nonzero(table > 1)
    hashes = scrambled(table[table > 1] ^ np.int64(container._table.slots.settings.seed).view("u8"))
    at = (hashes / 2.0**64 * len(table)).astype(int)
    jumps, searches, read = (hashes % np.uint64(256)).astype(int) * 4 + 2, len(at), 0
    for step in range(1, 65):
        read += len(at)
        at, jumps, buckets = (column[at != buckets] for column in (at, jumps, buckets))
        at = at ^ 1 if step % 2 else at - at % 1024 + (at + jumps) % 1024
    return read / searches


@every_kind
@pytest.mark.parametrize("step", [1, 2**20, 2**32, 50_000])
def test_regular_keys_do_not_cluster(kind, step, device):
    def cost(keys):
        container = make(kind, "int64", capacity=50_000, max_load=0.8, seed=step, device=device)
        put(container, keys)
        assert_has(container, keys)
        return buckets_per_search(container)

    random = np.random.default_rng(0).integers(2**62, size=50_000)
    assert cost(np.arange(50_000) * step) < 1.5 * cost(random) < 3


@every_kind
def test_listed_keys_do_not_cluster_in_a_table_with_the_same_seed(kind, device):
    def cost(keys):
        target, costs = make(kind, "int64", seed=1, device=device), []
        for chunk in np.split(keys, 20):
            put(target, chunk)
            costs.append(buckets_per_search(target))
        return np.mean(costs)

    source = make(kind, "int64", seed=1, device=device)
    put(source, distinct(100_000))
    listed, in_table_order = keys_of(source), slot_keys(source).view("i8").ravel()
    shuffled = cost(np.random.default_rng(0).permutation(listed))
    assert (
        cost(listed) < 2 * shuffled < cost(np.resize(in_table_order[in_table_order != 0], 100_000))
    )
