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

MAP = "HashMap, 100M keys, G keys/s"
COUNTING = "Counting 100M int64 keys, G keys/s"
HEADLINES = {
    "int32, load 0.5, insert": "Insert int32",
    "int32, load 0.5, get present": "Look up int32",
    "int64, load 0.5, insert": "Insert int64",
    "int64, load 0.5, get present": "Look up int64",
    "drawn from 1,000,000": "Count int64, 1M distinct",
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
    figure, panel = _pyplot().subplots(figsize=(8, 2.3), layout="constrained")
    found = {(row["work"], row["column"]): row for row in rows if row["section"] in (MAP, COUNTING)}
    bars = {
        "cuhash": [found[work, "cas"]["figure"] for work in HEADLINES],
        "cuCollections": [float(found[work, "cas"]["cuco"]) for work in HEADLINES],
        "torch, by sorting": [found[work, "torch"]["figure"] for work in HEADLINES],
    }
    for number, (name, heights) in enumerate(bars.items()):
        places = [group + (number - 1) * 0.27 for group in range(len(heights))]
        color = ("C0", "0.45", "0.75")[number]
        panel.bar_label(panel.bar(places, heights, 0.25, label=name, color=color), fmt="%.0f")
    panel.set_xticks(range(len(HEADLINES)), HEADLINES.values())
    panel.set_ylabel("Billion keys a second")
    panel.margins(y=0.12)
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_title("100M keys on an H100", loc="left")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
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
