"""Recognises how a text table is laid out, and has PyArrow parse it a piece at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from funkrec.core.checks import MAX_LINE_BYTES
from funkrec.data.tables.source import NUMBER, Piece, Source
from funkrec.files.unpacking import NOT_TEXT

SEPARATORS = ["::", "\t", ";", ",", "|"]  # on a tie, the earlier one wins
SPACES = " "
STAND_IN = "\x1f"  # for "::", since parsers take one character
HEAD_LINES = 200
ITEM_HEADING = re.compile(rb"^([^\s,;:]+):[ \t]*$", re.MULTILINE)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str

    @property
    def delimiter(self) -> str:
        return STAND_IN if self.separator == "::" else self.separator

    @property
    def is_quoted(self) -> bool:
        return self.separator != "::"

    def tidy(self, text: bytes) -> bytes:
        if self.separator == "::":
            return text.replace(b"::", STAND_IN.encode())
        edges = (b"  ", b"\n ", b" \n", b"\t")
        if self.separator == SPACES and (text != text.strip(b" ") or any(e in text for e in edges)):
            return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", text))
        return text

    def rows(self, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not an empty line, with the number of lines before it."""
        quoting = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
        lines = io.StringIO(text.decode(errors="replace"))
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting)  # type: ignore[arg-type]
        before = 0
        for row in reader:
            if row:
                yield before, [cell.strip() for cell in row]
            before = reader.line_num


def read_delimited(
    texts: Iterator[bytes], separator: str | None, is_header: Callable[[list[str]], bool]
) -> Source:
    first = next(texts, b"")
    if first.startswith(b"sep=") and first[5:6] == b"\n":  # a hint that Excel reads and writes
        separator, first = separator or chr(first[4]), first[5:]
    if not first.strip():
        raise ValueError("the file is empty")
    if b"\0" in first[:4096]:
        raise ValueError(NOT_TEXT)
    texts = chain([first], texts)
    if under_headings := bool(ITEM_HEADING.match(first.lstrip())):
        texts = _headings_as_rows(texts)
    first = next(texts)
    head = b"\n".join(first.split(b"\n", HEAD_LINES)[:HEAD_LINES])
    dialect = _choose_dialect(head, "," if under_headings else separator)
    rows = [(line, row) for line, row in dialect.rows(dialect.tidy(head)) if any(row)]
    if not rows:
        raise ValueError("the file is empty")
    header, start = (None, 0) if under_headings else _find_start([r for _, r in rows], is_header)
    if start == len(rows):
        raise ValueError("there are no rows below the header")
    skipped, first_rows = rows[start][0], [row for _, row in rows[start:]]
    width = Counter(map(len, first_rows)).most_common(1)[0][0]
    if header:
        # Either the header or the rows may end in a separator; else the header decides.
        names = max(place for place, name in enumerate(header) if name) + 1
        fits = width >= names and not any(any(row[len(header) :]) for row in first_rows)
        width = width if fits else len(header)
        header = (header + [""] * width)[:width]
    body = chain([first.split(b"\n", skipped)[-1]], texts)
    pieces = _pieces(body, dialect, width, skipped + 1, under_headings)
    first_rows = [row for row in first_rows if len(row) == width] or [[""] * width]
    return Source(header, width, first_rows, pieces, True, under_headings)


def _choose_dialect(head: bytes, separator: str | None) -> Dialect:
    if separator is not None:
        separator = separator.replace("\\t", "\t")
        if separator != "::" and (len(separator.encode()) != 1 or separator in '"\n\r'):
            raise ValueError(f'the separator must be one character or "::", not {separator!r}')
        return Dialect(separator)

    def agreeing_rows(dialect: Dialect) -> int:
        widths = [len(row) for _, row in dialect.rows(dialect.tidy(head)) if len(row) > 1]
        # "::" hardly occurs by chance, so a few rows of another width do not speak against it.
        return (
            len(widths) if dialect.separator == "::" else max(Counter(widths).values(), default=0)
        )

    best = max(map(Dialect, SEPARATORS), key=agreeing_rows)
    return best if 2 * agreeing_rows(best) > agreeing_rows(Dialect(SPACES)) else Dialect(SPACES)


def _find_start(
    rows: list[list[str]], is_header: Callable[[list[str]], bool]
) -> tuple[list[str] | None, int]:
    """The header, if there is one, and which row is the first of data."""

    def has_numbers(row: list[str]) -> bool:
        return any(NUMBER.fullmatch(cell) for cell in row)

    width = Counter(map(len, rows)).most_common(1)[0][0]
    # What pandas writes above unnamed columns. Decimals below it show that it is not data.
    is_numbering = rows[0] == list(map(str, range(width))) and min(width, len(rows)) > 2
    if is_numbering and all("." in "".join(row[2:3]) for row in rows[1:]):
        return rows[0], 1
    for number, row in enumerate(rows[:20]):
        if NUMBER.fullmatch(row[0]) and any(row[1:]):
            break  # data has begun
        if is_header(row) and len(row) >= min(width, 2):
            return row, number + 1
    for number, row in enumerate(rows):
        is_lone = sum(map(bool, row)) == 1 < width
        is_title = row[0].startswith("#") or (
            (is_lone or len(row) != width)
            and not NUMBER.fullmatch(row[0])
            and (is_lone or not has_numbers(row))
        )
        if not is_title:
            is_unknown_header = not has_numbers(row) and any(map(has_numbers, rows[number:][:2]))
            return (row, number + 1) if is_unknown_header else (None, number)
    return None, 0


def _headings_as_rows(texts: Iterator[bytes]) -> Iterator[bytes]:
    """Pad each `item:` line to a row, and start each piece with the heading in force."""
    heading, padding = b"", b""
    for text in texts:
        padding = padding or b"," * max(line.count(b",") for line in text[:999].split(b"\n"))
        text = re.sub(rb": +\n", b":\n", text)
        text = heading + (text + b"\n" * (not text.endswith(b"\n")))
        end = text.rfind(b":\n")
        heading = text[text.rfind(b"\n", 0, end) + 1 : end + 2]
        yield text.replace(b":\n", b":" + padding + b"\n")


def _pieces(
    texts: Iterator[bytes], dialect: Dialect, width: int, line: int, repeats_a_line: bool
) -> Iterator[Piece]:
    for text in texts:
        yield _piece(text, dialect, width, line)
        line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) - repeats_a_line


def _piece(raw: bytes, dialect: Dialect, width: int, first_line: int) -> Piece:
    def table_rows() -> Iterator[tuple[int, list[str]]]:
        rows = dialect.rows(dialect.tidy(raw))
        return ((first_line + line, row) for line, row in rows if len(row) == width or any(row))

    def parse(positions: list[int]) -> list[pa.Array]:
        text = dialect.tidy(raw)
        names = [str(position) for position in range(width)]
        wanted = [names[position] for position in positions]
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(text or b"\n"),
                pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
                pa.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.is_quoted and '"',
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(f' \t"{dialect.delimiter}') else "skip"
                    ),
                ),
                pa.csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            for line, row in table_rows():
                if len(row) != width:
                    found = dialect.separator.join(row)[:80]
                    problem = f"line {line} has {len(row)} fields, not {width}: {found!r}"
                    raise ValueError(problem) from error
            raise
        return [column.combine_chunks() for column in table.columns]

    return Piece(parse, lambda row: f"line {next(islice(table_rows(), row, None))[0]}")
