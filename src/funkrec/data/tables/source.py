"""`Source`: a table that is read a piece at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import pyarrow as pa

from funkrec.core.checks import check_choice, check_whole

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
FIRST_ROWS = 20

Layout = Literal["long", "wide", "lists"]


@dataclass
class Piece:
    """Some rows of a file, not yet parsed. `place` says where a row of the table came from."""

    parse: Callable[[list[int]], list[pa.Array]]  # the columns at these positions
    place: Callable[[int], str]
    malformed: Callable[[], int] = int  # how many rows `parse` left out


@dataclass
class Source:
    header: list[str] | None
    width: int
    first_rows: list[list[str]]
    pieces: Iterator[Piece]
    is_text: bool = False  # else the columns come with their types
    form: Literal["table", "netflix", "sheet", "sparse"] = "table"
    partitions: int = 0  # how many of the last columns come from folder names
    categorical: frozenset[int] = frozenset()  # the columns whose type says that they are labels

    def first_cells(self, place: int) -> list[str]:
        return [row[place] for row in self.first_rows[:FIRST_ROWS] if row[place]]

    def first_piece(self) -> Piece | None:
        """A look at it, which leaves it among the pieces."""
        if (piece := next(self.pieces, None)) is not None:
            self.pieces = chain([piece], self.pieces)
        return piece


@dataclass(kw_only=True)
class TableOptions:
    """How a table is written, whatever it holds. `read_ratings` describes the options."""

    layout: Layout = "long"
    separator: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    skip_lines: int | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        check_choice("layout", self.layout, ["long", "wide", "lists"])
        check_choice("quotes", self.quotes, [None, True, False])
        check_choice("decimal", self.decimal, [None, ".", ","])
        check_whole("skip_lines", self.skip_lines or 0, 0)

    def is_header(self, row: list[str]) -> bool:
        raise NotImplementedError

    def see_head(self, rows_as: Callable[[Layout], list[list[str]]]) -> None:
        """Called before a text is read. A reader may choose its layout by the first rows."""

    def hint(self, keyword: str, flag: str) -> str:
        """An option as Python and the command line spell it."""
        return f"{keyword} (--{flag})"

    @property
    def how_else(self) -> str:
        """Another way to read rows that differ in length."""
        return ""

    @property
    def how_to_skip(self) -> str:
        return f"{self.hint('skip_bad_rows=True', 'skip-bad-rows')} skips and counts such rows"
