"""Finds where a text table starts, and has PyArrow parse it a piece at a time."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from funkrec.core.checks import MAX_LINE_BYTES
from funkrec.core.errors import NoRowsError, warn
from funkrec.data.formulas import restored
from funkrec.data.tables.source import NUMBER, Layout, Piece, Source, TableOptions
from funkrec.files.dialects import FOR_QUOTE, Dialect, Mended, Row, choose_dialect, usual_width
from funkrec.files.unpacking import count_lines

HEAD_LINES = 500
COMMENT = re.compile("#+|%+|//")
ITEM_HEADING = re.compile(rb"^([^\s,;:]+):[ \t]*$", re.MULTILINE)


def read_delimited(texts: Iterator[bytes], options: TableOptions, is_sheet: bool) -> Source:
    first, line = _after_lines(texts, options.skip_lines or 0), 1 + (options.skip_lines or 0)
    if b"\0" in first[:4096] and not options.encoding:
        raise ValueError(
            "it is not text in a usual encoding: give it its format's file ending, or name the "
            + options.hint("encoding=", "encoding")
        )
    hinted = None
    if first.startswith(b"sep=") and first[5:6] == b"\n":  # a hint that Excel reads and writes
        hinted, first = chr(first[4]), first[5:]
    texts = chain([first], texts)
    if is_netflix := options.layout == "long" and bool(ITEM_HEADING.match(first.lstrip())):
        hinted, texts = ",", _headings_as_rows(texts)
    first = next(texts)
    head = b"\n".join(first.split(b"\n", HEAD_LINES)[:HEAD_LINES]) + b"\n"

    def dialect_for(layout: Layout) -> Dialect:
        if is_sheet:
            return Dialect(",", True)
        if hinted and (is_netflix or not options.separator):
            return Dialect(hinted, options.quotes)
        return choose_dialect(head, options, layout)

    options.see_head(lambda layout: [row.cells for row in dialect_for(layout).first_rows(head)])
    dialect = dialect_for(options.layout)

    def no_rows(problem: str) -> ValueError:
        if len(first) < len(head) and not next(texts, b""):
            return NoRowsError(problem)
        way_out = options.hint("skip_lines=", "skip-lines")
        return ValueError(f"there is no row in the first {HEAD_LINES} lines; {way_out} skips them")

    if not (rows := dialect.first_rows(head)):
        raise no_rows("the file is empty")
    header, start = (None, 0) if is_netflix else _find_start(rows, options)
    if above := rows[: start - bool(header)]:
        count, example = sum(row.length for row in above), " ".join(above[0].cells).strip()[:80]
        warn(f"skipped {count} line(s) above the table, taken for titles or comments: {example!r}")
    if start == len(rows):
        raise no_rows("there are no rows below the header")
    skipped, first_rows = rows[start].before, [row.cells for row in rows[start:]]
    width = usual_width(rows[start:])
    if header and options.layout != "lists":
        # Either the header or the rows may end in a separator; else the header decides.
        names = max(place for place, name in enumerate(header) if name) + 1
        if {len(row) for row in first_rows} == {len(header) + 1} and _are_row_names(first_rows):
            header, names = ["", *header], names + 1
        fits = width >= names and not any(any(row[len(header) :]) for row in first_rows)
        width = width if fits else len(header)
        header = (header + [""] * width)[:width]
        if not is_sheet and any(name.startswith("'") for name in header):
            header = restored(pa.array(header)).to_pylist()
    body = chain([first.split(b"\n", skipped)[-1]], texts)
    parser = Parser(dialect, 0 if options.layout == "lists" else width, options, not is_sheet)
    pieces = parser.pieces(body, line + skipped, is_netflix)
    if options.layout == "lists":
        return Source(header and [header[0], "items"], 2, first_rows, pieces, True)
    first_rows = [row for row in first_rows if len(row) == width] or [[""] * width]
    source = Source(header, width, first_rows, pieces, True)
    source.form = "netflix" if is_netflix else "sheet" if is_sheet else "table"
    return source


def _after_lines(texts: Iterator[bytes], count: int) -> bytes:
    """The first text after some lines, with room for a header and a row even if they are long."""
    first = b""
    for text in texts:
        first += text.split(b"\n", count)[-1]
        count = count and max(count - count_lines(text), 0)
        if len(first) > 2 * MAX_LINE_BYTES or count_lines(first) > 2:
            break
    return first


def _is_comment(row: list[str], rows: list[list[str]], is_ragged: bool) -> bool:
    """A line with a comment's mark is data if the mark starts an id and the rest fits the table."""
    if not (mark := COMMENT.match(row[0])):
        return False
    if not row[0][mark.end() :][:1].strip():
        return True

    def shape(cells: list[str]) -> Any:
        are_numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells[1:]]
        return set(are_numbers) if is_ragged else are_numbers

    data = [other for other in rows if not COMMENT.match(other[0])] or rows[-1:]
    return shape(row) not in map(shape, data)


def _are_row_names(rows: list[list[str]]) -> bool:
    """Whether the first column counts up, as where R writes no name above it."""
    firsts = [int(row[0]) for row in rows if row[0].isdecimal() and row[-1]]
    return len(rows) > 2 and firsts == list(range(1, len(rows) + 1))


