"""One rank of test_distributed.py. Every rank makes all ranks' data, and holds the sharded
map against one plain map that is given it all.

Usage: distributed_worker.py BACKEND DEVICE RANK RANKS FOLDER
"""

import datetime
import sys
from pathlib import Path

import numpy as np
import pytest
import sharded_embeddings
import torch
import torch.distributed as dist
import xxhash
from numpy.testing import assert_array_equal
from support import ROOT, bits, contents, distinct, drawn, in_order, key_bytes, to_numpy

import cuhash
from cuhash.distributed import ShardedMap, all_reduce

BACKEND, DEVICE, RANK, RANKS, FOLDER = *sys.argv[1:3], *map(int, sys.argv[3:5]), Path(sys.argv[5])
LAST = RANKS - 1


def own(array, turn=0):
    """This rank's stretch. They are uneven, and in odd turns the first rank has none."""
    shares = np.arange(RANKS) + (turn % 2 == 0 or RANKS == 1)
    return np.split(array, len(array) * np.cumsum(shares)[:-1] // shares.sum())[RANK]


def owners(keys):
    rows = (keys[:, None] if keys.ndim == 1 else keys).tolist()
    texts = (b"".join(key_bytes(column, keys.dtype) for column in row) for row in rows)
    return np.array([xxhash.xxh64_intdigest(text, 1) * RANKS >> 64 for text in texts])


def assert_same(sharded, plain):
    keys, values = plain.items(like=np)
    is_mine = owners(keys) == RANK
    assert in_order(*sharded.local.items()) == in_order(keys[is_mine], values[is_mine])
    assert len(sharded) == len(plain)


def every_call_equals_a_plain_maps():
    for key in ("int64", ("int32", 3)):
        sharded, plain = (
            kind(key, "int64", device=DEVICE) for kind in (ShardedMap, cuhash.HashMap)
        )
        rows = np.arange(40_000)
        for turn, (call, options) in enumerate(
            [
                ("insert", {"keep": "last", "return_new": True}),
                ("accumulate", {"op": "xor"}),
                ("assign", {"keep": "first"}),
                ("insert", {"keep": "first"}),
            ]
        ):
            keys = drawn(len(rows), 9000 * (turn + 1), key, turn)
            expected = getattr(plain, call)(keys, rows, **options)
            result = getattr(sharded, call)(own(keys, turn), own(rows, turn), **options)
            assert_array_equal(result, expected if expected is None else own(expected, turn))
        for m, part in ((sharded, own), (plain, np.asarray)):
            m.accumulate(part(keys))
            m.erase(part(keys[:9000]))
        assert_same(sharded, plain)
        for turn in range(2):
            asked = own(drawn(5000, 60_000, key), turn)
            assert_array_equal(sharded.find(asked), plain.find(asked))
            assert_array_equal(sharded.get(asked, -RANK), plain.get(asked, -RANK))
            assert_array_equal(sharded.contains(asked), plain.contains(asked))
            assert sharded.count(asked) == plain.count(asked)
        assert sharded.get([]).shape == (0,)
        sharded.clear()
        assert len(sharded) == 0


def markers_equal_floats_and_strided_keys():
    with ShardedMap("int64", "int64", device=DEVICE) as m:
        keys = np.array([0, 1, -1, -2, -(2**63), 2**63 - 1])
        m.accumulate(keys[::-1], keys[::-1], "min")
        assert (len(m), m.get(keys, 7).tolist()) == (6, keys.tolist())
        m.erase(keys[::2])
        assert m.contains(keys).tolist() == [False, True] * 3
    with ShardedMap("float64", "int64", device=DEVICE) as m:
        nans = (np.full(500, np.nan).view("uint64") + np.arange(500, dtype="uint64")).view(
            "float64"
        )
        m.accumulate(np.concatenate([[0.0, -0.0], nans, -nans]))
        assert (len(m), m.get([0.0, np.nan]).tolist()) == (2, [2 * RANKS, 1000 * RANKS])


def skipped_rows_are_not_sent():
    keys, mask = np.arange(6) + 10 * RANK, np.arange(6) % 2 == RANK % 2
    with ShardedMap("int64", "int64", device=DEVICE) as m:
        assert_array_equal(m.insert(keys, keys, return_new=True, where=mask), mask)
        m.accumulate(keys, 1, "sum", where=np.zeros(6, bool))
        assert (len(m), m.count(keys), m.count(keys, where=~mask)) == (3 * RANKS, 3, 0)
        m.assign(keys, keys)
        assert_array_equal(m.get(keys, -keys, where=mask), np.where(mask, keys, -keys))
        assert_array_equal(m.find(keys, where=mask), [keys * mask, mask])
        m.erase(keys, where=mask)
        assert_array_equal(m.contains(keys), ~mask)


def tensors_scalars_and_out():
    sharded = ShardedMap("float64", "bfloat16", device=DEVICE)
    keys = torch.tensor([[0.0, np.nan], [-0.0, 5.0]], dtype=torch.float64, device=DEVICE)
    # Some ranks pass an array and others a scalar.
    sharded.accumulate(keys.T, torch.ones_like(keys, dtype=torch.bfloat16) if RANK else 1)
    sharded.assign([7.0], -0.0)
    out = torch.zeros(2, 2, dtype=torch.bfloat16, device=DEVICE)
    assert sharded.get(keys, out=out) is out
    assert out.tolist() == [[2 * RANKS, RANKS]] * 2
    assert sharded.contains(keys).device == keys.device
    assert bits(sharded.get([7.0, 8.0], [1, 2])).tolist() == [0x8000, 0x4000]
    if DEVICE == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros(1000, dtype=torch.float64, device=DEVICE)
            torch.cuda._sleep(10**8)
            assert to_numpy(sharded.contains(late.fill_(8))).sum() == 0


def an_error_on_one_rank_is_raised_on_all():
    is_culprit, keys = RANK == LAST, distinct(4000)
    sharded = ShardedMap(
        "int64", "int64", capacity=9 if is_culprit else 5000, grow=False, device=DEVICE
    )
    with pytest.raises(TypeError, match=r"int64.*float64"):
        sharded.insert(np.zeros(1) if is_culprit else keys, 1)
    with pytest.raises(ValueError, match="op must be"):
        sharded.accumulate(keys, op="mean" if is_culprit else "add")
    with pytest.raises(TypeError, match="pair"):
        sharded.find(keys, out=3 if is_culprit else None)
    assert len(sharded) == 0
    with pytest.raises(cuhash.CapacityError, match="" if is_culprit else f"On rank {LAST}"):
        sharded.insert(own(keys), 1)
    assert len(sharded) == 9 + (owners(keys) != LAST).sum()
    with pytest.MonkeyPatch.context() as patch:
        if is_culprit:
            patch.setattr("cuhash.distributed._peers.Leg.between", lambda *_: bytes(2**62))
        with pytest.raises(MemoryError):
            sharded.erase(keys)
    with pytest.raises(TypeError, match="key_dtype"):
        ShardedMap("float16" if is_culprit else "int64", "int64", device=DEVICE)
    if RANKS > 1:
        with pytest.raises(ValueError, match=r"same call.*erase.*contains"):
            (sharded.contains if is_culprit else sharded.erase)(keys)
        other = ShardedMap("int64", "int64", device=DEVICE)
        with pytest.raises(ValueError, match="same call"):
            (other if is_culprit else sharded).erase(keys)
        with pytest.raises(ValueError, match="same call"):
            len(sharded) if is_culprit else sharded.clear()
        with pytest.raises(ValueError, match="same call"):
            ShardedMap("int64", "int32" if is_culprit else "int64", device=DEVICE)
    assert sharded.count(keys) == len(sharded) == 9 + (owners(keys) != LAST).sum()
    if is_culprit:
        sharded.close()
    with pytest.raises(ValueError, match="closed"):
        sharded.get(keys)


def saving_and_loading_on_other_ranks():
    keys, folder = distinct(20_000), FOLDER / "saved"
    plain = cuhash.HashMap("int64", "int64", device=DEVICE)
    plain.insert(keys, ~keys)
    sharded = ShardedMap("int64", "int64", capacity=len(keys), grow=False, device=DEVICE)
    sharded.save(folder)
    sharded.insert(own(keys), ~own(keys))
    sharded.save(folder)
    assert len(list(folder.iterdir())) == RANKS + 1
    len(sharded)
    (folder / "shard-ffffffffff-0.npz").touch()
    sharded.save(folder)
    assert (folder / "shard-ffffffffff-0.npz").exists(), "it may be another save's"
    sharded.clear()
    with pytest.MonkeyPatch.context() as patch:
        if RANK == LAST:
            patch.setattr("os.fsync", lambda _: open(FOLDER / "absent"))  # noqa: SIM115
        with pytest.raises(OSError, match="absent"):
            sharded.save(folder)
    assert_same(ShardedMap.load(folder, device=DEVICE), plain)

    fewer = dist.new_group(range(max(1, LAST)))
    if max(1, LAST) > RANK:
        ShardedMap.load(folder, fewer, device=DEVICE).save(FOLDER / "from fewer")
        plain.save(FOLDER / f"plain {RANK}")
    else:
        with pytest.raises(ValueError, match="not in the group"):
            ShardedMap("int64", "int64", fewer, device=DEVICE)
    len(sharded)  # a barrier
    for path in ("from fewer", "plain 0"):
        assert_same(ShardedMap.load(FOLDER / path, device=DEVICE), plain)
    first = ShardedMap.load(ROOT / "tests/fixtures/version_1/sharded_map", device=DEVICE)
    assert (len(first), first.get(range(10)).tolist()) == (10, [n * n for n in range(10)])

    shard = sorted(folder.glob("shard-*"))[0]
    assert set(contents(cuhash.load(shard, DEVICE))) == set(keys[owners(keys) == 0].tolist())
    len(sharded)
    if RANK == 0:
        shard.write_bytes(shard.read_bytes()[:-30])
    len(sharded)
    with pytest.raises(cuhash.FormatError, match=shard.name):
        ShardedMap.load(folder, device=DEVICE)


def sketches_merge():
    keys = distinct(50_000)
    sketch, whole = (cuhash.HyperLogLog(device=DEVICE) for _ in range(2))
    sketch.add(own(keys, 1))
    whole.add(keys)
    all_reduce(sketch)
    assert_array_equal(sketch.registers(), whole.registers())
    with pytest.raises(TypeError, match="HyperLogLog"):
        all_reduce(None if RANK == LAST else sketch)
    if RANKS > 1:
        with pytest.raises(ValueError, match=r"precision 10.*precision 11"):
            all_reduce(cuhash.HyperLogLog(precision=10 + RANK, device=DEVICE))


def filters_merge():
    keys = [*distinct(5000).astype(str), None]
    seen, whole = (cuhash.BloomFilter("string", 5000, device=DEVICE) for _ in range(2))
    seen.add(own(np.array(keys, object), 0))
    whole.add(keys)
    all_reduce(seen)
    assert (seen.bitset(), None in seen) == (whole.bitset(), True)
    if RANKS > 1:
        with pytest.raises(ValueError, match="same call"):
            all_reduce(cuhash.BloomFilter("int64", 1000 * (1 + RANK), device=DEVICE))


if DEVICE == "cuda":
    torch.cuda.set_device(0)
dist.init_process_group(
    BACKEND, f"file://{FOLDER}/store", datetime.timedelta(seconds=200), RANKS, RANK
)
every_call_equals_a_plain_maps()
markers_equal_floats_and_strided_keys()
skipped_rows_are_not_sent()
tensors_scalars_and_out()
an_error_on_one_rank_is_raised_on_all()
saving_and_loading_on_other_ranks()
sketches_merge()
filters_merge()
for check in sharded_embeddings.CHECKS:
    check(DEVICE)
dist.destroy_process_group()
print("Every check passed.")
