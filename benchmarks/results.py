"""Writes docs/results.md and its chart. A partial run replaces only the rows that it measured."""

import re
from pathlib import Path

import numpy as np

DOCS = Path(__file__).resolve().parents[1] / "docs"
HEADER = "| Case | funkrec | Peer | Result | Target |\n|---|---|---|---|---|\n"
INTRODUCTION = """# Results

`pytest benchmarks` writes this page. [Benchmarks](benchmarks.md) has the method and the hardware.

![Updates per second, funkrec and LIBMF](speed.png)
"""
measured = {}


def seconds(time):
    unit, factor = ("s", 1) if time >= 0.1 else ("ms", 1e3) if time >= 1e-3 else ("µs", 1e6)
    return f"{time * factor:.3g} {unit}"


def record(section, row):
    measured.setdefault(section, {})[row[0]] = row


def read():
    page, sections = DOCS / "results.md", {}
    for part in (page.read_text() if page.exists() else "").split("\n## ")[1:]:
        title, _, _, _, *lines = part.strip().splitlines()
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        sections[title] = {row[0]: row for row in rows}
    return sections


def write():
    if not measured:
        return
    sections = read()
    for title, rows in measured.items():
        sections.setdefault(title, {}).update(rows)
    tables = [
        f"\n## {title}\n\n{HEADER}" + "".join(f"| {' | '.join(row)} |\n" for row in rows.values())
        for title, rows in sections.items()
    ]
    (DOCS / "results.md").write_text(INTRODUCTION + "".join(tables))
    draw([row for rows in measured.values() for row in rows.values()])


def draw(rows):
    from funkrec.plots.panels import BLUE, GREY, new_figure

    panels = {}
    for case, ours, peer, *_ in rows:
        if cell := re.fullmatch(r"(.*), rank (\d+), 2 threads", case):
            rates = [float(re.search(r"[\d.]+", text)[0]) for text in (ours, peer)]
            panels.setdefault(cell[1], []).append((cell[2], *rates))
    if not panels:
        return
    figure, axes = new_figure(len(panels), (4.6, 3.2))
    for panel, (shape, cells) in zip(axes, panels.items(), strict=True):
        ranks, ours, theirs = zip(*cells, strict=True)
        places = np.arange(len(ranks))
        bars = panel.bar(places - 0.2, ours, 0.4, color=BLUE, label="funkrec")
        panel.bar(places + 0.2, theirs, 0.4, color=GREY, label="LIBMF")
        panel.bar_label(bars, [f"{a / b:.1f}x" for a, b in zip(ours, theirs, strict=True)])
        panel.set(title=f"{shape}, 2 threads", xlabel="Rank", ylabel="Million updates a second")
        panel.set_xticks(places, ranks)
        panel.margins(y=0.1)
        panel.legend(frameon=False)
    figure.savefig(DOCS / "speed.png")
