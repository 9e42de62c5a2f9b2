"""How the cells of a text table are parted and quoted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from funkrec.core.checks import MAX_LINE_BYTES
from funkrec.data.tables.source import Layout, TableOptions
from funkrec.kernels import _quotes

SEPARATORS = ["::", "\t", ";", ",", "|"]  # on a tie, the earlier one wins
SPACES = " "
FOR_COLONS = "\x1f"  # stands in for "::", since parsers take one character
FOR_QUOTE = "\x1a"  # the kernel's stand-in for a quote that is part of the text
SPACED_NUMBERS = rb"(?m)^\d+:? +\[?\d"
HEAD_ROWS = 200

# A quoted cell of many lines is followed for as long as the longest line, and one piece more.
csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))


class Mended(NamedTuple):
    """Whole records that any CSV parser reads alike."""

    text: bytes | bytearray
    has_stand_ins: bool = False
    doubtful: int = 0  # lines within quoted cells that may be rows
    first_doubt: int = 0  # the offset of the first such record


class Row(NamedTuple):
    before: int  # lines
    length: int  # in lines
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool | None = None

    @property
    def delimiter(self) -> str:
        return FOR_COLONS if self.separator == "::" else self.separator

    @property
    def is_quoted(self) -> bool:
        return self.separator != "::" if self.quotes is None else self.quotes

    def tidy(self, text: bytes) -> bytes:
        if self.separator == "::":
            return text.replace(b"::", FOR_COLONS.encode())
        edges = (b"  ", b"\n ", b" \n", b"\t")
        if self.separator == SPACES and (text != text.strip(b" ") or any(e in text for e in edges)):
            return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", text))
        return text

    def mend(self, text: bytes, width: int, is_last: bool) -> Mended:
        """Tidy lines, up to a quoted cell that more text may close. A width of 0 fits any row."""
        if not self.is_quoted or b'"' not in text:
            return Mended(text)
        mended = bytearray(text if text.endswith(b"\n") else text + b"\n")  # the kernel stops at it
        end, *facts = _quotes.mend(mended, ord(self.delimiter), width, is_last, bool(self.quotes))
        del mended[end:]
        return Mended(mended, *facts)  # type: ignore[arg-type]

    def rows(self, mended: Mended) -> Iterator[Row]:
        """Each row that is not an empty line."""
        quoting = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
        lines = io.StringIO(mended.text.decode())
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting)  # type: ignore[arg-type]
        before = 0
        for cells in reader:
            if mended.has_stand_ins:
                cells = [cell.replace(FOR_QUOTE, '"') for cell in cells]
            if cells:
                yield Row(before, reader.line_num - before, cells)
            before = reader.line_num

    def first_rows(self, head: bytes) -> list[Row]:
        """Those that are not blank, with trimmed cells, while the table's width is not known."""

        def read(dialect: Dialect, width: int) -> list[Row]:
            rows = islice(dialect.rows(dialect.mend(head, width, True)), HEAD_ROWS)
            trimmed = (Row(*row[:2], list(map(str.strip, row.cells))) for row in rows)
            return [row for row in trimmed if any(row.cells)]

        head = self.tidy(head)
        rows = read(self, 0)
        if not rows or b'"' not in head:
            return rows
        lines = read(replace(self, quotes=False), 0)
        is_regular = len({len(line.cells) for line in lines}) == 1
        has_breaks = any(row.length > 1 for row in rows)
        return read(self, usual_width(lines if is_regular and has_breaks else rows))


def usual_width(rows: list[Row]) -> int:
    """That of most rows, where single cells, such as titles, count only if they are all."""
    widths = [len(row.cells) for row in rows]
    return Counter([width for width in widths if width > 1] or widths).most_common(1)[0][0]


def choose_dialect(head: bytes, options: TableOptions, layout: Layout) -> Dialect:
    if options.separator is not None:
        separator = options.separator.replace("\\t", "\t")
        if separator != "::" and (len(separator.encode()) != 1 or separator in '"\n\r'):
            raise ValueError(f'the separator must be one character or "::", not {separator!r}')
        return Dialect(separator, options.quotes)

    def agreeing_lines(dialect: Dialect) -> int:
        widths = Counter[int]()
        if dialect.separator.encode() in head or (dialect.separator == SPACES and b"\t" in head):
            for row in dialect.first_rows(head):
                widths[len(row.cells)] += row.length * (len(row.cells) > 1)
        # "::" hardly occurs by chance, so a few rows of another width do not speak against it.
        if dialect.separator == "::" or layout == "lists":
            return widths.total()
        return max(widths.values(), default=0)

    first_line = head.lstrip().partition(b"\n")[0].decode()
    if first_line.isidentifier() and options.is_header([first_line]):  # the only column's name
        return Dialect("\t", options.quotes)
    if layout == "lists" and 2 * len(re.findall(SPACED_NUMBERS, head)) >= head.count(b"\n"):
        return Dialect(SPACES, options.quotes)  # whatever parts the further items
    scores = {name: agreeing_lines(Dialect(name, options.quotes)) for name in [*SEPARATORS, SPACES]}
    best = max(SEPARATORS, key=scores.__getitem__)
    return Dialect(best if 2 * scores[best] > scores[SPACES] else SPACES, options.quotes)
