"""Scattered updates by strategy, operation, dtype and contention, beside torch and CuPy."""

import pytest
from workloads import cupy, torch

import cuhash

SECTION = "2^24 updates, G updates/s"
COUNT = 2**24
CELLS = {"1 cell": 1, "1,024 cells": 1024, "1M cells": 2**20, "64M cells": 2**26}
# As a multiple of torch.
TARGETS = {
    ("add", "float32", "1,024 cells"): 5,
    ("add", "float16", "1,024 cells"): 5,
    ("add", "float32", "1M cells"): 1,
    ("add", "float16", "1M cells"): 1,
    ("max", "float32", "1M cells"): 2,
}
USUAL = ("1,024 cells", "1M cells")
WORK = [
    *(("add", "float32", cells) for cells in CELLS),
    *(
        ("add", dtype, cells)
        for dtype in ("float16", "bfloat16", "float64", "int8", "int32", "int64")
        for cells in USUAL
    ),
    *(("max", dtype, cells) for dtype in ("float16", "float32", "int64") for cells in USUAL),
    *(
        (op, "int32", cells)
        for op in ("xor", "fetch_add", "exchange", "compare_exchange")
        for cells in USUAL
    ),
]
CUPY_DTYPES = ("float32", "float64", "int32")
CASES = [
    (op, dtype, cells, by)
    for op, dtype, cells in WORK
    for by in ("cas", "atomic_ref", "torch", "CuPy")
    if by != "torch" or (op in ("add", "max") and dtype != "int8")
    if by != "CuPy" or (op == "add" and dtype in CUPY_DTYPES)
]


def inputs(op, dtype, cells):
    """Whole numbers, small enough that most sums are exact in every order."""
    generator = torch.Generator("cuda").manual_seed(0)
    indices = torch.randint(cells, (COUNT,), device="cuda", generator=generator)
    if op == "max":
        values = 1000 * torch.randn(COUNT, device="cuda", generator=generator)
    else:
        values = 2 * torch.randint(2, (COUNT,), device="cuda", generator=generator) - 1
    target = torch.zeros(cells, dtype=getattr(torch, dtype), device="cuda")
    return target, indices, values.to(target.dtype)


def call_of(by, op, target, indices, values):
    if by == "torch" and op == "add":
        return lambda: target.index_add_(0, indices, values)
    if by == "torch":
        return lambda: target.scatter_reduce_(0, indices, values, "amax")
    if by == "CuPy":
        arrays = [cupy.asarray(tensor) for tensor in (target, indices, values)]
        return lambda: cupy.add.at(*arrays)
    function = getattr(cuhash.atomics, op)
    if op == "compare_exchange":
        return lambda: function(target, indices, 0, values, check=False, atomics=by)
    return lambda: function(target, indices, values, check=False, atomics=by)


def is_right(op, target, indices, values):
    exact = torch.zeros(len(target), dtype=torch.float64, device="cuda")
    if op == "max":
        return target.equal(
            exact.scatter_reduce_(0, indices, values.double(), "amax").to(target.dtype)
        )
    counts = torch.bincount(indices, minlength=len(target))
    if op in ("exchange", "compare_exchange"):
        return (target.abs() == 1).equal(counts > 0)
    if op == "xor":
        return (target % 2 == 1).equal(counts % 2 == 1)
    sums = exact.index_add_(0, indices, values.double()).long().to(target.dtype).double()
    # A bfloat16 counts only to 256, which is two standard deviations of the sums in 1,024 cells.
    allowed = 0.1 * sums.abs().mean() if target.dtype == torch.bfloat16 else 0
    return (target - sums).abs().mean() <= allowed


@pytest.mark.parametrize(("op", "dtype", "cells", "by"), CASES)
def test_scatter(seconds, report, op, dtype, cells, by):
    arrays = inputs(op, dtype, CELLS[cells])
    taken = seconds(call_of(by, op, *arrays), setup=arrays[0].zero_, is_short=cells in USUAL)
    assert is_right(op, *arrays)
    times = TARGETS.get((op, dtype, cells))
    target = times and f"{times} x torch"
    report(SECTION, f"{op}, {dtype}, {cells}", by, COUNT / taken / 1e9, target=target)


@pytest.mark.parametrize("by", ["cas", "atomic_ref", "torch"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_rows(seconds, report, dtype, by):
    rows, columns = 2**20, 128
    _, indices, values = inputs("add", dtype, rows)
    indices, values = indices[: COUNT // columns], values.view(-1, columns)
    target = values.new_zeros(rows, columns)
    taken = seconds(call_of(by, "add", target, indices, values), setup=target.zero_, is_short=True)
    assert target.equal(torch.zeros_like(target).index_add_(0, indices, values))
    report(SECTION, f"add, {dtype}, 1M rows of 128", by, COUNT / taken / 1e9)


def test_with_the_check(seconds, report, atomics):
    arrays = inputs("add", "float32", CELLS["1M cells"])
    taken = seconds(lambda: cuhash.atomics.add(*arrays, atomics=atomics), setup=arrays[0].zero_)
    assert is_right("add", *arrays)
    report(SECTION, "add, float32, 1M cells, check=True", atomics, COUNT / taken / 1e9)


@pytest.mark.parametrize("by", ["cas", "atomic_ref", "torch"])
def test_without_the_hosts_time(seconds, report, by):
    target, indices, values = arrays = inputs("add", "float32", CELLS["1M cells"])
    taken = seconds(call_of(by, "add", *arrays), setup=target.zero_, calls=20)
    assert is_right("add", target, indices, 20 * values)
    report(SECTION, "add, float32, 1M cells, queued back to back", by, COUNT / taken / 1e9)
