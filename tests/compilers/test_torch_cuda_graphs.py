"""mode="reduce-overhead", in which torch replays the calls that never wait."""

import gc

import numpy as np
import pytest
from support import needs_gpu
from traced_calls import KEYS, QUEUED, STEPS, as_lists, containers, contents, program, random_steps

import cuhash

pytestmark = pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])


def graphed(torch, function):
    return torch.compile(function, fullgraph=True, mode="reduce-overhead")


def assert_replays_right(torch, names, kept, grow, lengths=(*[20] * 5, *[31] * 4, 20)):
    ours, theirs = (containers(torch, grow, "cuda") for _ in range(2))
    torch._dynamo.mark_static_address(ours.cells)
    compiled, draw = graphed(torch, program(ours, names, kept)), np.random.default_rng(0)
    for length in lengths:
        x = torch.tensor(draw.integers(0, KEYS, length), device="cuda")
        assert as_lists(compiled(x)) == as_lists(program(theirs, names, kept)(x))
    assert contents(ours) == contents(theirs)
    return lambda: compiled(x)


def test_calls_that_never_wait_are_replayed(torch, device, launched):
    step = assert_replays_right(torch, list(QUEUED), [True] * len(QUEUED), False)
    for _ in range(3):
        launched.clear()
        step()
    assert launched == []


def test_every_call_in_one_program(torch, device):
    assert_replays_right(torch, list(STEPS), [True] * len(STEPS), False, [20] * 4)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program(torch, device, seed):
    assert_replays_right(torch, *random_steps(seed, STEPS if seed % 2 else QUEUED), seed % 4 == 3)


def test_only_the_call_that_waits_is_left_out(torch, device, launched):
    m, x = cuhash.HashMap("int64", "int64", capacity=10, grow=False), torch.arange(5, device=device)
    step = graphed(torch, lambda x: (m.accumulate(x + 1), cuhash.unique_values(x), m.get(x)))
    for count in range(1, 6):
        launched.clear()
        assert step(x)[2].tolist() == [0, *[count] * 4]
    assert [name for name, _ in launched] == ["unique_rows"]


def test_a_graph_follows_its_containers_memory(torch, device):
    step = graphed(torch, lambda m, x: (m.accumulate(x), m.get(x))[1])
    x = torch.arange(4, device=device)

    def assert_counts_on(m, start):
        assert [step(m, x).tolist() for _ in range(4)] == [[start + n] * 4 for n in (1, 2, 3, 4)]

    for _ in range(3):  # torch would give a new container's tensors the last one's addresses
        m = cuhash.HashMap("int64", "int64", capacity=10, grow=False)
        assert_counts_on(m, 0)
        del m
        gc.collect()
    m, other = (cuhash.HashMap("int64", "int64", capacity=10, grow=False) for _ in range(2))
    module = cuhash.torch.as_module(m)
    assert_counts_on(m, 0)
    state = module.state_dict()
    assert_counts_on(other, 0)
    assert_counts_on(m, 4)
    m.reserve(100_000)
    assert_counts_on(m, 8)
    module.load_state_dict(state)
    assert_counts_on(m, 4)
    module.cpu().cuda()
    assert_counts_on(m, 8)
    m.close()
    with pytest.raises(ValueError, match="closed"):
        step(m, x)


def test_a_replay_that_finds_no_room_is_reported(torch, device):
    seen = cuhash.HashSet("int64", capacity=20, grow=False)
    step = graphed(torch, lambda x: seen.insert(x, return_new=True))
    for first in [0, 0, 0, 0, *range(0, 10_000, 10)]:
        step(torch.arange(first, first + 10, device=device))
    with pytest.raises(cuhash.CapacityError, match="replayed graph"):
        seen.check()


def test_training_through_a_group_reduce(torch, device):
    def loss(keys, values):
        return cuhash.group_reduce(keys, values * 2, "mean", size=8).values.square().sum()

    step, values = graphed(torch, loss), torch.nn.Parameter(torch.arange(30.0, device=device))
    for modulus in range(2, 8):
        keys = torch.arange(30, device=device) % modulus
        (found,) = torch.autograd.grad(step(keys, values), values)
        torch.testing.assert_close(found, *torch.autograd.grad(loss(keys, values), values))
