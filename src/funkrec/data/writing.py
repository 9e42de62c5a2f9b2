"""Writes tables, a piece at a time, as CSV, JSON, Parquet or a spreadsheet."""

import io
import json
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from funkrec.core.errors import warn
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.formulas import defused
from funkrec.data.ids import is_arrow_text

Pieces = Iterable[Mapping[str, Any]]

ROWS_PER_TASK = 1 << 13
SHEET_ROWS, SHEET_CELL = 2**20 - 1, 2**15 - 1  # Excel's limits, below a header and in characters
ID_COLUMN = re.compile(r"(.*_)?(user|item|query|neighbour|id)")


def _tables(pieces: Pieces) -> Iterator[pa.Table]:
    def column(values: Any) -> pa.Array:
        is_text = isinstance(values, np.ndarray) and values.dtype == object
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return values.cast(pa.string()) if is_arrow_text(values.type) else values
        return pa.array(values, pa.string() if is_text else None, from_pandas=True)

    return (pa.table({name: column(values) for name, values in piece.items()}) for piece in pieces)


def _csv_of(table: pa.Table) -> tuple[pa.Buffer, int]:
    """Its rows without a header, and how many cells were defused."""
    quoting, count = "none", 0
    for place, column in enumerate(table.columns):
        if is_arrow_text(column.type):
            column, changed = defused(column.cast(pa.large_string()))
            table, count = (
                table.set_column(place, table.column_names[place], column),
                count + changed,
            )
            if pc.any(pc.match_substring_regex(column, '[",;\t\r\n]')).as_py():
                quoting = "needed"
    sink = pa.BufferOutputStream()
    pa.csv.write_csv(table, sink, pa.csv.WriteOptions(include_header=False, quoting_style=quoting))
    return sink.getvalue(), count


def write_csv(pieces: Pieces, file: IO[bytes], *, header: bool = True) -> None:
    count = 0
    for table in _tables(pieces):
        names = [pa.table({name: [name] for name in table.column_names})] * header
        parts = [table[at] for at in spans(len(table), ROWS_PER_TASK)]
        for text, defusals in parallel_map(_csv_of, names + parts):
            file.write(text)
            count += defusals
        header = False
    if count:
        warn(
            f"put an apostrophe before {count:,} cell(s) that a spreadsheet would run. "
            "funkrec takes it off when reading; .xlsx, .parquet and .json hold the exact text"
        )


def _as_printed(column: pa.Array) -> pa.Array:
    """Single precision as it prints, and not widened to 17 digits."""
    return column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column


def write_json(pieces: Pieces, file: IO[bytes]) -> None:
    opening = b"["
    for table in _tables(pieces):
        table = pa.table(list(map(_as_printed, table.columns)), table.column_names)
        if len(table):
            file.write(opening + json.dumps(table.to_pylist(), ensure_ascii=False)[1:-1].encode())
            opening = b", "
    file.write(b"[]\n" if opening == b"[" else b"]\n")


def write_parquet(pieces: Pieces, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = _tables(pieces)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)


def write_xlsx(pieces: Pieces, file: IO[bytes]) -> None:
    """Ids and text go into text cells, which a spreadsheet neither runs nor rounds."""
    from xlsxwriter import Workbook

    tables, count = [], 0
    for table in _tables(pieces):
        if (count := count + len(table)) > SHEET_ROWS:
            raise ValueError(f"a sheet holds only {SHEET_ROWS:,} rows: write .csv or .parquet")
        tables.append(table)
    # XlsxWriter hides a failed write in an error of its own, and tries again when it is collected.
    with TemporaryDirectory() as folder:
        packed = io.BytesIO()
        options = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True}
        with _as_os_errors(), Workbook(packed, options) as book:
            sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
            header = [table.column_names for table in tables[:1]]
            for row, cells in enumerate(chain(header, *map(_sheet_rows, tables))):
                for column, cell in enumerate(cells):
                    if not isinstance(cell, str):
                        sheet.write(row, column, cell)
                    elif len(cell) > SHEET_CELL:
                        raise ValueError(f"a sheet's cell holds only {SHEET_CELL:,} characters")
                    elif cell.startswith("<r>"):  # XlsxWriter would take it for its own markup
                        sheet.write_rich_string(row, column, "<", "r", cell[2:], as_text)
                    else:
                        sheet.write_string(row, column, cell, as_text)
        file.write(packed.getvalue())


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from xlsxwriter.exceptions import FileCreateError

    try:
        yield
    except FileCreateError as error:
        traceback.clear_frames(error.args[0].__traceback__)  # lets its open zip file close now
        raise error.args[0] from None


def _sheet_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    def cells(name: str, column: pa.Array) -> list[Any]:
        if pa.types.is_integer(column.type):
            is_long = np.abs(column.to_numpy().astype(float)).max(initial=0) >= 1e15
            column = column.cast(pa.string()) if is_long or ID_COLUMN.fullmatch(name) else column
        return _as_printed(column).to_pylist()

    yield from zip(*map(cells, table.column_names, table.columns), strict=True)


WRITERS: dict[str, Any] = {
    "csv": write_csv,
    "json": write_json,
    "parquet": write_parquet,
    "xlsx": write_xlsx,
}
