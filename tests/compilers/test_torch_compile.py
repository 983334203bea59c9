"""Compiled calls against the same calls made eagerly."""

import gc
import weakref

import numpy as np
import pytest
from support import python_output
from traced_calls import KEYS, STEPS, as_lists, containers, contents, program, random_steps

import cuhash

BACKENDS = ["aot_eager", "inductor"]
every_backend = pytest.mark.parametrize("backend", BACKENDS)


def batches(torch, device, lengths, seed=0):
    draw = np.random.default_rng(seed)
    return [torch.tensor(draw.integers(0, KEYS, length), device=device) for length in lengths]


def counting(backend):
    from torch._dynamo.testing import CompileCounterWithBackend

    return CompileCounterWithBackend(backend)


def assert_compiles_right(torch, device, names, kept, grow, backend):
    ours, theirs = (containers(torch, grow, device) for _ in range(2))
    counter = counting(backend)
    compiled = torch.compile(program(ours, names, kept), fullgraph=True, backend=counter)
    for x in batches(torch, device, [20, 20, 31, 8, 300]):
        assert as_lists(compiled(x)) == as_lists(program(theirs, names, kept)(x))
        assert contents(ours) == contents(theirs)
    assert counter.frame_count == 2


@every_backend
def test_every_call_in_one_program(torch, device, backend):
    assert_compiles_right(torch, device, list(STEPS), [True] * len(STEPS), True, backend)


@pytest.mark.parametrize(("backend", "seed"), [(b, s) for b in BACKENDS for s in range(4)])
def test_a_random_program(torch, device, backend, seed):
    assert_compiles_right(torch, device, *random_steps(seed, STEPS), seed % 2 == 0, backend)


@every_backend
def test_writes_that_nothing_reads_keep_their_order(torch, device, backend):
    m = cuhash.HashMap("int64", "int64")

    @torch.compile(fullgraph=True, backend=backend)
    def step(x):
        m.assign(x, 5)
        before = m.get(x)
        m.accumulate(x)
        m.accumulate(x)
        return before, m.get(x), m.erase(x[:1])

    before, after, _ = step(torch.arange(3, device=device))
    assert (before.tolist(), after.tolist(), len(m)) == ([5] * 3, [7] * 3, 2)


@every_backend
def test_a_lookup_that_only_the_backward_pass_reads_is_made_in_its_turn(torch, device, backend):
    m, x = cuhash.HashMap("int64", "float32"), torch.arange(3, device=device)
    weights = torch.ones(3, device=device, requires_grad=True)

    @torch.compile(fullgraph=True, backend=backend)
    def loss(weights):
        m.accumulate(x)
        return (weights * m.get(x)).sum()

    losses = [loss(weights), loss(weights)]
    m.clear()
    sum(losses).backward()
    assert (weights.grad.tolist(), len(m)) == ([3] * 3, 0)


@every_backend
def test_containers_grow_and_are_swapped_with_no_recompiling(torch, device, backend):
    counter, held = counting(backend), {}
    step = torch.compile(lambda x: held["index"].add(x), fullgraph=True, backend=counter)
    for _ in range(12):
        index = held["index"] = cuhash.KeyIndex("int64")
        for first in range(0, 9000, 3000):
            x = torch.arange(first, first + 3000, device=device)
            assert step(x).equal(x)
        index.reserve(50_000)
        twin = held["index"] = index.copy()
        assert (step(-1 - x)[0], len(index), len(twin)) == (9000, 9000, 12_000)
    assert counter.frame_count == 1
    held["index"] = cuhash.KeyIndex("int64", "int32")
    assert step(x).dtype == torch.int32


@every_backend
def test_two_arguments_may_be_one_container(torch, device, backend):
    @torch.compile(fullgraph=True, backend=backend)
    def step(written, read, x):
        before = read.get(x)
        written.accumulate(x)
        return read.get(x) - before

    one, other = (cuhash.HashMap("int64", "int64") for _ in range(2))
    x = torch.arange(2, device=device)
    assert [step(one, read, x).tolist() for read in (other, one, other)] == [[0, 0], [1, 1], [0, 0]]


def test_a_compiled_function_does_not_keep_a_container(torch, device):
    step = torch.compile(lambda m, x: m.add(x), fullgraph=True, backend="aot_eager")
    index = cuhash.KeyIndex("int64")
    step(index, torch.arange(2, device=device))
    step(cuhash.KeyIndex("int64"), torch.arange(2, device=device))
    index.check()
    index = weakref.ref(index)
    gc.collect()
    assert index() is None


def test_the_forms_that_arguments_take(torch, device):
    def step(m, rows, scale, out):
        m.accumulate(rows, scale)
        m.insert(rows[:2] + 9, [0.5, 1])
        halves = rows[:, 0].to(torch.bfloat16)
        return (
            m.get(rows, out=out[0]),
            m.find(rows[0], out=(out[0][0], out[1])),
            m.get(rows.reshape(2, 2, 2).short(), [[1, 2], [3, 4]]),
            cuhash.isin(rows, [2**63, 1]),
            cuhash.unique_counts(rows, axis=0, order=" Sorted", atomics="cas", device=device),
            cuhash.unique_inverse(rows > 2),
            cuhash.group_reduce(halves, halves, "SUM"),
            cuhash.group_reduce(rows, scale, "mean", torch.float32, where=rows > 0),
        )

    rows = torch.arange(8, dtype=torch.int32, device=device).reshape(2, 4).T
    found = []
    for run in (step, torch.compile(step, fullgraph=True, backend="aot_eager")):
        m = cuhash.HashMap(("int32", 2), "float32")
        out = torch.zeros(4, device=device), torch.tensor(False, device=device)
        found.append([as_lists([run(m, rows, scale, out), out]) for scale in (1, 2, 3, 0.5, 1.5)])
    assert found[0] == found[1]


