"""A comparison as text for a reader, in Markdown and in LaTeX. Names stay text in both."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from funkrec.core.text import printable
from funkrec.evaluation.metrics import Metric, title_of
from funkrec.evaluation.significance import LEVEL

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, these would be read as its options
    "*": "{*}",
    "\N{DAGGER}": r"\dag{}",
}


class Cell(NamedTuple):
    figure: str
    rest: str = ""
    is_best: bool = False

    @property
    def text(self) -> str:
        return self.figure + self.rest


Cells = dict[str, list[Cell]]  # by the column's title


def cells_of(columns: dict[str, Any], metrics: dict[str, Metric]) -> Cells:
    cells = {"Model": [Cell(str(name)) for name in columns["model"]]}
    for name, metric in metrics.items():
        values, lows, highs = (columns[name + ending] for ending in ("", "_low", "_high"))
        merits = np.nan_to_num(-values if metric.is_better_lower else values, nan=-np.inf)
        p_values = columns.get(f"{name}_p", np.ones(len(values)))
        places = 1 if metric.kind == "popularity" else 4
        cells[title_of(name)] = [
            Cell(
                f"{value:.{places}f}",
                "*" * int(p < 1 - LEVEL)
                + f" [{low:.{places}f}, {high:.{places}f}]" * int(low == low),
                merit == merits.max() and len(values) > 1,
            )
            if value == value
            else Cell("")
            for value, low, high, p, merit in zip(
                values, lows, highs, p_values, merits, strict=True
            )
        ]
    for name in ("fit", "test"):
        if (seconds := columns.get(f"{name}_seconds")) is not None:
            cells[f"{name.title()} (s)"] = [Cell(f"{one:.2f}" * int(one == one)) for one in seconds]
    return cells


def _lines(cells: Cells, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    def written(cell: Cell) -> str:
        figure = escape(cell.figure)
        return (bold % figure if cell.is_best else figure) + escape(cell.rest)

    rows = zip(*cells.values(), strict=True)
    return [list(map(escape, cells)), *(list(map(written, row)) for row in rows)]


def _one_line(text: str) -> str:
    return printable(re.sub(r"\s", " ", text))


def markdown(cells: Cells, caption: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", _one_line(text))

    header, *rows = _lines(cells, escape, "**%s**")
    rule = ["---", *["---:"] * (len(header) - 1)]
    return (
        "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
        + f"\n{escape(caption)}\n"
    )


def latex(cells: Cells, caption: str) -> str:
    def escape(text: str) -> str:
        return "".join(LATEX.get(one, one) for one in _one_line(text))

    header, *rows = (" & ".join(row) + r" \\" for row in _lines(cells, escape, r"\textbf{%s}"))
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}"),
        rf"\begin{{tabular}}{{l{'r' * (len(cells) - 1)}}}",
        *(
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ),
    ]
    return "\n".join(lines) + "\n"
