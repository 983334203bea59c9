"""Times GPU work under pytest-benchmark, and ends the run with the tables of figures.py."""

import statistics

import pytest
from figures import tables

ROUNDS = 7
# Much of a short call is the host's time, which varies by more than two paths differ.
ROUNDS_IF_SHORT = 101

_rows = []


@pytest.fixture(params=["cas", "atomic_ref"])
def atomics(request):
    return request.param


@pytest.fixture
def path(request, monkeypatch):
    monkeypatch.setenv("CUHASH_PATH", request.param)
    return request.param


@pytest.fixture
def report(benchmark):
    """Puts a figure in the tables, and in pytest-benchmark's JSON."""

    def add(section, work, column, figure, **notes):
        row = {"section": section, "work": work, "column": column, "figure": figure, **notes}
        benchmark.extra_info.setdefault("rows", []).append(row)
        _rows.append(row)

    return add


@pytest.fixture
def seconds(benchmark):
    """The median time of `run` after one warm-up, between CUDA events on an idle GPU.

    So the host's time before the first launch counts. `setup` does not. With `calls`, that many are
    queued back to back in each round.
    """
    import torch

    def measure(run, setup=None, calls=1, is_short=False):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        stream, times = torch.cuda.current_stream(), []

        def prepare():
            if setup:
                setup()
            torch.cuda.synchronize()

        def timed():
            start.record(stream)
            for _ in range(calls):
                run()
            end.record(stream)
            end.synchronize()
            times.append(start.elapsed_time(end) / 1e3 / calls)

        rounds = ROUNDS_IF_SHORT if is_short else ROUNDS
        benchmark.pedantic(timed, setup=prepare, rounds=rounds, warmup_rounds=1)
        return statistics.median(times[1:])

    return measure


def pytest_terminal_summary(terminalreporter):
    for table in tables(_rows).values():
        terminalreporter.write(f"\n{table}\n")
