"""Calls inside torch.compile and jax.jit."""

import functools
import os

import pytest
from workloads import drawn_keys, median_seconds, torch

import cuhash

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
QUEUED = 50
MODES = {
    "eager": lambda step: step,
    "compiled": functools.partial(torch.compile, fullgraph=True),
    "reduce-overhead": functools.partial(torch.compile, fullgraph=True, mode="reduce-overhead"),
}


def four_calls(rows, grow):
    options = {"capacity": 4 * rows, "grow": grow}
    counts, index = cuhash.HashMap("int64", "int64", **options), cuhash.KeyIndex("int64", **options)

    def step(x):
        counts.accumulate(x)
        distinct = cuhash.unique_inverse(x, size=None if grow else rows)
        return distinct.inverse_indices, counts.get(x), index.add(x)

    return step


def with_a_model(rows, grow):
    """The ids choose embeddings, which are weighted by how rare each id is."""
    calls = four_calls(rows, grow)
    weights = torch.randn(rows, 16, device="cuda", generator=torch.Generator("cuda").manual_seed(0))

    def step(x):
        inverse, counts, ids = calls(x)
        embedded = weights[ids] * (1 + counts).log().rsqrt()[:, None]
        return inverse, torch.nn.functional.silu(embedded).sum(1).sigmoid()

    return step


def no_call(rows, grow):
    return lambda x: (x + 1,)


STEPS = {
    f"{name}, {'growing' if grow else 'fixed'}, {rows:,} keys": (make, rows, grow)
    for name, make in (("Four calls", four_calls), ("With a model", with_a_model))
    for grow in (False, True)
    for rows in (65_536, 1 << 20)
} | {"x + 1 alone": (no_call, 65_536, False)}


@pytest.mark.parametrize("work", STEPS)
def test_a_torch_step(benchmark, report, work):
    import cuhash.torch  # noqa: F401

    make, rows, grow = STEPS[work]
    x, results = drawn_keys(rows, rows // 4), []

    def measure():
        for mode, compiled in MODES.items():
            torch.compiler.reset()
            step = compiled(make(rows, grow))

            def run(step=step):
                for _ in range(QUEUED):
                    step(x)

            report("A torch step, us", work, mode, 1e6 * median_seconds(run, 9) / QUEUED)
            results.append([result.clone() for result in step(x)])

    benchmark.pedantic(measure)
    for found in results[1:]:
        torch.testing.assert_close(found, results[0])


@pytest.mark.parametrize("rows", [1000, 500_000, 10_000_000])
@pytest.mark.parametrize("call", ["get", "unique_inverse"])
def test_under_jit(benchmark, report, call, rows):
    jax = pytest.importorskip("jax")
    jnp, m = jax.numpy, cuhash.HashMap("int32", "int32")
    x = drawn_keys(rows, rows).int()
    held = x[::2].unique()
    m.insert(held, held)
    x, held = jnp.from_dlpack(x), jnp.from_dlpack(held)

    def by_searching(x, held):
        places = jnp.searchsorted(held, x, method="scan_unrolled")
        return jnp.where(held[places] == x, held[places], -1)

    ours, theirs = {
        "get": (lambda x, _: cuhash.jax.get(m, x, -1), by_searching),
        "unique_inverse": (
            lambda x, _: cuhash.jax.unique_inverse(x, size=rows)[:2],
            lambda x, _: jnp.unique_inverse(x, size=rows),
        ),
    }[call]
    runs = [
        functools.partial(jax.jit(function), x, held)
        for function in (ours, theirs, lambda x, _: x + 1)
    ]
    found, expected, _ = (run() for run in runs)
    assert (found == expected if call == "get" else found[0][found[1]] == x).all()

    def measure():
        return [median_seconds(lambda r=run: jax.block_until_ready(r()), 101) for run in runs]

    target = 150 if (call, rows) == ("get", 500_000) else None
    for column, time in zip(
        ("cuhash", "JAX", "x + 1 alone"), benchmark.pedantic(measure), strict=True
    ):
        report(
            "Under jit, int32 keys, us", f"{call}, {rows:,} keys", column, 1e6 * time, target=target
        )