@every_backend
def test_a_wrong_call_raises_what_it_would_eagerly(torch, device, backend):
    full = cuhash.HashSet("int32", capacity=2, grow=False)
    cells, x = torch.zeros(2, device=device), torch.arange(3, device=device)
    closed = cuhash.HashSet("int64")
    closed.close()
    for error, message, call in [
        (TypeError, "keys must be int32", lambda: full.insert(x)),
        (cuhash.CapacityError, "may not grow", lambda: full.insert(x.int())),
        (ValueError, "where has shape", lambda: cuhash.isin(x, x, where=x[:2] > 0)),
        (ValueError, "order must be", lambda: cuhash.unique_values(x, order="up")),
        (IndexError, "index 2", lambda: cuhash.atomics.add(cells, x, 1)),
        (ValueError, "closed", lambda: closed.contains(x)),
    ]:
        with pytest.raises(error, match=message):
            torch.compile(call, fullgraph=True, backend=backend)()
    assert cells.tolist() == [0, 0]


def test_what_has_no_operator_breaks_the_graph_and_runs(torch, device):
    from torch._dynamo.convert_frame import input_codes

    m = cuhash.HashMap("int64", "int64")

    def step(x):
        m.accumulate(x)
        m.accumulate([0, 9])
        m.reserve(100)
        values = cuhash.unique_values(x, order="any").sort().values
        return values + len(m) + (9 in m) + len(m.copy().keys())

    x = torch.tensor([1, 0, 1], device=device)
    assert torch.compile(step, backend="aot_eager")(x).tolist() == [7, 8]
    met = {code.co_name for code in map(weakref.ref.__call__, input_codes.seen) if code}
    assert met & {"step", "as_keys", "_identify", "on_device", "reserve"} == {"step"}
    assert m.get([0, 1, 9]).tolist() == [2, 2, 1]
    with pytest.raises(Exception, match="cannot be traced unless keys is a tensor"):
        torch.compile(lambda: m.get([1]), fullgraph=True, backend="eager")()


def test_a_call_may_be_compiled_by_itself(torch, device):
    x, index = torch.tensor([7, 3, 7], device=device), cuhash.KeyIndex("int64")
    for call in (index.add, cuhash.unique_inverse):
        counter = counting("eager")
        found = torch.compile(call, fullgraph=True, backend=counter)(x)
        assert (as_lists(found), counter.frame_count) == (as_lists(call(x)), 1)


def test_any_number_of_calls_may_break_the_graph(torch, device):
    c, x = containers(torch), np.arange(3)
    calls = [c.map.find, c.map.get, c.map.accumulate, c.map.erase, c.set.insert, c.set.contains]
    calls += [c.index.add, c.index.get, c.sketch.add, c.multimap.count_each, cuhash.unique_values]
    for call in calls:
        torch.compile(lambda call=call: call(x), backend="eager")()
    assert (len(c.map), len(c.set), len(c.index), c.sketch.count()) == (0, 3, 3, 3)


def test_numbers_that_change(torch, device):
    m, x = cuhash.HashMap("int64", "float32"), torch.arange(3, device=device)
    assign = torch.compile(lambda value: m.assign(x, value), fullgraph=True, backend="aot_eager")
    among = torch.compile(lambda test: cuhash.isin(x, test), backend="aot_eager")
    for number in range(12):
        assign(number / 7)
        assert m[1] == np.float32(number / 7)
        assert among([number, 9]).tolist() == [key == number for key in range(3)]


@every_backend
def test_a_scatter_counts_as_a_write_in_place(torch, device, backend):
    weights, x = torch.ones(2, device=device, requires_grad=True), torch.arange(2, device=device)

    def loss(op, is_saved):
        cells = weights * 3
        first = cells.square() if is_saved else 0
        op(cells, x, 1)
        return (first + cells * cells).sum()

    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    compiled(cuhash.atomics.add, False).backward()
    assert weights.grad.tolist() == [24, 24]
    with pytest.raises(Exception, match="modified by an inplace operation"):
        compiled(cuhash.atomics.add, True).backward()
    with pytest.raises(Exception, match="target that needs a gradient"):
        compiled(cuhash.atomics.max, False)


def test_a_container_made_in_inference_mode_serves_outside_it(torch, device):
    step = torch.compile(lambda m, x: m.add(x), fullgraph=True, backend="aot_eager")
    with torch.inference_mode():
        index = cuhash.KeyIndex("int64")
        assert step(index, torch.tensor([5, 6], device=device)).tolist() == [0, 1]
    assert step(index, torch.tensor([7, 5], device=device)).tolist() == [2, 0]


def test_what_was_made_or_named_before_the_import_is_traced(traced):
    code = """
import sys
from cuhash import KeyIndex, unique_values
add = KeyIndex("int64").add
assert not {"torch", "jax"} & sys.modules.keys()
import cuhash.torch, torch
step = torch.compile(lambda x: add(unique_values(x)), fullgraph=True, backend="eager")
print(step(torch.tensor([4, 4, 2])).tolist())
"""
    assert python_output(code, CUHASH_DEVICE="cpu").strip() == "[0, 1]"
