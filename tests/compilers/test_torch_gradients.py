"""Gradients through group_reduce, against a product with the groups' indicator matrix."""

import numpy as np
import pytest
from support import python_output

import cuhash


def batch(torch, device, rows=200):
    generator = torch.Generator().manual_seed(0)
    keys = torch.randint(12, (rows,), generator=generator).to(device)
    values = torch.randn(rows, dtype=torch.float64, generator=generator).to(device)
    return keys, values.requires_grad_()


def by_a_matrix(keys, values, op, distinct, where):
    members = ((distinct[:, None] == keys) & where).to(values.dtype)
    return members @ values / (members.sum(1) if op == "mean" else 1)


def assert_differentiates(torch, reduce, keys, values, op, where):
    distinct, reduced, *length = reduce(keys, values)
    kept = min([len(distinct), *map(int, length)])
    expected = by_a_matrix(keys, values, op, distinct[:kept], where)
    torch.testing.assert_close(reduced[:kept], expected)
    # The padding is in the loss, and must pass nothing on.
    found = torch.autograd.grad((reduced * (distinct + 1)).exp().sum().log(), values)
    padding = len(distinct) - kept
    loss = ((expected * (distinct[:kept] + 1)).exp().sum() + padding).log()
    torch.testing.assert_close(found, torch.autograd.grad(loss, values))


@pytest.mark.parametrize("op", ["sum", "mean"])
@pytest.mark.parametrize("order", ["first", "any", "sorted"])
@pytest.mark.parametrize("size", [None, 5, 20])
@pytest.mark.parametrize("is_masked", [False, True])
def test_an_eager_call(torch, device, op, order, size, is_masked):
    keys, values = batch(torch, device)
    where = (values < 1) & (keys != 3) if is_masked else None

    def reduce(keys, values):
        return cuhash.group_reduce(keys, values, op, order=order, where=where, size=size)

    assert_differentiates(torch, reduce, keys, values, op, True if where is None else where)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize(("op", "size"), [("add", 5), ("mean", None)])
def test_a_compiled_call(torch, device, backend, op, size):
    @torch.compile(fullgraph=True, backend=backend, dynamic=True)
    def reduce(keys, values):
        return cuhash.group_reduce(keys, values, op, where=keys != 3, size=size)

    for rows in (200, 90):
        keys, values = batch(torch, device, rows)
        assert_differentiates(torch, reduce, keys, values, op, keys != 3)


@pytest.mark.parametrize("op", ["add", "mean"])
def test_by_finite_differences_to_the_second_order(torch, device, op):
    nan = float("nan")
    rows = torch.tensor([[1, nan], [0.0, 2], [1, nan], [-0.0, 2], [5, 5]], device=device)
    values = batch(torch, device, 10)[1]
    for function in (
        lambda v: cuhash.group_reduce(rows, v[:5], op, axis=0).values,
        lambda v: cuhash.group_reduce(rows, v.reshape(2, 5).T, op).values,
        lambda v: cuhash.group_reduce(rows, v[0], op).values,
        lambda v: cuhash.group_reduce(rows[:, 0], v[:5], op, where=[True] * 4 + [False]).values,
    ):
        assert torch.autograd.gradcheck(function, values)
        assert torch.autograd.gradgradcheck(lambda v, f=function: f(v).square(), values)


def test_halves_and_an_empty_batch(torch, device):
    values = torch.ones(3000, dtype=torch.bfloat16, device=device, requires_grad=True)
    keys = torch.zeros(3000, dtype=torch.int32, device=device)
    (cuhash.group_reduce(keys, values, "mean").values * 1500).backward()
    cuhash.group_reduce(keys[:0], values[:0], "mean").values.sum().backward()
    assert values.grad.equal(torch.full_like(values, 0.5))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_no_other_result_has_a_history(torch, device, is_compiled):
    m, (_, values) = cuhash.HashMap("float64", "float64"), batch(torch, device)

    def results(x):
        m.insert(x, x)
        with torch.no_grad():
            summed = cuhash.group_reduce(x, x).values
        highest, keys = cuhash.group_reduce(x, x, "max").values, cuhash.group_reduce(x, x).keys
        return summed, highest, keys, m.get(x, x), cuhash.unique_values(x)

    run = torch.compile(results, fullgraph=True, backend="aot_eager") if is_compiled else results
    assert [result.requires_grad for result in run(values)] == [False] * 5


def test_keys_that_change_before_the_backward_pass_are_noticed(torch, device):
    keys, values = batch(torch, device)
    loss = cuhash.group_reduce(keys, values).values.sum()
    keys += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_a_numpy_mask_may_change_before_the_backward_pass(torch, device):
    (keys, values), where = batch(torch, device, 3), np.array([True, False, True])
    loss = cuhash.group_reduce(keys, values, where=where).values.sum()
    where ^= True
    assert torch.autograd.grad(loss, values)[0].tolist() == [1, 0, 1]


def test_an_eager_gradient_needs_no_import(traced):
    code = """
import sys, torch, cuhash
values = torch.ones(3, requires_grad=True)
cuhash.group_reduce(torch.tensor([7, 3, 7]), values, "mean").values.sum().backward()
print(values.grad.tolist(), "cuhash.torch" in sys.modules)
"""
    assert python_output(code, CUHASH_DEVICE="cpu") == "[0.5, 1.0, 0.5] False"


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
@pytest.mark.parametrize("skipna", [False, True])
def test_through_group_by(torch, device, backend, skipna):
    keys = torch.tensor([7, 3, 7, 5, 7], device=device)
    values = torch.arange(10.0, device=device).reshape(5, 2)
    values[0, 1] = torch.nan if skipna else 1
    values.requires_grad_()

    def loss(keys, values):
        groups = cuhash.group_by(keys, where=keys != 5)
        found = groups.agg(a=(values, "sum"), b=(values, "mean"), c=(values, "max"), skipna=skipna)
        return (found["a"] * found["b"]).sum() + found["c"].sum()

    (torch.compile(loss, backend=backend, fullgraph=True) if backend else loss)(
        keys, values
    ).backward()
    parts = [values[keys == key] for key in (7, 3)]
    kept = [column[~column.isnan()] for part in parts for column in part.T]
    (expected,) = torch.autograd.grad(sum(part.sum() * part.mean() for part in kept), values)
    torch.testing.assert_close(values.grad, expected)


def test_through_groups_of_strings_and_of_slices(torch, device):
    values = torch.tensor([1.0, 2, 3], device=device, requires_grad=True)
    slices = torch.tensor([[4, 5, 4]], device=device)
    for means in (
        cuhash.group_by(["a", "b", "a"]).reduce(values, "mean"),
        cuhash.group_reduce(slices, values, "mean", axis=1).values,
        cuhash.group_reduce({"k": slices[0]}, values, "mean").values,
    ):
        assert torch.autograd.grad(means.sum(), values)[0].tolist() == [0.5, 1, 0.5]