def _find_start(table: list[Row], options: TableOptions) -> tuple[list[str] | None, int]:
    """The header, if there is one, and which row is the first of data."""

    def has_numbers(row: list[str]) -> bool:
        return any(NUMBER.fullmatch(cell) for cell in row)

    rows, width = [row.cells for row in table], usual_width(table)
    is_comment = partial(_is_comment, rows=rows, is_ragged=options.layout == "lists")
    reach = 20 if options.skip_lines is None else 0  # how many rows may lie above the table
    if options.layout == "lists":
        start = next((n for n, row in enumerate(rows[:reach]) if not is_comment(row)), 0)
        return (rows[start], start + 1) if options.is_header(rows[start]) else (None, start)
    # What pandas writes above unnamed columns. Decimals below it show that it is not data.
    is_numbering = rows[0] == list(map(str, range(width))) and min(width, len(rows)) > 2
    if is_numbering and all("." in "".join(row[2:3]) for row in rows[1:]):
        return rows[0], 1
    like_data = 0
    for number, row in enumerate(rows[: reach + 1]):
        if like_data > 1 or (NUMBER.fullmatch(row[0]) and any(row[1:])):
            break  # data has begun
        if options.is_header(row) and (len(row) > 1 or not number):
            return row, number + 1
        like_data += len(row) == width and all(row) and not is_comment(row)
    for number, row in enumerate(rows):
        is_lone = sum(map(bool, row)) == 1 < width
        is_title = is_comment(row) or is_lone or (len(row) != width and not has_numbers(row))
        if not is_title or not reach:
            is_unknown_header = not has_numbers(row) and any(map(has_numbers, rows[number:][:2]))
            return (row, number + 1) if is_unknown_header else (None, number)
    return None, 0


def _headings_as_rows(texts: Iterator[bytes]) -> Iterator[bytes]:
    """Pad each `item:` line to a row, and start each piece with the heading in force."""
    heading, padding = b"", b""
    for text in texts:
        padding = padding or b"," * max(line.count(b",") for line in text[:999].split(b"\n"))
        text = heading + re.sub(rb":[ \t]+\n", b":\n", text)
        end = text.rfind(b":\n")
        heading = text[text.rfind(b"\n", 0, end) + 1 : end + 2]
        yield text.replace(b":\n", b":" + padding + b"\n")


class Parser:
    """Parses rows of some width, or with a width of 0 a first cell and a list of the others."""

    def __init__(self, dialect: Dialect, width: int, options: TableOptions, is_csv: bool) -> None:
        self.dialect, self.width, self.options, self.is_csv = dialect, width, options, is_csv

    def pieces(self, texts: Iterator[bytes], line: int, repeats_a_line: bool) -> Iterator[Piece]:
        rest, doubtful, first_doubt = b"", 0, 0
        for text in chain(map(self.dialect.tidy, texts), [None]):
            if not (rest := rest + (text or b"")):
                continue
            is_last = text is None or len(rest) > MAX_LINE_BYTES
            mended = self.dialect.mend(rest, self.width, is_last)
            rest = rest[len(mended.text) :]
            if mended.doubtful and not doubtful:
                first_doubt = line + count_lines(mended.text[: mended.first_doubt])
            doubtful += mended.doubtful
            if mended.text:
                yield self._piece(mended, line)
                line += count_lines(mended.text) - repeats_a_line
        if doubtful:
            warn(
                f"{doubtful:,} line(s) that may be rows were read as part of a quoted cell, "
                f"first below line {first_doubt}; "
                f"{self.options.hint('quotes=False', 'no-quotes')} reads every line as a row"
            )

    def _piece(self, mended: Mended, first_line: int) -> Piece:
        malformed = 0

        def parse(positions: list[int]) -> list[pa.Array]:
            nonlocal malformed
            if not self.width:
                return self._lists(mended)
            try:
                columns, malformed = self._columns(mended, positions)
            except pa.ArrowInvalid as error:
                for before, _, cells in self.dialect.rows(mended):
                    if len(cells) != self.width and not self._is_blank("".join(cells)):
                        raise ValueError(
                            f"line {first_line + before} has {len(cells)} fields, "
                            f"not {self.width}: {self.dialect.separator.join(cells)[:80]!r}; "
                            f"{self.options.how_to_skip}{self.options.how_else}"
                        ) from error
                raise
            return [self._as_meant(column, mended) for column in columns]

        def place(row: int) -> str:
            rows = (one for one in self.dialect.rows(mended) if self.width in (0, len(one.cells)))
            return f"line {first_line + next(islice(rows, row, None)).before}"

        return Piece(parse, place, lambda: malformed)

    def _is_blank(self, text: str) -> bool:
        return not text.strip(f' \t"{FOR_QUOTE}{self.dialect.delimiter}')

    def _as_meant(self, column: pa.Array, mended: Mended) -> pa.Array:
        if mended.has_stand_ins:
            column = pc.replace_substring(column, FOR_QUOTE, '"')
        return restored(column) if self.is_csv and b"'" in mended.text else column

    def _lists(self, mended: Mended) -> list[pa.Array]:
        rows = pa.array([row.cells for row in self.dialect.rows(mended)], pa.list_(pa.string()))
        rows = pa.ListArray.from_arrays(rows.offsets, self._as_meant(rows.values, mended))
        return [pc.list_element(rows, 0), pc.list_slice(rows, 1)]

    def _columns(self, mended: Mended, positions: list[int]) -> tuple[list[pa.Array], int]:
        """Some columns, and how many rows were skipped for their width."""
        malformed = 0

        def on_other_width(row: pa.csv.InvalidRow) -> str:
            nonlocal malformed
            malformed += not self._is_blank(row.text)
            return "error" if malformed and not self.options.skip_bad_rows else "skip"

        names = [str(position) for position in range(self.width)]
        wanted = [names[position] for position in positions]
        table = pa.csv.read_csv(
            pa.py_buffer(mended.text),
            pa.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(mended.text) + 1
            ),
            pa.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.is_quoted and '"',
                newlines_in_values=True,
                invalid_row_handler=on_other_width,
            ),
            pa.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                check_utf8=False,
            ),
        )
        return [column.chunk(0) for column in table.combine_chunks().columns], malformed
