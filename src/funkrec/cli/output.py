"""Results go to standard output or a file, and everything else to standard error."""

import io
import sys
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

import funkrec
from funkrec.core.checks import check_choice, import_extra
from funkrec.core.text import printable
from funkrec.data.table import cell_text
from funkrec.storage.atomic import check_target, replacing

Columns = Mapping[str, Any]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Before any work: refuse an output that cannot be written, or that would replace an input."""
    sources = [path for path in inputs if path and path.exists()]
    targets = [check_target(path) for path in outputs if path]
    if len(set(targets)) < len(targets):
        raise ValueError("two outputs have the same name")
    for target in targets:
        for source in sources:
            is_within = (source / target.name).is_file() and source.resolve() in target.parents
            if is_within or (target.exists() and target.samefile(source)):
                raise ValueError(f"the output {target} would overwrite the input {source}")


def checked_plots(path: Path) -> Any:
    """The plots module, asked for early so that a mistake does not waste a long job."""
    formats = import_extra("matplotlib.backend_bases", "plot").FigureCanvasBase.filetypes
    check_choice("the ending of --plot", path.suffix[1:].lower(), formats)
    return funkrec.plots


def is_for_reading(form: Format | None, path: Path | None) -> bool:
    return path is None and (form == Format.table or (form is None and sys.stdout.isatty()))


def emit(pieces: Iterable[Columns], form: Format | None = None, path: Path | None = None) -> None:
    """Write a table: to a file by its ending, aligned to a terminal, and as CSV to a pipe."""
    if is_for_reading(form, path):
        for piece in pieces:
            _print_table(piece)
        return

    from funkrec.data.writing import WRITERS

    if path is None:
        sys.stdout.flush()
        write = WRITERS[form or "csv"]
        if sys.stdout.isatty():
            write(pieces, text := io.BytesIO())
            print("\n".join(map(printable, text.getvalue().decode().rstrip("\n").split("\n"))))
        else:
            write(pieces, sys.stdout.buffer)
        return
    ending = form or path.suffix[1:].lower()
    if ending not in WRITERS:
        raise ValueError(f"{path} must end in .csv, .json, .parquet or .xlsx")
    with replacing(path) as draft, draft.open("wb") as file:
        WRITERS[ending](pieces, file)


def _print_table(columns: Columns) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name, values in columns.items():
        is_number = np.asarray(values).dtype.kind in "iuf"
        table.add_column(
            Text(printable(name)), justify="right" if is_number else "left", overflow="fold"
        )
    for row in zip(*map(np.asarray, columns.values()), strict=True):
        table.add_row(*(Text(printable(cell_text(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
