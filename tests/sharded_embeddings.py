"""The checks of embeddings in distributed_worker.py. Every rank makes all ranks' data, and holds
the sharded table against a plain one that is given it all."""

import io
import warnings

import pytest
import torch
import torch.distributed as dist

import cuhash.torch


def own(tensor, step):
    """This rank's rows. In odd steps the first rank has none, unless it is alone."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    idle = step % 2 if ranks > 1 else 0
    return tensor.tensor_split(ranks - idle)[rank - idle] if rank >= idle else tensor[:0]


def make(device, group, capacity=3000, kind=cuhash.torch.EmbeddingBag, **options):
    table = kind(capacity, 4, device=device, group=group, **options)
    return table, cuhash.torch.optim.Adam(table.parameters(), lr=0.1)


def batch(step, choices):
    return (choices ** torch.rand(90, 3, generator=torch.Generator().manual_seed(step))).long()


def train(pair, steps, choices=400, share=own):
    table, optimizer = pair
    for step in steps:
        table(share(batch(step, choices), step)).sin().sum().backward()
        optimizer.step(), optimizer.zero_grad()


def whole(tensor, step):
    return tensor


def assert_same_rows(*pairs, **tolerance):
    keys = torch.arange(400)[:, None]
    torch.testing.assert_close(*(table.eval()(keys) for table, _ in pairs), **tolerance)
    for table, _ in pairs:
        table.train()


def load(pair, source):
    torch.save([part.state_dict() for part in source], file := io.BytesIO())
    for part, state in zip(pair, torch.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    return pair


def training_equals_one_tables(device):
    close = {"atol": 1e-4, "rtol": 1e-4}
    for options in ({"kind": cuhash.torch.Embedding, "storage": "host"}, {"admit_after": 2}):
        sharded, plain = (make(device, group, **options) for group in (dist.group.WORLD, None))
        for pair, share in ((sharded, own), (plain, whole)):
            keys = torch.arange(20).repeat(2)
            assert pair[0].assign(share(keys, 1), share(torch.arange(160.0).view(40, 4), 1)).all()
            train(pair, range(6), share=share)
        assert_same_rows(sharded, plain, **close)
        assert len(sharded[0].weight) == 3000 // dist.get_world_size()


def checkpoints_load_on_other_ranks(device):
    world, first_two = dist.group.WORLD, dist.new_group(range(min(2, dist.get_world_size())))
    sharded, plain = make(device, world), make(device, None)
    train(sharded, range(4)), train(plain, range(4), share=whole)
    gathered, scattered = load(make(device, None), sharded), load(make(device, world), plain)
    states = [part.state_dict() for part in sharded]
    if dist.get_rank() < 2:
        fewer = make(device, first_two)
        if dist.get_world_size() > 2:
            with pytest.raises(ValueError, match="the model's state dict first"):
                fewer[1].load_state_dict(states[1])
        for part, state in zip(fewer, states, strict=True):
            part.load_state_dict(state)
        assert_same_rows(fewer, gathered, atol=0, rtol=0)
    for pair, share in ((gathered, whole), (scattered, own), (plain, whole)):
        train(pair, range(4, 8), share=share)
    assert_same_rows(gathered, plain, atol=1e-4, rtol=1e-4)
    assert_same_rows(scattered, plain, atol=1e-4, rtol=1e-4)


def a_full_table_resumes_exactly(device):
    options = {"capacity": 200, "policy": "lfu", "admit_after": 2}
    unbroken = make(device, dist.group.WORLD, **options)
    train(unbroken, range(20), choices=5000)
    resumed = load(make(device, dist.group.WORLD, **options), unbroken)
    for pair in (unbroken, resumed):
        train(pair, range(20, 26), choices=5000)
    assert unbroken[0].cache.stats().evictions > 0
    torch.testing.assert_close(
        *(one[0].state_dict() for one in (unbroken, resumed)), atol=0, rtol=0
    )

    plain = make(device, None, **options)
    train(plain, range(20), choices=5000, share=whole)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        divided = load(make(device, dist.group.WORLD, **options), plain)
    keys = plain[0].cache.items(like=torch).keys[:, None]
    found, expected = (pair[0].eval()(keys) for pair in (divided, plain))
    kept = found.any(1)
    assert torch.equal(found[kept], expected[kept])
    assert kept.sum() > 170
    is_warned = any("least worth keeping" in str(one.message) for one in caught)
    assert len(divided[0].cache) == divided[0].cache.capacity or not is_warned


def bad_input_on_one_rank_is_raised_on_all(device):
    table, _ = make(device, dist.group.WORLD)
    is_last = dist.get_rank() == dist.get_world_size() - 1
    with pytest.raises(ValueError, match="descend"):
        table(torch.arange(4), torch.tensor([0, 3, 2 if is_last else 4]))
    with pytest.raises(ValueError, match="dim"):
        cuhash.torch.Embedding(10, 0 if is_last else 2, device=device, group=dist.group.WORLD)
    if dist.get_world_size() > 1:
        with pytest.raises(ValueError, match="same call"):
            table.train(is_last)(torch.arange(4)[None])
    assert table.cache.clock == 0


CHECKS = [
    training_equals_one_tables,
    checkpoints_load_on_other_ranks,
    a_full_table_resumes_exactly,
    bad_input_on_one_rank_is_raised_on_all,
]
