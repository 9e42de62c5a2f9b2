"""`Source`: a table that is read a piece at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass
class Piece:
    """Some rows of a file, not yet parsed. `place` says where a row of the table came from."""

    parse: Callable[[list[int]], list[pa.Array]]  # the columns at these positions
    place: Callable[[int], str]


@dataclass
class Source:
    header: list[str] | None
    width: int
    first_rows: list[list[str]]
    pieces: Iterator[Piece]
    is_text: bool = False  # else the columns come with their types
    under_item_headings: bool = False  # the Netflix Prize layout
