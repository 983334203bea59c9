"""Times GPU work with pytest-benchmark, and ends the run with one table of rates and targets."""

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

ROUNDS = 7

_rows = []


@pytest.fixture(params=["cas", "atomic_ref"])
def atomics(request):
    return request.param


@pytest.fixture
def report(benchmark):
    """Puts a figure in the table, and in pytest-benchmark's JSON."""

    def add(section, work, column, figure, target=""):
        row = {
            "section": section,
            "work": work,
            "column": column,
            "figure": figure,
            "target": target,
        }
        benchmark.extra_info.update(row)
        _rows.append(row)

    return add


@pytest.fixture
def seconds(benchmark):
    """The median time of `run`, by a host clock that waits for the GPU, after one warm-up.

    `setup` is outside the clock. With `calls`, that many are queued back to back in each round.
    """
    import torch

    def measure(run, setup=None, calls=1):
        def prepare():
            if setup:
                setup()
            torch.cuda.synchronize()

        def timed():
            for _ in range(calls):
                run()
            torch.cuda.synchronize()

        benchmark.pedantic(timed, setup=prepare, rounds=ROUNDS, warmup_rounds=1)
        return benchmark.stats.stats.median / calls

    yield measure
    torch.cuda.empty_cache()


def pytest_terminal_summary(terminalreporter):
    console = Console(width=120)
    for section in dict.fromkeys(row["section"] for row in _rows):
        rows = [row for row in _rows if row["section"] == section]
        columns = list(dict.fromkeys(row["column"] for row in rows))
        table = Table(section, *columns, "Target", box=box.MARKDOWN)
        for work in dict.fromkeys(row["work"] for row in rows):
            cells = {row["column"]: row for row in rows if row["work"] == work}
            figures = [_rounded(cells[name]["figure"]) if name in cells else "" for name in columns]
            table.add_row(work, *figures, max(str(row["target"]) for row in cells.values()))
        with console.capture() as captured:
            console.print(table)
        terminalreporter.write(captured.get())


def _rounded(figure):
    return f"{figure:.0f}" if figure >= 100 else f"{figure:#.3g}"
