"""Turns the benchmarks' JSON into the tables and the charts of docs/performance.md and the README.

Usage: python benchmarks/figures.py results.json
"""

import json
import re
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"

SIZE = "int32 pairs against size, G keys/s"
LOAD = "100M int64 pairs against load, G keys/s"
HITS = "get of 100M int64 keys against hit rate, G keys/s"
SKEW = "100M int64 rows against skew, G keys/s"

BY_SIZE = "Calls of n int64 keys, times torch"
# Each of ours, and what it stands beside.
HEADLINES = {
    "isin, against n/2": "isin, against torch.isin",
    "unique_inverse": "unique_inverse, against torch.unique",
    "get": "HashMap.get, against searchsorted",
    "unique_counts": "unique_counts, against torch.unique",
}

_NOTES = {"cuco": "cuCollections", "target": "Target"}


def tables(rows):
    """Markdown for each section."""
    sections = dict.fromkeys(row["section"] for row in rows)
    return {
        name: _table(name, [row for row in rows if row["section"] == name]) for name in sections
    }


def _table(section, rows):
    columns = list(dict.fromkeys(row["column"] for row in rows))
    notes = [note for note in _NOTES if any(row.get(note) for row in rows)]
    compares_paths = "auto" in columns
    lines = [[section, *columns, *map(_NOTES.get, notes), *["auto / best"] * compares_paths]]
    lines.append(["---"] + ["--:"] * (len(lines[0]) - 1))
    for work in dict.fromkeys(row["work"] for row in rows):
        own = [row for row in rows if row["work"] == work]
        figures = {row["column"]: row["figure"] for row in own}
        line = [work, *(_rounded(figures[name]) if name in figures else "" for name in columns)]
        line += [max(str(row.get(note) or "") for row in own) for note in notes]
        if compares_paths:
            line.append(
                f"{figures['auto'] / max(figures.values()):.2f}" if "auto" in figures else ""
            )
        lines.append(line)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rounded(figure):
    return f"{figure:.0f}" if figure >= 99.95 else f"{figure:#.3g}"


def _pyplot():
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.hashsalt": "cuhash", "svg.fonttype": "none", "font.size": 9})
    from matplotlib import pyplot

    return pyplot


def draw_headline(rows, path):
    """The lower figure of the two kinds of keys."""
    figure, panel = _pyplot().subplots(figsize=(8, 3), layout="constrained")
    for call, label in HEADLINES.items():
        own = [r for r in rows if r["section"] == BY_SIZE and r["work"].startswith(f"{call};")]
        sizes = list(dict.fromkeys(row["column"] for row in own))
        lowest = [min(row["figure"] for row in own if row["column"] == size) for size in sizes]
        ticks = [size.replace(",000,000", "M") for size in sizes]
        panel.plot(ticks, lowest, "o-", label=label, markersize=4)
    panel.axhline(1, color="0.4", linestyle="--", label="As fast as torch")
    panel.set_yscale("log")
    panel.set_yticks([1, 2, 5, 10], ["1x", "2x", "5x", "10x"])
    panel.minorticks_off()
    panel.set_xlabel("int64 keys in the call")
    panel.set_title("Speed beside torch on an H100, with default arguments", loc="left")
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw(rows, path):
    figure, panels = _pyplot().subplots(2, 2, figsize=(10, 6.5), layout="constrained")
    for panel, section in zip(panels.flat, (SIZE, LOAD, HITS, SKEW), strict=True):
        own = [row for row in rows if row["section"] == section]
        for number, call in enumerate(dict.fromkeys(row["call"] for row in own)):
            for column, style, label in (("auto", "o-", call), ("direct", ":", f"{call}, direct")):
                points = [row for row in own if (row["call"], row["column"]) == (call, column)]
                x, y = [row["x"] for row in points], [row["figure"] for row in points]
                panel.plot(x, y, style, color=f"C{number}", label=label, markersize=3)
        panel.set_title(section)
        panel.set_yscale("log" if section == SKEW else "linear")
        panel.set_ylim(bottom=None if section == SKEW else 0)
        panel.grid(alpha=0.3, which="both")
        panel.legend(fontsize=8)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    results = json.loads(Path(sys.argv[1]).read_text())
    rows = [row for run in results["benchmarks"] for row in run["extra_info"].get("rows", [])]
    page = PAGE.read_text()
    for section, table in tables(rows).items():
        page = re.sub(
            rf"(?m)^\| {re.escape(section)} \|.*(\n\|.*)*", lambda _, new=table: new, page
        )
    PAGE.write_text(page)
    draw(rows, PAGE.with_suffix(".svg"))
    draw_headline(rows, PAGE.with_name("headline.svg"))


if __name__ == "__main__":
    main()
